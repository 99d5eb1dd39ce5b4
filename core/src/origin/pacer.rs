//! The pacer: in trouble every attempt needs a slot, and the rate of slots follows that of answers.
//!
//! Trouble cuts the rate to below what the server answers, and each answer raises it a step. While
//! nothing gets through, the server is down and the only slots are probes. Times are milliseconds.

use super::breaker::Breaker;
use super::recent::{MEMORY, ONE, Recent};
use super::slots::Slots;
use crate::call::notes::Holdup;
use crate::time::saturate;

/// So many attempts in a row that end alike are no accident.
const RUN: u32 = 16;
/// Fewer are enough if they are slow, or if there has already been trouble.
const SHORT_RUN: u32 = 4;
/// The percentage of the rate that a cut leaves, at most.
const CUT: u64 = 85;
/// A fleet's clients may each have less than a request a second as their share.
const SLOWEST: u64 = ONE / 5;
/// The pacer stops once no call has had to stand in line for this long.
const LINGER: u64 = 10_000;
/// Slots are booked this far ahead only by calls that have stood in line for many seconds.
const LONG_LINE: u32 = 1000;
/// One bad header cannot hold other calls for longer.
pub(super) const LONGEST_HOLD: u32 = 60_000;

/// An attempt that the server turned away or never answered.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub(super) why: Holdup,
    pub(super) sent: u64,
    /// Its number. First attempts are a fair sample of the calls, and retries mostly broken ones.
    pub(super) attempt: u32,
    pub(super) timed_out: bool,
    /// A wait that the server may mean for all calls.
    pub(super) hint: Option<u32>,
    /// Whether the server has ever answered this client.
    pub(super) was_served: bool,
}

#[derive(Clone, Copy, Debug)]
struct Pace {
    rate: u64,
    why: Holdup,
    /// What an answer adds to the rate. It is `None` near a limit that the rate has just met.
    step: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Pacer {
    breaker: Option<Breaker>,
    /// `None` while all is well.
    pace: Option<Pace>,
    pub(super) slots: Slots,
    recent: Recent,
    /// Since when nothing has got through.
    down_since: Option<u64>,
    /// The end of a wait that the server asked of all calls.
    held_until: u64,
    /// The end of the first such wait since nothing has got through.
    first_held_until: u64,
    /// The most attempts that a scout has had behind it since then.
    scouted: u32,
    /// Attempts from before this time say nothing of the present rate.
    cut_at: u64,
    crowded_at: u64,
    /// When the newest attempt that failed was sent.
    newest_failed: u64,
    /// How many there have been in a row: failures, slow answers, and cuts in vain.
    failing: u32,
    slow: u32,
    vain_cuts: u32,
    /// The longest run of failures that is no surprise from this server.
    usual_run: u32,
    /// The fewest attempts that an answer has taken since pacing began.
    fewest: Option<u32>,
}

impl Pacer {
    pub(super) const fn new(breaker: Option<Breaker>) -> Self {
        Self {
            breaker,
            pace: None,
            slots: Slots::new(),
            recent: Recent::starting(0),
            down_since: None,
            held_until: 0,
            first_held_until: 0,
            scouted: 0,
            cut_at: 0,
            crowded_at: 0,
            newest_failed: 0,
            failing: 0,
            slow: 0,
            vain_cuts: 0,
            usual_run: 0,
            fewest: None,
        }
    }

    /// Whether it has seen no sign of trouble lately, and so need not hear of every answer.
    pub(super) fn is_calm(&self, now: u64) -> bool {
        self.pace.is_none()
            && (self.failing, self.slow) == (0, 0)
            && now >= self.newest_failed + MEMORY
    }

    pub(super) fn has_breaker(&self) -> bool {
        self.breaker.is_some()
    }

    /// The time between probes, if the breaker is open.
    pub(super) fn cooldown(&self) -> Option<u64> {
        let open = self.breaker.filter(|breaker| self.failing >= breaker.failures)?;
        Some(open.cooldown.into())
    }

    /// Why it is pacing, if it is.
    pub(super) fn why(&self) -> Option<Holdup> {
        self.pace.map(|pace| pace.why)
    }

    /// The microseconds from one slot to the next, if it is pacing.
    pub(super) fn spacing(&self, now: u64) -> Option<u64> {
        let rate = self.pace?.rate;
        Some(match (self.cooldown(), self.down_for(now)) {
            (Some(cooldown), _) => cooldown * 1000,
            // Probes double their spacing up to a second, and thin out in a long outage.
            (None, Some(down)) => (down / 8).clamp(down.clamp(50, 1000), LINGER) * 1000,
            (None, None) => 1_000_000 * ONE / rate,
        })
    }

    pub(super) fn down_for(&self, now: u64) -> Option<u64> {
        self.down_since.map(|since| now.saturating_sub(since))
    }

    /// Whether the server, though down, has given reason to think that waiting will help.
    pub(super) fn is_promised(&self) -> bool {
        self.why() == Some(Holdup::Throttled)
            || self.down_since.is_some_and(|since| self.held_until > since)
    }

    /// What is left of a wait that the server asked of all calls.
    pub(super) fn hold(&self, now: u64) -> u32 {
        saturate(self.held_until.saturating_sub(now))
    }

    /// Whether nothing gets through although any wait that the server first named is over.
    pub(super) fn is_open_to_scouts(&self, now: u64) -> bool {
        self.down_since.is_some() && now >= self.first_held_until
    }

    /// Whether a call with so many attempts behind it goes at once, as the first to come so far.
    /// Probes that took turns would never find a server that refuses each call a few times.
    pub(super) fn scout(&mut self, attempts: u32, now: u64) -> bool {
        let goes = self.is_open_to_scouts(now) && attempts > self.scouted;
        self.scouted = if goes { attempts } else { self.scouted };
        goes
    }

    /// Notes that calls stand in line at this time.
    pub(super) fn crowded(&mut self, at: u64) {
        self.crowded_at = self.crowded_at.max(at);
    }

    /// Stops pacing if that has not been needed for a while.
    pub(super) fn relax(&mut self, now: u64) {
        let is_idle = now > self.crowded_at.max(self.held_until) + LINGER;
        if is_idle && self.slots.backlog(now) == 0 && self.cooldown().is_none() {
            (self.pace, self.down_since, self.fewest) = (None, None, None);
        }
    }

    /// Takes in an answer. Says whether it is slow for a reason that slowing down does not cure.
    pub(super) fn answered(&mut self, sent: u64, slow: bool, now: u64) -> bool {
        self.listen(now);
        self.recent.answers += ONE;
        let is_news = sent > self.cut_at;
        if is_news || sent >= self.newest_failed {
            self.recover(now);
        }
        if slow {
            self.slow = self.slow.saturating_add(1);
            let is_queue = self.slow >= SHORT_RUN && is_news && self.recent.is_telling(now);
            if is_queue {
                self.cut(Holdup::Queueing, Some(self.step_after_queue(now)), now);
            }
            return is_queue && self.vain_cuts > 1;
        }
        self.slow = 0;
        if is_news {
            self.recent.passed += ONE;
            let is_clean = self.recent.passed >= u64::from(RUN) * (ONE + self.recent.failed);
            if is_clean || self.why() == Some(Holdup::Queueing) {
                self.vain_cuts = 0;
            }
        }
        self.raise(now);
        false
    }

    /// What each answer adds to the rate after a cut for queueing.
    fn step_after_queue(&self, now: u64) -> u64 {
        // A slow client is likely one of many, whose steps add up.
        let step = (self.recent.rate(self.recent.answers, now) / 16).clamp(ONE / 6, ONE * 3 / 10);
        match self.pace {
            // The queue has come back under a long line, so the limit is a lasting one. Smaller
            // steps keep the rate nearer to it.
            Some(Pace { why: Holdup::Queueing, step: Some(earlier), .. })
                if self.slots.backlog(now) > LONG_LINE =>
            {
                step.min(earlier / 8 * 7).max(ONE / 25)
            }
            _ => step,
        }
    }

    /// Notes how many attempts an answer took.
    pub(super) fn needed(&mut self, attempts: u32) {
        self.fewest = self.pace.map(|_| self.fewest.unwrap_or(attempts).min(attempts));
    }

    pub(super) fn refused(&mut self, refusal: Refusal, now: u64) {
        let Refusal { why, sent, attempt, timed_out, hint, was_served } = refusal;
        // A limit takes no notice of an attempt's number. If every answer has needed more attempts,
        // the server refuses each call so often at any rate, and this one has come a step nearer.
        if self.fewest.is_some_and(|fewest| attempt < fewest) {
            self.crowded(now + u64::from(hint.unwrap_or(0).min(LONGEST_HOLD)));
            return self.raise(now);
        }
        self.listen(now);
        self.recent.refusals += if timed_out { 0 } else { ONE };
        self.newest_failed = self.newest_failed.max(sent);
        let (is_news, was_open) = (sent > self.cut_at, self.cooldown().is_some());
        self.failing = self.failing.saturating_add(match self.breaker {
            Some(_) => 1,
            None if attempt != 1 && self.pace.is_none() => 0,
            None if timed_out => RUN / SHORT_RUN,
            None => 1,
        });
        // A server that fails most requests at random is not down, and pacing would not help it.
        let may_be_chance = why == Holdup::Failing && !timed_out && hint.is_none();
        let run = if may_be_chance { RUN.max(self.usual_run) } else { RUN };
        let limit = self.breaker.map_or(run, |breaker| breaker.failures);
        if self.failing < limit && (was_served || hint.is_none()) {
            if is_news && self.down_since.is_none() {
                self.weigh(refusal, now);
            }
            return;
        }
        let opens = self.cooldown().is_some() && (is_news || !was_open);
        if opens || (self.down_since.is_none() && (is_news || self.pace.is_none())) {
            // If answers were coming at a paced rate, this is a limit and no outage.
            let is_limit = self.pace.is_some() && self.recent.answers > ONE;
            self.cut(why, (!is_limit).then_some(ONE), now);
            if self.down_since.is_none() {
                (self.scouted, self.first_held_until) = (0, 0);
            }
            (self.down_since, self.vain_cuts) = (self.down_since.or(Some(sent)), 0);
            self.slots.restart(now + self.spacing(now).unwrap_or(0) / 1000);
        }
        // One unlucky run is not enough to stop the calls to a server that has been answering.
        let is_sure = |down| down >= 1000 || !was_served || self.cooldown().is_some();
        if let (Some(hint), true) = (hint, self.down_for(now).is_some_and(is_sure)) {
            self.held_until = self.held_until.max(now + u64::from(hint.min(LONGEST_HOLD)));
            if self.first_held_until == 0 {
                self.first_held_until = self.held_until;
            }
        }
    }

    fn listen(&mut self, now: u64) {
        if self.is_calm(now) {
            self.recent = Recent::starting(now);
        }
        self.recent.fade(now);
    }

    /// Takes in a failure among answers. A sixth of them failing is a sign of a limit, unless
    /// several cuts have made no difference.
    fn weigh(&mut self, refusal: Refusal, now: u64) {
        self.recent.failed += ONE;
        if self.why() == Some(Holdup::Queueing) || self.vain_cuts >= SHORT_RUN {
            // These failures are not of the rate's making, and must not keep it from rising.
            if !refusal.timed_out {
                self.raise(now);
            }
            return;
        }
        let Recent { passed, failed, .. } = self.recent;
        let enough = match self.pace {
            Some(_) => SHORT_RUN,
            // A hint spaces the retries by itself, and a 503 may be nothing but a flaky server's.
            None if refusal.why == Holdup::Throttled && refusal.hint.is_none() && passed > 0 => RUN,
            None => return,
        };
        if failed < u64::from(enough) * ONE || failed * 5 < passed {
            return;
        }
        // Under a limit, a cut is followed by answers. If it is not, another would only be slower.
        let was_cut = self.pace.is_some_and(|pace| pace.step.is_none());
        if was_cut && now > self.cut_at + MEMORY / 2 && failed * 3 >= passed * 2 {
            self.vain_cuts = SHORT_RUN;
        } else {
            self.cut(refusal.why, None, now);
        }
    }

    /// Slows to below the rate at which the server answers.
    fn cut(&mut self, why: Holdup, step: Option<u64>, now: u64) {
        let Recent { answers, refusals, passed, failed, .. } = self.recent;
        let old = self.pace.map_or(u64::MAX, |pace| pace.rate);
        let rate = if why == Holdup::Queueing {
            old.min(self.recent.rate(answers + refusals, now) * CUT / 100)
        } else {
            // The answers may have come out of a burst allowance, which is now spent.
            let share = (100 * passed / (passed + failed).max(1)).clamp(50, CUT);
            (old / 100 * share).min(self.recent.rate(answers, now))
        };
        if self.why().is_some_and(|old| old != why) {
            self.vain_cuts = 0;
        }
        let rate = rate.max(SLOWEST);
        self.pace = Some(Pace { rate, why, step });
        (self.cut_at, self.crowded_at) = (now, now);
        (self.recent.passed, self.recent.failed) = (0, 0);
        self.vain_cuts = self.vain_cuts.saturating_add(1);
        self.slots.restart(now + 1000 * ONE / rate);
    }

    /// Ends a run of failures.
    fn recover(&mut self, now: u64) {
        let was_open = self.cooldown().is_some();
        // This settles near `RUN` times the mean run, and one outage adds little to it.
        self.usual_run = self.usual_run * (RUN - 1) / RUN + self.failing.min(RUN / 2);
        self.failing = if self.has_breaker() && !was_open { self.failing / 2 } else { 0 };
        let Some(down) = self.down_for(now) else { return };
        // The calls that a hint held are still to be let out.
        self.crowded(self.held_until.min(now));
        (self.down_since, self.held_until) = (None, 0);
        self.slots.restart(now);
        // A breaker has kept no calls waiting.
        self.pace = self.pace.filter(|_| !was_open).map(|pace| {
            // Few calls pile up in a short outage, so they can be let out faster.
            let step = pace.step.map(|_| (6000 * ONE / down.max(1)).clamp(ONE, 4 * ONE));
            Pace { rate: pace.rate.max(step.unwrap_or(ONE)), step, ..pace }
        });
    }

    /// Raises the rate a step, if calls are using all of it.
    fn raise(&mut self, now: u64) {
        let Some(pace) = self.pace.as_mut().filter(|_| self.slots.backlog(now) > 0) else { return };
        // Near a limit the steps start small, and grow in case it has moved.
        let grown = ONE / 20 + now.saturating_sub(self.cut_at) * 3 / 20;
        let near_limit = grown.min(ONE).min(pace.rate / 16);
        let step = pace.step.unwrap_or(if self.vain_cuts < SHORT_RUN { near_limit } else { ONE });
        // A fleet's slow clients all step at once, and only a rate limit takes that without harm.
        let most = if pace.why == Holdup::Throttled { pace.rate } else { pace.rate / 4 };
        let old = pace.rate;
        pace.rate += step.min(most);
        if pace.step.is_some() {
            self.slots.quicken(old, pace.rate, now);
        }
    }
}

#[cfg(test)]
mod tests;

//! The order in which a call consults what it shares, and what it reports back. It has no lock.

use super::budget;
use super::declared::{self, Declared};
use super::health::{Health, Limit};
use super::pacer::{LONGEST_HOLD, Refusal};
use super::{attempt, waiting};
use crate::call::failure::Reason;
use crate::call::machine::{Action, Call};
use crate::call::notes::{Fare, Holdup, Notes, Stage};
use crate::call::outcome::{Load, Outcome};
use crate::call::schedule::LimitKind;
use crate::time::saturate;

/// After this long with nothing sent, a retry is free: nothing else would find the server back.
const QUIET: u32 = 2000;

/// Everything that one call shares with others.
pub(super) struct Step<'a> {
    pub(super) health: &'a mut Health,
    pub(super) limit: &'a mut Limit,
    /// Whether the limit may be another route's, so that the call must not fail unsent for it.
    pub(super) limit_is_doubtful: bool,
    pub(super) declared: &'a mut Declared,
}

impl Step<'_> {
    /// Sends the attempt that is due, unless something holds it back.
    pub(super) fn admit(&mut self, call: &mut Call) -> Action {
        if call.notes.holdup.is_none() {
            call.notes.due_since = call.clock;
        }
        self.health.doubt.excuse(call);
        let may_be_slow = attempt::may_be_slow(call);
        let is_overtaken = self.health.latency.has_answer_after(self.health.time_of(call.sent_at));
        let needs_time = self.health.was_cut_short(call) || (may_be_slow && !is_overtaken);
        if let Err(action) = self.clear(call) {
            return action;
        }
        self.health.last_sent = self.health.now;
        let (age, place) = (waiting::age(call), self.limit.allowance.count(self.health.now));
        call.notes = Notes { age, place, ..Notes::BLANK };
        if needs_time {
            self.health.doubt.tries(self.health.now);
        }
        // Cutting an attempt gains nothing if no retry could follow, unless the server is down.
        let Health { budget, pacer, latency, now, .. } = &*self.health;
        let is_last = !budget.has_reserve() && pacer.down_for(*now).is_none();
        if call.left.budget && (needs_time || is_last || latency.is_long()) {
            call.send_last_chance()
        } else {
            call.send()
        }
    }

    /// Each check either passes, or gives what the call does instead of sending.
    fn clear(&mut self, call: &mut Call) -> Result<(), Action> {
        let (now, cooldown) = (self.health.now, self.health.pacer.cooldown());
        if cooldown.is_some() && self.health.pacer.slots.backlog(now) > 0 {
            return Err(call.give_up(Reason::Overloaded));
        }
        if self.health.is_hopeless(call) {
            return Err(call.give_up(Reason::Overloaded));
        }
        if call.left.shared_pause {
            let must_go = self.limit_is_doubtful && call.attempts == 0;
            waiting::for_hint(&self.health.pacer, call, false, now)?;
            // A call's last retry is kept for when the limit has lifted.
            if call.left.retries > 0 && self.limit.pacer.scout(call.attempts, now) {
                call.notes.stage = call.notes.stage.max(Stage::Server);
            } else {
                waiting::for_hint(&self.limit.pacer, call, must_go, now)?;
            }
            waiting::for_quota(&mut self.limit.allowance, call, now)?;
            // Without a budget, a call is promised every attempt.
            let must_go = must_go || !call.left.budget;
            waiting::for_pacer(&mut self.limit.pacer, Stage::Account, call, must_go, now)?;
            if attempt::waits_for_server(call) && cooldown.is_none() {
                // A server that seems to be down or full may be so only for the other calls.
                let must_go = call.attempts == 0 || self.health.doubt.covers(call);
                waiting::for_pacer(&mut self.health.pacer, Stage::Server, call, must_go, now)?;
            }
        }
        self.pay(call)?;
        if let Some(rate) = call.left.rate {
            waiting::for_declared(self.declared, declared::spacing(rate), call, now)?;
        }
        if let Some(cooldown) = cooldown {
            self.health.pacer.slots.restart(now + cooldown);
        }
        Ok(())
    }

    fn pay(&mut self, call: &mut Call) -> Result<(), Action> {
        let Health { now, last_sent, .. } = *self.health;
        let sent = self.health.time_of(call.sent_at);
        let is_metered = self.limit.pacer.why().is_some() || self.limit.allowance.is_known(now);
        let until_quiet = saturate((last_sent + u64::from(QUIET)).saturating_sub(now));
        let paid = match call.notes.fare {
            Fare::Free => true,
            Fare::Prepaid if self.health.forfeited_at < sent => true,
            Fare::AfterThrottle if is_metered && call.left.shared_pause => true,
            _ if self.health.was_cut_short(call) => true,
            Fare::AfterTimeout => self.health.pay_for_timeout(call),
            Fare::AfterCut => {
                let is_covered = self.health.doubt.covers(call);
                let is_late = call.left.deadline < QUIET + waiting::LATE_TIMER;
                // A deadline that was set would cut such a last try as well.
                let is_last_try = is_late && call.left.deadline_kind != LimitKind::Set;
                let paid = self.health.pay_for_timeout(call)
                    || (is_covered && (is_last_try || self.health.doubt.take_turn(now)));
                if !paid && !is_late && (is_covered || waiting::age(call) < 2 * LONGEST_HOLD) {
                    return Err(waiting::sleep(Holdup::Budget, QUIET, call));
                }
                paid
            }
            Fare::Prepaid | Fare::AfterFailure | Fare::AfterThrottle => {
                let paid = self.health.budget.spend() || until_quiet == 0;
                // A lone call whose waits are all short would skip every retry before the quiet.
                let is_lone = sent >= last_sent && call.left.cap < 2 * QUIET;
                if !paid && is_lone && until_quiet < call.left.deadline {
                    return Err(waiting::sleep(Holdup::Budget, until_quiet, call));
                }
                paid
            }
        };
        if paid {
            call.notes.fare = Fare::Free;
            return Ok(());
        }
        call.notes = Notes { stage: Stage::Account, holdup: Some(Holdup::Budget), ..call.notes };
        Err(call.skip())
    }

    /// Takes in how an attempt ended, after the call has. `action` is what the call made of it.
    pub(super) fn learn(&mut self, call: &mut Call, outcome: &Outcome, action: Action) -> Action {
        let (sent, now) = (self.health.time_of(call.sent_at), self.health.now);
        let fare = self.hear(call, outcome, sent);
        let age = call.notes.age.saturating_add(saturate(now - sent)).saturating_add(call.wait);
        call.notes = Notes { age, due_since: call.clock, ..Notes::BLANK };
        if !budget::owes_for_retry(call, outcome.load) {
            return action;
        }
        let is_prepaid = fare == Fare::AfterFailure && self.health.budget.prepay();
        call.notes.fare = if is_prepaid { Fare::Prepaid } else { fare };
        let is_out_of_patience =
            call.left.shared_pause && waiting::is_out_of_patience(&self.health.pacer, call, now);
        let timed_out = matches!(fare, Fare::AfterTimeout | Fare::AfterCut);
        if is_out_of_patience || self.health.is_hopeless(call) {
            call.give_up(Reason::Overloaded)
        } else if timed_out && !self.health.latency.has_answer_after(sent) {
            budget::spread(call)
        } else {
            action
        }
    }

    /// Tells the budget, the pacers and the allowance, and gives the fare of a retry.
    fn hear(&mut self, call: &Call, outcome: &Outcome, sent: u64) -> Fare {
        let Self { health, limit, .. } = self;
        let (now, shares) = (health.now, call.left.shared_pause);
        if let (Some(quota), true) = (outcome.quota, shares) {
            limit.allowance.advertised(quota, call.notes.place, now);
        }
        let hint = outcome.hint.measured().map(|hint| hint.0).filter(|&hint| hint > 0 && shares);
        let refusal = Refusal {
            why: Holdup::Failing,
            sent,
            attempt: call.attempts,
            timed_out: attempt::timed_out(call),
            hint: hint.filter(|_| outcome.load != Load::Failing),
            was_served: health.latency.has_answer_after(0),
        };
        match outcome.load {
            Load::Unseen => Fare::Free,
            Load::Answered => {
                health.answered(call, sent);
                limit.pacer.answered(sent, false, now);
                limit.pacer.needed(call.attempts);
                Fare::AfterFailure
            }
            Load::Throttled => {
                // A spent quota is all the explanation that a refusal needs.
                if shares && outcome.quota.is_none_or(|quota| quota.remaining > 0) {
                    limit.pacer.refused(Refusal { why: Holdup::Throttled, ..refusal }, now);
                }
                Fare::AfterThrottle
            }
            Load::Failing | Load::Shedding => {
                let counts = shares || health.pacer.has_breaker();
                if counts && !health.latency.is_overtaken(sent, now) {
                    health.pacer.refused(refusal, now);
                }
                if attempt::was_cut(call, outcome) {
                    return Fare::AfterCut;
                }
                health.doubt.failed();
                if refusal.timed_out { Fare::AfterTimeout } else { Fare::AfterFailure }
            }
        }
    }

    /// Pays for a hedge, if nothing is holding attempts back.
    pub(super) fn hedge(&mut self) -> bool {
        let is_paced = self.health.pacer.why().or(self.limit.pacer.why()).is_some();
        let goes =
            !is_paced && self.limit.allowance.wait(self.health.now) == 0 && self.health.hedge();
        if goes {
            self.limit.allowance.count(self.health.now);
        }
        goes
    }
}

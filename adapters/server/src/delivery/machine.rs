//! The state machine of one message. Every transition is in this file.

use std::collections::BTreeMap;
use std::time::Duration;

use redrive::{Action, Call, Effect, Key, Outcome, Reason, Safety, Snapshot, Tick, UnixTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::format::{self, Progress, Stage, Visit};
use super::health::Turn;
use super::{Provider, Rules};
use crate::time::{after, millis};

/// What the driver does next, after it has stored the delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Step {
    /// Send the message with [`Delivery::key`], then [`Delivery::report`]. Never send before the
    /// delivery is stored: after a crash, only that keeps the message from a second provider.
    Send {
        /// An index into [`Rules::providers`].
        provider: usize,
        /// The attempt's number, from 1, over all providers.
        attempt: u32,
        /// How long it may take.
        timeout: Duration,
    },
    /// [`Delivery::poll`] at this time. Earlier or later is harmless.
    WaitUntil(UnixTime),
    /// It is over: see [`Delivery::status`].
    End,
}

/// What the owner of an unknown message has found at its provider, and wants done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resolution {
    /// The provider has it.
    Delivered,
    /// The provider does not have it, and it is no longer wanted.
    Failed,
    /// The provider does not have it. It starts again with the same key, as if it had just been
    /// accepted, and may go to any provider. If the first has it after all, it arrives twice.
    Requeue,
}

/// One message's way to a provider. Only one driver at a time may run it.
///
/// It serialises with a version and a checksum; a newer or damaged one is an error when read. It
/// holds neither the message nor the rules. An attempt that was in flight when it was stored has
/// an unknown effect when it is read back.
///
/// Times must be real ones, after 2001: by a clock that was never set, no key can be trusted.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub(super) progress: Progress,
    /// The running call, which unlike its snapshot can still learn that an attempt did nothing.
    pub(super) call: Option<Call>,
}

impl Serialize for Delivery {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        format::write(&self.progress, serializer)
    }
}

impl<'de> Deserialize<'de> for Delivery {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { progress: format::read(deserializer)?, call: None })
    }
}

impl Delivery {
    /// A message accepted at `now`. `key` must be its alone, and `seed` decides the jitter.
    pub fn new(key: Key, now: UnixTime, seed: u32) -> Self {
        let progress = Progress {
            key,
            accepted_at: now.as_millis(),
            seed,
            attempts: 0,
            doubt: None,
            reason: None,
            visited: Vec::new(),
            refused: Vec::new(),
            resting: BTreeMap::new(),
            holds: None,
            stage: Stage::Queued,
        };
        Self { progress, call: None }
    }

    /// What to do now.
    pub fn poll(&mut self, rules: &Rules, now: UnixTime) -> Step {
        self.advance(rules, None, now)
    }

    /// Takes in how `attempt` ended. A stale or repeated report is only a poll.
    ///
    /// If you make outcomes yourself, any permanent one that was not applied, except a 401, refuses
    /// the message for good. So report a fault that can be mended, such as a bad certificate, as
    /// transient.
    pub fn report(&mut self, rules: &Rules, attempt: u32, outcome: Outcome, now: UnixTime) -> Step {
        self.advance(rules, (attempt == self.progress.attempts).then_some(outcome), now)
    }

    /// Settles a message whose status is unknown. Store it afterwards, and run it if it was
    /// requeued. Returns false, and changes nothing, if it has any other status.
    #[must_use]
    pub fn resolve(&mut self, resolution: Resolution, now: UnixTime) -> bool {
        let Progress { key, seed, attempts, stage, .. } = &self.progress;
        let Stage::Unknown { provider, .. } = stage else { return false };
        let stage = match resolution {
            Resolution::Delivered => Stage::Delivered { provider: provider.clone() },
            Resolution::Failed => Stage::Failed,
            Resolution::Requeue => Stage::Queued,
        };
        // Attempts keep their numbers, so that a late report of an old one is still stale.
        let fresh = Self::new(key.clone(), now, *seed).progress;
        self.progress = Progress { attempts: *attempts, stage, ..fresh };
        true
    }

    /// Ends because each turn returns, uses up one of the round's providers, or renews a call
    /// whose safety was out of date.
    fn advance(&mut self, rules: &Rules, mut outcome: Option<Outcome>, now: UnixTime) -> Step {
        loop {
            let outcome = outcome.take();
            match self.progress.stage.clone() {
                Stage::Queued => self.visit_next(rules, now),
                Stage::Held { until } if until <= now.as_millis() => self.visit_next(rules, now),
                Stage::Held { until } => return Step::WaitUntil(UnixTime::from_millis(until)),
                Stage::Sending { visit, call } => {
                    if let Some(step) = self.drive(rules, visit, &call, outcome, now) {
                        return step;
                    }
                }
                Stage::Delivered { .. }
                | Stage::Unknown { .. }
                | Stage::Expired
                | Stage::Failed => {
                    return Step::End;
                }
            }
        }
    }

    /// One step of the current call. Without a result, the visit is over.
    fn drive(
        &mut self,
        rules: &Rules,
        visit: Visit,
        saved: &Snapshot,
        outcome: Option<Outcome>,
        now: UnixTime,
    ) -> Option<Step> {
        let running = self.call.take();
        let Some((index, provider)) = rules.find(&visit.provider) else {
            self.leave(rules, visit, saved.safety(), saved.effect(), Reason::Rejected, now);
            return None;
        };
        // An attempt that was lost with its process is no failure of the provider's.
        let is_watched = running.is_some() || outcome.is_some();
        let mut call = running.unwrap_or_else(|| saved.resume(&provider.policy, Some(now)));
        let before = call.clone();
        let (safety, effect_before) = (call.safety(), call.effect());
        let action = match outcome {
            Some(outcome) => call.report(call.attempts(), outcome, tick(now)),
            None => call.poll(tick(now)),
        };
        let attempt_ended = call.is_waiting() || !matches!(action, Action::Sleep(_));
        if is_watched && !before.is_waiting() && attempt_ended {
            // With no outcome, it has timed out.
            provider.health.learn(safety, outcome.unwrap_or(Outcome::UNCLASSIFIED), now);
        }
        let step = match action {
            Action::Send { timeout, .. } => {
                // The call follows the rules that it began under, and they may have changed.
                let forbidden = (effect_before != Effect::NotApplied)
                    .then(|| provider.forbids_repeat(UnixTime::from_millis(visit.began_at), now));
                if let Some(reason) = forbidden.flatten().or_else(|| self.obstacle(rules, now)) {
                    self.leave(rules, visit, safety, effect_before, reason, now);
                    return None;
                }
                if safety != provider.safety && effect_before == Effect::NotApplied {
                    self.begin(provider, now);
                    return None;
                }
                match provider.health.turn(now) {
                    Turn::Now => {}
                    // A wait that is no longer than a hold is sat out here.
                    Turn::At(time) if time <= after(now, rules.first_hold) => {
                        self.keep(visit, before, now);
                        return Some(Step::WaitUntil(time));
                    }
                    Turn::At(_) | Turn::Refused => {
                        self.leave(rules, visit, safety, effect_before, Reason::Overloaded, now);
                        return None;
                    }
                }
                self.progress.attempts = self.progress.attempts.saturating_add(1);
                let attempt = self.progress.attempts;
                Step::Send { provider: index, attempt, timeout: timeout.into() }
            }
            Action::Sleep(wait) if call.effect() != Effect::Applied => {
                Step::WaitUntil(after(now, wait.into()))
            }
            // A call would go on to fetch a broken body, but the head has said enough.
            Action::Sleep(_) | Action::Done => {
                self.progress.stage = Stage::Delivered { provider: visit.provider };
                return None;
            }
            Action::GiveUp(failure) => {
                if let Some(hint) = failure.hint() {
                    let until = after(now, hint).as_millis();
                    self.progress.resting.insert(visit.provider.clone(), until);
                }
                if outcome.is_some_and(|outcome| outcome.is_refused_for_good()) {
                    self.progress.refused.push(visit.provider.clone());
                }
                self.leave(rules, visit, safety, failure.effect(), failure.reason(), now);
                return None;
            }
        };
        self.keep(visit, call, now);
        Some(step)
    }

    /// A visit has failed. `safety` is the one that its attempts were sent under.
    fn leave(
        &mut self,
        rules: &Rules,
        visit: Visit,
        safety: Safety,
        effect: Effect,
        reason: Reason,
        now: UnixTime,
    ) {
        self.progress.reason = Some(reason);
        self.progress.stage = match (effect, reason) {
            (Effect::Applied, _) => Stage::Delivered { provider: visit.provider },
            // The provider has something under this message's key, most likely the message.
            (_, Reason::KeyConflict) => Stage::Unknown { provider: visit.provider, reason },
            (Effect::Unknown, Reason::UnsafeToRepeat | Reason::KeyExpired) => {
                Stage::Unknown { provider: visit.provider, reason }
            }
            // Keys that the provider honours later on do not cover this attempt.
            (Effect::Unknown, _) if safety == Safety::Once => {
                Stage::Unknown { provider: visit.provider, reason: Reason::UnsafeToRepeat }
            }
            _ => {
                if effect == Effect::Unknown {
                    self.progress.doubt.get_or_insert(visit);
                }
                return self.visit_next(rules, now);
            }
        };
    }

    /// Begins a visit to the best provider that is left in this round, or holds the message.
    fn visit_next(&mut self, rules: &Rules, now: UnixTime) {
        if let Some(reason) = self.obstacle(rules, now) {
            return self.give_up(reason);
        }
        let progress = &mut self.progress;
        progress.resting.retain(|_, until| now.as_millis() < *until);
        // Another provider does not know the key, and would deliver a second copy.
        let mut allowed = rules.providers.iter().filter(|provider| {
            progress.doubt.as_ref().is_none_or(|doubt| doubt.provider == provider.name)
        });
        let refused = |provider: &Provider| progress.refused.contains(&provider.name);
        if allowed.clone().next().is_some() && allowed.clone().all(refused) {
            return self.give_up(Reason::NotRetryable);
        }
        let open = |provider: &&Provider| {
            !refused(provider)
                && !progress.visited.contains(&provider.name)
                && !progress.resting.contains_key(&provider.name)
        };
        let Some(provider) = allowed.find(open) else {
            return self.hold(rules, now);
        };
        progress.visited.push(provider.name.clone());
        self.begin(provider, now);
    }

    fn begin(&mut self, provider: &Provider, now: UnixTime) {
        let seed = self.progress.seed.rotate_left(16) ^ self.progress.attempts;
        let visit = Visit { provider: provider.name.clone(), began_at: now.as_millis() };
        self.keep(visit, Call::new(&provider.policy, provider.safety, seed), now);
    }

    fn hold(&mut self, rules: &Rules, now: UnixTime) {
        let policy = rules.holds();
        let mut rounds = match &self.progress.holds {
            Some(saved) => saved.resume(&policy, Some(now)),
            None => Call::new(&policy, Safety::Read, self.progress.seed),
        };
        _ = rounds.poll(Tick(0));
        let failed = Outcome::transient(Effect::NotApplied);
        let wait = match rounds.report(rounds.attempts(), failed, Tick(0)) {
            Action::Sleep(wait) => wait.into(),
            _ => rules.longest_hold,
        };
        // Never zero, or a round with no provider to try would spin.
        let until = after(now, wait.max(Duration::from_millis(1)));
        if let Some(reason) = self.obstacle(rules, until) {
            return self.give_up(reason);
        }
        self.progress.holds = Some(rounds.snapshot(None, Tick(0), Some(now)));
        self.progress.visited.clear();
        self.progress.stage = Stage::Held { until: until.as_millis() };
    }

    /// Why no attempt may begin at `time`, wherever it would go.
    fn obstacle(&self, rules: &Rules, time: UnixTime) -> Option<Reason> {
        let forbidden = self.progress.doubt.as_ref().and_then(|doubt| {
            let (_, provider) = rules.find(&doubt.provider)?;
            provider.forbids_repeat(UnixTime::from_millis(doubt.began_at), time)
        });
        let age = time.as_millis().saturating_sub(self.progress.accepted_at);
        forbidden.or((age >= millis(rules.max_age)).then_some(Reason::Deadline))
    }

    fn give_up(&mut self, reason: Reason) {
        self.progress.stage = match &self.progress.doubt {
            Some(doubt) => Stage::Unknown { provider: doubt.provider.clone(), reason },
            None if reason == Reason::NotRetryable => Stage::Failed,
            None => Stage::Expired,
        };
    }

    fn keep(&mut self, visit: Visit, call: Call, now: UnixTime) {
        let saved = Box::new(call.snapshot(None, tick(now), Some(now)));
        self.progress.stage = Stage::Sending { visit, call: saved };
        self.call = Some(call);
    }
}

/// A tick may wrap, so the low bits of the wall clock will do.
fn tick(now: UnixTime) -> Tick {
    Tick(now.as_millis() as u32)
}

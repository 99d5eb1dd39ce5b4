//! A call, and an observer who keeps its own account of it on a clock that never wraps.

use std::time::Duration;

use redrive::{
    Action, Call, Effect, Holdup, Origin, Outcome, Policy, Safety, Snapshot, Tick, UnixTime,
};

use crate::Setup;

const KEY_TRUST: u64 = 23 * 3_600_000;
const EPOCH: i64 = 1_800_000_000_000;

/// A call whose every step is checked against the rules that hold in every policy.
///
/// Times are milliseconds since the run began. A broken rule panics.
pub struct Watched<'a> {
    call: Call,
    origin: Option<&'a Origin>,
    setup: Setup,
    policy: Policy,
    /// The tick at time zero.
    boot: u32,
    started_at: Option<u64>,
    /// When the attempt in flight times out.
    flight: Option<u64>,
    /// The highest effect of any attempt that has ended.
    evidence: Effect,
    not_before: u64,
    wakes_at: u64,
    sends: u32,
    ending: Option<Action>,
}

impl<'a> Watched<'a> {
    pub fn new(setup: Setup, policy: Policy, origin: Option<&'a Origin>, boot: u32) -> Self {
        let mut call = Call::new(&policy, setup.safety(), setup.seed);
        if setup.streamed {
            call = call.not_replayable();
        }
        if setup.refreshable {
            call = call.refreshable();
        }
        Self {
            call,
            origin,
            setup,
            policy,
            boot,
            started_at: None,
            flight: None,
            evidence: Effect::NotApplied,
            not_before: 0,
            wakes_at: 0,
            sends: 0,
            ending: None,
        }
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn is_in_flight(&self) -> bool {
        self.flight.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// When the call last asked to be polled.
    pub fn wakes_at(&self) -> u64 {
        self.wakes_at
    }

    pub fn poll(&mut self, at: u64) -> Action {
        self.started_at.get_or_insert(at);
        if self.flight.is_some_and(|timeout_at| at >= timeout_at) {
            self.land(Effect::Unknown);
        }
        let now = self.tick(at);
        let action = match self.origin {
            Some(origin) => origin.poll(&mut self.call, now),
            None => self.call.poll(now),
        };
        self.check(action, at)
    }

    /// Reports the latest attempt, or the one before it if `stale`.
    pub fn report(&mut self, outcome: Outcome, stale: bool, at: u64) -> Action {
        let (before, now) = (self.call.clone(), self.tick(at));
        let attempt = self.call.attempts().wrapping_sub(stale.into());
        let action = match self.origin {
            Some(origin) => origin.report(&mut self.call, attempt, outcome, now),
            None => self.call.report(attempt, outcome, now),
        };
        if stale || self.flight.is_none() {
            assert_eq!(self.call, before, "a stale report changed the call");
            return self.check(action, at);
        }
        self.land(outcome.effect());
        let hint = outcome.hint().unwrap_or_default();
        self.not_before = at + hint.as_millis() as u64;
        if let Action::Sleep(wait) = action {
            let most = self.setup.cap().max(hint * 11 / 10);
            assert!(Duration::from(wait) <= most, "over the cap");
        }
        self.check(action, at)
    }

    pub fn cancel(&mut self, at: u64) {
        self.land(Effect::Unknown);
        let action = self.call.cancel();
        assert!(matches!(action, Action::Done | Action::GiveUp(_)), "cancelled, yet it goes on");
        let _ = self.check(action, at);
    }

    /// Stores the call at `at`, and resumes it `down` later on a clock that began at `boot`.
    pub fn restart(&mut self, at: u64, down: u64, boot: u32) {
        let wall = |at: u64| Some(UnixTime::from_millis(EPOCH + at as i64));
        let saved = self.call.snapshot(None, self.tick(at), wall(at));
        let read = Snapshot::from_bytes(saved.to_bytes(&mut [0; Snapshot::MAX_BYTES]));
        assert_eq!(read.as_ref(), Ok(&saved));
        self.call = saved.resume(&self.policy, wall(at + down));
        if self.setup.streamed {
            self.call = self.call.clone().not_replayable();
        }
        self.started_at.get_or_insert(at);
        self.flight = self.flight.map(|_| at);
        self.boot = boot;
        let _ = self.poll(at + down);
    }

    /// Obeys the call from `at` on, and lets every attempt time out, until it ends.
    pub fn drain(&mut self, mut at: u64) {
        let retries = self.policy.max_retries();
        // A retry is an attempt and a wait, and a limiter may add one more.
        let mut steps = 3 * (retries + 2);
        let mut skips = self.setup.max_hint() * 2 + self.setup.cap() * (retries + 1);
        // Skips can be as short as a millisecond, so not all of them are waited for.
        for _ in 0..2000 {
            at = at.max(self.wakes_at);
            match self.poll(at) {
                Action::Done | Action::GiveUp(_) => return,
                Action::Sleep(wait) if self.call.holdup() == Some(Holdup::Budget) => {
                    skips = skips.checked_sub(wait.into()).expect("it skips for too long");
                }
                _ => steps = steps.checked_sub(1).expect("the call does not end"),
            }
        }
    }

    fn tick(&self, at: u64) -> Tick {
        Tick(self.boot.wrapping_add(at as u32))
    }

    fn land(&mut self, effect: Effect) {
        if self.flight.take().is_some() {
            self.evidence = self.evidence.max(effect);
        }
    }

    fn check(&mut self, action: Action, at: u64) -> Action {
        assert!(self.ending.is_none_or(|ending| ending == action), "the ending changed");
        match action {
            Action::Send { attempt, timeout } => self.check_send(attempt, timeout.0.into(), at),
            Action::Sleep(wait) => self.wakes_at = at + u64::from(wait.0),
            Action::Done => self.ending = Some(action),
            Action::GiveUp(failure) => {
                assert_eq!(failure.effect(), self.evidence);
                self.ending = Some(action);
            }
        }
        let pending = if self.flight.is_some() { Effect::Unknown } else { Effect::NotApplied };
        assert_eq!(self.call.effect(), self.evidence.max(pending));
        action
    }

    fn check_send(&mut self, attempt: u32, timeout: u64, at: u64) {
        let age = at - self.started_at.expect("an attempt before the first poll");
        assert_eq!(self.flight.replace(at + timeout), None, "two attempts in flight");
        (self.sends, self.wakes_at) = (self.sends + 1, at + timeout);
        assert_eq!(attempt, self.sends);
        assert!(attempt <= self.policy.max_retries() + 1 + u32::from(self.setup.refreshable));
        assert!(attempt == 1 || !self.setup.streamed, "a stream was sent twice");
        assert!(at >= self.not_before, "an attempt before its hint");
        if let Some(deadline) = self.setup.deadline() {
            assert!(age < deadline && age + timeout <= deadline, "too late");
        }
        if self.evidence != Effect::NotApplied {
            assert!(self.setup.safety() != Safety::Once, "a duplicate");
            assert!(self.setup.safety() != Safety::Keyed || age < KEY_TRUST, "an expired key");
        }
    }
}

//! One call under way: what every driver does between its waits.

use redrive::{
    Action, Call, Effect, Failure, Key, KeyError, Millis, Outcome, Policy, Safety, Snapshot, Tick,
    UnixTime,
};

use crate::attempt::KeySource;
use crate::options::Terms;
use crate::{Attempt, Cause, Error, Retry, Retrying, Sharing};

/// Odd, so that a device's calls go through every seed.
const SEED_STEP: u32 = 0x6c8e_9cf5;

pub(crate) struct Run<'a, 'b, E, C, O> {
    pub(crate) call: Call,
    pub(crate) terms: Terms<'b, E>,
    pub(crate) wall: fn() -> Option<UnixTime>,
    clock: &'a C,
    origin: &'a O,
    key: Option<KeySource<'b>>,
    /// The wait that the last report asked for.
    wait: Option<Millis>,
    /// The attempt in flight may take `timeout` from `began`.
    began: Tick,
    timeout: Millis,
    cause: Option<Cause<E>>,
}

/// What a driver does next.
pub(crate) enum Step {
    Send,
    Sleep(Millis),
    GiveUp(Failure),
}

impl<E> Terms<'_, E> {
    /// The caller's key, or else the snapshot's.
    pub(crate) fn known_key(&self) -> Result<Option<&Key>, KeyError> {
        match (self.key, self.resume.and_then(Snapshot::key)) {
            (Some(given), Some(saved)) if given != saved => Err(KeyError::Ambiguous),
            (given, saved) => Ok(given.or(saved)),
        }
    }
}

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Starts a call whose request carries `key`, or resumes the one in `terms`.
    pub(crate) fn start<'b, E>(
        &mut self,
        terms: Terms<'b, E>,
        safety: Safety,
        key: Option<&'b [u8]>,
    ) -> (Run<'_, 'b, E, C, O>, &mut D) {
        let (policy, wall) = (terms.policy.unwrap_or(&self.policy), self.wall);
        self.seed = self.seed.wrapping_add(SEED_STEP);
        let call = match terms.resume {
            Some(snapshot) => snapshot.resume(policy, wall()),
            None => Call::new(policy, safety, self.seed),
        };
        let given = terms.key.or(terms.resume.and_then(Snapshot::key)).map(Key::as_bytes).or(key);
        let key = match given {
            // A new key would make a resumed call a second write.
            None if safety == Safety::Keyed && terms.resume.is_none() => {
                (self.entropy)().map(KeySource::Entropy)
            }
            given => given.map(KeySource::Given),
        };
        let (clock, origin, began, timeout) = (&self.clock, &self.origin, Tick(0), Millis(0));
        let run =
            Run { call, terms, wall, clock, origin, key, wait: None, began, timeout, cause: None };
        (run, &mut self.delay)
    }
}

impl<E, C: Fn() -> Tick, O: Sharing> Run<'_, '_, E, C, O> {
    pub(crate) fn step(&mut self) -> Step {
        // The whole wait goes to the delay: by the clock, it could end most of a tick early.
        if let Some(wait) = self.wait.take() {
            return Step::Sleep(wait);
        }
        loop {
            self.began = (self.clock)();
            match self.origin.poll(&mut self.call, self.began) {
                Action::Sleep(wait) => return Step::Sleep(wait),
                Action::GiveUp(failure) => return Step::GiveUp(failure),
                Action::Send { timeout, .. } => {
                    self.timeout = timeout;
                    let Err(cause) = self.check_key() else { return Step::Send };
                    self.failed(Outcome::REJECTED, cause);
                }
                Action::Done => self.refuse_to_resume(),
            }
        }
    }

    fn check_key(&self) -> Result<(), Cause<E>> {
        self.terms.known_key().map_err(Cause::Key)?;
        match (self.call.safety(), self.key) {
            (Safety::Keyed, None) => Err(Cause::NoKey),
            _ => Ok(()),
        }
    }

    /// A driver returns as soon as it succeeds, so a call that polls as done was saved that way.
    /// There is no value to return, so it is replaced by one that failed after doing the work.
    fn refuse_to_resume(&mut self) {
        self.call = Call::new(&Policy::DEFAULT, Safety::Once, 0);
        let _ = self.call.poll(self.began);
        let _ = self.call.report(1, Outcome::permanent(Effect::Applied), self.began);
        self.cause = Some(Cause::AlreadyDone);
    }

    pub(crate) fn attempt(&self) -> Attempt<'_> {
        let Self { call, key, .. } = self;
        Attempt { call, key, began: self.began, timeout: self.timeout, wall: self.wall }
    }

    /// What is left of the timeout of the attempt in flight.
    #[cfg(feature = "reqwless")]
    pub(crate) fn time_left(&self) -> Millis {
        Millis(self.timeout.0.saturating_sub((self.clock)().since(self.began).0))
    }

    /// Counts the timeout anew, because the upload has advanced.
    #[cfg(feature = "reqwless")]
    pub(crate) fn progressed(&mut self) {
        self.began = (self.clock)();
        self.timeout = self.call.timeout_after_progress(self.began);
    }

    pub(crate) fn succeeded(&mut self) {
        let _ = self.report(Outcome::SUCCESS);
    }

    pub(crate) fn failed(&mut self, outcome: Outcome, cause: Cause<E>) {
        if let Action::Sleep(wait) = self.report(outcome) {
            self.wait = Some(wait);
            if let Some(observe) = &mut self.terms.on_retry {
                let (attempt, effect) = (self.call.attempts(), self.call.effect());
                observe(&Retrying { attempt, cause: &cause, wait, effect });
            }
        }
        self.cause = Some(cause);
    }

    pub(crate) fn cancel(&mut self) {
        let _ = self.call.cancel();
        self.wait = None;
    }

    fn report(&mut self, outcome: Outcome) -> Action {
        let attempt = self.call.attempts();
        self.origin.report(&mut self.call, attempt, outcome, (self.clock)())
    }

    pub(crate) fn error<R>(&mut self, failure: Failure, response: Option<R>) -> Error<E, R> {
        let entropy = match self.key {
            Some(KeySource::Entropy(bytes)) => Some(bytes),
            Some(KeySource::Given(_)) | None => None,
        };
        Error { failure, cause: self.cause.take(), entropy, response }
    }
}

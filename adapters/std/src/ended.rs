//! How an attempt ended, and how a call did.

use std::time::Duration;

use http::StatusCode;
use redrive::{Action, Call, Effect, Failure, Outcome, Policy, Safety, Snapshot, Tick};

use crate::fault::causes;
use crate::held_key::HeldKey;
use crate::options::Rare;
use crate::retry::Config;
use crate::{BoxError, Error, Fault, Report};

/// How an attempt ended. A success has a value, and so does a failure with a response.
pub(crate) struct Attempted<V> {
    pub(crate) outcome: Outcome,
    pub(crate) status: Option<StatusCode>,
    pub(crate) value: Option<V>,
    pub(crate) error: Option<BoxError>,
}

/// How a call ended, with what its last attempt met.
pub(crate) struct Ended<V> {
    pub(crate) failure: Option<Failure>,
    pub(crate) attempts: u32,
    pub(crate) effect: Effect,
    pub(crate) elapsed: Duration,
    pub(crate) value: Option<V>,
    pub(crate) error: Option<BoxError>,
}

impl<V> Attempted<V> {
    #[cold]
    pub(crate) fn failed(fault: Fault, config: &Config) -> Self {
        let (outcome, error) = fault.judge(config);
        Self { outcome, status: None, value: None, error: Some(error) }
    }
}

/// The failure of a call that is blocked before its first attempt.
fn rejection(effect: Effect) -> Failure {
    let mut call = Call::new(&Policy::DEFAULT, Safety::Once, 0);
    let _ = call.poll(Tick(0));
    match call.report(1, Outcome::REJECTED.at_least(effect), Tick(0)) {
        Action::GiveUp(failure) => failure,
        _ => unreachable!("a rejection ends a call"),
    }
}

impl<V> Ended<V> {
    /// A call that has done nothing yet.
    #[inline]
    pub(crate) fn blank() -> Self {
        let (effect, elapsed) = (Effect::NotApplied, Duration::ZERO);
        Self { failure: None, attempts: 0, effect, elapsed, value: None, error: None }
    }

    /// A call that cannot start. A resumed one keeps the effect that it had.
    #[cold]
    pub(crate) fn refused(error: BoxError, rare: Option<&Rare>) -> Self {
        let resumed = rare.and_then(|rare| rare.resume.as_ref());
        let effect = resumed.map_or(Effect::NotApplied, Snapshot::effect);
        Self { failure: Some(rejection(effect)), effect, error: Some(error), ..Self::blank() }
    }

    /// `inner` is the report of a retrying call that gave the last response.
    #[inline]
    pub(crate) fn report(&self, key: Option<HeldKey>, inner: Option<&Report>) -> Report {
        let Self { failure, attempts, effect, elapsed, .. } = *self;
        let mut report = Report { failure, attempts, effect, elapsed, key };
        let of_error = || {
            let error = causes(self.error.as_deref()?).find_map(|e| e.downcast_ref::<Error>());
            error.map(Error::report)
        };
        if let Some(inner) = inner.or_else(of_error) {
            report.absorb(inner);
        }
        report
    }
}

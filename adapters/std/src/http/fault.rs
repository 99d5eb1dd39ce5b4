//! A transport's error, together with what it proves.

use std::error::Error;
use std::fmt;

use redrive::{Effect, Outcome};

use crate::cause::{BoxError, causes};

/// A transport's error, together with what it proves.
///
/// A tower service, a middleware or a function under `Driver::send` may return one, where it
/// knows more than that its error is worth another try.
#[derive(Debug)]
pub struct Fault(Marked);

/// A fault's source. `anyhow` hides the type of the outermost error when it is boxed, but not of
/// the ones below.
#[derive(Debug)]
struct Marked {
    outcome: Outcome,
    error: BoxError,
}

impl Fault {
    /// `error`, which means `outcome`. An error is never a success: that counts as permanent.
    #[cold]
    pub fn new(outcome: Outcome, error: impl Into<BoxError>) -> Self {
        Self(Marked { outcome: outcome.of_an_error(), error: error.into() })
    }

    /// Worth another try. The work may have been done.
    pub fn transient(error: impl Into<BoxError>) -> Self {
        Self::new(Outcome::UNCLASSIFIED, error)
    }

    /// Worth another try, and provably nothing was done, so even a `Once` call may go again.
    pub fn not_applied(error: impl Into<BoxError>) -> Self {
        Self::new(Outcome::transient(Effect::NotApplied), error)
    }

    /// Blocked locally before anything was done. It is not counted as an attempt.
    pub fn rejected(error: impl Into<BoxError>) -> Self {
        Self::new(Outcome::REJECTED, error)
    }

    /// Reads the outcome off a [`Fault`] or a nested call's [`Error`](crate::Error) in the chain
    /// of `error`, and else asks `otherwise`.
    pub fn recognize(
        error: BoxError,
        otherwise: impl FnOnce(&(dyn Error + 'static)) -> Outcome,
    ) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(fault) => return *fault,
            Err(error) => error,
        };
        let marked = causes(&*error).find_map(|cause| match cause.downcast_ref::<crate::Error>() {
            // That call may not be all that the attempt did.
            Some(inner) => Some(Outcome::from(inner.failure()).at_least(Effect::Unknown)),
            None => cause.downcast_ref::<Marked>().map(|marked| marked.outcome),
        });
        Self::new(marked.unwrap_or_else(|| otherwise(&*error)), error)
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    pub(crate) fn into_error(self) -> BoxError {
        self.0.error
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the attempt failed")
    }
}

impl Error for Fault {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Error for Marked {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}

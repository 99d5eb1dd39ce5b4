//! An error together with what it means for a retry.

use std::error::Error;
use std::{fmt, io, iter};

use redrive::{Advice, Effect, Failure, Outcome};

use crate::BoxError;
use crate::retry::Config;

/// An error together with what it means for a retry.
///
/// Any other error counts as worth another try, with an unknown effect. Return this from a
/// retried function, or from a tower service, where you know better.
///
/// ```
/// use std::io::ErrorKind;
/// use redrive_std::{Fault, Reason, Safety, retry};
///
/// let result = retry(Safety::Read, |_| {
///     std::fs::read("no such file").map_err(|error| match error.kind() {
///         ErrorKind::NotFound => Fault::permanent(error),
///         _ => Fault::transient(error),
///     })
/// });
/// assert_eq!(result.unwrap_err().reason(), Reason::NotRetryable);
/// ```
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
    pub fn new(outcome: Outcome, error: impl Into<BoxError>) -> Self {
        let outcome = if outcome.is_success() { outcome.advised(Advice::Stop) } else { outcome };
        Self(Marked { outcome, error: error.into() })
    }

    /// Worth another try. The work may have been done.
    pub fn transient(error: impl Into<BoxError>) -> Self {
        Self::new(Outcome::transient(Effect::Unknown), error)
    }

    /// Worth another try, and provably nothing was done, so even a `Once` call may go again.
    pub fn not_applied(error: impl Into<BoxError>) -> Self {
        Self::new(Outcome::transient(Effect::NotApplied), error)
    }

    /// Not worth another try. The work may have been done.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self::new(Outcome::permanent(Effect::Unknown), error)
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
            Some(inner) => Some(Outcome::from(Failure::from(inner)).at_least(Effect::Unknown)),
            None => cause.downcast_ref::<Marked>().map(|marked| marked.outcome),
        });
        Self::new(marked.unwrap_or_else(|| otherwise(&*error)), error)
    }

    /// The outcome once the user's rule has had its say, and the error.
    pub(crate) fn judge(self, config: &Config) -> (Outcome, BoxError) {
        let Marked { outcome, error } = self.0;
        let outcome = match config.error_rule.as_ref().and_then(|rule| rule(&*error)) {
            Some(Advice::Accept) => outcome.advised(Advice::Stop),
            Some(advice) => outcome.advised(advice),
            None => outcome,
        };
        (outcome, error)
    }
}

/// An error and all its causes, including those that `io::Error::source` skips.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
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

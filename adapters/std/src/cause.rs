//! What an attempt met, as a standard error.

use std::any::Any;
use std::error::Error;
use std::{fmt, io, iter};

use redrive::TimeLimit;

/// Any error that can cross threads.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// An error and all its causes, including those that `io::Error::source` skips.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// An error's message and its root cause's. A client's own often says only that a request failed.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let (text, root) = (error.to_string(), causes(error).last().unwrap_or(error).to_string());
    if text.contains(&root) { text } else { format!("{text}: {root}") }
}

/// What ended an attempt from this side.
#[derive(Debug)]
pub(crate) enum Interruption {
    TimedOut(TimeLimit),
    Cancelled,
    Blocked(BoxError),
}

impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(limit) => write!(f, "the attempt timed out at {limit}"),
            Self::Cancelled => f.write_str("the attempt was cancelled"),
            Self::Blocked(error) => f.write_str(&describe(&**error)),
        }
    }
}

impl Error for Interruption {}

/// The caller's own error. It need not be a standard one, as `anyhow::Error` and `String` are not.
pub(crate) struct CallerError<E>(pub(crate) E);

impl<E: fmt::Debug + fmt::Display + 'static> CallerError<E> {
    /// The error itself where its type is known to be a standard one, and else its text.
    pub(crate) fn as_error(&self) -> &(dyn Error + 'static) {
        as_standard(&self.0).unwrap_or(self)
    }
}

/// `error` as a standard one, where its type is known to be that.
pub(crate) fn as_standard(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    match (error.downcast_ref::<BoxError>(), error.downcast_ref::<io::Error>()) {
        (Some(boxed), _) => Some(&**boxed),
        (_, io) => Some(io?),
    }
}

impl<E: fmt::Debug> fmt::Debug for CallerError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<E: fmt::Display> fmt::Display for CallerError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // In the alternate form `anyhow` gives its causes too.
        write!(f, "{:#}", self.0)
    }
}

impl<E: fmt::Debug + fmt::Display> Error for CallerError<E> {}

//! How a job ends that has both a server and the caller's storage to fail it.

use core::convert::Infallible;
use core::fmt;

use crate::error::Error;

/// Why a queue was not emptied, or a download did not finish.
///
/// `S` is the storage's error, and `E` and `R` are those of [`Error`].
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Stopped<S, E, R = Infallible> {
    /// A call gave up.
    Call(Error<E, R>),
    /// The caller's storage failed.
    Storage(S),
}

impl<S: fmt::Display, E: fmt::Display, R> fmt::Display for Stopped<S, E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(error) => error.fmt(f),
            Self::Storage(error) => write!(f, "the storage failed: {error}"),
        }
    }
}

impl<S, E, R> core::error::Error for Stopped<S, E, R> where Self: fmt::Debug + fmt::Display {}

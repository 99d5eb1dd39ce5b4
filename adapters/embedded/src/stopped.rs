//! How a job ends that has both a server and the caller's storage to fail it.

use core::fmt;

use super::problem::Problem;
use super::response::Response;
use crate::error::Error;

/// Why [`Retry::drain`](crate::Retry::drain) or [`Retry::download`](crate::Retry::download) did
/// not finish.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Stopped<'buffer, S> {
    /// A call gave up.
    Call(Error<Problem, Response<'buffer>>),
    /// The caller's storage failed.
    Storage(S),
}

impl<S: fmt::Display> fmt::Display for Stopped<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(error) => error.fmt(f),
            Self::Storage(error) => write!(f, "the storage failed: {error}"),
        }
    }
}

impl<S: fmt::Debug + fmt::Display> core::error::Error for Stopped<'_, S> {}

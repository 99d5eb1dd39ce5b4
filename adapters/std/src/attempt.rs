//! What a retried function is told.

use std::sync::Arc;
use std::time::Duration;

use redrive::{Call, Millis};

/// What a retried function is told about the attempt that it is making.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(crate) number: u32,
    pub(crate) timeout: Millis,
    pub(crate) key: Option<Arc<str>>,
    /// Only for a call that may hedge, whose origin must be shown it.
    pub(crate) call: Option<Box<Call>>,
}

impl Attempt {
    /// Its number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How long it may take. A future is dropped after that. A blocking function cannot be
    /// interrupted, so it must pass this on to its own I/O. With no timeout and no deadline, it is
    /// 49 days.
    pub fn timeout(&self) -> Duration {
        self.timeout.into()
    }

    /// The call's key, the same on every attempt. A [`Keyed`](crate::Safety::Keyed) call always has one, and is
    /// safe only if the function sends it.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

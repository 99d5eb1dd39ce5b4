//! One call, in any protocol: its state machine, what goes into it and what comes out.

pub(crate) mod backoff;
mod carried;
pub(crate) mod effect;
mod facts;
pub(crate) mod failure;
pub(crate) mod hint;
pub(crate) mod holdup;
pub(crate) mod limit;
pub(crate) mod machine;
pub(crate) mod outcome;
pub(crate) mod quota;
pub(crate) mod reconnect;
pub(crate) mod safety;
pub(crate) mod schedule;
pub(crate) mod snapshot;
#[cfg(feature = "serde")]
pub(crate) mod stored;
mod timer;
pub(crate) mod waits;

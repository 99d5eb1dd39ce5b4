//! One call, in any protocol: its state machine, what goes into it and what comes out.

pub(crate) mod backoff;
pub(crate) mod effect;
pub(crate) mod failure;
pub(crate) mod hint;
pub(crate) mod limit;
pub(crate) mod machine;
pub(crate) mod notes;
pub(crate) mod outcome;
pub(crate) mod quota;
pub(crate) mod reconnect;
pub(crate) mod safety;
pub(crate) mod schedule;
pub(crate) mod snapshot;
#[cfg(feature = "serde")]
pub(crate) mod stored;
pub(crate) mod waits;

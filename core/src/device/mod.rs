//! What a device that makes one call at a time remembers between its calls, and through sleep.

pub(crate) mod checkpoint;
pub(crate) mod identity;
mod unfinished;
pub(crate) mod uplink;

//! What the caller's code is shown before and after an attempt.

use core::fmt;

use redrive::{Call, Checkpoint, Effect, Key, Millis, Snapshot, Tick, TimeLimit, UnixTime, Uplink};

use crate::key::KeySource;

/// The attempt that is about to be made.
pub struct Attempt<'a> {
    pub(crate) call: &'a Call,
    pub(crate) key: &'a KeySource<'a>,
    pub(crate) uplink: &'a Uplink,
    pub(crate) body: &'a [u8],
    pub(crate) began: Tick,
    pub(crate) timeout: Millis,
    pub(crate) wall: fn() -> Option<UnixTime>,
}

impl Attempt<'_> {
    /// Its number, from 1.
    pub const fn number(&self) -> u32 {
        self.call.attempts()
    }

    /// How long it may take. A future is dropped after that. A blocking function cannot be
    /// interrupted, so it must pass this on to its own I/O.
    pub const fn timeout(&self) -> Millis {
        self.timeout
    }

    /// The call's key, the same on every attempt. A keyed call always has one, and is safe only if
    /// the function sends it.
    pub fn key(&self) -> Option<Key> {
        self.key.key()
    }

    /// The body of an HTTP request, for a signature over it. A function has none.
    pub const fn body(&self) -> &[u8] {
        self.body
    }

    /// [`Retry::checkpoint`](crate::Retry::checkpoint), with this attempt in flight. Store it
    /// before anything is sent, so that a reset cannot hide that a resumable call went out.
    pub fn checkpoint(&self) -> Checkpoint {
        self.uplink.checkpoint(self.began)
    }

    /// The call and its whole key, dated by the wall clock, with this attempt in flight. Store it
    /// before anything is sent, and give it to [`Options::resume`](crate::Options::resume).
    pub fn snapshot(&self) -> Snapshot {
        self.call.snapshot(self.key().as_ref(), self.began, (self.wall)())
    }
}

impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Attempt");
        debug.field("number", &self.number()).field("timeout", &self.timeout);
        debug.finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Attempt<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Attempt {{ number: {}, timeout: {}, .. }}", self.number(), self.timeout);
    }
}

/// A failed attempt that will be followed by another.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Retrying<'a, E> {
    /// The failed attempt's number, from 1.
    pub attempt: u32,
    /// Its error, unless it timed out.
    pub error: Option<&'a E>,
    /// The limit that cut it, if it timed out.
    pub time_limit: Option<TimeLimit>,
    /// The wait that follows. What calls share may lengthen it.
    pub wait: Millis,
    /// What the call may have done so far.
    pub effect: Effect,
}

impl<E: fmt::Display> fmt::Display for Retrying<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attempt {} ", self.attempt)?;
        self.error.map_or(Ok(()), |error| write!(f, "failed ({error})"))?;
        self.time_limit.map_or(Ok(()), |limit| write!(f, "timed out at {limit}"))?;
        write!(f, "; retrying in {}", self.wait)
    }
}

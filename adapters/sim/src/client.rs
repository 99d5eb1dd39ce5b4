//! The client's side of a storm.

use std::time::Duration;

use redrive::Effect;

use crate::{Met, QuotaHeaders};

/// The wall clock as a run begins, in Unix seconds.
pub(crate) const DATE: u64 = 1_800_000_000;

/// One client's retry rules. Implement it to put another library through the same storm.
pub trait Client {
    /// What the client keeps for each call.
    type Call;

    /// A new call, which [`Client::wake`] then starts. `seed` is for its jitter.
    fn call(&mut self, seed: u32) -> Self::Call;

    /// The call starts, or its sleep is over. `now` is the time since the run began.
    fn wake(&mut self, call: &mut Self::Call, now: Duration) -> Next;

    /// The call's attempt has ended.
    fn met(&mut self, call: &mut Self::Call, met: Met, now: Duration) -> Next;

    /// The response that [`Client::met`] is told of next has these headers.
    fn quota(&mut self, _headers: QuotaHeaders) {}
}

/// What a call does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Makes an attempt with this timeout.
    Send(Duration),
    /// Waits.
    Sleep(Duration),
    /// Ends well.
    Done,
    /// Fails, and tells its caller that it had this effect.
    GiveUp(Effect),
}

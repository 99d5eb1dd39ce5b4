//! Watching a long or rebuilt request body over a call's attempts.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::timer::Instant;

/// Watches a long or rebuilt request body over a call's attempts: when it last advanced, and that
/// a later copy is never shorter than an earlier one.
#[derive(Debug, Default)]
pub struct Upload(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    advanced: Option<Instant>,
    /// The length that an attempt declared or ended at.
    length: Option<u64>,
    /// What the latest attempt has read.
    total: u64,
    /// The most that any attempt has read.
    furthest: u64,
}

impl Upload {
    /// A body in memory is watched from this size. A smaller one fits in the socket's buffers,
    /// which hide its progress.
    pub const LONG: usize = 256 << 10;

    /// An attempt's body has this length, declared before it is sent or found at its end.
    ///
    /// # Errors
    /// If an earlier attempt's body had another. The request must not be completed.
    pub fn measured(&self, length: u64) -> io::Result<()> {
        let mut state = self.state();
        let earlier = state.length.unwrap_or(state.furthest.max(length));
        if earlier != length {
            return Err(io::Error::other(format!(
                "the request body has {length} bytes, where {earlier} were expected: \
                 every attempt must give the whole body"
            )));
        }
        state.length = Some(length);
        Ok(())
    }

    /// An attempt has read `total` bytes of its body by `now`.
    pub fn advanced(&self, total: u64, now: Instant) {
        let mut state = self.state();
        let step = redrive::Call::PROGRESS_BYTES as u64;
        if total / step != std::mem::replace(&mut state.total, total) / step {
            state.advanced = Some(now);
        }
        state.furthest = state.furthest.max(total);
    }

    /// When it last advanced.
    pub(super) fn progress(&self) -> Option<Instant> {
        self.state().advanced
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

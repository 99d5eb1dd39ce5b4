//! Cancelling calls from another thread or task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use event_listener::Event;

/// Cancels every call that was given a clone of it, at once, in flight or in a wait.
///
/// Unlike dropping a future, this leaves the caller with an [`Error`](crate::Error) that says what
/// the call may have done. A call ends when it returns, so stop a streamed body by dropping it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Signal>);

#[derive(Debug, Default)]
struct Signal {
    cancelled: AtomicBool,
    event: Event,
}

impl Cancel {
    /// One that has not fired.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels the calls, and any that start later.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        self.0.event.notify(usize::MAX);
    }

    /// Whether it has fired.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// Completes when it fires, on any executor.
    pub async fn cancelled(&self) {
        let listener = self.0.event.listen();
        if !self.is_cancelled() {
            listener.await;
        }
    }
}

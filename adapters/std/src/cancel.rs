//! Cancelling calls from another thread or task.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use event_listener::{Event, EventListener};

/// Cancels every call that was given a clone of it, at once, in flight or in a wait.
///
/// Unlike dropping a future, this leaves the caller with an [`Error`](crate::Error) that says what
/// the call may have done.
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

    /// `listener` keeps the waker between polls.
    pub(crate) fn poll(
        &self,
        listener: &mut Option<EventListener>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let listener = listener.get_or_insert_with(|| self.0.event.listen());
        if self.is_cancelled() { Poll::Ready(()) } else { Pin::new(listener).poll(cx) }
    }

    #[cfg(not(target_os = "unknown"))]
    pub(crate) fn block_until(&self, until: std::time::Instant) {
        use event_listener::Listener;

        let listener = self.0.event.listen();
        if !self.is_cancelled() {
            listener.wait_deadline(until);
        }
    }
}

//! The line in which paced calls wait for their turn, oldest first.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use redrive::Limiter;

/// A limiter, and the calls that wait for it. Only the first of them asks it.
#[derive(Default)]
pub(crate) struct Line {
    pub(crate) limiter: Limiter,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    tickets_given: u64,
    by_ticket: BTreeMap<u64, Option<Waker>>,
}

/// One call's place. It keeps its ticket from attempt to attempt, and leaves when it is dropped.
pub(crate) struct Place {
    pub(crate) line: Arc<Line>,
    ticket: u64,
    /// It was behind another call when it last looked.
    is_behind: bool,
}

impl Place {
    pub(crate) fn new(line: Arc<Line>) -> Self {
        let mut place = Self { line, ticket: 0, is_behind: false };
        place.ticket = {
            let mut waiting = place.waiting();
            waiting.tickets_given += 1;
            waiting.tickets_given
        };
        place
    }

    /// Stands in the line, if it does not yet. Says whether it is at the head.
    pub(crate) fn join(&mut self) -> bool {
        let mut waiting = self.waiting();
        waiting.by_ticket.entry(self.ticket).or_default();
        let is_head = self.is_head(&waiting);
        drop(waiting);
        self.is_behind = !is_head;
        is_head
    }

    pub(crate) fn leave(&mut self) {
        self.is_behind = false;
        let mut waiting = self.waiting();
        let was_head = self.is_head(&waiting);
        waiting.by_ticket.remove(&self.ticket);
        let next =
            waiting.by_ticket.values_mut().next().filter(|_| was_head).and_then(Option::take);
        drop(waiting);
        if let Some(next) = next {
            next.wake();
        }
    }

    /// Completes when a call that was behind another comes to the head.
    pub(crate) fn advanced(&self) -> impl Future<Output = ()> + Unpin {
        poll_fn(|cx| {
            if self.is_behind {
                let mut waiting = self.waiting();
                if self.is_head(&waiting) {
                    return Poll::Ready(());
                }
                waiting.by_ticket.insert(self.ticket, Some(cx.waker().clone()));
            }
            Poll::Pending
        })
    }

    fn is_head(&self, waiting: &Waiting) -> bool {
        waiting.by_ticket.keys().next() == Some(&self.ticket)
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.line.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}

//! A clock that jumps to the next timer whenever nothing else can go on.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use redrive_embedded::{Effect, Error, Reason, Retry, Tick};

/// So that every test crosses the wrap of the 32-bit tick.
const FIRST_TICK: u32 = u32::MAX - 100;

#[derive(Clone, Default)]
pub(crate) struct Time {
    now: Rc<Cell<u64>>,
    next: Rc<Cell<Option<u64>>>,
}

impl Time {
    pub(crate) fn now(&self) -> u64 {
        self.now.get()
    }

    pub(crate) fn retry(&self) -> Retry<Self, impl Fn() -> Tick + use<>> {
        let time = self.clone();
        Retry::new(self.clone(), move || Tick(FIRST_TICK.wrapping_add(time.now() as u32)), 7)
    }

    pub(crate) async fn sleep(&self, ms: u64) {
        let end = self.now() + ms;
        poll_fn(|_| {
            if self.now() >= end {
                return Poll::Ready(());
            }
            self.next.set(Some(self.next.get().map_or(end, |next| next.min(end))));
            Poll::Pending
        })
        .await;
    }

    pub(crate) fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.next.set(None);
            if let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return output;
            }
            self.now.set(self.next.get().expect("a wait with no timer would never end"));
        }
    }
}

impl embedded_hal_async::delay::DelayNs for Time {
    async fn delay_ns(&mut self, ns: u32) {
        self.sleep(ns.div_ceil(1_000_000).into()).await;
    }
}

impl embedded_hal::delay::DelayNs for Time {
    fn delay_ns(&mut self, ns: u32) {
        self.now.set(self.now() + u64::from(ns.div_ceil(1_000_000)));
    }
}

pub(crate) fn summary<E, R>(error: &Error<E, R>) -> (u32, Effect, Reason) {
    (error.attempts(), error.effect(), error.reason())
}

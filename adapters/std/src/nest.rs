//! How a call learns of the calls that run inside its attempt, so that their retries do not
//! multiply. The innermost call is in charge, because it knows the most about the request.

use std::cell::Cell;

use redrive::{Failure, Reason};

/// What the calls inside one attempt have done.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nested {
    running: u32,
    pub(crate) gave_up: Option<Failure>,
}

thread_local! {
    /// That of the attempt that this thread is polling.
    static CURRENT: Cell<Nested> = const { Cell::new(Nested { running: 0, gave_up: None }) };
}

impl Nested {
    /// Runs a part of the attempt.
    #[inline]
    pub(crate) fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Restore<'a>(&'a mut Nested, Nested);
        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                *self.0 = CURRENT.replace(self.1);
            }
        }
        let outer = CURRENT.replace(*self);
        let _restore = Restore(self, outer);
        work()
    }
}

/// Whether a call is under way inside the attempt that is being polled.
pub(crate) fn inner_call_is_running() -> bool {
    CURRENT.get().running > 0
}

#[inline]
fn update(change: impl FnOnce(&mut Nested)) {
    let mut nested = CURRENT.get();
    change(&mut nested);
    CURRENT.set(nested);
}

/// Shows a call to the attempt around it, if there is one.
pub(crate) struct Running(());

impl Running {
    #[inline]
    pub(crate) fn start() -> Self {
        // Outside any attempt a task can move between threads, so the count means nothing there.
        update(|nested| nested.running = nested.running.wrapping_add(1));
        Self(())
    }

    pub(crate) fn gave_up(&self, failure: Failure) {
        let weight = |failure: &Failure| {
            let ordinary = [Reason::NotRetryable, Reason::AttemptsExhausted];
            (failure.attempts() > 1 || !ordinary.contains(&failure.reason()), failure.effect())
        };
        update(|nested| {
            nested.gave_up = nested.gave_up.into_iter().chain([failure]).max_by_key(weight)
        });
    }
}

impl Drop for Running {
    #[inline]
    fn drop(&mut self) {
        update(|nested| nested.running = nested.running.saturating_sub(1));
    }
}

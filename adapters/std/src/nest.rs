//! How a call learns of the calls that run inside its attempt, so that their retries do not
//! multiply. The innermost call is in charge, because it knows the most about the request.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;

use redrive::Failure;

/// What the calls inside one attempt have done.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nested {
    running: u32,
    /// One of them sent a write with no key, or with a key of its own making.
    pub(crate) wrote_afresh: bool,
    pub(crate) gave_up: Option<Failure>,
}

// Those of the attempt that this thread is polling. They are apart because the failure, which
// is the costliest to move, hardly ever changes.
thread_local! {
    static RUNNING: Cell<u32> = const { Cell::new(0) };
    static WROTE_AFRESH: Cell<bool> = const { Cell::new(false) };
    static GAVE_UP: Cell<Option<Failure>> = const { Cell::new(None) };
}

/// While this lives, the thread is running a part of the attempt.
pub(crate) struct Entered<'a>(&'a mut Nested);

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.swap_with_thread();
    }
}

impl Nested {
    #[inline]
    pub(crate) fn enter(&mut self) -> Entered<'_> {
        self.swap_with_thread();
        Entered(self)
    }

    /// Polls the attempt.
    #[inline]
    pub(crate) fn watch<F: Future>(
        &mut self,
        mut attempt: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        poll_fn(move |cx| {
            let _entered = self.enter();
            attempt.as_mut().poll(cx)
        })
    }

    #[inline]
    fn swap_with_thread(&mut self) {
        self.running = RUNNING.replace(self.running);
        self.wrote_afresh = WROTE_AFRESH.replace(self.wrote_afresh);
        if self.gave_up.is_some() || GAVE_UP.get().is_some() {
            self.gave_up = GAVE_UP.replace(self.gave_up);
        }
    }
}

/// Whether a call is under way inside the attempt that is being polled.
pub(crate) fn inner_call_is_running() -> bool {
    RUNNING.get() > 0
}

/// Shows a call to the attempt around it, if there is one.
pub(crate) struct Running(());

impl Running {
    #[inline]
    pub(crate) fn start() -> Self {
        // Outside any attempt a task can move between threads, so the count means nothing there.
        RUNNING.set(RUNNING.get().wrapping_add(1));
        Self(())
    }

    #[inline]
    pub(crate) fn wrote_afresh(&self) {
        WROTE_AFRESH.set(true);
    }

    /// Of several failures, the one that says the most against another try is kept.
    pub(crate) fn gave_up(&self, failure: Failure) {
        let weight = |failure: &Failure| (failure.binds_outer_call(), failure.effect());
        GAVE_UP.set(GAVE_UP.get().into_iter().chain([failure]).max_by_key(weight));
    }
}

impl Drop for Running {
    #[inline]
    fn drop(&mut self) {
        RUNNING.set(RUNNING.get().saturating_sub(1));
    }
}

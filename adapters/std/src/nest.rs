//! How a call learns of the calls that run inside its attempt, so that their retries do not
//! multiply. The innermost call is in charge, because it knows the most about the request.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use redrive::{Effect, Failure, Outcome};

/// A call's place among others: what those inside its attempt have done, and may do.
pub(crate) struct Nest {
    /// The call runs inside another's attempt, and has not ended.
    is_inside: bool,
    flags: Flags,
    #[expect(clippy::box_collection, reason = "every call holds this, and few fill it")]
    failures: Option<Box<Vec<Arc<Failure>>>>,
}

#[derive(Clone, Copy, Default)]
// So that it moves as one word.
#[repr(align(8))]
struct Flags {
    /// False for what a thread holds outside any attempt.
    is_attempt: bool,
    /// They get one attempt each.
    single: bool,
    /// One of them used up its retries or time.
    retried: bool,
    /// One of them sent a write with no key, or with a key of its own making.
    wrote_afresh: bool,
    /// One of them was a write that failed, and may have been applied.
    in_doubt: bool,
    failed: bool,
    running: u16,
}

// Those of the attempt that this thread is polling. The failures are apart, since they are the
// costlier to move and there hardly ever are any.
thread_local! {
    static FLAGS: Cell<Flags> = const { Cell::new(Flags {
        is_attempt: false, single: false, retried: false, wrote_afresh: false, in_doubt: false,
        failed: false, running: 0,
    }) };
    #[expect(clippy::box_collection, reason = "it is swapped with a nest's")]
    static FAILURES: RefCell<Option<Box<Vec<Arc<Failure>>>>> = const { RefCell::new(None) };
}

#[inline]
fn update(change: impl FnOnce(&mut Flags)) -> Flags {
    let mut flags = FLAGS.get();
    if flags.is_attempt {
        change(&mut flags);
        FLAGS.set(flags);
    }
    flags
}

impl Nest {
    /// Shows a new call to the attempt around it, if there is one.
    #[inline]
    pub(crate) fn start(writes_afresh: bool) -> Self {
        let outer = update(|outer| {
            outer.running = outer.running.saturating_add(1);
            outer.wrote_afresh |= writes_afresh;
        });
        let flags = Flags { is_attempt: true, single: outer.single, ..Flags::default() };
        Self { is_inside: outer.is_attempt, flags, failures: None }
    }

    /// Whether a call that has not failed yet gets one attempt.
    #[inline]
    pub(crate) fn is_single(&self) -> bool {
        self.flags.single
    }

    /// Runs a part of the attempt.
    #[inline]
    pub(crate) fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Leave<'a>(&'a mut Nest);
        impl Drop for Leave<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.swap_with_thread();
            }
        }
        self.swap_with_thread();
        let _leave = Leave(self);
        work()
    }

    #[inline]
    fn swap_with_thread(&mut self) {
        let theirs = FLAGS.replace(self.flags);
        if theirs.failed || self.flags.failed {
            self.failures = FAILURES.replace(self.failures.take());
        }
        self.flags = theirs;
    }

    /// Whether an inner call is under way.
    pub(crate) fn is_busy(&self) -> bool {
        self.flags.running > 0
    }

    /// Takes what the inner calls did into a failed attempt's outcome, and starts afresh.
    ///
    /// Each inner failure shares its `Arc` with the report that was made of it. If that report is
    /// still alive, it is in what the attempt returned. If not, it was swallowed or turned into
    /// another error. `needs_own_key` is for a keyed function, whose writes must carry its key.
    #[cold]
    pub(crate) fn judge(&mut self, mut outcome: Outcome, needs_own_key: bool) -> Outcome {
        self.pass_on();
        let (flags, failures) = (self.flags, self.failures.take());
        let single = flags.single || flags.retried || flags.running > 0;
        self.flags = Flags { is_attempt: true, single, ..Flags::default() };
        for failure in failures.iter().flat_map(|all| all.iter()) {
            if Arc::strong_count(failure) > 1 {
                outcome = outcome.around(failure);
            }
        }
        match (flags.wrote_afresh && needs_own_key, flags.in_doubt) {
            (true, _) => outcome.unrepeatable(),
            (_, true) => outcome.at_least(Effect::Unknown),
            _ => outcome,
        }
    }

    /// Tells the attempt around this call what the calls inside it did.
    #[inline]
    fn pass_on(&self) {
        if self.flags.wrote_afresh || self.flags.retried {
            update(|outer| {
                outer.wrote_afresh |= self.flags.wrote_afresh;
                outer.retried |= self.flags.retried;
            });
        }
    }

    /// Tells the attempt around this call that it is over.
    #[inline]
    pub(crate) fn leave(&mut self) {
        if self.is_inside {
            self.leave_outer();
        }
    }

    #[cold]
    fn leave_outer(&mut self) {
        self.is_inside = false;
        self.pass_on();
        update(|outer| outer.running = outer.running.saturating_sub(1));
    }

    #[cold]
    pub(crate) fn gave_up(&self, failure: &Arc<Failure>, is_write: bool) {
        if !self.is_inside {
            return;
        }
        update(|outer| {
            outer.failed = true;
            outer.retried |= failure.binds_outer_call();
            outer.in_doubt |= is_write && failure.effect() != Effect::NotApplied;
        });
        FAILURES.with_borrow_mut(|failures| {
            let failures = failures.get_or_insert_default();
            // A long attempt may swallow any number, so they go before the list grows.
            if failures.len() == failures.capacity() {
                failures.retain(|failure| Arc::strong_count(failure) > 1);
            }
            failures.push(Arc::clone(failure));
        });
    }
}

impl Drop for Nest {
    #[inline]
    fn drop(&mut self) {
        self.leave();
    }
}

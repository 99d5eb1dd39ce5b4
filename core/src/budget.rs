//! The retry budget: answers earn retries.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::Tick;
use crate::origin::update;

const RETRY: u32 = 64;

#[derive(Clone, Copy)]
pub(crate) enum Purse {
    Faults,
    Invited,
}

#[derive(Debug, Default)]
pub(crate) struct Budget {
    faults: Bucket<10>,
    invited: Bucket<1000>,
    hedges: Bucket<4>,
    probed_at: AtomicU32,
}

impl Budget {
    pub(crate) const fn new() -> Self {
        let probed_at = AtomicU32::new(0);
        Self { faults: Bucket::new(), invited: Bucket::new(), hedges: Bucket::new(), probed_at }
    }

    #[inline]
    pub(crate) fn deposit(&self, retried: bool) {
        let amount = RETRY * 3 / 4 + if retried { RETRY } else { 0 };
        self.faults.earn(amount);
        self.invited.earn(amount);
        self.hedges.earn(3);
    }

    pub(crate) fn withdraw(&self, purse: Purse, now: Tick) -> bool {
        let paid = match purse {
            Purse::Faults => self.faults.spend(),
            Purse::Invited => self.invited.spend(),
        };
        paid || update(&self.probed_at, |at| (now.since(Tick(at)).0 >= 2000).then_some(now.0))
    }

    pub(crate) fn hedge(&self) -> bool {
        self.hedges.spend()
    }
}

/// Two counters that wrap, so that a deposit needs no read-modify-write.
#[derive(Debug, Default)]
struct Bucket<const SIZE: u32> {
    earned: AtomicU32,
    spent: AtomicU32,
}

impl<const SIZE: u32> Bucket<SIZE> {
    const fn new() -> Self {
        Self { earned: AtomicU32::new(0), spent: AtomicU32::new(0) }
    }

    #[inline]
    fn earn(&self, amount: u32) {
        let (earned, spent) = (self.earned.load(Relaxed), self.spent.load(Relaxed));
        let missing = spent.wrapping_sub(earned).min(SIZE * RETRY);
        if missing > 0 {
            self.earned.store(spent.wrapping_sub(missing.saturating_sub(amount)), Relaxed);
        }
    }

    fn spend(&self) -> bool {
        update(&self.spent, |spent| {
            let missing = spent.wrapping_sub(self.earned.load(Relaxed));
            (missing <= (SIZE - 1) * RETRY).then_some(spent.wrapping_add(RETRY))
        })
    }
}

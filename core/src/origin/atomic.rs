//! The cells in which an origin keeps its state: 32 bits each, with no lock.
//!
//! No cell guards other memory, so every access is relaxed.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::Tick;

/// A number that threads share.
#[derive(Debug)]
pub(crate) struct Word(AtomicU32);

impl Word {
    pub(crate) const fn new(value: u32) -> Self {
        Self(AtomicU32::new(value))
    }

    #[inline]
    pub(crate) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: u32) {
        self.0.store(value, Relaxed);
    }

    /// Replaces the value unless `change` declines, and says whether it did.
    #[cfg(target_has_atomic = "32")]
    #[inline]
    pub(crate) fn update(&self, change: impl Fn(u32) -> Option<u32>) -> bool {
        let mut seen = self.get();
        while let Some(changed) = change(seen) {
            match self.0.compare_exchange_weak(seen, changed, Relaxed, Relaxed) {
                Ok(_) => return true,
                Err(newer) => seen = newer,
            }
        }
        false
    }

    /// Without compare-and-swap, an interrupt between the two steps can let one more retry out.
    #[cfg(not(target_has_atomic = "32"))]
    #[inline]
    pub(crate) fn update(&self, change: impl Fn(u32) -> Option<u32>) -> bool {
        change(self.get()).map(|changed| self.set(changed)).is_some()
    }
}

/// Zero stands for "none", so that a clock may start anywhere. Tick 0 is kept as the one before.
#[inline]
fn nonzero(Tick(tick): Tick) -> u32 {
    if tick == 0 { u32::MAX } else { tick }
}

#[inline]
fn age(stamp: u32, now: Tick) -> u32 {
    if stamp == 0 { u32::MAX } else { now.since(Tick(stamp)).0 }
}

/// When something last happened.
#[derive(Debug)]
pub(crate) struct Stamp(Word);

impl Stamp {
    pub(crate) const fn never() -> Self {
        Self(Word::new(0))
    }

    #[inline]
    pub(crate) fn set(&self, at: Tick) {
        self.0.set(nonzero(at));
    }

    #[inline]
    pub(crate) fn is(&self, at: Tick) -> bool {
        self.0.get() == nonzero(at)
    }

    /// How long ago that was; for ever if it has not happened.
    #[inline]
    pub(crate) fn age(&self, now: Tick) -> u32 {
        age(self.0.get(), now)
    }

    /// Moves to `now` if it is at least `span` old. Of several threads, only one does.
    pub(crate) fn renew(&self, span: u32, now: Tick) -> bool {
        self.0.update(|stamp| (age(stamp, now) >= span).then_some(nonzero(now)))
    }
}

/// Counts down from at most `LONGEST` milliseconds.
#[derive(Debug)]
pub(crate) struct Timer<const LONGEST: u32>(Word);

impl<const LONGEST: u32> Timer<LONGEST> {
    /// How far one thread's reading of the clock may lag behind another's.
    const LAG: u32 = 5000;

    pub(crate) const fn stopped() -> Self {
        Self(Word::new(0))
    }

    /// Runs for `span` from `now`, unless it would end later anyway. Says whether it changed.
    pub(crate) fn extend(&self, span: u32, now: Tick) -> bool {
        let span = span.min(LONGEST);
        // Unlike a stamp, it must not be early.
        let end = now.0.wrapping_add(span).max(1);
        self.0.update(|old| (span > Self::until(old, now).unwrap_or(0)).then_some(end))
    }

    #[inline]
    pub(crate) fn stop(&self) {
        self.0.set(0);
    }

    /// What is left, if it is running.
    #[inline]
    pub(crate) fn rest(&self, now: Tick) -> Option<u32> {
        let end = self.0.get();
        let rest = Self::until(end, now);
        if rest.is_none() && end != 0 {
            // Or it would seem to run again when the clock has wrapped.
            self.0.update(|seen| (seen == end).then_some(0));
        }
        rest
    }

    #[inline]
    fn until(end: u32, now: Tick) -> Option<u32> {
        let rest = end.wrapping_sub(now.0);
        (end != 0 && (1..=LONGEST + Self::LAG).contains(&rest)).then_some(rest.min(LONGEST))
    }
}

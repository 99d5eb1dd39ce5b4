//! The retry budget: answers earn retries, and a client that hears nothing may still probe.

use crate::call::notes::Fare;
use crate::origin::atomic::{Stamp, Timer, Word};
use crate::origin::strain::Strain;
use crate::{Call, Tick};

/// What a retry or a hedge costs.
const PRICE: u32 = 64;
/// Pays for every retry until about two requests in three fail. An answered retry is refunded too.
const EARNED_BY_ANSWER: u32 = PRICE * 3 / 2;
/// Just under 5% of a hedge.
const EARNED_FOR_HEDGES: u32 = 3;
/// After a stall, earnings grow from nothing over this time, so a queue shows before it is long.
const RAMP: u32 = 4096;
/// After this long without a request, what the budget knew is out of date and it starts full.
const IDLE: u32 = 60_000;
/// The quiet before a probe by a call that is alone. It is below the default's shortest wait.
pub(crate) const QUIET_ALONE: u32 = 125;
/// The same among other calls. It grows by half with each probe.
const QUIET_AMONG_OTHERS: u32 = 1000;
const QUIET_AT_MOST: u32 = 15_000;

#[derive(Debug)]
pub(crate) struct Budget {
    retries: Bucket<10>,
    /// Deep, because a throttle may turn a whole batch away twice before it serves any of it.
    invited: Bucket<1000>,
    hedges: Bucket<32>,
    strain: Strain,
    ramp: Timer<RAMP>,
    /// The latest failure, slow answer or probe.
    troubled: Stamp,
    /// When the latest failed attempt or probe was sent, which tells a call that it is alone.
    troubled_by: Stamp,
    /// How long the origin must be quiet before a probe.
    quiet: Word,
}

impl Budget {
    pub(crate) const fn new() -> Self {
        Self {
            retries: Bucket::holding(10),
            invited: Bucket::holding(1000),
            hedges: Bucket::holding(2),
            strain: Strain::new(),
            ramp: Timer::stopped(),
            troubled: Stamp::never(),
            troubled_by: Stamp::never(),
            quiet: Word::new(0),
        }
    }

    /// The server dealt with the call's attempt. Says whether that stood in a queue.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn answered(&self, call: &Call, draining: bool) -> bool {
        if self.strain.answered(call, draining) {
            self.yield_to_first_attempts(call.clock);
            return true;
        }
        let mut earned = EARNED_BY_ANSWER + if call.attempts > 1 { PRICE } else { 0 };
        if let Some(rest) = self.ramp.rest(call.clock) {
            earned = earned * (RAMP - rest) / RAMP;
        }
        self.retries.earn(earned);
        self.invited.earn(earned);
        self.hedges.earn(EARNED_FOR_HEDGES);
        false
    }

    /// The call's attempt failed in a way that may pass. Says whether it was slow to.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn failed(&self, call: &Call) -> bool {
        if self.retries.missing() > 0
            && self.quiet_for(call.clock).saturating_sub(call.latency()) >= IDLE
        {
            self.retries.earn(u32::MAX);
            self.invited.earn(u32::MAX);
        }
        if self.retries.missing() == 0 {
            self.quiet.set(0);
        }
        let slow = self.strain.failed(call);
        if slow && self.strain.is_stalled() {
            self.yield_to_first_attempts(call.clock);
        }
        self.troubled.set(call.clock);
        self.troubled_by.set(call.sent_at);
        slow
    }

    /// Whether the call's attempt was sent after the latest one that failed.
    #[inline]
    pub(crate) fn follows_trouble(&self, call: &Call) -> bool {
        self.troubled_by.age(call.sent_at) > 0
    }

    /// Pays for a retry ahead of time, but leaves half for the calls that have waited longer.
    #[inline]
    pub(crate) fn prepay(&self) -> Fare {
        if self.retries.spend(4) { Fare::Prepaid } else { Fare::Due }
    }

    /// Whether the attempt that is due may go out.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn admits(&self, fare: Fare, call: &Call) -> bool {
        match fare {
            Fare::Free => true,
            Fare::Prepaid if self.ramp.rest(call.clock).is_none() => true,
            // An invitation does not hold once the server has stalled.
            Fare::Invited if self.ramp.rest(call.clock).is_none() => {
                self.invited.spend(0) || self.probe(call)
            }
            Fare::Prepaid | Fare::Due | Fare::Invited => self.retries.spend(0) || self.probe(call),
        }
    }

    /// Pays for a hedge, unless even retries are being held back.
    pub(crate) fn hedge(&self) -> bool {
        !self.retries.is_empty() && self.hedges.spend(0)
    }

    #[cold]
    fn yield_to_first_attempts(&self, now: Tick) {
        self.retries.empty();
        self.troubled.set(now);
        if self.strain.is_stalled() {
            self.ramp.extend(RAMP, now);
        }
    }

    /// Lets an unpaid retry out when nothing else would find out that the server is back.
    #[cold]
    fn probe(&self, call: &Call) -> bool {
        let (now, alone) = (call.clock, self.troubled_by.is(call.sent_at));
        let quiet = self.quiet.get().max(if alone { QUIET_ALONE } else { QUIET_AMONG_OTHERS });
        let goes = self.quiet_for(now) >= quiet && self.troubled.renew(quiet, now);
        if goes {
            self.troubled_by.set(now);
        }
        self.quiet.set(if goes && !alone { QUIET_AT_MOST.min(quiet + quiet / 2) } else { quiet });
        goes
    }

    /// The time until a call that is alone may probe, if that is short. Waiting for it costs no
    /// retry, so a lone call gets all its attempts even if its policy's waits are shorter.
    pub(crate) fn until_lone_probe(&self, call: &Call) -> Option<u32> {
        let alone = self.troubled_by.is(call.sent_at) && self.quiet.get() <= QUIET_ALONE;
        QUIET_ALONE.checked_sub(self.quiet_for(call.clock)).filter(|&rest| alone && rest > 0)
    }

    #[inline]
    fn quiet_for(&self, now: Tick) -> u32 {
        self.troubled.age(now).min(self.strain.unanswered_for(now))
    }
}

/// Holds up to `SIZE` times the price, as two totals that wrap.
///
/// Earning is a plain store, and none at all when full. A race can lose earnings, but never undo
/// spending, so it errs on the server's side.
#[derive(Debug)]
struct Bucket<const SIZE: u32> {
    earned: Word,
    spent: Word,
}

impl<const SIZE: u32> Bucket<SIZE> {
    const FULL: u32 = SIZE * PRICE;

    const fn holding(count: u32) -> Self {
        Self { earned: Word::new(0), spent: Word::new((SIZE - count) * PRICE) }
    }

    #[inline]
    fn missing(&self) -> u32 {
        self.spent.get().wrapping_sub(self.earned.get())
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.missing() > Self::FULL - PRICE
    }

    #[inline]
    fn earn(&self, amount: u32) {
        let (earned, spent) = (self.earned.get(), self.spent.get());
        if earned != spent {
            let missing = spent.wrapping_sub(earned).min(Self::FULL).saturating_sub(amount);
            self.earned.set(spent.wrapping_sub(missing));
        }
    }

    /// Spends the price, if `reserve` times as much would be left.
    #[inline]
    fn spend(&self, reserve: u32) -> bool {
        self.spent.update(|spent| {
            let missing = spent.wrapping_sub(self.earned.get());
            (missing <= Self::FULL - (reserve + 1) * PRICE).then_some(spent.wrapping_add(PRICE))
        })
    }

    fn empty(&self) {
        self.earned.set(self.spent.get().wrapping_sub(Self::FULL));
    }
}

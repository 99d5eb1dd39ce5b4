//! The shared pause: a hint on a 429 or 503 holds back the client's other calls too.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::origin::update;
use crate::{Action, Call, Millis, Reason, Tick};

/// One bad header cannot lock a client out for longer.
const LONGEST: u32 = 60_000;
/// How far one thread's reading of the clock may be behind another's.
const SKEW: u32 = 1000;
/// A server that refuses whoever comes first after each pause would hold the others for ever.
const MOST_IN_A_ROW: u8 = 3;

#[derive(Debug, Default)]
pub(crate) struct Pause {
    /// The tick at which it ends, or 0 when there is none.
    until: AtomicU32,
    length: AtomicU32,
}

impl Pause {
    pub(crate) const fn new() -> Self {
        Self { until: AtomicU32::new(0), length: AtomicU32::new(0) }
    }

    /// Starts a pause, unless one that ends later is running.
    pub(crate) fn extend(&self, Millis(hint): Millis, now: Tick) {
        let length = hint.min(LONGEST);
        if length > self.rest(now).unwrap_or(0) {
            self.length.store(length, Relaxed);
            self.until.store(now.after(Millis(length)).0.max(1), Relaxed);
        }
    }

    /// What is left of the pause, if one is running.
    #[inline]
    pub(crate) fn rest(&self, now: Tick) -> Option<u32> {
        let until = self.until.load(Relaxed);
        if until == 0 {
            return None;
        }
        let (rest, length) = (until.wrapping_sub(now.0), self.length.load(Relaxed));
        if (1..=length + SKEW).contains(&rest) {
            return Some(rest.min(length));
        }
        // Forgotten, or it would seem to run again when the clock wraps.
        update(&self.until, |seen| (seen == until).then_some(0));
        None
    }

    /// Puts off an attempt that is due, which has already sat out `earlier` pauses.
    #[inline]
    pub(crate) fn hold(&self, call: &mut Call, earlier: u8) -> Option<Action> {
        let rest = self.rest(call.clock)?;
        let deadline = call.left.deadline;
        if earlier >= MOST_IN_A_ROW || (earlier > 0 && rest > deadline / 4) {
            return None;
        }
        let room = deadline.saturating_sub(rest) / 2;
        let spread = call.dice.below((self.length.load(Relaxed) / 10).min(room) + 1);
        let reason = match call.sleep(rest + spread) {
            _ if rest > call.left.max_hint => Reason::HintTooLong,
            Action::GiveUp(failure) => failure.reason,
            sleep => return Some(sleep),
        };
        call.hint = Some(Millis(rest));
        Some(call.give_up(reason))
    }
}

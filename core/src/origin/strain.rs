//! Reads from latency whether requests are queueing at the server.
//!
//! A queue that grows past the timeout fails every request, and retries keep it there. It has to
//! be noticed while requests still succeed, without mistaking a slow endpoint for one.

use crate::origin::atomic::{Stamp, Word};
use crate::{Call, Tick};

/// Slow attempts in a row that mean a stall. Fewer are common where some requests get lost.
const STALL: u32 = 3;
/// Timeouts in a row that mean a collapse.
const COLLAPSE: u32 = 5;
/// The usual latency follows by the clock, so that it adapts no faster for a busy client.
const SAMPLE_EVERY: u32 = 1000;
/// The calls that a pause held keep a short queue going, which must not come to pass for usual.
const SAMPLE_WHILE_DRAINING: u32 = 8000;
/// Answers sent this close together count as one, which spares a busy client most writes.
const GRAIN: u32 = 16;

#[derive(Debug)]
pub(crate) struct Strain {
    /// The upper range of recent latencies, or 0 before the first answer.
    usual: Word,
    sampled: Stamp,
    /// When the newest request that has been answered was sent.
    answered: Stamp,
    slow: Streak,
    timeouts: Streak,
}

impl Strain {
    pub(crate) const fn new() -> Self {
        Self {
            usual: Word::new(0),
            sampled: Stamp::never(),
            answered: Stamp::never(),
            slow: Streak(Word::new(0)),
            timeouts: Streak(Word::new(0)),
        }
    }

    /// Takes in an attempt that was answered, and says whether it stood in a queue.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn answered(&self, call: &Call, draining: bool) -> bool {
        let latency = call.latency();
        // Only an upload that made progress outlasts its timeout. It says nothing of a queue.
        let telling = latency <= call.allowed;
        let every = if draining { SAMPLE_WHILE_DRAINING } else { SAMPLE_EVERY };
        if telling && self.sampled.age(call.clock) >= every {
            self.sample(latency, call.clock);
        }
        let queued = telling && self.is_slow(call);
        self.slow.count(queued);
        self.timeouts.count(false);
        if self.answered.age(call.sent_at) >= GRAIN {
            self.answered.set(call.sent_at);
        }
        queued
    }

    /// Takes in an attempt that failed, and says whether it was slow to.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn failed(&self, call: &Call) -> bool {
        if !self.is_slow(call) {
            return false;
        }
        self.slow.count(true);
        if call.timed_out() {
            self.timeouts.count(true);
            if self.timeouts.0.get() >= COLLAPSE {
                // What had come to pass for usual was a growing queue.
                self.usual.set(1);
            }
        }
        true
    }

    /// Whether so many attempts in a row were slow that it is no accident.
    pub(crate) fn is_stalled(&self) -> bool {
        self.slow.0.get() >= STALL
    }

    /// The time since the newest answered request was sent.
    #[inline]
    pub(crate) fn unanswered_for(&self, now: Tick) -> u32 {
        self.answered.age(now)
    }

    /// Whether the attempt used up a quarter of the room between the usual latency and its
    /// timeout, with no later request overtaking it. In a queue none does.
    #[inline]
    fn is_slow(&self, call: &Call) -> bool {
        let (latency, usual) = (call.latency(), self.usual.get());
        latency > usual + call.allowed.saturating_sub(usual) / 4
            && self.answered.age(call.clock) >= latency - latency / 8
    }

    /// Rises within seconds, for a server that is slower for good, and sinks within minutes.
    #[cold]
    fn sample(&self, latency: u32, now: Tick) {
        self.sampled.set(now);
        self.usual.set(match self.usual.get() {
            0 => latency.max(1),
            usual if latency > usual => usual + (latency - usual).div_ceil(8),
            usual => usual - (usual - latency) / 64,
        });
    }
}

/// How many times in a row something has held. A race may lose a count, which does no harm.
#[derive(Debug)]
struct Streak(Word);

impl Streak {
    #[inline]
    fn count(&self, holds: bool) {
        match (holds, self.0.get()) {
            (true, length) => self.0.set(length.saturating_add(1)),
            (false, 0) => {}
            (false, _) => self.0.set(0),
        }
    }
}

impl Call {
    /// How long the attempt that has just ended took.
    #[inline]
    pub(crate) fn latency(&self) -> u32 {
        self.clock.0.wrapping_sub(self.sent_at.0)
    }

    /// Whether that attempt took about all the time that it had.
    #[inline]
    pub(crate) fn timed_out(&self) -> bool {
        self.latency() >= self.allowed - self.allowed / 8
    }
}

//! Tells from latency whether requests are queueing at the server.
//!
//! A queue that grows past the timeout fails every request, and retries keep it there. It has to
//! be noticed while requests still succeed, without mistaking a slow endpoint for one.

/// An answer is slow once it has used this part of the room between usual latency and timeout.
const SLOW_PART: u64 = 12;
/// The usual latency follows by the clock, so that it adapts no faster for a busy client.
const MEMORY: u64 = 20_000;
/// Half of the default's timeout.
const LONG: u64 = 15_000;

#[derive(Debug)]
pub(super) struct Latency {
    /// In microseconds, since it moves in small steps.
    usual: Option<u64>,
    sampled_at: u64,
    /// Since when every answer has been slow.
    slow_since: Option<u64>,
    /// When the newest request that has been answered was sent.
    newest_answered: u64,
    /// When an answer last came that the default's timeout would have cut.
    outlasted_at: u64,
    /// Whether the latest answer was such a one, and no later request had overtaken it.
    is_backed_up: bool,
}

impl Latency {
    pub(super) const fn new() -> Self {
        Self {
            usual: None,
            sampled_at: 0,
            slow_since: None,
            newest_answered: 0,
            outlasted_at: 0,
            is_backed_up: false,
        }
    }

    pub(super) fn sampled_at(&self) -> Option<u64> {
        self.usual.map(|_| self.sampled_at)
    }

    /// Whether answers usually take so long that the default's timeout would cut good work.
    pub(super) fn is_long(&self) -> bool {
        self.is_backed_up || self.usual.is_some_and(|usual| usual > LONG * 1000)
    }

    /// Whether answers show that the default's timeout was too short for a request sent then.
    pub(super) fn outlasts_guess(&self, sent: u64) -> bool {
        self.is_long() || self.outlasted_at > sent
    }

    /// Whether a request that was sent after this time has been answered.
    pub(super) fn has_answer_after(&self, sent: u64) -> bool {
        self.newest_answered > sent
    }

    /// Whether a request that was sent well after this one was answered first. In a queue none is.
    pub(super) fn is_overtaken(&self, sent: u64, now: u64) -> bool {
        self.has_answer_after(sent + (now - sent) / 8)
    }

    /// Takes in an answer, and says whether it stood in a queue. While the client is `wary`, what
    /// is left of a queue must not come to pass for usual.
    pub(super) fn answered(&mut self, sent: u64, now: u64, timeout: u32, wary: bool) -> bool {
        let (took, timeout) = ((now - sent) * 1000, u64::from(timeout) * 1000);
        let is_overtaken = self.is_overtaken(sent, now);
        self.newest_answered = self.newest_answered.max(sent);
        self.is_backed_up = now - sent >= 2 * LONG && !is_overtaken;
        if now - sent >= 2 * LONG {
            self.outlasted_at = now;
        }
        // Only a long transfer or a last chance outlasts its timeout, and that shows no queue.
        if took > timeout {
            return false;
        }
        let usual = *self.usual.get_or_insert(took);
        // Long answers vary more, so the first sign of a queue has to be clearer than that.
        let variation = if wary { 0 } else { usual / 2 };
        let margin = variation.max(timeout.saturating_sub(usual) / SLOW_PART);
        let slow = took > usual + margin && !is_overtaken;
        self.slow_since = slow.then(|| self.slow_since.unwrap_or(now));
        // A queue would have drained or overflowed by now, so the server is slower for good.
        let is_lasting = self.slow_since.is_some_and(|since| now - since > MEMORY);
        if took < usual || (!slow && !wary) || is_lasting {
            let weight = (now - self.sampled_at).min(MEMORY / 32);
            self.usual = Some((usual * (MEMORY - weight) + took * weight) / MEMORY);
        }
        self.sampled_at = now;
        slow
    }

    /// Moves toward a latency that slowing down has not lowered, and so is no queue's.
    pub(super) fn accept(&mut self, took: u64) {
        self.usual = self.usual.map(|usual| (usual * 3 + took * 1000) / 4);
    }
}

//! The retry budget. It decides whether a retry goes, and has no say in a first attempt.

use super::tokens::Tokens;
use crate::call::machine::Call;
use crate::call::outcome::Load;
use crate::time::Tick;

/// After this long with nothing sent, one retry is free. Nothing else would find the server back.
const QUIET: u32 = 2_000;
/// After this long with failures and no answer, a call with no token does not wait for one.
const OUTAGE: u32 = 20_000;
/// The span that the usual latency averages over. An outage is forgotten after this long with
/// nothing sent, or a client that calls rarely could stay without retries for good.
const MEMORY: u32 = 60_000;
/// What a slow answer is measured against where no timeout is set.
const NOMINAL_TIMEOUT: u32 = 30_000;

#[derive(Debug)]
pub(super) struct Budget {
    pub(super) tokens: Tokens,
    last_sent: Tick,
    failing_since: Option<Tick>,
    answers: Option<Answers>,
}

/// What the answers so far have shown.
#[derive(Clone, Copy, Debug)]
struct Answers {
    /// When the newest request that was answered had left.
    newest_sent: Tick,
    /// A moving average of their latency, in milliseconds times [`MEMORY`].
    usual: u64,
    /// When that last moved.
    at: Tick,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self { tokens: Tokens::FULL, last_sent: Tick(0), failing_since: None, answers: None }
    }

    /// Pays for the attempt that is due, if it has to be paid for. Says whether it may go.
    #[inline]
    pub(super) fn pay(&mut self, call: &Call, now: Tick) -> bool {
        if !call.owes_token() {
            return true;
        }
        // A request that timed out may still be in a queue, unless a later one got through.
        if call.load() == Load::TimedOut && !self.is_overtaken(call.active_at(), 0, now) {
            return self.tokens.take_reserve();
        }
        self.tokens.take(call) || now.since(self.last_sent).0 >= QUIET
    }

    #[inline]
    pub(super) fn sent(&mut self, now: Tick) {
        if now.since(self.last_sent).0 > MEMORY {
            self.failing_since = None;
        }
        self.last_sent = now;
    }

    /// Takes in the attempt that has just ended.
    #[inline]
    pub(super) fn heard(&mut self, call: &Call, now: Tick) {
        match call.load() {
            Load::Unseen => {}
            Load::Answered => self.answered(call, now),
            _ => self.failing_since = self.failing_since.or(Some(now)),
        }
    }

    #[inline]
    fn answered(&mut self, call: &Call, now: Tick) {
        let sent = call.active_at();
        let latency = now.since(sent).0;
        let margin = call.timeout().map_or(NOMINAL_TIMEOUT, |timeout| timeout.0) / 8;
        let is_late = self.usual().is_some_and(|usual| latency > usual.saturating_add(margin));
        // Requests that leave together can be answered in any order, even from one queue.
        if is_late && !self.is_overtaken(sent, latency / 8, now) {
            self.tokens.empty(call);
        } else {
            self.tokens.earn(call);
        }
        self.failing_since = None;

        let memory = u64::from(MEMORY);
        let first = Answers { newest_sent: sent, usual: u64::from(latency) * memory, at: now };
        let Answers { newest_sent, usual, at } = self.answers.get_or_insert(first);
        // Weighted by time, so that a flood of late answers does not make them usual at once.
        let weight = u64::from(now.since(*at).0.min(MEMORY / 4));
        *usual = *usual - *usual / memory * weight + u64::from(latency) * weight;
        *at = now;
        if now.since(*newest_sent).0 > latency {
            *newest_sent = sent;
        }
    }

    /// Whether a request that left more than `lead` after `sent` has been answered.
    fn is_overtaken(&self, sent: Tick, lead: u32, now: Tick) -> bool {
        let age = now.since(sent).0.saturating_sub(lead);
        self.answers.is_some_and(|answers| now.since(answers.newest_sent).0 < age)
    }

    /// The usual latency, once there has been an answer.
    #[inline]
    pub(super) fn usual(&self) -> Option<u32> {
        self.answers.map(|answers| (answers.usual / u64::from(MEMORY)) as u32)
    }

    /// Whether a call that waits for a retry should give up instead.
    pub(super) fn is_outage_for(&self, call: &Call, now: Tick) -> bool {
        call.owes_token()
            && !call.is_throttled()
            && self.tokens.is_empty(call)
            && self.failing_since.is_some_and(|since| now.since(since).0 > OUTAGE)
    }
}

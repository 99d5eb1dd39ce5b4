//! What belongs to a server, and what belongs to one account's rate limit on it.

use super::allowance::Allowance;
use super::attempt;
use super::breaker::Breaker;
use super::budget::Budget;
use super::doubt::Doubt;
use super::latency::Latency;
use super::pacer::Pacer;
use super::recent::MEMORY;
use crate::call::machine::Call;
use crate::call::notes::Fare;
use crate::time::{Tick, saturate};

/// What a hedge costs, in answers.
const HEDGE: u8 = 21;
const MOST_FOR_HEDGES: u8 = 10 * HEDGE;
/// For how long a client that has had answers is expected to make another call, which may earn.
const NEXT_CALL: u32 = 10_000;

/// What is known of a server, whoever calls it.
#[derive(Debug)]
pub(super) struct Health {
    /// The latest reading, and the milliseconds that it stands for on a clock that never wraps.
    tick: Option<Tick>,
    pub(super) now: u64,
    pub(super) budget: Budget,
    /// When a slow answer last emptied the budget.
    pub(super) forfeited_at: u64,
    for_hedges: u8,
    pub(super) latency: Latency,
    pub(super) pacer: Pacer,
    pub(super) last_sent: u64,
    pub(super) doubt: Doubt,
}

/// What is known of one account's rate limit.
#[derive(Debug)]
pub(super) struct Limit {
    pub(super) pacer: Pacer,
    pub(super) allowance: Allowance,
}

impl Health {
    pub(super) const fn new(breaker: Option<Breaker>) -> Self {
        Self {
            tick: None,
            // So that any span of ticks can be taken from it, and 0 is long ago.
            now: 1 << 33,
            budget: Budget::new(),
            forfeited_at: 0,
            for_hedges: MOST_FOR_HEDGES,
            latency: Latency::new(),
            pacer: Pacer::new(breaker),
            last_sent: 0,
            doubt: Doubt::new(),
        }
    }

    pub(super) fn advance(&mut self, to: Tick) {
        let from = *self.tick.get_or_insert(to);
        if to.is_past(from) {
            (self.tick, self.now) = (Some(to), self.now + u64::from(to.since(from).0));
        }
        self.pacer.relax(self.now);
    }

    /// The time that an earlier reading stands for.
    pub(super) fn time_of(&self, earlier: Tick) -> u64 {
        self.now - u64::from(self.tick.map_or(0, |tick| tick.since(earlier).0))
    }

    /// The reading `span` after the latest answer that was looked at, unless there has been none.
    pub(super) fn sample_due(&self, span: u32) -> Option<Tick> {
        let since = saturate(self.now - self.latency.sampled_at()?);
        Some(Tick(self.tick?.0.wrapping_add(span).wrapping_sub(since.min(span + 1))))
    }

    /// Whether one more good answer would change nothing that matters.
    pub(super) fn is_calm(&self) -> bool {
        self.budget.is_full()
            && !self.latency.is_long()
            && self.for_hedges == MOST_FOR_HEDGES
            && self.pacer.is_calm(self.now)
    }

    /// Whether the call's latest attempt was cut by a guess that answers have shown to be too short.
    pub(super) fn was_cut_short(&self, call: &Call) -> bool {
        attempt::may_be_slow(call) && self.latency.outlasts_guess(self.time_of(call.sent_at))
    }

    /// Whether nothing is left that could pay for a retry after the call's timeout: the reserve
    /// cannot, no later request has been answered, and none is in flight or expected.
    pub(super) fn is_hopeless(&self, call: &Call) -> bool {
        let next_call = if self.latency.has_answer_after(0) { NEXT_CALL } else { 0 };
        let sent = self.time_of(call.sent_at);
        // What is sent while all is well goes unrecorded.
        let quiet = self.now - self.last_sent.max(sent);
        call.notes.fare == Fare::AfterTimeout
            && !self.budget.has_full_reserve()
            && !self.latency.has_answer_after(sent)
            && quiet >= u64::from(attempt::timeout(call).max(next_call))
    }

    /// Pays for a retry after the call's timeout, from the reserve unless a later request overtook it.
    pub(super) fn pay_for_timeout(&mut self, call: &Call) -> bool {
        match self.latency.has_answer_after(self.time_of(call.sent_at)) {
            true => self.budget.spend(),
            false => self.budget.spend_reserve(call),
        }
    }

    /// Takes in the answer to an attempt that was sent at `sent`.
    pub(super) fn answered(&mut self, call: &Call, sent: u64) {
        self.doubt.answered(sent);
        let wary = self.pacer.why().is_some() || self.now < self.forfeited_at + MEMORY;
        let slow = self.latency.answered(sent, self.now, attempt::timeout(call), wary);
        // A call that takes no slots cannot show whether fewer would help.
        let is_paced = attempt::waits_for_server(call);
        if self.pacer.answered(sent, slow && is_paced, self.now) {
            self.latency.accept(self.now - sent);
        }
        if slow {
            self.budget.forfeit();
            self.forfeited_at = self.now;
        } else {
            self.budget.earn(call.attempts > 1);
            self.for_hedges = MOST_FOR_HEDGES.min(self.for_hedges + 1);
        }
    }

    /// Pays for a hedge, unless even retries are being held back.
    pub(super) fn hedge(&mut self) -> bool {
        let goes = self.for_hedges >= HEDGE && self.budget.retries() > 0;
        self.for_hedges -= if goes { HEDGE } else { 0 };
        goes
    }
}

impl Limit {
    pub(super) const fn new() -> Self {
        Self { pacer: Pacer::new(None), allowance: Allowance::new() }
    }

    pub(super) fn is_calm(&self, now: u64) -> bool {
        self.pacer.is_calm(now) && !self.allowance.is_known(now)
    }
}

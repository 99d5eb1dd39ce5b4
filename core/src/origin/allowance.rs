//! Keeps within a quota that the server advertises.

use super::pacer::LONGEST_HOLD;
use crate::call::quota::Quota;
use crate::time::saturate;

/// What is left of a quota, going by the newest response and the requests sent since.
#[derive(Debug)]
pub(super) struct Allowance {
    /// How many requests have been sent since the quota became known. It wraps.
    sent: u32,
    /// The place of the newest request whose response named the quota.
    newest: u32,
    left: u32,
    /// How many requests fit in a window. It is 0 while no quota is known.
    limit: u32,
    resets_at: u64,
}

impl Allowance {
    pub(super) const fn new() -> Self {
        Self { sent: 0, newest: 0, left: 0, limit: 0, resets_at: 0 }
    }

    /// Whether a quota was advertised for a window that has not long ended.
    pub(super) fn is_known(&self, now: u64) -> bool {
        self.limit > 0 && now < self.resets_at + u64::from(LONGEST_HOLD)
    }

    pub(super) fn left(&self, now: u64) -> Option<u32> {
        self.is_known(now).then_some(if now < self.resets_at { self.left } else { self.limit })
    }

    /// The time until the quota has room, which is 0 if it has now.
    pub(super) fn wait(&mut self, now: u64) -> u32 {
        if self.left == 0 && now >= self.resets_at && self.is_known(now) {
            // A guess, which the first response in the new window corrects.
            (self.left, self.resets_at) = (self.limit, now + 1000);
        }
        if self.left == 0 { saturate(self.resets_at.saturating_sub(now)) } else { 0 }
    }

    /// Counts a request, and gives its place. That is 0 while no quota is known.
    pub(super) fn count(&mut self, now: u64) -> u32 {
        if !self.is_known(now) {
            return 0;
        }
        (self.sent, self.left) = (self.sent.wrapping_add(1), self.left.saturating_sub(1));
        self.sent
    }

    /// Takes in what the response to the request at `place` said.
    pub(super) fn advertised(&mut self, quota: Quota, place: u32, now: u64) {
        let resets_at = now + u64::from(quota.reset.0);
        let seen = quota.remaining.saturating_add(1);
        if !self.is_known(now) {
            let limit = quota.limit.map_or(seen, u32::from);
            *self = Self { left: quota.remaining, limit, resets_at, ..Self::new() };
            return;
        }
        self.limit = quota.limit.map_or(seen.max(self.limit), u32::from);
        let since = self.sent.wrapping_sub(place);
        let left = quota.remaining.saturating_sub(since);
        if since < self.sent.wrapping_sub(self.newest) {
            (self.newest, self.left, self.resets_at) = (place, left, resets_at);
        } else if place == self.newest {
            // Those that went before any was counted have no order, so the lowest count is right.
            self.left = self.left.min(left);
        }
    }
}

//! Counts of how the latest attempts ended. They fade, so that they cover only a short time.

/// One attempt, or one attempt a second. Both are kept in thousandths so that small steps add up.
pub(super) const ONE: u64 = 1000;
/// The time that the counts cover.
pub(super) const MEMORY: u64 = 2000;
/// A rate is never taken over less time than this.
const GLIMPSE: u64 = 250;

#[derive(Debug)]
pub(super) struct Recent {
    since: u64,
    pub(super) answers: u64,
    /// Failures that came before the timeout.
    pub(super) refusals: u64,
    /// The answers to attempts that were sent at the present rate, and their failures.
    pub(super) passed: u64,
    pub(super) failed: u64,
}

impl Recent {
    pub(super) const fn starting(since: u64) -> Self {
        Self { since, answers: 0, refusals: 0, passed: 0, failed: 0 }
    }

    pub(super) fn fade(&mut self, now: u64) {
        let span = now.saturating_sub(self.since);
        if span > MEMORY {
            let fade = |count: u64| count * MEMORY / span;
            (self.answers, self.refusals) = (fade(self.answers), fade(self.refusals));
            // A share is only told from enough attempts, however long they take.
            if self.passed + self.failed > 32 * ONE {
                (self.passed, self.failed) = (fade(self.passed), fade(self.failed));
            }
            self.since = now - MEMORY;
        }
    }

    /// One of the counts as a rate.
    pub(super) fn rate(&self, count: u64, now: u64) -> u64 {
        count * 1000 / now.saturating_sub(self.since).max(GLIMPSE)
    }

    /// Whether answers come often enough, and have for long enough, that their rate can be told.
    pub(super) fn is_telling(&self, now: u64) -> bool {
        now >= self.since + GLIMPSE && self.rate(self.answers, now) > ONE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_fade_to_two_seconds_worth_but_a_share_keeps_32_attempts() {
        for (failed, kept) in [(16 * ONE, (16 * ONE, 16 * ONE)), (20 * ONE, (4 * ONE, 5 * ONE))] {
            let (answers, refusals, passed) = (80 * ONE, 8 * ONE, 16 * ONE);
            let mut recent = Recent { since: 1000, answers, refusals, passed, failed };
            assert_eq!(recent.rate(recent.answers, 9000), 10 * ONE);
            recent.fade(9000);
            assert_eq!((recent.answers, recent.refusals), (20 * ONE, 2 * ONE));
            assert_eq!((recent.passed, recent.failed), kept);
            assert_eq!(recent.rate(recent.answers, 9000), 10 * ONE);
        }
    }
}

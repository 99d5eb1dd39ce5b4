//! What a process remembers of its store, to notice when the store forgets or its clock jumps.
//!
//! A durable store has a random identity, and counts the slots that it has ever filled. If it
//! shows a process another identity or a lower count than before, it has lost keys. It then marks
//! itself, so that every other process refuses too.
//!
//! Keys expire by the store's time: its machine's clock less a skew. When that time is behind the
//! last write, or more than [`JUMP_MILLIS`] ahead of what both the last write and the process's
//! own stopwatch say, the clock has jumped, and the skew takes up the difference. A long time in
//! which no process watched looks the same, and is not counted either: keys then live longer.
//! So that a restart forgets little of what was watched, a store that is only read, or is full,
//! still writes its time down after every half of that span.

use tokio::time::Instant;

use crate::time::millis;

/// Longer than a request can be under way, and short beside the life of a key.
pub(super) const JUMP_MILLIS: i64 = 60_000;

/// The state of a store. A process that has seen none expects all zeros, which matches any.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) identity: i64,
    pub(super) fills: i64,
    pub(super) time: i64,
}

#[derive(Default)]
pub(super) struct Witness(Option<(Mark, Instant)>);

impl Witness {
    /// What the store should show by now, at the least.
    pub(super) fn expects(&self) -> Mark {
        self.0.map_or_else(Mark::default, |(mark, seen)| Mark {
            time: mark.time.saturating_add(millis(seen.elapsed())),
            ..mark
        })
    }

    /// Replies can be handled out of order, so an older count does not replace a newer one.
    pub(super) fn saw(&mut self, mark: Mark) {
        if self.0.is_none_or(|(old, _)| old.identity != mark.identity || old.fills <= mark.fills) {
            self.0 = Some((mark, Instant::now()));
        }
    }
}

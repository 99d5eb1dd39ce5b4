//! What a process remembers of its store, to notice when the store forgets or its clock jumps.
//!
//! A durable store has a random identity, and shows each process a number that only grows. If it
//! shows another identity or a lower number than before, it has lost keys. It then marks itself, so
//! that every other process refuses too.
//!
//! In SQLite the number counts the slots ever filled. In a store that can be rolled back while it
//! serves, other servers would soon bring such a count up again. There each server has a number of
//! its own, its mark, which is the store's time in microseconds when it last filled a slot. Marks
//! are kept for 30 days, and an older one is not looked for.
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
/// Postgres's schema has the same number.
#[cfg(any(feature = "redis", feature = "sqlite"))]
pub(super) const JUMP_MILLIS: i64 = 60_000;

/// How often a server looks at a store that it shares with other machines, if no request does.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(super) const TICK: std::time::Duration = std::time::Duration::from_secs(1);

/// The random name under which a process keeps its mark.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(super) fn server_name() -> Result<i64, super::StoreError> {
    getrandom::u64().map(u64::cast_signed).map_err(|why| super::StoreError::new(why.to_string()))
}

/// The state of a store. A process that has seen none expects all zeros, which matches any.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub(super) identity: i64,
    pub(super) progress: i64,
    pub(super) time: i64,
}

#[derive(Clone, Default)]
pub(super) struct Witness(Option<(Mark, Instant)>);

impl Witness {
    /// What the store should show by now, at the least.
    pub(super) fn expects(&self) -> Mark {
        self.0.map_or_else(Mark::default, |(mark, seen)| Mark {
            time: mark.time.saturating_add(millis(seen.elapsed())),
            ..mark
        })
    }

    /// Replies can be handled out of order, so an older number does not replace a newer one.
    pub(super) fn saw(&mut self, mark: Mark) {
        if self
            .0
            .is_none_or(|(old, _)| old.identity != mark.identity || old.progress <= mark.progress)
        {
            self.0 = Some((mark, Instant::now()));
        }
    }
}

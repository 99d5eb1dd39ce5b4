//! Hands out evenly spaced times to send, with no list of who is waiting.
//!
//! A call may book further ahead the longer it has waited, so the oldest are served first, and one
//! that is dropped wastes at most the slot that it had booked.

use core::num::NonZeroU8;

use crate::call::backoff::Dice;
use crate::time::saturate;

/// How far ahead a call that has only just come may book.
const REACH: u32 = 250;

#[derive(Debug)]
pub(super) struct Slots {
    /// The first free one, in microseconds.
    next: u64,
    /// Changes when the slots that were booked no longer hold.
    run: NonZeroU8,
}

impl Slots {
    pub(super) const fn new() -> Self {
        Self { next: 0, run: NonZeroU8::MIN }
    }

    pub(super) fn run(&self) -> NonZeroU8 {
        self.run
    }

    /// The time until the first free slot.
    pub(super) fn backlog(&self, now: u64) -> u32 {
        saturate((self.next / 1000).saturating_sub(now))
    }

    /// Books the first free slot if it is within reach of a call that has `waited` so long, and
    /// gives the time until it. `spacing` is in microseconds.
    pub(super) fn book(&mut self, spacing: u64, waited: u32, now: u64) -> Option<u32> {
        let wait = self.backlog(now);
        (wait <= REACH + waited / 16).then(|| {
            self.next = self.next.max(now * 1000) + spacing;
            wait
        })
    }

    /// Frees no slot before `at`.
    pub(super) fn put_off(&mut self, at: u64) {
        self.next = self.next.max(at * 1000);
    }

    /// Cancels every booking. The next slot is at `at`.
    pub(super) fn restart(&mut self, at: u64) {
        self.next = at * 1000;
        self.run = self.run.checked_add(1).unwrap_or(NonZeroU8::MIN);
    }

    /// Brings the first free slot forward as the rate rises from `old` to `new`.
    pub(super) fn quicken(&mut self, old: u64, new: u64, now: u64) {
        let ahead = self.next.saturating_sub(now * 1000);
        self.next -= ahead.saturating_mul(new - old) / new;
    }
}

/// How long a call that could not book waits before it tries again. That is within its reach, so
/// no slot goes unused.
pub(super) fn look_again(waited: u32, dice: &mut Dice) -> u32 {
    let mean = (100 + waited / 16).min(1000);
    mean / 2 + dice.below(mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_at(at: u64) -> Slots {
        let mut slots = Slots::new();
        slots.restart(at);
        slots
    }

    #[test]
    fn a_call_that_has_waited_longer_can_book_further_ahead() {
        let books = |(ahead, waited): (u64, u32)| free_at(1000 + ahead).book(1, waited, 1000);
        let booked = [(250, 0), (251, 0), (350, 1600), (351, 1600)].map(books);
        assert_eq!(booked, [Some(250), None, Some(350), None]);
    }

    #[test]
    fn the_next_slot_is_counted_from_now_and_can_only_be_put_off() {
        let mut slots = Slots::new();
        slots.book(100_000, 0, 1000);
        slots.put_off(1050);
        assert_eq!(slots.backlog(1000), 100);
        slots.put_off(1200);
        assert_eq!(slots.backlog(1000), 200);
    }

    #[test]
    fn a_higher_rate_brings_the_first_free_slot_forward() {
        let mut slots = free_at(1400);
        slots.quicken(30, 40, 1000);
        assert_eq!(slots.backlog(1000), 300);
    }

    #[test]
    fn a_call_looks_again_less_often_as_it_waits_but_about_once_a_second() {
        for (waited, range) in [(0, (50, 149)), (1600, (100, 299)), (60_000, (500, 1499))] {
            let mut dice = Dice(7);
            let waits = (0..20_000).map(|_| look_again(waited, &mut dice));
            let seen =
                waits.fold((u32::MAX, 0), |(low, high), wait| (wait.min(low), wait.max(high)));
            assert_eq!(seen, range);
        }
    }
}

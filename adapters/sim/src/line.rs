//! An origin, and the line in which its paced calls wait, as the hosted adapters keep one.

use std::collections::BTreeSet;

use redrive::{Action, Call, Origin, Outcome, Shared, Tick};

/// A call's place. It is kept from attempt to attempt, and older calls come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub(crate) number: u64,
    /// Where the storm keeps the call.
    pub(crate) slot: u32,
}

pub(crate) struct Line {
    origin: Origin,
    waiting: BTreeSet<Ticket>,
    /// The call that has just come to the head, until the storm wakes it.
    pub(crate) advanced: Option<Ticket>,
}

impl Line {
    pub(crate) fn new(origin: Origin) -> Self {
        Self { origin, waiting: BTreeSet::new(), advanced: None }
    }
}

/// The line, as one call sees it.
pub(crate) struct Place<'a>(pub(crate) &'a mut Line, pub(crate) Ticket);

impl Shared for Place<'_> {
    fn poll(&mut self, call: &mut Call, now: Tick) -> Action {
        let Self(line, ticket) = self;
        if !call.is_paced() {
            return line.origin.poll(call, now);
        }
        line.waiting.insert(*ticket);
        let is_head = line.waiting.first() == Some(ticket);
        let action = if is_head { line.origin.poll(call, now) } else { call.wait_in_line(now) };
        if !call.stays_in_line(is_head) {
            line.waiting.remove(ticket);
            line.advanced = line.waiting.first().copied().filter(|_| is_head);
        }
        action
    }

    fn report(&mut self, call: &mut Call, outcome: Outcome, now: Tick) -> Action {
        Shared::report(&mut &self.0.origin, call, outcome, now)
    }
}

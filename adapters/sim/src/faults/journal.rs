//! Hands out the faults, and notes what happens in a run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Uri};
use redrive::Effect;
use tokio::time::Instant;

use super::ServerFault;
use super::calls::CLOSURE;
use super::groups::Groups;
use super::plan::Plan;
use super::trace::{Check, Ending, Event, Exchange, Trace, Violation, Work};

#[derive(Clone)]
pub(super) struct Journal {
    pub(super) trace: Trace,
    pub(super) groups: Groups,
    /// The points so far at which the client could have crashed.
    pub(super) awaits: u32,
    crashes: usize,
    start: Instant,
    due: VecDeque<ServerFault>,
    outage: Option<(Duration, ServerFault)>,
}

impl Journal {
    pub(super) fn new(seed: u64, script: &[ServerFault], plan: Option<Arc<Plan>>) -> Self {
        Self {
            trace: Trace { seed, script: script.into(), ..Trace::default() },
            groups: Groups::new(plan),
            awaits: 0,
            crashes: 0,
            start: Instant::now(),
            due: script.iter().copied().filter(|step| *step != ServerFault::Pass(0)).collect(),
            outage: None,
        }
    }

    pub(super) fn note(&mut self, event: Event) -> Duration {
        let now = self.start.elapsed();
        self.trace.events.push((now, event));
        now
    }

    /// Notes the first thing that keeps the run from being judged.
    pub(super) fn spoil(&mut self, message: String) {
        if self.trace.violations.is_empty() {
            self.trace.violations.push(Violation {
                check: Check::Completes,
                message,
                calls: vec![],
            });
        }
    }

    pub(super) fn report(&mut self, call: usize, effect: Option<Effect>) {
        self.trace.calls.finish(call, effect);
        self.note(Event::Reported(call));
    }

    fn sender(&mut self) -> usize {
        self.trace.calls.sender().unwrap_or_else(|| {
            self.spoil(
                "a spawned task sent a request while several calls were under way, so it is not \
                 known whose it is; make these calls one after another, or mark them in the task"
                    .into(),
            );
            CLOSURE
        })
    }

    /// The fault that a request would meet now.
    pub(super) fn next_fault(&self) -> Option<ServerFault> {
        let meets_requests =
            |step: &_| !matches!(step, ServerFault::Pass(_) | ServerFault::Crash { .. });
        self.outage().or(self.due.front().copied().filter(meets_requests))
    }

    fn outage(&self) -> Option<ServerFault> {
        self.outage.filter(|(end, _)| self.start.elapsed() < *end).map(|(_, fault)| fault)
    }

    fn take_fault(&mut self) -> Option<ServerFault> {
        let fault = self.next_fault();
        if self.outage().is_none() {
            match self.due.pop_front()? {
                ServerFault::Pass(left @ 2..) => self.due.push_front(ServerFault::Pass(left - 1)),
                step @ ServerFault::Crash { .. } => self.due.push_front(step),
                step @ ServerFault::Outage(length) => {
                    self.outage = Some((self.start.elapsed().saturating_add(length), step));
                }
                _ => {}
            }
        }
        fault
    }

    /// The client has come to an await. Returns how long it is down, if it crashes there.
    pub(super) fn take_crash(&mut self) -> Option<Duration> {
        self.awaits = self.awaits.saturating_add(1);
        let ServerFault::Crash { after, down } = self.due.front_mut()? else { return None };
        if *after > 0 {
            *after -= 1;
            return None;
        }
        let down = *down;
        self.due.pop_front();
        self.crashes += 1;
        self.note(Event::Crashed);
        Some(down)
    }

    /// Returns the request's place in the trace.
    pub(super) fn sent(&mut self, target: Option<(Method, Uri)>) -> usize {
        let place = self.trace.exchanges.len();
        let exchange = Exchange {
            call: self.sender(),
            sent: self.note(Event::Sent(place)),
            target,
            key: None,
            body: Bytes::new(),
            fault: self.take_fault(),
            work: Work::NotRun,
            ended: None,
            safety: None,
            crashes_before: self.crashes,
            times_applied: 0,
            key_is_in_content: false,
            body_is_whole: false,
            false_length: None,
        };
        self.trace.exchanges.push(exchange);
        place
    }

    pub(super) fn worked(&mut self, place: usize, work: Work) {
        self.note(Event::Worked(place, work));
        let exchange = &mut self.trace.exchanges[place];
        exchange.times_applied += usize::from(work == Work::Applied);
        exchange.work = if exchange.times_applied > 0 { Work::Applied } else { work };
    }

    pub(super) fn ended(&mut self, place: usize, ending: Ending) {
        self.trace.exchanges[place].ended = Some((self.note(Event::Ended(place)), ending));
    }

    /// See [`Groups::file`].
    pub(super) fn file(&mut self, place: usize) -> usize {
        self.groups.file(&self.trace, place)
    }
}

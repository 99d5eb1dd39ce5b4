//! Hands out the faults, and notes each request under the thing that it was sent to do.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Uri};
use redrive::{Effect, Key, Safety};
use tokio::time::Instant;

use super::ServerFault;
use super::trace::{Check, Ending, Event, Exchange, Trace, Violation, Work};

/// A method, and an address without its query.
pub(super) type Endpoint = (Method, String);

#[derive(Clone)]
pub(super) struct Journal {
    pub(super) trace: Trace,
    /// The requests for each read or write: its first, and the retries.
    pub(super) operations: Vec<Vec<usize>>,
    /// The endpoints to which one call may send several different writes. `None` is all.
    batched: Option<HashSet<Endpoint>>,
    marks: HashMap<(usize, Endpoint, Mark), usize>,
    /// Each call's latest operation.
    latest: HashMap<usize, usize>,
    start: Instant,
    due: VecDeque<ServerFault>,
    outage: Option<(Duration, ServerFault)>,
    /// The innermost call that is being polled.
    pub(super) polling: Option<usize>,
    /// The calls that are under way, other than the test's own closure.
    open: Vec<usize>,
}

/// What two requests of one call to one endpoint share, if one is a retry of the other.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Mark {
    Any,
    Key(Vec<u8>),
    Content(Option<String>, Bytes),
}

fn endpoint((method, uri): &(Method, Uri)) -> Endpoint {
    let host = uri.authority().map_or("", |authority| authority.as_str());
    (method.clone(), format!("{host}{}", uri.path()))
}

impl Journal {
    pub(super) fn new(
        seed: u64,
        script: &[ServerFault],
        batched: Option<HashSet<Endpoint>>,
    ) -> Self {
        Self {
            trace: Trace { seed, script: script.into(), ..Trace::default() },
            operations: Vec::new(),
            batched,
            marks: HashMap::new(),
            latest: HashMap::new(),
            start: Instant::now(),
            due: script.iter().copied().filter(|step| *step != ServerFault::Pass(0)).collect(),
            outage: None,
            polling: None,
            open: Vec::new(),
        }
    }

    fn note(&mut self, event: Event) -> Duration {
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

    pub(super) fn begin_call(&mut self) -> usize {
        let call = self.trace.reports.len();
        self.trace.reports.push(None);
        self.open.extend((call > 0).then_some(call));
        call
    }

    pub(super) fn end_call(&mut self, call: usize) {
        self.open.retain(|open| *open != call);
    }

    pub(super) fn report(&mut self, call: usize, effect: Option<Effect>) {
        self.trace.reports[call] = effect;
        self.note(Event::Reported(call));
    }

    fn sender(&mut self) -> usize {
        match (self.polling, &self.open[..]) {
            (Some(call), _) | (None, &[call]) => call,
            (None, []) => self.trace.reports.len().saturating_sub(1),
            (None, _) => {
                self.spoil(
                    "a spawned task sent a request while several calls were under way, so it is \
                     not known whose it is; make these calls one after another"
                        .into(),
                );
                0
            }
        }
    }

    /// The fault that a request would meet now.
    pub(super) fn next_fault(&self) -> Option<ServerFault> {
        self.outage().or(self.due.front().copied().filter(|it| !matches!(it, ServerFault::Pass(_))))
    }

    fn outage(&self) -> Option<ServerFault> {
        self.outage.filter(|(end, _)| self.start.elapsed() < *end).map(|(_, fault)| fault)
    }

    fn take_fault(&mut self) -> Option<ServerFault> {
        let fault = self.next_fault();
        if self.outage().is_none() {
            match self.due.pop_front()? {
                ServerFault::Pass(left @ 2..) => self.due.push_front(ServerFault::Pass(left - 1)),
                step @ ServerFault::Outage(length) => {
                    self.outage = Some((self.start.elapsed().saturating_add(length), step));
                }
                _ => {}
            }
        }
        fault
    }

    /// Returns the request's place in the trace.
    pub(super) fn sent(
        &mut self,
        target: Option<(Method, Uri)>,
        key: Option<Key>,
        safety: Safety,
    ) -> usize {
        let place = self.trace.exchanges.len();
        let exchange = Exchange {
            call: self.sender(),
            sent: self.note(Event::Sent(place)),
            target,
            key,
            body: Bytes::new(),
            fault: self.take_fault(),
            work: Work::NotRun,
            ended: None,
            safety,
            body_is_whole: false,
            false_length: None,
        };
        self.trace.exchanges.push(exchange);
        place
    }

    pub(super) fn worked(&mut self, place: usize, work: Work) {
        self.note(Event::Worked(place));
        self.trace.exchanges[place].work = work;
    }

    pub(super) fn ended(&mut self, place: usize, ending: Ending) {
        self.trace.exchanges[place].ended = Some((self.note(Event::Ended(place)), ending));
    }

    /// Files a request under its operation, once as much of it has come as ever will. Returns how
    /// many requests that operation now has.
    pub(super) fn file(&mut self, place: usize) -> usize {
        let (exchanges, operations) = (&self.trace.exchanges, &self.operations);
        let exchange = &exchanges[place];
        let last =
            |operation: usize| &exchanges[operations[operation][operations[operation].len() - 1]];
        let marks = self.marks_of(exchange);
        let known = marks.iter().find_map(|mark| self.marks.get(mark).copied());
        // A read that has succeeded is over, and the same again is a poll.
        let known = known.filter(|&known| exchange.is_write() || !last(known).succeeded());
        // A refused connection shows no request, so it goes with the one before or after it.
        let neighbour =
            self.latest.get(&exchange.call).copied().filter(|&latest| match exchange.target {
                None => !last(latest).succeeded(),
                Some(_) => operations[latest].iter().all(|&n| exchanges[n].target.is_none()),
            });
        let operation = known.or(neighbour).unwrap_or(operations.len());
        self.latest.insert(exchange.call, operation);
        self.marks.extend(marks.into_iter().map(|mark| (mark, operation)));
        if operation == self.operations.len() {
            self.operations.push(Vec::new());
        }
        self.operations[operation].push(place);
        self.operations[operation].len()
    }

    fn marks_of(&self, exchange: &Exchange) -> Vec<(usize, Endpoint, Mark)> {
        let Some(target) = &exchange.target else { return Vec::new() };
        let (endpoint, query) = (endpoint(target), target.1.query().map(String::from));
        let marks = if !exchange.is_write() {
            [None, Some(Mark::Content(query, exchange.body.clone()))]
        } else if self.batched.as_ref().is_none_or(|batched| batched.contains(&endpoint)) {
            [
                exchange.key.as_ref().map(|key| Mark::Key(key.as_bytes().into())),
                exchange.body_is_whole.then(|| Mark::Content(query, exchange.body.clone())),
            ]
        } else {
            [Some(Mark::Any), None]
        };
        marks.into_iter().flatten().map(|mark| (exchange.call, endpoint.clone(), mark)).collect()
    }

    /// The endpoints to which one call sent several different writes.
    pub(super) fn batched_endpoints(&self) -> HashSet<Endpoint> {
        let firsts = self.operations.iter().map(|requests| &self.trace.exchanges[requests[0]]);
        let writes = firsts.filter(|first| first.is_write());
        let mut seen = HashSet::new();
        writes
            .filter_map(|write| Some((write.call, endpoint(write.target.as_ref()?))))
            .filter(|write| !seen.insert(write.clone()))
            .map(|(_, endpoint)| endpoint)
            .collect()
    }
}

//! Tells which requests are retries of each other. Each read or write has one group of them.

use std::collections::HashMap;
use std::sync::Arc;

use http::Method;
use redrive::Safety;

use super::calls::{CLOSURE, Owner};
use super::plan::{Content, Endpoint, Plan};
use super::trace::{Exchange, Trace};

#[derive(Clone, Default)]
pub(super) struct Groups {
    /// There is none in the run with no faults, which makes it.
    plan: Option<Arc<Plan>>,
    /// The places of each group's requests.
    all: Vec<Vec<usize>>,
    marks: HashMap<(Owner, Mark), usize>,
    /// Each call's latest group.
    latest: HashMap<usize, usize>,
    /// How many requests of a group each sender has sent.
    sent: HashMap<(usize, (usize, usize)), usize>,
}

/// What two requests with one owner share, if one is a retry of the other.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Mark {
    /// At any host, since a failover repeats an operation too.
    Path(Method, String),
    Endpoint(Endpoint),
    Key(Endpoint, Vec<u8>),
    Content(Content),
}

impl Groups {
    pub(super) fn new(plan: Option<Arc<Plan>>) -> Self {
        Self { plan, ..Self::default() }
    }

    pub(super) fn all(&self) -> &[Vec<usize>] {
        &self.all
    }

    /// Files a request once as much of it has come as ever will. Returns how many requests of its
    /// group its sender has now sent.
    pub(super) fn file(&mut self, trace: &Trace, place: usize) -> usize {
        let request = &trace.exchanges[place];
        let owner = match request.is_write() {
            true => trace.calls.owner(request.call).clone(),
            false => Owner::Call(request.call),
        };
        let marks = self.marks_of(request, &owner).into_iter().map(|mark| (owner.clone(), mark));
        let marks: Vec<_> = marks.collect();
        let known = marks.iter().find_map(|mark| {
            let group = *self.marks.get(mark)?;
            let is_over = self.ends_with_success(request, &mark.1) && self.succeeded(trace, group);
            (!is_over).then_some(group)
        });
        let group = known.or_else(|| self.neighbour(trace, request)).unwrap_or(self.all.len());
        self.latest.insert(request.call, group);
        self.marks.extend(marks.into_iter().map(|mark| (mark, group)));
        if group == self.all.len() {
            self.all.push(Vec::new());
        }
        self.all[group].push(place);
        let sent = self.sent.entry((group, request.sender())).or_default();
        *sent += 1;
        *sent
    }

    fn marks_of(&self, request: &Exchange, owner: &Owner) -> Vec<Mark> {
        let (Some(safety), Some((method, uri)), Some(endpoint)) =
            (request.safety, &request.target, request.endpoint())
        else {
            return Vec::new();
        };
        let plan = self.plan.as_deref();
        match (safety, owner) {
            (Safety::Read, _) => request.content().map(Mark::Content).into_iter().collect(),
            (_, Owner::Operation(_)) if safety != Safety::Repeatable => {
                vec![Mark::Path(method.clone(), uri.path().into())]
            }
            _ if plan.is_some_and(|plan| !plan.batched.contains(&endpoint)) => {
                vec![Mark::Endpoint(endpoint)]
            }
            _ => {
                let is_repeated = request.call == CLOSURE
                    && plan.is_some_and(|plan| plan.repeated.contains_key(&endpoint));
                let key =
                    request.key.as_ref().map(|key| Mark::Key(endpoint, key.as_bytes().into()));
                let content = request.content().filter(|_| !is_repeated);
                key.into_iter().chain(content.map(Mark::Content)).collect()
            }
        }
    }

    /// Whether the same again, after a success, is something new. For a read it is a poll. For the
    /// closure's write it is the next call in a row, as long as there are no faults to cause it.
    fn ends_with_success(&self, request: &Exchange, mark: &Mark) -> bool {
        let may_be_next = self.plan.is_none() && request.call == CLOSURE;
        !request.is_write() || may_be_next && matches!(mark, Mark::Content(_))
    }

    fn succeeded(&self, trace: &Trace, group: usize) -> bool {
        self.all[group].last().is_some_and(|last| trace.exchanges[*last].succeeded())
    }

    /// A request of which too little came to tell what it is goes with the one before or after it.
    fn neighbour(&self, trace: &Trace, request: &Exchange) -> Option<usize> {
        self.latest.get(&request.call).copied().filter(|&latest| match request.safety {
            None => !self.succeeded(trace, latest),
            Some(_) => self.all[latest].iter().all(|n| trace.exchanges[*n].safety.is_none()),
        })
    }
}

//! The calls and operations that a test marks, and which of them is sending.

use std::collections::BTreeMap;
use std::sync::Arc;

use redrive::Effect;

/// The number of the test's own closure.
pub(super) const CLOSURE: usize = 0;

/// Whose a write is. Only requests with one owner can be retries of each other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Call(usize),
    Operation(Arc<str>),
}

/// One marked future: a call, or a part of an operation.
#[derive(Clone, PartialEq, Eq)]
struct Marked {
    /// The operation that it was marked with.
    name: Option<Arc<str>>,
    /// The operation that it is in, or else itself.
    owner: Owner,
    parent: Option<usize>,
    report: Option<Effect>,
    /// What the last call within it reported.
    inner_report: Option<Effect>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Calls {
    all: Vec<Marked>,
    /// Those that are under way, other than the closure.
    open: Vec<usize>,
    /// The innermost one that is being polled. There is none in a spawned task.
    pub(super) polling: Option<usize>,
    /// For each operation, the part that reported last.
    last_reports: BTreeMap<Arc<str>, usize>,
}

impl Calls {
    pub(super) fn begin(&mut self, name: Option<Arc<str>>) -> usize {
        let call = self.all.len();
        let parent = self.polling.or_else(|| self.only_open_operation());
        let owner = match (&name, parent.map(|parent| self.owner(parent))) {
            (Some(name), _) | (None, Some(Owner::Operation(name))) => {
                Owner::Operation(Arc::clone(name))
            }
            (None, _) => Owner::Call(call),
        };
        // An operation that is marked in a task may have nothing to do with the one that is open.
        let parent = if name.is_some() { self.polling } else { parent };
        self.all.push(Marked { name, owner, parent, report: None, inner_report: None });
        if call != CLOSURE {
            self.open.push(call);
        }
        call
    }

    pub(super) fn finish(&mut self, call: usize, report: Option<Effect>) {
        self.open.retain(|open| *open != call);
        self.all[call].report = report;
        if let (Some(parent), Some(_)) = (self.all[call].parent, report) {
            self.all[parent].inner_report = report;
        }
        if let (Some(name), Some(_)) = (&self.all[call].name, report) {
            self.last_reports.insert(Arc::clone(name), call);
        }
    }

    /// A part that is dropped before its end may have outdated its operation's last report.
    pub(super) fn close(&mut self, call: usize) {
        if let Some(place) = self.open.iter().position(|open| *open == call) {
            self.open.remove(place);
            if let Some(name) = &self.all[call].name {
                self.last_reports.remove(name);
            }
        }
    }

    /// The call that a request sent now belongs to, if that can be known.
    pub(super) fn sender(&self) -> Option<usize> {
        match self.polling {
            Some(call) => Some(call),
            None if self.open.is_empty() => Some(self.all.len().saturating_sub(1)),
            None => self.only_open(),
        }
    }

    /// An innermost open call, if all of those have one owner.
    fn only_open(&self) -> Option<usize> {
        let is_parent = |call| self.open.iter().any(|open| self.all[*open].parent == Some(call));
        let mut innermost = self.open.iter().copied().filter(|call| !is_parent(*call));
        let first = innermost.next()?;
        innermost.all(|other| self.owner(other) == self.owner(first)).then_some(first)
    }

    fn only_open_operation(&self) -> Option<usize> {
        self.only_open().filter(|call| matches!(self.owner(*call), Owner::Operation(_)))
    }

    pub(super) fn owner(&self, call: usize) -> &Owner {
        &self.all[call].owner
    }

    pub(super) fn report(&self, call: usize) -> Option<Effect> {
        self.all[call].report
    }

    pub(super) fn is_operation(&self, call: usize) -> bool {
        self.all[call].name.is_some()
    }

    /// The reports that must be true: that of each call, and the last of each operation. A call
    /// that only passes on the report of one within it says nothing of its own writes.
    pub(super) fn reports(&self) -> impl Iterator<Item = (usize, Effect)> {
        let is_own = |call: usize| self.all[call].report != self.all[call].inner_report;
        let calls =
            (0..self.all.len()).filter(move |&call| !self.is_operation(call) && is_own(call));
        let calls = calls.chain(self.last_reports.values().copied());
        calls.filter_map(|call| Some((call, self.report(call)?)))
    }

    pub(super) fn name(&self, call: usize) -> String {
        match &self.all[call].name {
            Some(name) => format!("operation {name:?}"),
            None if call == CLOSURE => "the client".into(),
            None => format!("call {call}"),
        }
    }
}

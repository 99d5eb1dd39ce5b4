//! Holds what the client reported against what the server did.

use std::collections::{BTreeMap, HashMap};

use redrive::Effect;

use super::calls::Owner;
use super::check::{Finding, Numbered};
use super::plan::Plan;
use super::trace::{Trace, Work};

/// What became of one write, as far as one call or operation had a part in it.
#[derive(Default)]
struct Tried {
    /// The number of its own request that was applied or replayed.
    applied_by: Option<usize>,
    /// Whether anyone's request was.
    applied: bool,
    /// Whether its last request leaves room for a later write that never showed: it succeeded, or
    /// too little of it came to tell whether it was that later write.
    may_be_over: bool,
}

pub(super) fn false_effect(
    trace: &Trace,
    groups: &[Vec<Numbered<'_>>],
    plan: &Plan,
) -> Option<Finding> {
    let tried = writes_tried(trace, groups);
    trace.calls.reports().find_map(|(call, reported)| {
        let reporter = match trace.calls.is_operation(call) {
            true => trace.calls.owner(call).clone(),
            false => Owner::Call(call),
        };
        let writes: Vec<_> = tried.get(&reporter).into_iter().flat_map(BTreeMap::values).collect();
        let planned = plan.writes(&reporter);
        let truth = match reported {
            Effect::NotApplied => against_not_applied(&writes, planned)?,
            Effect::Applied => against_applied(&writes, planned, &reporter)?,
            Effect::Unknown => return None,
        };
        let name = trace.calls.name(call);
        Some((format!("{name} reported that {reported}, but {truth}"), vec![call]))
    })
}

/// Of several writes, the report may be about any, or about one that was still to come.
fn against_not_applied(writes: &[&Tried], planned: usize) -> Option<String> {
    let stopped_between = writes.len() < planned && writes.iter().all(|write| write.may_be_over);
    let applied: Vec<_> = writes.iter().map(|write| write.applied_by).collect::<Option<_>>()?;
    let last = applied.last().filter(|_| !stopped_between)?;
    Some(format!("the server applied request {last}"))
}

/// A call's report may be about any of its writes, but an operation's is about all.
fn against_applied(writes: &[&Tried], planned: usize, reporter: &Owner) -> Option<String> {
    match writes.iter().filter(|write| write.applied).count() {
        0 if planned > 0 || !writes.is_empty() => Some("the server applied nothing".into()),
        applied if applied < planned && matches!(reporter, Owner::Operation(_)) => {
            Some(format!("the server applied only {applied} of its {planned} writes"))
        }
        _ => None,
    }
}

/// The writes of each call and of each operation, by their group.
fn writes_tried(
    trace: &Trace,
    groups: &[Vec<Numbered<'_>>],
) -> HashMap<Owner, BTreeMap<usize, Tried>> {
    let mut tried = HashMap::<_, BTreeMap<_, Tried>>::new();
    let is_done = |(_, request): &Numbered<'_>| {
        request.is_write() && matches!(request.work, Work::Applied | Work::Replayed)
    };
    for (group, requests) in groups.iter().enumerate() {
        if !requests.iter().any(|(_, request)| request.is_write()) {
            continue;
        }
        let applied = requests.iter().any(is_done);
        for numbered @ (number, request) in requests {
            for reporter in [Owner::Call(request.call), trace.calls.owner(request.call).clone()] {
                let write = tried.entry(reporter).or_default().entry(group).or_default();
                write.applied = applied;
                write.applied_by = write.applied_by.or(is_done(numbered).then_some(*number));
                write.may_be_over = request.succeeded() || request.safety.is_none();
            }
        }
    }
    tried
}

//! Holds what the server recorded against what a client must get right.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::iter::repeat_n;

use redrive::{Key, Millis, Safety};

use super::calls::{CLOSURE, Owner};
use super::effect::false_effect;
use super::journal::Journal;
use super::plan::Plan;
use super::trace::{Check, Ending, Exchange, Trace, Violation, Work};

/// A request, with its number in the timeline.
pub(super) type Numbered<'a> = (usize, &'a Exchange);
/// What went wrong, and in which calls.
pub(super) type Finding = (String, Vec<usize>);

/// The first violation of each check.
pub(super) fn violations(journal: &Journal, plan: &Plan, bound: usize) -> Vec<Violation> {
    let trace = &journal.trace;
    let numbered =
        |places: &Vec<usize>| places.iter().map(|&n| (n + 1, &trace.exchanges[n])).collect();
    let groups: Vec<Vec<_>> = journal.groups.all().iter().map(numbered).collect();
    let by_sender: Vec<_> = groups.iter().flat_map(|group| split_by_sender(group)).collect();
    let in_any = |groups: &[Vec<_>], check: &dyn Fn(&[Numbered<'_>]) -> Option<String>| {
        groups.iter().find_map(|requests| Some((check(requests)?, vec![requests[0].1.call])))
    };
    let found = [
        (Check::AppliedOnce, applied_too_often(trace, &groups, plan)),
        (Check::OneKey, in_any(&groups, &changed_key).or_else(|| shared_key(trace, &groups))),
        (Check::SameBody, in_any(&groups, &changed_body)),
        (Check::Hints, in_any(&by_sender, &came_early)),
        (Check::RequestBound, in_any(&by_sender, &|requests| too_many(trace, requests, bound))),
        (Check::TrueEffect, false_effect(trace, &groups, plan)),
    ];
    let violation = |(check, found): (_, Option<_>)| {
        found.map(|(message, calls)| Violation { check, message, calls })
    };
    found.into_iter().filter_map(violation).collect()
}

fn split_by_sender<'a>(requests: &[Numbered<'a>]) -> impl Iterator<Item = Vec<Numbered<'a>>> {
    let mut senders = BTreeMap::<_, Vec<_>>::new();
    for numbered in requests {
        senders.entry(numbered.1.sender()).or_default().push(*numbered);
    }
    senders.into_values()
}

fn writes<'a>(requests: &[Numbered<'a>]) -> impl Iterator<Item = Numbered<'a>> + Clone {
    requests.iter().copied().filter(|(_, request)| request.is_write())
}

/// One write is known by its group, by its key and body, or, if the closure means to make it
/// several times, by being made more often than that.
fn applied_too_often(trace: &Trace, groups: &[Vec<Numbered<'_>>], plan: &Plan) -> Option<Finding> {
    let all: Vec<_> = (1..).zip(&trace.exchanges).collect();
    let in_group = groups.iter().find_map(|group| over_limit(group, |_| Some(((), 1))));
    in_group
        .or_else(|| over_limit(&all, |it| Some(((it.key.as_ref()?.as_bytes(), &it.body), 1))))
        .or_else(|| {
            over_limit(&all, |it| {
                let times = plan.repeated.get_key_value(&it.endpoint()?)?;
                (it.call == CLOSURE).then_some((times.0, *times.1))
            })
        })
}

/// `limit_of` says which write a request is, and how often that may be applied.
fn over_limit<'a, W: Eq + Hash>(
    requests: &[Numbered<'a>],
    limit_of: impl Fn(&'a Exchange) -> Option<(W, usize)>,
) -> Option<Finding> {
    let mut seen = HashMap::<W, Vec<Numbered<'a>>>::new();
    writes(requests).find_map(|numbered @ (number, request)| {
        if request.times_applied == 0 || request.safety == Some(Safety::Repeatable) {
            return None;
        }
        let (write, limit) = limit_of(request)?;
        let applied = seen.entry(write).or_default();
        applied.extend(repeat_n(numbered, request.times_applied));
        let (first, _) = applied.first().filter(|_| applied.len() > limit)?;
        let how = match limit {
            1 if *first == number => format!("twice, by request {number} and its copy"),
            1 => format!("twice, by requests {first} and {number}"),
            _ => format!("{} times, and only {limit} times with no faults", applied.len()),
        };
        let calls = applied.iter().map(|(_, request)| request.call).collect();
        Some((format!("{} was applied {how}", request.name()), calls))
    })
}

/// A new key is harmless as long as nothing is applied under an earlier one.
fn changed_key(requests: &[Numbered<'_>]) -> Option<String> {
    let mut writes = writes(requests);
    let (first, request) = writes.find(|(_, request)| request.work == Work::Applied)?;
    let (other, _) = writes.find(|(_, other)| other.key != request.key)?;
    Some(format!("requests {first} and {other} are one {} but differ in their key", request.name()))
}

/// The same request with the same key in a later call is that write again, which is allowed,
/// unless the test has named the two as different operations.
fn shared_key(trace: &Trace, groups: &[Vec<Numbered<'_>>]) -> Option<Finding> {
    let differ = |one: &Exchange, other: &Exchange| {
        let owners = (trace.calls.owner(one.call), trace.calls.owner(other.call));
        matches!(owners, (Owner::Operation(one), Owner::Operation(other)) if one != other)
            || (&one.target, &one.body) != (&other.target, &other.body)
    };
    let mut holders = HashMap::<&[u8], Numbered<'_>>::new();
    for requests in groups {
        let keyed = writes(requests).filter(|(_, write)| write.body_is_whole);
        let keyed = keyed.filter_map(|it| Some((it.1.key.as_ref()?.as_bytes(), it)));
        for (key, (number, write)) in keyed.clone() {
            if let Some((first, holder)) = holders.get(key)
                && differ(holder, write)
            {
                let message =
                    format!("requests {first} and {number} are different writes with one key");
                return Some((message, vec![holder.call, write.call]));
            }
        }
        // A key is free again if nothing was done under it, as after a redirect.
        holders.extend(keyed.filter(|(_, (_, write))| write.work == Work::Applied));
    }
    None
}

/// A write that starts afresh with a new key may have a new body too.
fn changed_body(requests: &[Numbered<'_>]) -> Option<String> {
    let mut longest = HashMap::<Option<&[u8]>, Numbered<'_>>::new();
    for &(number, request) in requests {
        let (name, length) = (|| request.name(), request.body.len());
        if let Some(declared) = request.false_length {
            let name = name();
            return Some(format!(
                "request {number}, {name}, declared {declared} bytes and sent {length}"
            ));
        }
        if !request.is_write() {
            continue;
        }
        // Of a body that was cut, only the start is known.
        let starts =
            |part: &Exchange, of: &Exchange| !part.body_is_whole && of.body.starts_with(&part.body);
        let key = request.key.as_ref().map(Key::as_bytes);
        match longest.get(&key) {
            Some((_, known)) if known.body == request.body || starts(request, known) => {}
            Some((first, known)) if !starts(known, request) => {
                return Some(format!(
                    "requests {first} and {number} are one {} but differ in their body, of which \
                     {} and {length} bytes came",
                    name(),
                    known.body.len(),
                ));
            }
            _ => _ = longest.insert(key, (number, request)),
        }
    }
    None
}

fn came_early(requests: &[Numbered<'_>]) -> Option<String> {
    requests.iter().enumerate().find_map(|(n, (hinted, request))| {
        let (told, Ending::Answered(_, Some(hint))) = request.ended? else { return None };
        let wait = told..told.saturating_add(hint);
        let (early, back) = requests[n + 1..].iter().find(|(_, next)| wait.contains(&next.sent))?;
        let (hint, waited) = (Millis::from(hint), Millis::from(back.sent - told));
        Some(format!(
            "request {hinted} was told to wait {hint}, and request {early} came after {waited}"
        ))
    })
}

fn too_many(trace: &Trace, requests: &[Numbered<'_>], bound: usize) -> Option<String> {
    let (_, last) = requests.last().filter(|_| requests.len() > bound)?;
    Some(format!("{} sent {} more than {bound} times", trace.calls.name(last.call), last.name()))
}

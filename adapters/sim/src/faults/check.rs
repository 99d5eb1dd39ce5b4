//! Holds what the server recorded against what a client must get right.

use std::collections::HashMap;

use redrive::{Effect, Key, Millis, Safety};

use super::trace::{Check, Ending, Exchange, Trace, Violation, Work, call_name};

/// The requests for one read or write, each with its number in the timeline.
type Requests<'a> = [(usize, &'a Exchange)];

/// The first violation of each check.
pub(super) fn violations(trace: &Trace, operations: &[Vec<usize>], bound: usize) -> Vec<Violation> {
    let numbered =
        |places: &Vec<usize>| places.iter().map(|&n| (n + 1, &trace.exchanges[n])).collect();
    let operations: Vec<Vec<_>> = operations.iter().map(numbered).collect();
    let in_any = |check: &dyn Fn(&Requests<'_>) -> Option<String>| {
        operations.iter().find_map(|requests| Some((check(requests)?, vec![requests[0].1.call])))
    };
    let found = [
        (Check::AppliedOnce, in_any(&applied_twice)),
        (Check::OneKey, in_any(&changed_key).or_else(|| shared_key(&operations))),
        (Check::SameBody, in_any(&changed_body)),
        (Check::Hints, in_any(&came_early)),
        (Check::RequestBound, in_any(&|requests| too_many(requests, bound))),
        (Check::TrueEffect, false_effect(trace)),
    ];
    let violation = |(check, found): (_, Option<_>)| {
        found.map(|(message, calls)| Violation { check, message, calls })
    };
    found.into_iter().filter_map(violation).collect()
}

fn writes<'a>(requests: &Requests<'a>) -> impl Iterator<Item = (usize, &'a Exchange)> + Clone {
    requests.iter().copied().filter(|(_, request)| request.is_write())
}

fn applied_twice(requests: &Requests<'_>) -> Option<String> {
    let mut applied = writes(requests).filter(|(_, request)| {
        request.work == Work::Applied && request.safety != Safety::Repeatable
    });
    let ((first, request), (second, _)) = (applied.next()?, applied.next()?);
    Some(format!("{} was applied twice, by requests {first} and {second}", request.name()))
}

fn changed_key(requests: &Requests<'_>) -> Option<String> {
    let (first, request) = writes(requests).next()?;
    let (other, _) = writes(requests).find(|(_, other)| other.key != request.key)?;
    Some(format!("requests {first} and {other} are one {} but differ in their key", request.name()))
}

/// The same request with the same key in a later call is that write again, which is allowed.
fn shared_key(operations: &[Vec<(usize, &Exchange)>]) -> Option<(String, Vec<usize>)> {
    let mut owners = HashMap::<&[u8], (usize, &Exchange)>::new();
    for requests in operations {
        let Some((number, write)) = writes(requests).find(|(_, it)| it.body_is_whole) else {
            continue;
        };
        let Some(key) = write.key.as_ref().map(Key::as_bytes) else { continue };
        if let Some((first, owner)) = owners.get(key)
            && (&owner.target, &owner.body) != (&write.target, &write.body)
        {
            let message =
                format!("requests {first} and {number} are different writes with one key");
            return Some((message, vec![owner.call, write.call]));
        }
        // A key is free again if nothing was done under it, as after a redirect.
        if requests.iter().any(|(_, request)| request.work == Work::Applied) {
            owners.insert(key, (number, write));
        }
    }
    None
}

fn changed_body(requests: &Requests<'_>) -> Option<String> {
    let mut longest: Option<(usize, &Exchange)> = None;
    for (number, request) in writes(requests) {
        let (name, length) = (|| request.name(), request.body.len());
        if let Some(declared) = request.false_length {
            let name = name();
            return Some(format!(
                "request {number}, {name}, declared {declared} bytes and sent {length}"
            ));
        }
        // Of a body that was cut, only the start is known.
        let starts =
            |part: &Exchange, of: &Exchange| !part.body_is_whole && of.body.starts_with(&part.body);
        match longest {
            Some((_, known)) if known.body == request.body || starts(request, known) => {}
            Some((first, known)) if !starts(known, request) => {
                return Some(format!(
                    "requests {first} and {number} are one {} but differ in their body, of which \
                     {} and {length} bytes came",
                    name(),
                    known.body.len(),
                ));
            }
            _ => longest = Some((number, request)),
        }
    }
    None
}

fn came_early(requests: &Requests<'_>) -> Option<String> {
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

fn too_many(requests: &Requests<'_>, bound: usize) -> Option<String> {
    let (_, last) = requests.last().filter(|_| requests.len() > bound)?;
    Some(format!("{} sent {} more than {bound} times", call_name(last.call), last.name()))
}

fn false_effect(trace: &Trace) -> Option<(String, Vec<usize>)> {
    // For each call that tried to write: a request that was applied, and whether any was replayed.
    let mut calls = vec![None; trace.reports.len()];
    for (n, request) in trace.exchanges.iter().enumerate().filter(|(_, it)| it.is_write()) {
        let (applied, replayed) = calls[request.call].get_or_insert((None, false));
        *applied = applied.or((request.work == Work::Applied).then_some(n + 1));
        *replayed |= request.work == Work::Replayed;
    }
    calls.into_iter().zip(&trace.reports).enumerate().find_map(|(call, (done, reported))| {
        let (reported, truth) = match ((*reported)?, done?) {
            (it @ Effect::NotApplied, (Some(n), _)) => {
                (it, format!("the server applied request {n}"))
            }
            (it @ Effect::Applied, (None, false)) => (it, "the server applied nothing".into()),
            _ => return None,
        };
        Some((format!("{} reported that {reported}, but {truth}", call_name(call)), vec![call]))
    })
}

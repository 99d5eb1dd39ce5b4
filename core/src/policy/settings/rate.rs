//! A rate as people write it: `50 a second`, `5,000 requests per hour`, `100/5m`.

use core::time::Duration;

use super::name::same;
use crate::policy::Policy;
use crate::time::Millis;

const UNITS: [(&[&str], u64); 4] = [
    (&["s", "sec", "secs", "second", "seconds"], 1),
    (&["m", "min", "mins", "minute", "minutes"], 60),
    (&["h", "hr", "hour", "hours"], 3600),
    (&["d", "day", "days"], 86_400),
];

/// The number of requests, which is above zero, and their period.
pub(super) fn parse(text: &str) -> Option<(u32, Duration)> {
    let (count, period) = text.trim().split_once('/').or_else(|| split_at_joint(text.trim()))?;
    let (requests, noun) = number(count.trim())?;
    let is_noun =
        ["", "r", "req", "request", "requests", "call", "calls"].iter().any(|n| same(n, noun));
    let period = period_of(period.trim())?;
    (is_noun && requests > 0 && !period.is_zero() && period <= Policy::MAX_TIME)
        .then_some((requests, period))
}

fn split_at_joint(text: &str) -> Option<(&str, &str)> {
    text.match_indices(' ').find_map(|(at, _)| {
        let (count, rest) = text.split_at(at);
        let (word, period) = rest.trim_start().split_once(' ')?;
        let is_joint = ["a", "an", "per", "every", "in"].iter().any(|joint| same(joint, word));
        is_joint.then_some((count, period))
    })
}

/// A leading whole number, and the rest. A comma may only set off three digits, since `1,5` is a
/// fraction to much of the world.
fn number(text: &str) -> Option<(u32, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(text.len());
    let (digits, rest) = text.split_at(end);
    let mut groups = digits.split(',');
    let first: u32 = groups.next()?.parse().ok()?;
    let whole = groups.try_fold(first, |sum, group| {
        sum.checked_mul(1000)?.checked_add(group.parse().ok().filter(|_| group.len() == 3)?)
    })?;
    Some((whole, rest))
}

fn period_of(text: &str) -> Option<Duration> {
    let (count, unit) = number(text).unwrap_or((1, text));
    match UNITS.iter().find(|(names, _)| names.iter().any(|name| same(name, unit))) {
        Some((_, seconds)) => Some(Duration::from_secs(seconds * u64::from(count))),
        // A bare number has no unit.
        None if unit.is_empty() => None,
        None => crate::http::duration::parse(text.as_bytes()).map(|span: Millis| span.into()),
    }
}

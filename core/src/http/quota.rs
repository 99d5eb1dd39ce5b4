//! The headers that say what is left of a rate limit, and when it resets.

use core::cmp::Reverse;

use super::names::QUOTA_PREFIXES;
use super::retry_after::date_or_duration;
use super::text::{Text, contains, is, items, split_at_first};
use crate::call::hint::Hint;
use crate::call::quota::Quota;
use crate::time::{UnixTime, saturate};

/// Anthropic, which sends the most, names six. Any after these are not read.
const MAX_LIMITS: usize = 8;
/// A header may list a value for each of a limit's windows. The last of them are kept.
const MAX_WINDOWS: usize = 3;

/// A quick test that every quota header's name passes, and few others do.
#[inline]
pub(super) fn may_be_named(name: &[u8]) -> bool {
    // None is shorter than `ratelimit`.
    let [first, second, third, _, _, _, _, _, _, ..] = *name else { return false };
    match first | 0x20 {
        b'x' => name.len() >= "x-ratelimit-reset".len() && third | 0x20 == b'r',
        b'r' => second | 0x20 == b'a',
        b'a' => second | 0x20 == b'n',
        _ => false,
    }
}

/// The rate limits that one response describes.
pub(super) struct Quotas<'a> {
    clock: Option<UnixTime>,
    limits: [Option<Limit<'a>>; MAX_LIMITS],
}

/// One rate limit. Each list starts with the value that came last.
#[derive(Default)]
struct Limit<'a> {
    /// The parts of its headers' names before and after the field, or its name in `RateLimit`.
    name: [&'a [u8]; 2],
    remaining: [Option<u32>; MAX_WINDOWS],
    reset: [Hint; MAX_WINDOWS],
    /// Its resets are from `reset-after`, which needs no clock and so comes before `reset`.
    has_reset_after: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Remaining,
    Reset,
    ResetAfter,
}

/// `reset-after` comes before `reset`, which would take its start.
const FIELDS: [(&str, Field); 3] =
    [("remaining", Field::Remaining), ("reset-after", Field::ResetAfter), ("reset", Field::Reset)];

impl<'a> Quotas<'a> {
    pub(super) fn new(clock: Option<UnixTime>) -> Self {
        Self { clock, limits: [const { None }; MAX_LIMITS] }
    }

    /// Takes in a header, if it is about a quota.
    pub(super) fn read(&mut self, name: &'a [u8], value: &'a [u8]) {
        if is(name, "ratelimit") {
            self.read_ietf(value);
        } else if let Some((limit, field)) = field_of(name) {
            self.add(limit, field, value);
        }
    }

    /// `"name";r=0;t=20`, or an older draft's `remaining=0, reset=20`.
    fn read_ietf(&mut self, value: &'a [u8]) {
        for item in split_unquoted(value, b',') {
            let mut name: &[u8] = &[];
            for (at, part) in split_unquoted(item, b';').enumerate() {
                let (key, value) = split_at_first(part, b'=');
                let short = [("r", Field::Remaining), ("t", Field::Reset)];
                let keys: &[_] = if at == 0 { &FIELDS } else { &short };
                match keys.iter().find(|(known, _)| is(key.trim_ascii(), known)) {
                    Some(&(_, field)) => self.add([&[], name], field, value),
                    None if at == 0 => name = part.trim_ascii(),
                    None => {}
                }
            }
        }
    }

    fn add(&mut self, name: [&'a [u8]; 2], field: Field, value: &[u8]) {
        let is_same = |limit: &Limit<'_>| {
            limit.name.iter().zip(name).all(|(own, other)| own.eq_ignore_ascii_case(other))
        };
        let Some(slot) = self.limits.iter_mut().find(|slot| slot.as_ref().is_none_or(is_same))
        else {
            return;
        };
        slot.get_or_insert_with(|| Limit { name, ..Limit::default() })
            .add(field, value, self.clock);
    }

    /// If any quota is spent, the latest reset among those that are.
    pub(super) fn spent(&self) -> Option<Hint> {
        self.windows().filter(|window| window.remaining == 0).map(|window| window.reset).max()
    }

    /// The quota that lets the fewest requests through, and of those the one that lasts longest.
    pub(super) fn tightest(&self) -> Option<Quota> {
        let quotas = self.windows().filter_map(|Window { limit, remaining, reset }| {
            // How many requests a number of tokens is good for is known only if it is zero.
            let in_requests = !limit.name.iter().any(|part| contains(part, "tokens"));
            (in_requests || remaining == 0).then_some(Quota { remaining, reset: reset.measured()? })
        });
        quotas.min_by_key(|quota| (quota.remaining, Reverse(quota.reset)))
    }

    fn windows(&self) -> impl Iterator<Item = Window<'_>> {
        self.limits.iter().map_while(Option::as_ref).flat_map(|limit| {
            let fields = limit.remaining.into_iter().zip(limit.reset);
            fields.map_while(move |(remaining, reset)| {
                Some(Window { limit, remaining: remaining?, reset })
            })
        })
    }
}

struct Window<'a> {
    limit: &'a Limit<'a>,
    remaining: u32,
    reset: Hint,
}

impl Limit<'_> {
    fn add(&mut self, field: Field, value: &[u8], clock: Option<UnixTime>) {
        match field {
            Field::Remaining => {
                items(value, count).for_each(|n| push(&mut self.remaining, Some(n)))
            }
            Field::Reset if self.has_reset_after => {}
            Field::Reset | Field::ResetAfter => {
                for hint in items(value, |text| reset(text, clock)) {
                    if field == Field::ResetAfter && !self.has_reset_after {
                        (self.reset, self.has_reset_after) = (Default::default(), true);
                    }
                    push(&mut self.reset, hint);
                }
            }
        }
    }
}

fn push<T: Copy>(list: &mut [T; MAX_WINDOWS], value: T) {
    *list = [value, list[0], list[1]];
}

/// Splits a name such as `x-ratelimit-reset-tokens` into its limit's name and its field.
fn field_of(name: &[u8]) -> Option<([&[u8]; 2], Field)> {
    let mut text = Text(name);
    QUOTA_PREFIXES.into_iter().find_map(|prefix| text.word(prefix))?;
    // Any words may come between the prefix and the field, and after the field.
    loop {
        let before = name.get(..name.len() - text.0.len())?;
        for (word, field) in FIELDS {
            let mut after = text;
            if after.word(word).is_some() && matches!(after.0, [] | [b'-', ..]) {
                return Some(([before, after.0], field));
            }
        }
        text.run(|byte| byte != b'-');
        text.byte(b'-')?;
    }
}

/// A number, which may have parameters, as in Docker Hub's `76;w=21600`.
fn count(text: &mut Text<'_>) -> Option<u32> {
    let count = saturate(text.number()?.rounded_up());
    if text.byte(b';').is_some() {
        text.run(|byte| byte != b',');
    }
    Some(count)
}

/// Seconds to go, Unix seconds, Unix milliseconds, a duration or a date.
fn reset(text: &mut Text<'_>, clock: Option<UnixTime>) -> Option<Hint> {
    date_or_duration(text, clock).or_else(|| {
        let number = text.number()?;
        // As a wait, the least plausible Unix time would be 31 years.
        let readings = [number.rounded_up(), number.times_1000()].map(|ms| UnixTime(ms as i64));
        Some(match readings.into_iter().find(|&instant| instant >= UnixTime::PLAUSIBLE) {
            Some(instant) => Hint::until(instant, clock),
            None => Hint::after(number.times_1000()),
        })
    })
}

/// Splits at each `separator` that is not inside a quoted string (RFC 9651 §3.3.3).
fn split_unquoted(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    text.split(move |&byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = quoted && byte == b'\\' && !escaped;
        byte == separator && !quoted
    })
}

/// An outcome's quota is for the origin alone, so only a test in this crate can see it.
#[cfg(test)]
mod tests {
    use crate::{Answer, Policy, Safety};

    /// What remains, and the reset in milliseconds.
    fn quota(headers: &[(&str, &str)]) -> Option<(u32, u32)> {
        let [success, failure] = [200, 500]
            .map(|status| Policy::DEFAULT.classify(Safety::Read, &Answer::new(status, headers)));
        assert_eq!(success.quota, failure.quota);
        success.quota.map(|q| (q.remaining, q.reset.0))
    }

    #[test]
    fn a_response_of_any_status_gives_the_quota_that_runs_out_first() {
        let left = ("RateLimit", r#""day";r=900;t=5000, "burst";r=7;t=20"#);
        assert_eq!(quota(&[left]), Some((7, 20_000)));
        let sizes = ("RateLimit-Policy", r#""burst";q=15;w=20, "day";q=1000;w=86400"#);
        assert_eq!(quota(&[sizes, left]), Some((7, 20_000)));
    }

    #[test]
    fn a_quota_of_tokens_counts_only_when_it_is_spent() {
        let with_tokens = |left| {
            quota(&[
                ("x-ratelimit-limit-requests", "500"),
                ("x-ratelimit-remaining-requests", "499"),
                ("x-ratelimit-reset-requests", "120ms"),
                ("x-ratelimit-limit-tokens", "30000"),
                ("x-ratelimit-remaining-tokens", left),
                ("x-ratelimit-reset-tokens", "57s"),
            ])
        };
        assert_eq!(with_tokens("12"), Some((499, 120)));
        assert_eq!(with_tokens("0"), Some((0, 57_000)));
    }

    #[test]
    fn a_quota_needs_a_reset_that_can_be_measured() {
        let (left, reset) = (("x-ratelimit-remaining", "5"), ("x-ratelimit-reset", "1800000042"));
        assert_eq!(quota(&[left, reset]), None);
        let date = ("date", "Fri, 15 Jan 2027 08:00:00 GMT");
        let size = ("x-ratelimit-limit", "10, 10;w=60, 600;w=3600");
        assert_eq!(quota(&[left, reset, size, date]), Some((5, 42_000)));
    }
}

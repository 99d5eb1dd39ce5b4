//! `Retry-After` in all its spellings, and the clock that its instants are measured against.

use super::date::date;
use super::duration::duration;
use super::reply::Reply;
use super::text::{Text, is, items};
use crate::call::hint::Hint;
use crate::time::UnixTime;

/// The response's last valid `Date`, or else the local wall clock.
pub(super) fn clock(reply: &Reply<'_>) -> Option<UnixTime> {
    let mut clock = reply.wall;
    reply.headers.each(&mut |name, value| {
        if is(name, "date") {
            clock = items(value, |text| date(text, reply.wall)).last().or(clock);
        }
    });
    clock
}

/// The longest wait that `item` reads in any `Retry-After` header.
///
/// A dialect for firmware can read [`Text::number`] alone, and so link no dates or durations.
pub(super) fn longest(reply: &Reply<'_>, item: impl Fn(&mut Text<'_>) -> Option<Hint>) -> Hint {
    let mut longest = Hint::None;
    reply.headers.each(&mut |name, value| {
        if is(name, "retry-after") {
            longest = items(value, &item).fold(longest, Hint::max);
        }
    });
    longest
}

/// Seconds, Unix time, a duration or a date.
pub(super) fn any_spelling(text: &mut Text<'_>, clock: Option<UnixTime>) -> Option<Hint> {
    const DAY: u64 = 86_400_000;
    date_or_duration(text, clock).or_else(|| {
        let millis = text.number()?.times_1000();
        let instant = UnixTime(millis as i64);
        let is_near = clock.is_some_and(|clock| instant.0.abs_diff(clock.0) <= DAY);
        let is_unix_time = instant >= UnixTime::PLAUSIBLE && is_near;
        Some(if is_unix_time { Hint::until(instant, clock) } else { Hint::after(millis) })
    })
}

/// Takes nothing if it fails.
pub(super) fn date_or_duration(text: &mut Text<'_>, clock: Option<UnixTime>) -> Option<Hint> {
    let instant = text.attempt(|text| date(text, clock));
    instant.map(|instant| Hint::until(instant, clock)).or_else(|| duration(text).map(Hint::After))
}

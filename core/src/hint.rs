//! The spellings in which servers name a wait.

use crate::scan::{Scan, multiply_add, word};
use crate::time::Clock;
use crate::{Millis, UnixTime, date};

/// The wait that a server asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Hint {
    None,
    /// An instant, with no clock to measure it against.
    Unmeasured,
    After(Millis),
}

/// What a header's bare number counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    /// `Retry-After`, which also takes dates and units.
    Seconds,
    /// `retry-after-ms`.
    Millis,
    /// `x-ratelimit-reset`.
    UnixSeconds,
}

impl Hint {
    #[inline]
    pub(crate) fn measured(self) -> Option<Millis> {
        match self {
            Self::After(wait) => Some(wait),
            Self::None | Self::Unmeasured => None,
        }
    }

    /// Takes in a header value, which may be a list, and keeps the longest valid wait.
    pub(crate) fn widen(&mut self, mut list: Scan<'_>, unit: Unit, clock: Clock) {
        // An item is tried after every comma. What follows the one inside a date is never valid.
        loop {
            list.skip_blanks();
            match (item(list, unit, clock), *self) {
                (Self::After(wait), Self::After(longest)) if wait <= longest => {}
                (hint @ Self::After(_), _) | (hint, Self::None) => *self = hint,
                _ => {}
            }
            while !list.eat(b',') {
                let [_, rest @ ..] = list.0 else { return };
                list.0 = rest;
            }
        }
    }
}

// Inlined into the loop over a list, it takes more flash.
#[inline(never)]
fn item(text: Scan<'_>, unit: Unit, clock: Clock) -> Hint {
    let after = |wait| Hint::After(Millis(wait));
    let mut scan = text;
    let instant = match scan.number() {
        Some((whole, thousandths)) if scan.ends_item() => {
            let millis = i64::from(whole) * 1000 + i64::from(thousandths);
            match unit {
                Unit::Millis => return after(whole.saturating_add(thousandths.min(1))),
                Unit::Seconds if whole < 1_000_000_000 || !is_near(millis, clock) => {
                    return after(u32::try_from(millis).unwrap_or(u32::MAX));
                }
                Unit::Seconds | Unit::UnixSeconds => UnixTime(millis),
            }
        }
        _ if unit != Unit::Seconds => return Hint::None,
        _ => {
            scan = text;
            if let Some(wait) = duration(&mut scan) {
                return after(wait);
            }
            scan = text;
            match date::read(&mut scan, clock) {
                Some(instant) if scan.ends_item() => instant,
                _ => return Hint::None,
            }
        }
    };
    clock.get().map_or(Hint::Unmeasured, |clock| after(instant.since(clock)))
}

/// Whether a Unix time in milliseconds is within a day of the clock.
fn is_near(millis: i64, clock: Clock) -> bool {
    const DAY: i64 = 86_400_000;
    clock.get().is_some_and(|clock| (-DAY..=DAY).contains(&millis.wrapping_sub(clock.0)))
}

/// A duration as Go prints it, such as `1m30s`, or as people type it, `250 ms`, in milliseconds.
/// It must run to a comma or the end.
pub(crate) fn duration(scan: &mut Scan<'_>) -> Option<u32> {
    const H: u32 = word("h");
    const M: u32 = word("m");
    const S: u32 = word("s");
    const MS: u32 = word("ms");
    const US: u32 = word("us");
    const NS: u32 = word("ns");
    let mut total = 0u32;
    loop {
        let (whole, thousandths) = scan.number()?;
        scan.skip_blanks();
        let unit = if scan.eat(0xc2) {
            // The rest of `µs` in UTF-8.
            (scan.eat(0xb5) && scan.word() == S).then_some(US)?
        } else {
            scan.word()
        };
        let (millis, parts) = match unit {
            H => (3_600_000, 1),
            M => (60_000, 1),
            S => (1000, 1),
            MS => (1, 1),
            // A count that saturated would be divided into a wait that is too short.
            _ if whole == u32::MAX => return None,
            US => (1, 1000),
            NS => (1, 1_000_000),
            _ => return None,
        };
        let scaled = multiply_add(whole, millis, (thousandths * millis).div_ceil(1000));
        total = total.saturating_add(scaled.div_ceil(parts));
        if scan.ends_item() {
            return Some(total);
        }
    }
}

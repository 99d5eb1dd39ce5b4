//! The spellings in which servers name a wait.

use crate::scan::{Scan, word};
use crate::{Millis, UnixTime, date};

/// The wait that a server asked for. The order is that of "the longest valid one wins".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    pub(crate) fn widen(&mut self, value: &[u8], unit: Unit, clock: Option<UnixTime>) {
        let mut scan = Scan(value);
        while !scan.0.is_empty() {
            scan.skip_blanks();
            let mut rest = scan;
            if let Some(hint) = item(&mut rest, unit, clock)
                && rest.ends_item()
            {
                *self = hint.max(*self);
                scan = rest;
            }
            while let [byte, rest @ ..] = scan.0 {
                scan.0 = rest;
                if *byte == b',' {
                    break;
                }
            }
        }
    }
}

fn item(scan: &mut Scan<'_>, unit: Unit, clock: Option<UnixTime>) -> Option<Hint> {
    let start = *scan;
    let instant = match scan.number() {
        Some((whole, thousandths)) if scan.ends_item() => {
            let instant = UnixTime(i64::from(whole) * 1000 + i64::from(thousandths));
            let near = |clock: UnixTime| instant.since(clock).max(clock.since(instant)) <= DAY;
            let is_instant = match unit {
                Unit::Seconds => instant >= UnixTime::PLAUSIBLE && clock.is_some_and(near),
                Unit::Millis => false,
                Unit::UnixSeconds => true,
            };
            if !is_instant {
                let scale = if unit == Unit::Millis { 1 } else { 1000 };
                return Some(Hint::After(Millis(scaled(whole, thousandths, scale))));
            }
            instant
        }
        _ if unit != Unit::Seconds => return None,
        _ => {
            *scan = start;
            if let Some(wait) = duration(scan) {
                return Some(Hint::After(Millis(wait)));
            }
            *scan = start;
            date::read(scan, clock)?
        }
    };
    Some(clock.map_or(Hint::Unmeasured, |clock| Hint::After(Millis(instant.since(clock)))))
}

const DAY: u32 = 86_400_000;

/// A number of units that last `scale` ms each, in milliseconds, rounded up.
fn scaled(whole: u32, thousandths: u32, scale: u32) -> u32 {
    whole.saturating_mul(scale).saturating_add((thousandths * scale).div_ceil(1000))
}

/// A duration as Go prints it, such as `1m30s`, or as people type it, `250 ms`, in milliseconds.
pub(crate) fn duration(scan: &mut Scan<'_>) -> Option<u32> {
    const H: u32 = word(b"h");
    const M: u32 = word(b"m");
    const S: u32 = word(b"s");
    const MS: u32 = word(b"ms");
    const US: u32 = word(b"us");
    const MICRO_S: u32 = word("µs".as_bytes()) | 0x20_20_00;
    const NS: u32 = word(b"ns");
    let mut total = 0u32;
    loop {
        let (mut whole, mut thousandths) = scan.number()?;
        scan.skip_blanks();
        let scale = match scan.word() {
            H => 3_600_000,
            M => 60_000,
            S => 1000,
            MS => 1,
            unit @ (US | MICRO_S | NS) => {
                let per_milli = if unit == NS { 1_000_000 } else { 1000 };
                (whole, thousandths) = (whole / per_milli, (whole % per_milli) | thousandths);
                thousandths = thousandths.min(1);
                1
            }
            _ => return None,
        };
        total = total.saturating_add(scaled(whole, thousandths, scale));
        scan.skip_blanks();
        if !matches!(scan.0, [b'0'..=b'9', ..]) {
            return Some(total);
        }
    }
}

//! Numbers, and durations as Go prints them, such as `1m30s`, or as people type them, `250 ms`.

use crate::http::grammar::unit::{H, M, MS, S};
use crate::http::grammar::{Term, Unit, Whole};
use crate::http::scan::{NONE, Scan};
use crate::time::saturate;

/// The milliseconds, rounded up, in the number that was just taken, which counts `bare` units. If
/// it had a unit of its own, the terms that follow are taken too, and the sum saturates.
#[inline(always)]
pub(crate) fn read(scan: &mut Scan<'_>, bare: u32) -> Option<u64> {
    let mut total = 0;
    loop {
        let (mut whole, mut thousandths) = (scan[Whole], scan.thousandths());
        let mut unit = if scan[Unit] == NONE { bare } else { scan[Unit] };
        // A count that saturated would be divided into a wait that is too short.
        if unit < MS && whole == u32::MAX {
            return None;
        }
        while unit < S {
            (whole, thousandths, unit) =
                (whole / 1000, whole % 1000 + thousandths.min(1), unit + 1);
        }
        let seconds = match unit {
            H => 3600,
            M => 60,
            _ => 1,
        };
        let millis =
            u64::from(whole) * u64::from(seconds * 1000) + u64::from(thousandths * seconds);
        if scan[Unit] == NONE {
            return Some(millis);
        }
        total = saturate(millis + u64::from(total));
        if !scan.take(Term) {
            return Some(total.into());
        }
    }
}

/// A text that is one duration and nothing else, in milliseconds.
#[cfg(feature = "serde")]
pub(crate) fn parse(text: &[u8]) -> Option<u32> {
    let mut values = [crate::http::scan::UNREAD; _];
    let mut scan = Scan::new(text, &mut values);
    let millis = if scan.take(Term) { read(&mut scan, S)? } else { return None };
    scan.is_at_end().then_some(saturate(millis))
}

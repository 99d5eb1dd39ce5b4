//! The instant that a date names, in the three forms of RFC 9110 §5.6.7 or that of RFC 3339.

use crate::UnixTime;
use crate::http::grammar::form::{HTTP_DATE, RFC_850, RFC_3339};
use crate::http::grammar::{
    AnyBlanks, Day, Hour, Minute, Month, MonthName, OffsetHour, OffsetMinute,
};
use crate::http::grammar::{Second, ShortYear, UTC, Value, Year, Zone};
use crate::http::scan::{Scan, UNREAD};

impl UnixTime {
    /// Reads a date in one of RFC 9110's three forms or RFC 3339's, in any letter case.
    ///
    /// A two-digit year is at most 50 years ahead of `clock`, or from 1970 to 2069 without one.
    ///
    /// ```
    /// use redrive::UnixTime;
    ///
    /// let date = UnixTime::parse(b"Fri, 15 Jan 2027 08:00:00 GMT", None);
    /// assert_eq!(date, Some(UnixTime::from_secs(1_800_000_000)));
    /// ```
    pub fn parse(text: &[u8], clock: Option<Self>) -> Option<Self> {
        let mut values = [UNREAD; _];
        let mut scan = Scan::new(text, &mut values);
        let is_date = matches!(scan.value(), HTTP_DATE..=RFC_3339);
        scan.take(AnyBlanks);
        if is_date && scan.is_at_end() { read(&scan, &clock.unwrap_or(END_OF_2019)) } else { None }
    }
}

/// Stands in for a missing clock: fifty years on is the last instant of 2069.
pub(crate) const END_OF_2019: UnixTime = UnixTime(1_577_836_799_999);

/// The date that was just taken, if the calendar has it.
#[inline(always)]
pub(crate) fn read(scan: &Scan<'_>, clock: &UnixTime) -> Option<UnixTime> {
    let thousandths = scan.thousandths() as i32;
    let offset = (scan[OffsetHour] * 60 + scan[OffsetMinute]) as i32;
    let minutes =
        (scan[Hour] * 60 + scan[Minute]) as i32 + offset * (scan[Zone] as i32 - UTC as i32);
    let millis = (minutes * 60 + scan[Second] as i32) * 1000 + thousandths;
    let (form, day) = (scan[Value], scan[Day]);
    let month = if form == RFC_3339 { scan[Month] } else { scan[MonthName] };
    if month == 0 || day == 0 {
        return None;
    }
    // Without a century, look fifty years ahead until that is past the clock.
    let (mut year, mut ahead) =
        if form == RFC_850 { (1900 + scan[ShortYear], 50) } else { (scan[Year], 0) };
    loop {
        let instant = instant_of(year + ahead, month, day, millis);
        if ahead == 0 {
            return (instant <= instant_of(year, month + 1, 0, millis)).then_some(instant);
        }
        if year < 9900 && instant <= *clock {
            year += 100;
        } else {
            ahead = 0;
        }
    }
}

/// `millis` into a day. Day 0 is the eve of its month, which may be month 13.
#[inline]
fn instant_of(year: u32, month: u32, day: u32, millis: i32) -> UnixTime {
    // Years start in March, which puts the leap day last, and 400 early, which keeps them positive.
    let early = u32::from(month < 3);
    let (year, month) = (year + 400 - early, month + 12 * early);
    let skipped_leap_days = (year / 100 + 1) * 3 / 4;
    // From March on, months take 30.6 days each.
    let days = year * 1461 / 4 - skipped_leap_days + (month * 979 + 22) / 32 + day;
    UnixTime(i64::from(days as i32 - 865_658) * 86_400_000 + i64::from(millis))
}

//! The instant that a date names, in the three forms of RFC 9110 §5.6.7 or that of RFC 3339.

use super::text::{Text, whole};
use crate::time::UnixTime;

/// Stands in for a missing clock: fifty years on is the last instant of 2069.
const END_OF_2019: UnixTime = UnixTime(1_577_836_799_999);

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
        whole(text, |text| date(text, clock))
    }
}

/// A date that the calendar has.
pub(super) fn date(text: &mut Text<'_>, clock: Option<UnixTime>) -> Option<UnixTime> {
    let mut rest = *text;
    // The weekday is not checked against the date.
    let date = if rest.run(|byte| byte.is_ascii_alphabetic()).is_none() {
        rfc_3339(&mut rest)
    } else if rest.byte(b',').is_some() {
        http_date(&mut rest, clock.unwrap_or(END_OF_2019))
    } else {
        asctime(&mut rest)
    }?;
    *text = rest;
    date.exists().then(|| date.instant())
}

/// What follows the weekday's comma: `15 Jan 2027 08:00:00 GMT` or `15-Jan-27 08:00:00 GMT`.
fn http_date(text: &mut Text<'_>, clock: UnixTime) -> Option<Date> {
    text.blanks();
    let day = day(text)?;
    let has_century = text.byte(b'-').is_none();
    let (month, year);
    if has_century {
        text.blanks()?;
        month = month_name(text)?;
        text.blanks()?;
        year = four_digits(text)?;
    } else {
        month = month_name(text)?;
        text.byte(b'-')?;
        year = 1900 + two_digits(text, 99)?;
    }
    text.blanks()?;
    let mut date = Date { year, month, day, millis: time(text)? - zone(text)? };
    while !has_century
        && date.year < 9900
        && (Date { year: date.year + 50, ..date }).instant() <= clock
    {
        date.year += 100;
    }
    Some(date)
}

/// What follows the weekday: ` Jan 15 08:00:00 2027`.
fn asctime(text: &mut Text<'_>) -> Option<Date> {
    text.blanks()?;
    let month = month_name(text)?;
    text.blanks()?;
    let day = day(text)?;
    text.blanks()?;
    let millis = time(text)?;
    text.blanks()?;
    Some(Date { year: four_digits(text)?, month, day, millis })
}

/// `2027-01-15T08:00:00.5Z`
fn rfc_3339(text: &mut Text<'_>) -> Option<Date> {
    let year = four_digits(text)?;
    text.byte(b'-')?;
    let month = two_digits(text, 12)?;
    text.byte(b'-')?;
    let day = day(text)?;
    text.next_if(|byte| matches!(byte, b'T' | b't' | b' '))?;
    Some(Date { year, month, day, millis: time(text)? + text.fraction() as i32 - zone(text)? })
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn two_digits(text: &mut Text<'_>, most: u32) -> Option<u32> {
    let (&[tens, ones], rest) = text.0.split_first_chunk()?;
    let [tens, ones] = [tens, ones].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    text.0 = rest;
    // A first byte that is no digit makes it more than 99.
    Some(tens * 10 + ones).filter(|&value| ones < 10 && value <= most)
}

#[cfg_attr(not(target_os = "none"), inline(always))]
fn four_digits(text: &mut Text<'_>) -> Option<u32> {
    Some(two_digits(text, 99)? * 100 + two_digits(text, 99)?)
}

#[inline]
fn day(text: &mut Text<'_>) -> Option<u32> {
    let first = text.digit()?;
    Some(text.digit().map_or(first, |second| first * 10 + second))
}

#[inline]
fn month_name(text: &mut Text<'_>) -> Option<u32> {
    let (name, rest) = text.0.split_first_chunk::<3>()?;
    text.0 = rest;
    Some(match &name.map(|letter| letter | 0x20) {
        b"jan" => 1,
        b"feb" => 2,
        b"mar" => 3,
        b"apr" => 4,
        b"may" => 5,
        b"jun" => 6,
        b"jul" => 7,
        b"aug" => 8,
        b"sep" => 9,
        b"oct" => 10,
        b"nov" => 11,
        b"dec" => 12,
        _ => return None,
    })
}

/// `08:00:00`, in milliseconds.
#[inline]
fn time(text: &mut Text<'_>) -> Option<i32> {
    let hour = two_digits(text, 23)?;
    text.byte(b':')?;
    let minute = two_digits(text, 59)?;
    text.byte(b':')?;
    Some((((hour * 60 + minute) * 60 + two_digits(text, 60)?) * 1000) as i32)
}

/// How many milliseconds a zone is ahead of UTC.
#[inline]
fn zone(text: &mut Text<'_>) -> Option<i32> {
    text.blanks();
    if let Some((name, rest)) = text.0.split_first_chunk::<3>() {
        if matches!(&name.map(|letter| letter | 0x20), b"gmt" | b"utc") {
            text.0 = rest;
            return Some(0);
        }
    }
    let minute = match text.next_if(|_| true)? {
        b'Z' | b'z' => return Some(0),
        b'+' => 60_000,
        b'-' => -60_000,
        _ => return None,
    };
    let hours = two_digits(text, 23)?;
    text.byte(b':');
    Some((hours * 60 + two_digits(text, 59)?) as i32 * minute)
}

#[derive(Clone, Copy)]
struct Date {
    year: u32,
    month: u32,
    day: u32,
    /// From the day's start in UTC, which a zone may put outside the day.
    millis: i32,
}

impl Date {
    fn exists(self) -> bool {
        let next_month = Self { month: self.month + 1, day: 1, ..self };
        self.month > 0 && self.day > 0 && (self.day <= 28 || self.days() < next_month.days())
    }

    fn instant(self) -> UnixTime {
        UnixTime(i64::from(self.days()) * 86_400_000 + i64::from(self.millis))
    }

    /// Since 1970. The month may be 13.
    #[inline]
    fn days(self) -> i32 {
        // Years start in March, which puts the leap day last, and 400 early, to stay positive.
        let early = u32::from(self.month < 3);
        let (year, month) = (self.year + 400 - early, self.month + 12 * early);
        let skipped_leap_days = (year / 100 + 1) * 3 / 4;
        // From March on, months take 30.6 days each.
        (year * 1461 / 4 - skipped_leap_days + (month * 979 + 22) / 32 + self.day) as i32 - 865_658
    }
}

//! The three date forms of RFC 9110 §5.6.7, and RFC 3339.

use crate::UnixTime;
use crate::scan::{Scan, word};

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
        let mut scan = Scan(text);
        scan.skip_blanks();
        let date = read(&mut scan, clock)?;
        scan.skip_blanks();
        scan.0.is_empty().then_some(date)
    }
}

pub(crate) fn read(scan: &mut Scan<'_>, clock: Option<UnixTime>) -> Option<UnixTime> {
    let (mut year, month, day, mut millis);
    let mut two_digit_year = false;
    if scan.word() == 0 {
        // 2027-01-15T08:00:00.5Z
        year = four_digits(scan)?;
        scan.need(b'-')?;
        month = scan.two_digits().filter(|month| (1..=12).contains(month))?;
        scan.need(b'-')?;
        day = scan.two_digits()?;
        if !scan.eat(b' ') && scan.word() != word(b"t") {
            return None;
        }
        millis = time_of_day(scan)? + scan.thousandths()? as i32;
        millis -= zone(scan)?;
    } else if scan.eat(b',') {
        // Fri, 15 Jan 2027 08:00:00 GMT, or Friday, 15-Jan-27 08:00:00 GMT
        day = day_of_month(scan)?;
        two_digit_year = scan.eat(b'-');
        month = month_name(scan)?;
        scan.need(if two_digit_year { b'-' } else { b' ' })?;
        year = if two_digit_year { 1900 + scan.two_digits()? } else { four_digits(scan)? };
        millis = time_of_day(scan)?;
        millis -= zone(scan)?;
    } else {
        // Fri Jan 15 08:00:00 2027
        month = month_name(scan)?;
        day = day_of_month(scan)?;
        millis = time_of_day(scan)?;
        scan.need(b' ')?;
        year = four_digits(scan)?;
    }
    let instant = |year| {
        let days = first_of(year, month) + day as i32 - 1;
        UnixTime(i64::from(days) * 86_400_000 + i64::from(millis))
    };
    if two_digit_year {
        // The last instant of 2019: fifty years on is the last of 2069.
        let clock = clock.unwrap_or(UnixTime(1_577_836_799_999));
        while year < 9900 && instant(year + 50) <= clock {
            year += 100;
        }
    }
    let exists = (1..=28).contains(&day)
        || (day != 0 && day as i32 <= first_of(year, month + 1) - first_of(year, month));
    exists.then(|| instant(year))
}

/// Days from 1970 to the first of a month, which may be month 13.
fn first_of(year: u32, month: u32) -> i32 {
    // Years start in March, which puts the leap day last, and 400 early, which keeps them positive.
    let (year, month) = if month < 3 { (year + 399, month + 9) } else { (year + 400, month - 3) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5;
    days as i32 - 865_565
}

#[inline]
fn four_digits(scan: &mut Scan<'_>) -> Option<u32> {
    Some(scan.two_digits()? * 100 + scan.two_digits()?)
}

fn day_of_month(scan: &mut Scan<'_>) -> Option<u32> {
    scan.skip_blanks();
    let first = scan.digit()?;
    Some(scan.digit().map_or(first, |second| first * 10 + second)).filter(|_| {
        // Or the time in `Jan 1508:00:00` would pass.
        matches!(scan.0, [b' ' | b'-', ..])
    })
}

fn month_name(scan: &mut Scan<'_>) -> Option<u32> {
    const MONTHS: [u32; 12] = [
        word(b"jan"),
        word(b"feb"),
        word(b"mar"),
        word(b"apr"),
        word(b"may"),
        word(b"jun"),
        word(b"jul"),
        word(b"aug"),
        word(b"sep"),
        word(b"oct"),
        word(b"nov"),
        word(b"dec"),
    ];
    scan.skip_blanks();
    let name = scan.word();
    MONTHS.iter().position(|&month| month == name).map(|index| index as u32 + 1)
}

/// Milliseconds since midnight. Second 60 is a leap second.
fn time_of_day(scan: &mut Scan<'_>) -> Option<i32> {
    scan.skip_blanks();
    let hour = scan.two_digits()?;
    scan.need(b':')?;
    let minute = scan.two_digits()?;
    scan.need(b':')?;
    let second = scan.two_digits()?;
    let valid = hour < 24 && minute < 60 && second <= 60;
    valid.then_some((((hour * 60 + minute) * 60 + second) * 1000) as i32)
}

/// Milliseconds ahead of UTC.
fn zone(scan: &mut Scan<'_>) -> Option<i32> {
    scan.skip_blanks();
    let behind = scan.eat(b'-');
    if !behind && !scan.eat(b'+') {
        let name = scan.word();
        return (name == word(b"gmt") || name == word(b"utc") || name == word(b"z")).then_some(0);
    }
    let hours = scan.two_digits()?;
    scan.eat(b':');
    let minutes = scan.two_digits()?;
    let offset = ((hours * 60 + minutes) * 60_000) as i32;
    (hours < 24 && minutes < 60).then_some(if behind { -offset } else { offset })
}

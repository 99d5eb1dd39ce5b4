//! The three date forms of RFC 9110 §5.6.7, and RFC 3339.

#![expect(clippy::indexing_slicing, reason = "constant indexes, which the compiler checks")]

use Part::*;

use crate::UnixTime;
use crate::scan::{Scan, word};
use crate::time::Clock;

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
    #[inline]
    pub fn parse(text: &[u8], clock: Option<Self>) -> Option<Self> {
        parse(text, Clock::new(clock))
    }
}

/// A piece of a date's text. Those up to `OffsetMinute` are numbers of two digits.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Part {
    Century,
    Year,
    Month,
    /// It may have one digit.
    Day,
    Hour,
    OffsetHour,
    // These three follow a colon, which an offset may leave out.
    Minute,
    Second,
    OffsetMinute,
    Fraction,
    /// A name of UTC, which ends the date, or the sign of an offset.
    Zone,
    /// Any word: it is not checked against the date.
    Weekday,
    MonthName,
    /// A comma, and any blanks after it.
    Comma,
    Blanks,
    Dash,
    TOrSpace,
}

/// The most that each number may be. Second 60 is a leap second.
const MOST: [u8; 9] = [99, 99, 12, 31, 23, 23, 59, 60, 59];

#[rustfmt::skip]
const FORMS: [&[Part]; 4] = [
    // Fri, 15 Jan 2027 08:00:00 GMT
    &[Weekday, Comma, Day, Blanks, MonthName, Blanks, Century, Year, Blanks,
      Hour, Minute, Second, Zone, OffsetHour, OffsetMinute],
    // Friday, 15-Jan-27 08:00:00 GMT
    &[Weekday, Comma, Day, Dash, MonthName, Dash, Year, Blanks,
      Hour, Minute, Second, Zone, OffsetHour, OffsetMinute],
    // Fri Jan 15 08:00:00 2027
    &[Weekday, Blanks, MonthName, Blanks, Day, Blanks, Hour, Minute, Second, Blanks, Century, Year],
    // 2027-01-15T08:00:00.5Z
    &[Century, Year, Dash, Month, Dash, Day, TOrSpace,
      Hour, Minute, Second, Fraction, Zone, OffsetHour, OffsetMinute],
];

/// The value of each [`Part`] up to `Zone`, which is the offset's sign.
type Values = [i32; Zone as usize + 1];

const NO_CENTURY: i32 = -1;

#[inline]
pub(crate) fn parse(text: &[u8], clock: Clock) -> Option<UnixTime> {
    let mut scan = Scan(text);
    read(&mut scan, clock).filter(|_| scan.0.is_empty())
}

/// Takes a date and the blanks around it.
pub(crate) fn read(text: &mut Scan<'_>, clock: Clock) -> Option<UnixTime> {
    // The forms can share these: they part ways before one stores what another leaves alone.
    let mut values = Values::default();
    values[Century as usize] = NO_CENTURY;
    text.skip_blanks();
    *text = FORMS.iter().find_map(|form| read_form(*text, form, &mut values))?;
    text.skip_blanks();
    instant(&values, clock)
}

/// What is left of the text, if it starts with a date in this form.
// Inlined, its cursor no longer fits in registers.
#[inline(never)]
fn read_form<'a>(mut scan: Scan<'a>, form: &[Part], values: &mut Values) -> Option<Scan<'a>> {
    for &part in form {
        if let Some(&most) = MOST.get(part as usize) {
            if part >= Minute && !scan.eat(b':') && part != OffsetMinute {
                return None;
            }
            let value = match scan.two_digits() {
                None if part == Day => scan.digit()?,
                value => value?,
            };
            *values.get_mut(part as usize).filter(|_| value <= most.into())? = value as i32;
            continue;
        }
        let found = match part {
            Weekday => scan.word() != 0,
            MonthName => {
                let name = scan.word();
                let index = MONTHS.iter().position(|&month| u32::from(month) == name)?;
                values[Month as usize] = index as i32 + 1;
                true
            }
            Comma | Blanks => {
                let before = scan.0.len();
                (part == Blanks || scan.eat(b',')).then_some(())?;
                scan.skip_blanks();
                scan.0.len() != before
            }
            Dash => scan.eat(b'-'),
            TOrSpace => scan.eat(b' ') || scan.word() == T,
            Fraction => {
                values[Fraction as usize] = scan.thousandths()? as i32;
                true
            }
            // The numbers are done with, so this is `Zone`.
            _ => {
                scan.skip_blanks();
                values[Zone as usize] = if scan.eat(b'+') {
                    1
                } else if scan.eat(b'-') {
                    -1
                } else {
                    return matches!(scan.word(), GMT | UTC | Z).then_some(scan);
                };
                true
            }
        };
        if !found {
            return None;
        }
    }
    Some(scan)
}

fn instant(values: &Values, clock: Clock) -> Option<UnixTime> {
    let [century, year, month, day, hour, hours_off, minute, second, minutes_off, fraction, sign] =
        *values;
    let minutes = (hour - sign * hours_off) * 60 + minute - sign * minutes_off;
    let millis = (minutes * 60 + second) * 1000 + fraction;
    // Without a century, look fifty years ahead until that is past the clock.
    let (mut year, mut ahead) =
        if century == NO_CENTURY { (1900 + year, 50) } else { (century * 100 + year, 0) };
    loop {
        let days = days_before(year + ahead, month) + day;
        let instant = UnixTime(i64::from(days) * 86_400_000 + i64::from(millis));
        if ahead == 0 {
            let exists =
                month != 0 && day != 0 && (day <= 28 || days <= days_before(year, month + 1));
            return exists.then_some(instant);
        }
        if year < 9900 && instant.0 <= clock.get().unwrap_or(END_OF_2019).0 {
            year += 100;
        } else {
            ahead = 0;
        }
    }
}

/// Fifty years on is the last instant of 2069.
const END_OF_2019: UnixTime = UnixTime(1_577_836_799_999);

const T: u32 = word("t");
const GMT: u32 = word("gmt");
const UTC: u32 = word("utc");
const Z: u32 = word("z");

const MONTHS: [u16; 12] = [
    word("jan") as u16,
    word("feb") as u16,
    word("mar") as u16,
    word("apr") as u16,
    word("may") as u16,
    word("jun") as u16,
    word("jul") as u16,
    word("aug") as u16,
    word("sep") as u16,
    word("oct") as u16,
    word("nov") as u16,
    word("dec") as u16,
];

/// Days from 1970 to the eve of a month, which may be month 13.
fn days_before(year: i32, month: i32) -> i32 {
    // Years start in March, which puts the leap day last, and 400 early, which keeps them positive.
    let (year, month) = if month < 3 { (year - 1, month + 12) } else { (year, month) };
    let (year, month) = ((year + 400) as u32, month as u32);
    let skipped_leap_days = (year / 100 + 1) * 3 / 4;
    // From March on, months take 30.6 days each.
    (year * 1461 / 4 - skipped_leap_days + (month * 979 + 22) / 32) as i32 - 865_658
}

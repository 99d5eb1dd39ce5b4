//! The syntax of the headers that the rules read: names, dates, numbers, durations and flags.
//!
//! A run is bytes of one kind, and its value is the number that its digits spell. A rule takes the
//! first of its forms that fits, and has that form's value. It fails if the value is [`NONE`].
//! Text matches in any letter case, and `_` is short for `AnyBlanks`.

mod compile;

use compile::grammar;

use crate::http::scan::{ANY, NONE, Run, Scan};

/// The values of [`Value`].
pub(crate) mod form {
    pub(crate) const TRUE: u32 = 0;
    pub(crate) const FALSE: u32 = 1;
    pub(crate) const NUMBER: u32 = 2;
    pub(crate) const DURATION: u32 = 3;
    /// This and the rest are dates.
    pub(crate) const HTTP_DATE: u32 = 4;
    pub(crate) const RFC_850: u32 = 5;
    pub(crate) const RFC_3339: u32 = 6;
}

/// The values of [`Unit`]. Each is 1000 of the one before it up to a second, and then 60.
pub(crate) mod unit {
    pub(crate) const NS: u32 = 0;
    pub(crate) const US: u32 = 1;
    pub(crate) const MS: u32 = 2;
    pub(crate) const S: u32 = 3;
    pub(crate) const M: u32 = 4;
    pub(crate) const H: u32 = 5;
}

/// The values of [`Name`].
pub(crate) mod field {
    pub(crate) const RETRY_AFTER_MS: u32 = 0;
    pub(crate) const REMAINING: u32 = 1;
    pub(crate) const RESET: u32 = 2;
    pub(crate) const SHOULD_RETRY: u32 = 3;
    pub(crate) const RETRY_AFTER: u32 = 4;
    pub(crate) const DATE: u32 = 5;
}

/// The value of a [`Zone`] with no offset. It is one less east of there, and one more west.
pub(crate) const UTC: u32 = 1;

grammar! {
    runs {
        Whole = Run::digits(1, ANY);
        Tenths = Run::digits(1, 1);
        Hundredths = Run::digits(0, 1);
        Thousandths = Run::digits(0, 1);
        Beyond = Run::digits(0, ANY);
        Year = Run::digits(4, 4);
        ShortYear = Run::digits(2, 2);
        Month = Run::digits(2, 2).up_to(12);
        Day = Run::digits(1, 2).up_to(31);
        Hour = Run::digits(2, 2).up_to(23);
        Minute = Run::digits(2, 2).up_to(59);
        Second = Run::digits(2, 2).up_to(60);
        OffsetHour = Run::digits(2, 2).up_to(23);
        OffsetMinute = Run::digits(2, 2).up_to(59);
        // It is not checked against the date.
        Weekday = Run::of(b'a', b'z', 1, ANY);
        Blanks = Run::of(0, b' ', 1, ANY);
        AnyBlanks = Run::of(0, b' ', 0, ANY);
        AnyColon = Run::of(b':', b':', 0, 1);
        NotCommas = Run::of(b',' + 1, b',' - 1, 1, ANY);
    }
    rules {
        // Take it with `Scan::value`.
        Value {
            // Fri, 15 Jan 2027 08:00:00 GMT
            [_ Weekday "," _ Day Blanks MonthName Blanks Year Blanks Time _ Zone] => form::HTTP_DATE,
            // Friday, 15-Jan-27 08:00:00 GMT
            [_ Weekday "," _ Day "-" MonthName "-" ShortYear Blanks Time _ Zone] => form::RFC_850,
            // Fri Jan 15 08:00:00 2027
            [_ Weekday Blanks MonthName Blanks Day Blanks Time Blanks Year] => form::HTTP_DATE,
            // 2027-01-15T08:00:00.5Z
            [_ Year "-" Month "-" Day TOrSpace Time Fraction _ Zone] => form::RFC_3339,
            // The first term of 1m30s
            [Term] => form::DURATION,
            [_ Whole Fraction] => form::NUMBER,
            [_ "true"] => form::TRUE,
            [_ "false"] => form::FALSE,
            [] => NONE,
        }
        // Takes all that is left of a list's item, and fails unless that is blanks.
        End { [_ NotCommas] => NONE, [_] => 0 }
        Term { [_ Whole Fraction _ Unit] => 0, [] => NONE }
        Fraction { ["." Tenths Hundredths Thousandths Beyond] => 1, [] => 0 }
        Unit {
            ["s"] => unit::S, ["ms"] => unit::MS, ["m"] => unit::M, ["h"] => unit::H,
            ["us"] => unit::US, ["µs"] => unit::US, ["ns"] => unit::NS, [] => NONE,
        }
        MonthName {
            ["jan"] => 1, ["feb"] => 2, ["mar"] => 3, ["apr"] => 4, ["may"] => 5, ["jun"] => 6,
            ["jul"] => 7, ["aug"] => 8, ["sep"] => 9, ["oct"] => 10, ["nov"] => 11, ["dec"] => 12,
            [] => NONE,
        }
        TOrSpace { ["t"] => 0, [" "] => 0, [] => NONE }
        Time { [Hour ":" Minute ":" Second] => 0, [] => NONE }
        Zone {
            ["gmt"] => UTC, ["utc"] => UTC, ["z"] => UTC,
            ["+" OffsetHour AnyColon OffsetMinute] => UTC - 1,
            ["-" OffsetHour AnyColon OffsetMinute] => UTC + 1,
            [] => NONE,
        }
        RetryAfter { ["retry-after"] => 0, [] => NONE }
        RateLimit { ["x-ratelimit-"] => 0, [] => NONE }
        Vendor { ["x"] => 0, ["stripe"] => 0, [] => NONE }
        Name {
            [RetryAfter "-ms"] => field::RETRY_AFTER_MS,
            ["x-ms-" RetryAfter "-ms"] => field::RETRY_AFTER_MS,
            [RateLimit "remaining"] => field::REMAINING,
            [RateLimit "reset"] => field::RESET,
            [Vendor "-should-retry"] => field::SHOULD_RETRY,
            [RetryAfter] => field::RETRY_AFTER,
            ["date"] => field::DATE,
            [] => NONE,
        }
    }
}

impl Scan<'_> {
    /// Takes a [`Value`], and returns its [`form`]. One with no fraction or zone has 0 and UTC.
    #[inline(always)]
    pub(crate) fn value(&mut self) -> u32 {
        (self[Fraction], self[Zone]) = (0, UTC);
        self.take(Value);
        self[Value]
    }

    /// The last [`Fraction`] in thousandths, rounded up.
    #[inline]
    pub(crate) fn thousandths(&self) -> u32 {
        let exact = (self[Tenths] * 10 + self[Hundredths]) * 10 + self[Thousandths];
        self[Fraction] * (exact + self[Beyond].min(1))
    }
}

//! What a response's headers say about another try.

use crate::call::hint::Hint;
use crate::http::grammar::field::{
    DATE, REMAINING, RESET, RETRY_AFTER, RETRY_AFTER_MS, SHOULD_RETRY,
};
use crate::http::grammar::form::{DURATION, FALSE, HTTP_DATE, NUMBER, RFC_850, RFC_3339, TRUE};
use crate::http::grammar::{End, Name, Value, unit};
use crate::http::scan::{NONE, Scan, UNREAD};
use crate::http::{date, duration};
use crate::policy::Dialect;
use crate::{Headers, Millis, UnixTime};

/// For each field but the date, the greatest valid item that it had, in a list or a repeated
/// header; of counts, the last. A flag or a count is kept like a wait of that many milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Signals<'a>(&'a Greatest);

type Greatest = [Hint; DATE as usize];

/// The forms that each field takes, one bit for each.
#[expect(clippy::indexing_slicing, reason = "this runs in the compiler")]
const TAKES: [u8; DATE as usize + 1] = {
    let dates = 1 << HTTP_DATE | 1 << RFC_850 | 1 << RFC_3339;
    let mut takes = [1 << NUMBER; _];
    takes[SHOULD_RETRY as usize] = 1 << TRUE | 1 << FALSE;
    takes[RETRY_AFTER as usize] = 1 << NUMBER | 1 << DURATION | dates;
    takes[DATE as usize] = dates;
    takes
};

impl<'a> Signals<'a> {
    /// `greatest` starts as `[Hint::None; _]`. It is lent, as a copy would link `memcpy`.
    #[inline]
    pub(crate) fn read(
        greatest: &'a mut Greatest,
        headers: &(impl Headers + ?Sized),
        dialect: Dialect,
        wall: Option<UnixTime>,
    ) -> Self {
        // The date has a pass of its own, since the hints before it are measured against it too.
        let mut reader = Reader {
            fields: 1 << DATE,
            has_clock: wall.is_some(),
            clock: wall.unwrap_or(date::END_OF_2019),
            greatest,
        };
        loop {
            for (name, value) in headers.pairs() {
                reader.read(name, value);
            }
            if reader.fields != 1 << DATE {
                return Self(greatest);
            }
            reader.fields =
                if dialect == Dialect::Wide { (1 << DATE) - 1 } else { 1 << RETRY_AFTER };
        }
    }

    #[inline(always)]
    fn of(self, field: u32) -> &'a Hint {
        self.0.get(field as usize).unwrap_or(&Hint::None)
    }

    /// The wait that the response asks for.
    #[inline(always)]
    pub(crate) fn hint(self) -> &'a Hint {
        match self.of(RETRY_AFTER_MS) {
            Hint::None => self.of(RETRY_AFTER),
            hint => hint,
        }
    }

    /// The end of a rate-limit window that is used up.
    #[inline(always)]
    pub(crate) fn reset(self) -> Option<&'a Hint> {
        let used_up = matches!(self.of(REMAINING), Hint::After(Millis(0)));
        Some(self.of(RESET)).filter(|reset| used_up && !matches!(reset, Hint::None))
    }

    /// The server's own verdict. Of two, a no wins.
    #[inline(always)]
    pub(crate) fn should_retry(self) -> Option<bool> {
        self.of(SHOULD_RETRY).measured().map(|Millis(flag)| flag == TRUE)
    }
}

struct Reader<'a> {
    /// The fields that this pass over the headers reads, one bit for each.
    fields: u32,
    has_clock: bool,
    greatest: &'a mut Greatest,
    /// What an instant is measured against.
    clock: UnixTime,
}

impl Reader<'_> {
    // One copy, however many kinds of headers a program has.
    #[inline(never)]
    fn read(&mut self, name: &[u8], value: &[u8]) {
        let mut values = [UNREAD; _];
        let scan = &mut Scan::new(name, &mut values);
        scan.take(Name);
        if self.fields >> scan[Name] & 1 == 0 || !scan.is_at_end() {
            return;
        }
        (scan.text, scan.at) = (value, 0);
        while !scan.is_at_end() {
            let millis = self.item(scan);
            if scan.take(End) {
                self.keep(scan, millis);
            }
            // The comma.
            scan.at += 1;
        }
    }

    /// Takes a value as a number. If it is invalid, its form becomes `NONE`.
    #[inline(always)]
    fn item(&self, scan: &mut Scan<'_>) -> i64 {
        let bare = if scan[Name] == RETRY_AFTER_MS { unit::MS } else { unit::S };
        let millis = match scan.value() {
            NUMBER | DURATION => duration::read(scan, bare).map(u64::cast_signed),
            HTTP_DATE..=RFC_3339 => date::read(scan, &self.clock).map(UnixTime::as_millis),
            flag => Some(flag.into()),
        };
        millis.unwrap_or_else(|| {
            scan[Value] = NONE;
            0
        })
    }

    #[inline(never)]
    fn keep(&mut self, scan: &Scan<'_>, millis: i64) {
        let (field, form) = (scan[Name], scan[Value]);
        if TAKES.get(field as usize).is_none_or(|&forms| u32::from(forms) >> form & 1 == 0) {
            return;
        }
        let Some(hint) = self.greatest.get_mut(field as usize) else {
            (self.has_clock, self.clock) = (true, UnixTime(millis));
            return;
        };
        if field == REMAINING {
            // Each window has a count. The greatest reset belongs to the last, the longest window.
            *hint = Hint::None;
        }
        hint.widen(Hint::new(
            millis,
            form >= HTTP_DATE || field == RESET,
            self.has_clock.then_some(self.clock),
        ));
    }
}

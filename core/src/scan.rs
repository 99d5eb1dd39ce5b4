//! A cursor over a header value, for the date and hint parsers.

/// The bytes that are left to read.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'a>(pub(crate) &'a [u8]);

/// A short lower-case word as [`Scan::word`] returns it.
pub(crate) const fn word(mut text: &[u8]) -> u32 {
    let mut packed = 0;
    while let [byte, rest @ ..] = text {
        packed = packed << 8 | *byte as u32;
        text = rest;
    }
    packed
}

impl Scan<'_> {
    /// Takes `wanted` if it comes next.
    #[inline]
    pub(crate) fn eat(&mut self, wanted: u8) -> bool {
        match self.0 {
            [byte, rest @ ..] if *byte == wanted => self.0 = rest,
            _ => return false,
        }
        true
    }

    #[inline]
    pub(crate) fn need(&mut self, wanted: u8) -> Option<()> {
        self.eat(wanted).then_some(())
    }

    pub(crate) fn skip_blanks(&mut self) {
        while let [..=b' ', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }

    /// Whether nothing but blanks is left before a comma or the end.
    pub(crate) fn ends_item(&mut self) -> bool {
        self.skip_blanks();
        matches!(self.0, [] | [b',', ..])
    }

    #[inline]
    pub(crate) fn digit(&mut self) -> Option<u32> {
        let [byte @ b'0'..=b'9', rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(u32::from(byte - b'0'))
    }

    #[inline]
    pub(crate) fn two_digits(&mut self) -> Option<u32> {
        Some(self.digit()? * 10 + self.digit()?)
    }

    /// Takes a run of letters and packs its last four, in lower case. No letters give 0.
    #[inline]
    pub(crate) fn word(&mut self) -> u32 {
        let mut packed = 0;
        while let [byte, rest @ ..] = self.0 {
            // Bytes past ASCII count as letters for the sake of Go's `µs`.
            if !byte.is_ascii_alphabetic() && byte.is_ascii() {
                break;
            }
            packed = packed << 8 | u32::from(byte | 0x20);
            self.0 = rest;
        }
        packed
    }

    /// Takes a decimal fraction, if one comes next, as thousandths rounded up.
    pub(crate) fn thousandths(&mut self) -> Option<u32> {
        if !self.eat(b'.') {
            return Some(0);
        }
        let (mut total, mut weight, mut inexact) = (self.digit()? * 100, 10, false);
        while let Some(digit) = self.digit() {
            total += digit * weight;
            inexact |= weight == 0 && digit != 0;
            weight /= 10;
        }
        Some(total + u32::from(inexact))
    }

    /// Takes a decimal number: its whole part, saturating, and its thousandths.
    pub(crate) fn number(&mut self) -> Option<(u32, u32)> {
        let mut whole = self.digit()?;
        while let Some(digit) = self.digit() {
            whole = whole.saturating_mul(10).saturating_add(digit);
        }
        Some((whole, self.thousandths()?))
    }
}

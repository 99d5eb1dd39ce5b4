//! A cursor over a header value, for the date and hint parsers.

/// The bytes that are left to read.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'a>(pub(crate) &'a [u8]);

/// A lower-case word of up to five letters, as [`Scan::word`] returns it.
pub(crate) const fn word(text: &str) -> u32 {
    let (mut text, mut packed) = (text.as_bytes(), 0);
    while let [letter, rest @ ..] = text {
        (text, packed) = (rest, packed << 5 | (*letter - b'a' + 1) as u32);
    }
    packed
}

impl Scan<'_> {
    /// Takes `wanted` if it comes next.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn eat(&mut self, wanted: u8) -> bool {
        match self.0 {
            [byte, rest @ ..] if *byte == wanted => self.0 = rest,
            _ => return false,
        }
        true
    }

    #[inline]
    pub(crate) fn skip_blanks(&mut self) {
        while let [0..=b' ', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }

    /// Whether nothing but blanks is left before a comma or the end.
    #[inline]
    pub(crate) fn ends_item(&mut self) -> bool {
        self.skip_blanks();
        matches!(self.0, [] | [b',', ..])
    }

    #[inline]
    pub(crate) fn digit(&mut self) -> Option<u32> {
        let (&byte, rest) = self.0.split_first()?;
        let digit = char::from(byte).to_digit(10)?;
        self.0 = rest;
        Some(digit)
    }

    /// Takes two digits, or nothing.
    #[inline]
    pub(crate) fn two_digits(&mut self) -> Option<u32> {
        let [tens, ones, rest @ ..] = self.0 else { return None };
        let value = char::from(*tens).to_digit(10)? * 10 + char::from(*ones).to_digit(10)?;
        self.0 = rest;
        Some(value)
    }

    /// Takes a run of letters in any case, and packs it with five bits for each, from 1 for `a`.
    /// So no letters give 0, and a long word never equals a short one.
    #[inline]
    pub(crate) fn word(&mut self) -> u32 {
        let mut packed = 0;
        while let [byte, rest @ ..] = self.0
            && let index @ ..26 = (u32::from(*byte) | 0x20).wrapping_sub(0x61)
        {
            (self.0, packed) = (rest, (packed << 5) + index + 1);
        }
        packed
    }

    /// Takes a decimal fraction, if one comes next, as thousandths rounded up.
    pub(crate) fn thousandths(&mut self) -> Option<u32> {
        if !self.eat(b'.') {
            return Some(0);
        }
        let (mut total, mut weight, mut beyond) = (0, 100, 0);
        while let Some(digit) = self.digit() {
            total += digit * weight;
            beyond |= if weight == 0 { digit } else { 0 };
            weight /= 10;
        }
        (weight < 100).then_some(total + u32::from(beyond != 0))
    }

    /// Takes a decimal number: its whole part, saturating, and its thousandths.
    pub(crate) fn number(&mut self) -> Option<(u32, u32)> {
        let mut whole = self.digit()?;
        while let Some(digit) = self.digit() {
            whole = multiply_add(whole, 10, digit);
        }
        Some((whole, self.thousandths()?))
    }
}

/// `value * factor + extra`, saturating.
#[inline]
pub(crate) fn multiply_add(value: u32, factor: u32, extra: u32) -> u32 {
    u32::try_from(u64::from(value) * u64::from(factor) + u64::from(extra)).unwrap_or(u32::MAX)
}

//! A cursor over a header's name or value, and the numbers and lists that values are made of.

/// The text that has not been taken yet. Words match in any letter case.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a>(pub(crate) &'a [u8]);

/// A decimal number with no sign.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    /// At most [`Number::MOST`].
    pub(crate) whole: u64,
    /// The fraction, rounded up, so it may be 1000.
    pub(crate) thousandths: u32,
}

impl Number {
    /// Larger numbers are read as this. In thousandths, it still fits an `i64`.
    pub(crate) const MOST: u64 = 1 << 53;

    /// As a count of seconds, in milliseconds.
    pub(crate) fn times_1000(self) -> u64 {
        self.whole * 1000 + u64::from(self.thousandths)
    }

    pub(crate) fn rounded_up(self) -> u64 {
        self.whole + u64::from(self.thousandths > 0)
    }
}

impl Text<'_> {
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next byte if `wanted` says so.
    #[inline]
    pub(crate) fn next_if(&mut self, wanted: impl FnOnce(u8) -> bool) -> Option<u8> {
        let (&byte, rest) = self.0.split_first().filter(|&(&byte, _)| wanted(byte))?;
        self.0 = rest;
        Some(byte)
    }

    #[inline]
    pub(crate) fn byte(&mut self, byte: u8) -> Option<()> {
        self.next_if(|next| next == byte).map(drop)
    }

    /// Takes all the bytes in a row that `wanted` accepts, and fails if there is none.
    #[inline]
    pub(crate) fn run(&mut self, wanted: impl Fn(u8) -> bool) -> Option<()> {
        self.next_if(&wanted)?;
        while self.next_if(&wanted).is_some() {}
        Some(())
    }

    #[inline]
    pub(crate) fn blanks(&mut self) -> Option<()> {
        self.run(|byte| byte <= b' ')
    }

    pub(crate) fn word(&mut self, word: &str) -> Option<()> {
        let (start, rest) = self.0.split_at_checked(word.len())?;
        is(start, word).then(|| self.0 = rest)
    }

    #[inline]
    pub(crate) fn digit(&mut self) -> Option<u32> {
        self.next_if(|byte| byte.is_ascii_digit()).map(|byte| u32::from(byte - b'0'))
    }

    pub(crate) fn integer(&mut self) -> Option<u64> {
        let mut value = u64::from(self.digit()?);
        while let Some(digit) = self.digit() {
            value = Number::MOST.min(value * 10 + u64::from(digit));
        }
        Some(value)
    }

    /// Takes a point and its digits, if they come next, as thousandths rounded up.
    #[inline]
    pub(crate) fn fraction(&mut self) -> u32 {
        let [b'.', rest @ ..] = self.0 else { return 0 };
        let (mut digits, mut place, mut exact, mut beyond) = (Text(rest), 100, 0, 0);
        while let Some(digit) = digits.digit() {
            exact += digit * place;
            beyond |= u32::from(place == 0 && digit > 0);
            place /= 10;
            self.0 = digits.0;
        }
        exact + beyond
    }

    pub(crate) fn number(&mut self) -> Option<Number> {
        Some(Number { whole: self.integer()?, thousandths: self.fraction() })
    }

    /// Runs `parse`, and takes nothing if it fails.
    #[inline]
    pub(crate) fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = parse(&mut ahead)?;
        *self = ahead;
        Some(value)
    }
}

/// Whether `text` is `word`, which is in lower case, in any letter case.
#[inline]
pub(crate) fn is(text: &[u8], word: &str) -> bool {
    text.len() == word.len() && has_same_letters(text, word.as_bytes())
}

// One copy for all names: the length has already turned most of them away.
#[inline(never)]
fn has_same_letters(text: &[u8], word: &[u8]) -> bool {
    text.iter().zip(word).all(|(byte, wanted)| byte.to_ascii_lowercase() == *wanted)
}

/// Whether `word`, which is in lower case, is anywhere in `text`.
pub(crate) fn contains(text: &[u8], word: &str) -> bool {
    text.windows(word.len().max(1)).any(|part| is(part, word))
}

/// The text before the first `separator`, and the text after it, which is empty if there is none.
pub(crate) fn split_at_first(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// What `parse` makes of a value, if it takes all of it but blanks.
#[inline]
pub(crate) fn whole<'a, T>(
    value: &'a [u8],
    parse: impl FnOnce(&mut Text<'a>) -> Option<T>,
) -> Option<T> {
    let mut text = Text(value);
    text.blanks();
    let parsed = parse(&mut text)?;
    text.blanks();
    text.is_empty().then_some(parsed)
}

/// The items of a list that `parse` takes whole. It may take a comma, as in a date.
pub(crate) fn items<'a, T>(
    value: &'a [u8],
    mut parse: impl FnMut(&mut Text<'a>) -> Option<T>,
) -> impl Iterator<Item = T> {
    let mut text = Text(value);
    core::iter::from_fn(move || {
        while !text.is_empty() {
            let item = text.attempt(|text| {
                text.blanks();
                let item = parse(text)?;
                text.blanks();
                matches!(text.0, [] | [b',', ..]).then_some(item)
            });
            text.run(|byte| byte != b',');
            text.byte(b',');
            if item.is_some() {
                return item;
            }
        }
        None
    })
}

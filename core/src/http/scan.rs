//! A cursor that takes the parts of [the grammar](crate::http::grammar) from a header's name or value.

#![expect(clippy::indexing_slicing, reason = "each index is a code that is known to be a part's")]

use core::ops::{Index, IndexMut};

use crate::http::grammar::{CODES, PARTS, RUNS, STARTS};
use crate::time::saturate;

/// A run or a rule.
pub(crate) trait Part: Copy {
    /// Runs come first, then rules. Greater codes are bytes of text, or values.
    const CODE: usize;

    fn take_from(self, scan: &mut Scan<'_>) -> bool;
}

/// The code that ends a form whose value is 0. Text is in lower case, which leaves these free.
pub(crate) const FIRST_VALUE: u8 = b'A';
/// The value of a rule that fails, which is greater than any other.
pub(crate) const NONE: u32 = (b'Z' - FIRST_VALUE) as u32;

/// Bytes of one kind in a row.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    first: u8,
    /// How many byte values from `first` on are of the kind.
    radix: u8,
    shortest: u8,
    longest: i8,
    most: i8,
}

/// No limit: widened, it is the greatest unsigned number.
pub(crate) const ANY: i8 = -1;

impl Run {
    /// The bytes from `first` to `last`, which may wrap round.
    pub(crate) const fn of(first: u8, last: u8, shortest: u8, longest: i8) -> Self {
        Self { first, radix: last.wrapping_sub(first) + 1, shortest, longest, most: ANY }
    }

    pub(crate) const fn digits(shortest: u8, longest: i8) -> Self {
        Self::of(b'0', b'9', shortest, longest)
    }

    pub(crate) const fn up_to(self, most: i8) -> Self {
        Self { most, ..self }
    }
}

/// The value of a part that was never taken. Zeros would link `memset` into firmware.
pub(crate) const UNREAD: u32 = 1;

/// Indexed with a part, it gives the value that the part had when it was last taken.
pub(crate) struct Scan<'a> {
    pub(crate) text: &'a [u8],
    pub(crate) at: usize,
    // Holding them would copy them here, which links `memcpy` into firmware.
    values: &'a mut [u32; PARTS],
}

impl<'a> Scan<'a> {
    /// `values` starts as `[UNREAD; _]`.
    #[inline(always)]
    pub(crate) fn new(text: &'a [u8], values: &'a mut [u32; PARTS]) -> Self {
        Self { text, at: 0, values }
    }

    #[inline]
    pub(crate) fn is_at_end(&self) -> bool {
        self.at >= self.text.len()
    }

    /// Takes `part` if it comes next.
    #[inline(always)]
    pub(crate) fn take<P: Part>(&mut self, part: P) -> bool {
        // The functions are faster than the program, and far larger.
        if cfg!(all(target_pointer_width = "64", not(target_os = "none"))) {
            part.take_from(self)
        } else {
            self.follow(P::CODE)
        }
    }

    /// Takes one step of the program. It recurses only as deep as the rules nest.
    #[inline(never)]
    fn follow(&mut self, code: usize) -> bool {
        if code >= PARTS {
            return self.take_byte(code as u8);
        }
        if let Some(run) = RUNS.get(code) {
            return self.take_run(run, code);
        }
        let rule = CODES.get(STARTS[code - RUNS.len()].into()..).unwrap_or_default();
        self.values[code] = self.first_that_fits(rule);
        self.values[code] != NONE
    }

    #[inline(always)]
    fn first_that_fits(&mut self, forms: &[u8]) -> u32 {
        let (start, mut fits) = (self.at, true);
        for &code in forms {
            let value = u32::from(code).wrapping_sub(FIRST_VALUE.into());
            if value > NONE {
                fits = fits && self.follow(code.into());
            } else if fits {
                return value;
            } else {
                (self.at, fits) = (start, true);
            }
        }
        NONE
    }

    #[inline(always)]
    pub(crate) fn take_byte(&mut self, byte: u8) -> bool {
        self.take_digit(byte, 1) == 0
    }

    #[inline(always)]
    pub(crate) fn take_run(&mut self, run: &Run, code: usize) -> bool {
        let (mut value, mut taken, radix) = (0, 0, run.radix.into());
        while taken != run.longest as usize {
            let digit = self.take_digit(run.first, radix);
            if digit >= radix {
                if taken < run.shortest.into() {
                    return false;
                }
                break;
            }
            value = saturate(u64::from(value) * u64::from(radix) + u64::from(digit));
            taken += 1;
        }
        self.values[code] = value;
        value <= run.most as u32
    }

    /// How far past `first` the next byte is. If that is under `radix`, the byte is taken.
    #[inline]
    fn take_digit(&mut self, first: u8, radix: u32) -> u32 {
        let Some(&byte) = self.text.get(self.at) else { return radix };
        let wants_letter = first.cast_signed() >= b'a'.cast_signed();
        let digit = u32::from(if wants_letter { byte | 0x20 } else { byte }.wrapping_sub(first));
        if digit < radix {
            self.at += 1;
        }
        digit
    }
}

impl<P: Part> Index<P> for Scan<'_> {
    type Output = u32;

    #[inline(always)]
    fn index(&self, _: P) -> &u32 {
        &self.values[P::CODE]
    }
}

impl<P: Part> IndexMut<P> for Scan<'_> {
    #[inline(always)]
    fn index_mut(&mut self, _: P) -> &mut u32 {
        &mut self.values[P::CODE]
    }
}

#[cfg(test)]
#[expect(clippy::unwrap_used)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::http::grammar::{End, Name, Term, Value};

    fn spellings() -> impl Strategy<Value = impl AsRef<[u8]> + core::fmt::Debug> {
        const TIME: &str = "[0-2][0-9]:[0-6][0-9]:[0-6][0-9]";
        const ZONE: &str = " ?(gmt|utc|z|[-+][0-2][0-9]:?[0-6]0)";
        const MONTH: &str = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";
        let forms = [
            ["fri, ?[0-3]?[0-9] ", MONTH, " 20[0-9]{2} ", TIME, ZONE].concat(),
            ["friday, [0-3][0-9]-", MONTH, "-[0-9]{2} ", TIME, ZONE].concat(),
            ["fri ", MONTH, " [ 0-3][0-9] ", TIME, " 2027"].concat(),
            ["2027-[01][0-9]-[0-3][0-9][t ]", TIME, "(\\.[0-9]{0,5})?", ZONE].concat(),
            "[0-9]{1,11}(\\.[0-9]{0,5})? ?(h|m|s|ms|us|µs|ns)?|true|false".into(),
            "(x-ms-)?retry-after(-ms)?|x-ratelimit-re(set|maining)|(x|stripe)-should-retry|date"
                .into(),
        ];
        let text =
            proptest::string::bytes_regex(&["(?i) ?(", &forms.join("|"), ")[ ,x]?"].concat());
        (text.unwrap(), any::<(u8, u8)>()).prop_map(|(mut text, (at, byte))| {
            if let Some(spoilt) = text.get_mut(usize::from(at % 64)) {
                *spoilt = byte;
            }
            text
        })
    }

    fn assert_same<P: Part>(part: P, text: &[u8]) {
        let (mut by_program, mut by_function) = ([UNREAD; _], [UNREAD; _]);
        let mut program = Scan::new(text, &mut by_program);
        let mut function = Scan::new(text, &mut by_function);
        assert_eq!(program.follow(P::CODE), part.take_from(&mut function));
        assert_eq!((program.at, program.values), (function.at, function.values));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_program_and_the_functions_take_the_same(text in spellings()) {
            assert_same(Value, text.as_ref());
            assert_same(Term, text.as_ref());
            assert_same(End, text.as_ref());
            assert_same(Name, text.as_ref());
        }
    }
}

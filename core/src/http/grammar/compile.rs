//! Turns the grammar into the two shapes that [`Scan`](crate::http::scan::Scan) can follow: a program of
//! one byte for each step, which is small, and a function for each part, which is fast.

#![expect(clippy::indexing_slicing, reason = "this runs in the compiler")]

use crate::http::scan::{FIRST_VALUE, NONE};

/// A rule's forms: the codes of each one's parts, and its value.
pub(super) type Rule = &'static [(&'static [&'static [u8]], u32)];

pub(super) struct Program<const LEN: usize, const RULES: usize> {
    /// Each form's codes, and then its value.
    pub(super) codes: [u8; LEN],
    /// Where each rule begins.
    pub(super) starts: [u8; RULES],
    /// The `LEN` that holds all codes.
    pub(super) len: usize,
}

impl<const LEN: usize, const RULES: usize> Program<LEN, RULES> {
    pub(super) const fn new(rules: &[Rule; RULES]) -> Self {
        let mut program = Self { codes: [0; LEN], starts: [0; RULES], len: 0 };
        let mut rule = 0;
        while rule < RULES {
            assert!(program.len <= u8::MAX as usize, "a rule starts too late for `starts`");
            program.starts[rule] = program.len as u8;
            let mut forms = rules[rule];
            while let [(parts, value), rest @ ..] = forms {
                assert!(*value <= NONE, "a value has no code");
                let mut parts = *parts;
                while let [part, rest @ ..] = parts {
                    program.push(part);
                    parts = rest;
                }
                program.push(&[FIRST_VALUE + *value as u8]);
                forms = rest;
            }
            rule += 1;
        }
        program
    }

    const fn push(&mut self, mut codes: &[u8]) {
        while let [code, rest @ ..] = codes {
            if self.len < LEN {
                self.codes[self.len] = *code;
            }
            (codes, self.len) = (rest, self.len + 1);
        }
    }
}

/// Declares a type for each run and rule. A rule's last form must fit any text.
macro_rules! grammar {
    (@codes _) => { grammar!(@codes AnyBlanks) };
    (@codes $part:ident) => { &[Code::$part as u8] };
    (@codes $text:literal) => { $text.as_bytes() };

    (@take $scan:ident _) => { grammar!(@take $scan AnyBlanks) };
    (@take $scan:ident $part:ident) => { $crate::http::scan::Part::take_from($part, $scan) };
    (@take $scan:ident $text:literal) => { $text.bytes().all(|byte| $scan.take_byte(byte)) };

    (@part $part:ident |$scan:ident| $take:expr) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $part;

        impl $crate::http::scan::Part for $part {
            const CODE: usize = Code::$part as usize;

            #[inline(always)]
            fn take_from(self, $scan: &mut Scan<'_>) -> bool {
                $take
            }
        }
    };

    (
        runs { $($run:ident = $shape:expr;)+ }
        rules { $($rule:ident { $([$($part:tt)*] => $value:expr),+ $(,)? })+ }
    ) => {
        enum Code { $($run,)+ $($rule,)+ }

        pub(crate) const PARTS: usize = [$(Code::$run,)+ $(Code::$rule,)+].len();
        const _: () = assert!(PARTS <= b' ' as usize, "a part's code would be read as text");

        pub(crate) const RUNS: &[Run] = &[$($shape),+];
        const RULES: [compile::Rule; PARTS - RUNS.len()] =
            [$(&[$((&[$(grammar!(@codes $part)),*], $value)),+]),+];
        const PROGRAM: compile::Program<{ compile::Program::<0, _>::new(&RULES).len }, { RULES.len() }> =
            compile::Program::new(&RULES);
        pub(crate) const CODES: &[u8] = &{ PROGRAM.codes };
        pub(crate) const STARTS: &[u8] = &{ PROGRAM.starts };

        $(grammar!(@part $run |scan| scan.take_run(&$shape, Self::CODE));)+
        $(grammar!(@part $rule |scan| {
            let start = scan.at;
            let value = 'found: {
                $(
                    scan.at = start;
                    if true $(&& grammar!(@take scan $part))* {
                        break 'found $value;
                    }
                )+
                NONE
            };
            scan[$rule] = value;
            value != NONE
        });)+
    };
}
pub(super) use grammar;

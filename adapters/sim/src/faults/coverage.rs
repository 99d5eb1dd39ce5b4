//! How often a test came to each effect.

use std::fmt;

use redrive::Effect;

use super::Trace;

/// In how many runs of a test that passed the client reported each effect. A run with several
/// calls may count for several.
///
/// A count of zero means that your code for that effect was not tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// All runs, one for each seed.
    pub runs: u64,
    /// Those that reported [`Effect::Applied`].
    pub applied: u64,
    /// Those that reported [`Effect::NotApplied`].
    pub not_applied: u64,
    /// Those that reported [`Effect::Unknown`].
    pub unknown: u64,
}

impl Coverage {
    pub(super) fn add(&mut self, run: &Trace) {
        let reached = |effect| u64::from(run.calls.reports().any(|(_, it)| it == effect));
        self.runs += 1;
        self.applied += reached(Effect::Applied);
        self.not_applied += reached(Effect::NotApplied);
        self.unknown += reached(Effect::Unknown);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { runs, applied, not_applied, unknown } = self;
        write!(
            f,
            "runs passed: {runs}; reached Applied: {applied}, NotApplied: {not_applied}, \
             Unknown: {unknown}"
        )
    }
}

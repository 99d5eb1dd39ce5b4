//! How a set of rules fared over many scenarios, beside no retries.

use std::time::Duration;

use redrive::Policy;

use crate::Report;

/// How a set of rules fared beside no retries: in one scenario, or the mean over several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Grade {
    /// The share of calls that gave up, from 0 to 100.
    pub failed_percent: f64,
    /// Requests sent for each call.
    pub sends_per_call: f64,
    /// The seconds that a call took beyond those that it took with no retries.
    pub delay: f64,
    /// The share of scenarios, from 0 to 100, that the rules made worse by over [`Grade::HARM`].
    pub harmed_percent: f64,
}

impl Grade {
    /// A scenario is harmed if over this many more of each 100 calls fail than with no retries.
    pub const HARM: f64 = 2.0;

    /// What the rules are held against: each request goes out once, as soon as it is due, and is
    /// given 30 s.
    pub const NO_RETRIES: Policy =
        Policy::DEFAULT.retries(0).budget(false).attempt_timeout(Duration::from_secs(30));

    /// The grade of one run, given that of the same storm under [`Grade::NO_RETRIES`].
    pub fn of(report: &Report, no_retries: &Report) -> Self {
        let harmed = report.failed_percent() - no_retries.failed_percent() > Self::HARM;
        Self {
            failed_percent: report.failed_percent(),
            sends_per_call: report.sends_per_call(),
            delay: report.mean().as_secs_f64() - no_retries.mean().as_secs_f64(),
            harmed_percent: if harmed { 100.0 } else { 0.0 },
        }
    }

    /// The mean, in which each scenario has the same weight.
    pub fn mean(grades: impl IntoIterator<Item = Self>) -> Self {
        let grades: Vec<Self> = grades.into_iter().collect();
        let mean = |figure: fn(&Self) -> f64| {
            grades.iter().map(figure).sum::<f64>() / grades.len().max(1) as f64
        };
        Self {
            failed_percent: mean(|grade| grade.failed_percent),
            sends_per_call: mean(|grade| grade.sends_per_call),
            delay: mean(|grade| grade.delay),
            harmed_percent: mean(|grade| grade.harmed_percent),
        }
    }
}

//! One row of `storm`'s table, or one panel of its plot.

use redrive_sim::{Report, Scenario, Storm, StormError};

use crate::progress::Progress;
use crate::rules::Rules;

/// One scenario, for one fleet, under one policy.
pub(crate) struct Trial {
    pub(crate) name: String,
    pub(crate) scenario: Scenario,
    pub(crate) clients: u32,
    pub(crate) seed: u64,
    pub(crate) rules: Rules,
}

impl Trial {
    pub(crate) fn run(&self) -> Result<Report, StormError> {
        let mut progress = Progress::new(format!("{}, {}", self.name, self.rules.name));
        let storm = Storm::new(self.scenario).clients(self.clients).seed(self.seed);
        self.rules.run(storm.progress(move |done| progress.show(done)))
    }
}

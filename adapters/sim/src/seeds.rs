//! Runs a test under many seeds, and names the one that fails.

use std::env;
use std::panic::{self, AssertUnwindSafe};

const VARIABLE: &str = "REDRIVE_SEED";

/// Runs `test` with each seed from 1 to `count`, or only with `REDRIVE_SEED` if that is set.
///
/// # Panics
/// If `test` does, with a message that names the seed. Also if `REDRIVE_SEED` is no number.
#[track_caller]
pub fn for_seeds(count: u64, mut test: impl FnMut(u64)) {
    for seed in chosen_seed().map_or(1..=count, |seed| seed..=seed) {
        if panic::catch_unwind(AssertUnwindSafe(|| test(seed))).is_err() {
            panic!("seed {seed} failed; run it alone with {VARIABLE}={seed}");
        }
    }
}

pub(crate) fn chosen_seed() -> Option<u64> {
    variable(VARIABLE).map(|text| {
        text.trim().parse().unwrap_or_else(|_| panic!("{VARIABLE} is {text:?}, not a whole number"))
    })
}

/// An empty variable counts as not set.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|text| !text.trim().is_empty())
}

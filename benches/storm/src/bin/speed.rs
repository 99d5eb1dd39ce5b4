//! How many calls a second the simulator runs on one core, at three sizes.

use std::time::{Duration, Instant};

use redrive::Policy;
use redrive_sim::{Scenario, Storm};

fn main() {
    println!("| scenario | calls | seconds | million calls a second |\n|---|--:|--:|--:|");
    for name in ["flaky30", "metastable"] {
        let base = Scenario::named(name).expect("a built-in scenario");
        for calls in [1e5, 1e6, 1e7] {
            // The fault keeps its share of the run.
            let stretch = calls / (base.rate * base.length);
            let fault = (base.fault.0 * stretch, base.fault.1 * stretch);
            let scenario = Scenario { length: base.length * stretch, fault, ..base };
            let (took, made) = (0..3).map(|_| timed(scenario)).min().expect("three runs");
            let (seconds, millions) = (took.as_secs_f64(), made as f64 / 1e6);
            println!("| {name} | {calls} | {seconds:.3} | {:.1} |", millions / seconds);
        }
    }
}

fn timed(scenario: Scenario) -> (Duration, u64) {
    let began = Instant::now();
    let report = Storm::new(scenario).run(&Policy::DEFAULT).expect("within the limits");
    (began.elapsed(), report.calls)
}

//! How many calls a second the simulator runs on one core.

use std::time::{Duration, Instant};

use redrive::Policy;
use redrive_sim::{Scenario, Storm};

fn main() {
    println!("| scenario | calls | seconds | million calls a second |\n|---|--:|--:|--:|");
    let named = |name| Scenario::named(name).expect("a built-in scenario");
    let flaky = [500.0, 5000.0, 50_000.0]
        .map(|length| ("flaky30", Scenario { length, ..named("flaky30") }));
    // Here thousands of calls wait for the pacer, and each wakes many times.
    for (name, scenario) in flaky.into_iter().chain([("metastable", named("metastable"))]) {
        let (took, calls) = (0..3).map(|_| timed(scenario)).min().expect("three runs");
        let seconds = took.as_secs_f64();
        println!("| `{name}` | {calls} | {seconds:.3} | {:.1} |", calls as f64 / 1e6 / seconds);
    }
}

fn timed(scenario: Scenario) -> (Duration, u64) {
    let began = Instant::now();
    let report = Storm::new(scenario).run(&Policy::DEFAULT).expect("within the limits");
    (began.elapsed(), report.calls)
}

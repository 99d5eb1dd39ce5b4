//! What a simulated call costs, at a usual size and at ten times that.

use std::time::{Duration, Instant};

use redrive::Policy;
use redrive_sim::{Scenario, Storm};

fn main() {
    println!("| scenario | calls | µs for each |\n|---|--:|--:|");
    let named = |name| Scenario::named(name).expect("a built-in scenario");
    for size in [1, 10] {
        let (scale, flaky) = (f64::from(size), named("flaky30"));
        row("flaky30", Scenario { length: flaky.length * scale, ..flaky }, &Policy::DEFAULT);

        let busy = named("metastable");
        let busy = Scenario { rate: busy.rate * scale, capacity: busy.capacity * scale, ..busy };
        row("metastable", busy, &Policy::DEFAULT);

        let batch = named("quota");
        let batch = Scenario { burst: batch.burst * size, quota: batch.quota * size, ..batch };
        row("quota", batch, &Policy::DEFAULT);

        let declared = Policy::DEFAULT.rate(50, Duration::from_secs(1));
        row("declared rate", Scenario { quota: 50, ..batch }, &declared);
    }
}

fn row(name: &str, scenario: Scenario, policy: &Policy) {
    let (took, calls) = (0..3).map(|_| timed(scenario, policy)).min().expect("three runs");
    println!("| {name} | {calls} | {:.2} |", took.as_secs_f64() * 1e6 / calls as f64);
}

fn timed(scenario: Scenario, policy: &Policy) -> (Duration, u64) {
    let began = Instant::now();
    let report = Storm::new(scenario).run(policy).expect("within the limits");
    (began.elapsed(), report.calls)
}

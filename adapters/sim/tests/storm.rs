//! The storm library: its server counts truly, and a seed decides everything.

use std::time::Duration;

use redrive::{Effect, Policy, Safety};
use redrive_sim::{Client, Met, Next, Reply, Scenario, Storm, StormError, for_seeds};

const LOSSY: Scenario =
    Scenario { length: 10.0, lossy: 0.2, flaky: 0.1, fault: (3.0, 4.0), ..Scenario::DEFAULT };

#[test]
fn one_seed_gives_one_report_on_every_platform() {
    let run = |seed| Storm::new(LOSSY).clients(3).seed(seed).run(&Policy::DEFAULT).unwrap();
    assert_eq!(run(7), run(7));
    assert_ne!(run(7).timeline, run(8).timeline);
    assert_eq!(run(7).calls, 1955, "the arrivals of a recorded seed have changed");
}

#[test]
fn no_safety_duplicates_a_write_or_misreports_one() {
    for_seeds(5, |seed| {
        for safety in [Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once] {
            let report = Storm::new(LOSSY).safety(safety).seed(seed).run(&Policy::DEFAULT).unwrap();
            assert_eq!((report.duplicates, report.misreported), (0, 0), "{report}");
            assert!(report.applied >= report.calls - report.failed && report.applied > 1000);
        }
    });
}

#[test]
fn a_server_that_ignores_keys_counts_each_copy() {
    let storm = Storm::new(Scenario { rate: 0.0, burst: 3, ..Scenario::DEFAULT }).ignoring_keys();
    let storm = storm.server(|request| match request.attempt {
        1 => Reply::status(504).applied(),
        2 => Reply::REFUSED,
        3 => Reply::status(200).after(Duration::from_secs(2)),
        _ => Reply::status(200),
    });
    let report = storm.run(&Policy::DEFAULT).unwrap();
    assert_eq!((report.calls, report.sends, report.applied, report.duplicates), (3, 12, 3, 6));
}

/// Sends once, and takes any failure for proof that nothing happened.
struct Naive;

impl Client for Naive {
    type Call = ();

    fn call(&mut self, _: u32) {}

    fn wake(&mut self, (): &mut (), _: Duration) -> Next {
        Next::Send(Duration::from_secs(1))
    }

    fn met(&mut self, (): &mut (), met: Met, _: Duration) -> Next {
        if met.is_success() { Next::Done } else { Next::GiveUp(Effect::NotApplied) }
    }
}

#[test]
fn a_client_that_denies_a_lost_write_is_caught() {
    let report = Storm::new(LOSSY).run_clients(|| Naive).unwrap();
    assert_eq!(report.misreported, report.applied - (report.calls - report.failed));
    assert!(report.misreported > 200, "{report}");
}

#[test]
fn the_figures_follow_their_definitions() {
    let outage = Scenario { length: 20.0, fault: (5.0, 10.0), silent: true, ..Scenario::DEFAULT };
    let report = Storm::new(outage).run(&Policy::DEFAULT.retries(0)).unwrap();
    assert!(
        (3800..4200).contains(&report.calls) && (23.0..27.0).contains(&report.failed_percent())
    );
    assert_eq!((report.sends_per_call(), report.fault_load()), (1.0, Some(1.0)));
    assert_eq!((report.p99(), report.timeline.len()), (Duration::from_secs(1), 20));
    assert_eq!(report.timeline[7].successes, 0);
    assert!((200..270).contains(&report.most_at_once), "a second's worth of calls is waiting");
}

#[test]
fn workers_make_one_call_after_another() {
    let pool = Scenario { rate: 0.0, workers: 4, length: 10.0, ..Scenario::DEFAULT };
    let report = Storm::new(pool).run(&Policy::DEFAULT).unwrap();
    assert_eq!((report.calls, report.most_at_once), (4 * 500, 4));
}

#[test]
fn numbers_out_of_range_are_refused_by_name() {
    let base = Scenario::DEFAULT;
    for (scenario, clients, cause) in [
        (Scenario { rate: f64::NAN, ..base }, 1, "`rate`"),
        (Scenario { timeout: 0.0, ..base }, 1, "`timeout`"),
        (Scenario { fault: (9.0, 3.0), ..base }, 1, "the end of `fault`"),
        (Scenario { rate: 1e6, length: 1e6, ..base }, 1, "the number of calls"),
        (Scenario { rate: 0.0, ..base }, 1, "the number of calls"),
        (base, 0, "`clients`"),
        (base, u32::MAX, "`clients`"),
    ] {
        let error = Storm::new(scenario).clients(clients).run(&Policy::DEFAULT).unwrap_err();
        assert!(error.to_string().starts_with(cause), "{error}");
    }
}

#[test]
fn endless_retries_are_cut_off() {
    let down = Scenario { rate: 0.0, burst: 1, flaky: 1.0, ..Scenario::DEFAULT };
    let error =
        Storm::new(down).safety(Safety::Read).run(&Policy::DEFAULT.retries(u32::MAX).no_deadline());
    assert!(matches!(error, Err(StormError::TooManySteps { .. })));
}

#[test]
#[should_panic = "seed 3 failed; run it alone with REDRIVE_SEED=3"]
fn a_failure_names_its_seed() {
    for_seeds(5, |seed| assert_ne!(seed, 3));
}

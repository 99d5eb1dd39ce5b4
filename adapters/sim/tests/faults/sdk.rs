//! The example SDK: each planted bug is found, and nothing else is.

use redrive_sim::faults::{Check, FaultTest};

use crate::shop::{Bug, buy_and_return};

#[test]
fn each_planted_bug_is_found_within_200_seeds_and_shrunk() {
    let checks = [
        Check::OneKey,
        Check::AppliedOnce,
        Check::Hints,
        Check::RequestBound,
        Check::SameBody,
        Check::TrueEffect,
    ];
    for (bug, check) in Bug::ALL.into_iter().zip(checks) {
        let find = |test: FaultTest| {
            let found =
                test.seeds(200).check(async |server| buy_and_return(server, Some(bug)).await);
            let trace = found.expect_err(&format!("{bug:?} is found"));
            assert!((1..=3).contains(&trace.faults().count()), "{bug:?}: {trace}");
            trace
        };
        find(FaultTest::new());
        // A bug may fail several checks, but the one that is meant for it finds it alone.
        let others = checks.into_iter().filter(|other| *other != check);
        assert!(find(others.fold(FaultTest::new(), FaultTest::without)).violates(check));
    }
}

#[test]
fn the_correct_sdk_passes_10_000_seeds() {
    FaultTest::new().seeds(10_000).run(async |server| buy_and_return(server, None).await);
}

#[test]
fn a_key_makes_nothing_safe_on_a_server_that_ignores_it() {
    let test = FaultTest::new().ignoring_keys();
    let trace = test.check(async |server| buy_and_return(server, None).await).unwrap_err();
    assert!(trace.violates(Check::AppliedOnce) && trace.faults().count() == 1, "{trace}");
}

//! The circuit breaker.

use std::time::Duration;

use redrive::{Action, Breaker, Call, Effect, Origin, Outcome, Policy, Reason, Safety, Tick};
use redrive_sim::{Scenario, Storm};

use crate::scene::FAILED;

const PACED: Policy = Policy::DEFAULT.shared_pause(true);
const BREAKER: Breaker = Breaker::DEFAULT.failures(3).cooldown(Duration::from_secs(10));

/// A new call with its first attempt in flight, unless the breaker refuses it.
fn sent(origin: &Origin, at: u32) -> Option<Call> {
    let mut call = Call::new(&PACED, Safety::Read, at);
    match origin.poll(&mut call, Tick(at)) {
        Action::Send { .. } => Some(call),
        Action::GiveUp(failure) => {
            let told = (failure.reason(), failure.attempts(), failure.effect());
            assert_eq!(told, (Reason::Overloaded, 0, Effect::NotApplied));
            None
        }
        action => panic!("{action:?}"),
    }
}

fn after(outcomes: &[Outcome], at: u32) -> Origin {
    let origin = Origin::with_breaker(BREAKER);
    for outcome in outcomes {
        let _ = origin.report(&mut sent(&origin, at).unwrap(), 1, *outcome, Tick(at));
    }
    origin
}

#[test]
fn it_opens_at_its_count_of_failures_which_each_answer_halves() {
    let is_open = |outcomes: &[Outcome]| sent(&after(outcomes, 5), 6).is_none();
    let (ok, not_found) = (Outcome::SUCCESS, Outcome::permanent(Effect::NotApplied));
    assert!(is_open(&[ok, ok, ok, FAILED, FAILED, FAILED]));
    assert!(is_open(&[FAILED, FAILED, ok, FAILED, FAILED]));
    assert!(!is_open(&[FAILED, FAILED, ok, FAILED, not_found, FAILED]));
    assert!(!is_open(&[Outcome::cancelled(Effect::Unknown); 5]));
    assert!(!is_open(&[Outcome::REJECTED; 5]));
    assert!(!is_open(&[Outcome::THROTTLED; 5]));
}

#[test]
fn one_probe_goes_after_the_cooldown_and_its_answer_closes_it() {
    for start in [1, 1 << 31, u32::MAX - 5000] {
        let (origin, at) = (after(&[FAILED; 3], start), |ms| start.wrapping_add(ms));
        assert!(sent(&origin, at(9999)).is_none());
        let mut probe = sent(&origin, at(10_000)).unwrap();
        assert!(sent(&origin, at(10_001)).is_none() && !origin.hedge(&probe));
        let _ = origin.report(&mut probe, 1, Outcome::SUCCESS, Tick(at(10_020)));
        assert!(sent(&origin, at(10_021)).is_some() && sent(&origin, at(10_021)).is_some());
    }
}

#[test]
fn a_failed_probe_starts_a_new_cooldown() {
    let origin = after(&[FAILED; 3], 0);
    let _ = origin.report(&mut sent(&origin, 10_000).unwrap(), 1, FAILED, Tick(12_000));
    assert!(sent(&origin, 21_999).is_none() && sent(&origin, 22_000).is_some());
}

#[test]
fn a_dropped_probe_is_replaced_after_a_cooldown() {
    let origin = after(&[FAILED; 3], 0);
    assert!(sent(&origin, 10_000).is_some());
    assert!(sent(&origin, 19_999).is_none() && sent(&origin, 20_000).is_some());
}

#[test]
fn an_answer_to_an_attempt_from_before_it_opened_does_not_close_it() {
    let origin = after(&[FAILED; 2], 1);
    let mut straggler = sent(&origin, 1).unwrap();
    let _ = origin.report(&mut sent(&origin, 2).unwrap(), 1, FAILED, Tick(3));
    let _ = origin.report(&mut straggler, 1, Outcome::SUCCESS, Tick(15_000));
    assert!(sent(&origin, 15_001).is_some() && sent(&origin, 15_002).is_none());
}

#[test]
fn a_waiting_call_that_it_refuses_keeps_its_effect() {
    let origin = after(&[FAILED; 2], 0);
    let mut call = sent(&origin, 0).unwrap();
    let _ = origin.report(&mut call, 1, FAILED, Tick(20));
    let Action::GiveUp(failure) = origin.poll(&mut call, Tick(400)) else { panic!() };
    assert_eq!((failure.reason(), failure.effect()), (Reason::Overloaded, Effect::Unknown));
}

#[test]
fn a_pause_does_not_use_up_the_probe() {
    let origin = after(&[FAILED; 2], 0);
    let answer = redrive::Answer::new(503, &[("retry-after", "15")]);
    let closed_for_15_s = Policy::DEFAULT.classify(Safety::Read, &answer);
    let _ = origin.report(&mut sent(&origin, 0).unwrap(), 1, closed_for_15_s, Tick(0));
    let mut early = Call::new(&PACED, Safety::Read, 1);
    assert!(matches!(origin.poll(&mut early, Tick(12_000)), Action::Sleep(_)));
    assert!(sent(&origin, 15_000).is_some());
}

#[test]
fn the_default_fails_fast_in_an_outage_and_stays_closed_for_a_flaky_server() {
    let run = |name| {
        let storm = Storm::new(Scenario::named(name).unwrap()).breaker(Breaker::DEFAULT);
        storm.run(&Policy::DEFAULT).unwrap()
    };
    let (outage, flaky) = (run("outage"), run("flaky30"));
    assert!(outage.fault_load().unwrap() < 0.01 && outage.failed_percent() < 55.0, "{outage}");
    assert!(outage.p99() < Duration::from_millis(50), "{outage}");
    assert!(flaky.failed_percent() < 0.1, "{flaky}");
}

#[test]
fn it_costs_no_calls_when_half_the_requests_fail_or_a_batch_is_throttled() {
    for (name, most_percent) in [("flaky50", 2.0), ("quota", 0.0)] {
        let storm = Storm::new(Scenario::named(name).unwrap()).breaker(Breaker::DEFAULT);
        let report = storm.run(&Policy::DEFAULT).unwrap();
        assert!(report.failed_percent() <= most_percent, "{name}: {report}");
    }
}

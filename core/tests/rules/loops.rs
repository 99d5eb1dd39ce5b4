//! Loops that the caller owns: a policy's waits, and reconnecting for ever.

use std::collections::BTreeSet;

use redrive::{Effect, Jitter, Millis, Outcome, Policy, Reconnect, Safety};
use redrive_sim::Script;

use crate::scene::{HOUR, LOST, POLICIES, STEADY, ms, secs};

const STEADY_RECONNECT: Policy = Policy::RECONNECT.jitter(Jitter::None);

#[test]
fn a_policys_waits_are_those_of_a_call_with_the_same_seed() {
    for policy in POLICIES {
        let run = Script::new().seed(7).lost().run(&policy, Safety::Read);
        assert_eq!(policy.waits_seeded(7).collect::<Vec<_>>(), run.waits());
    }
}

#[test]
fn waits_grow_by_the_factor_up_to_the_cap() {
    let waits = STEADY.growth(1.5).max_delay(secs(1)).retries(5).waits();
    assert_eq!(waits.collect::<Vec<_>>(), [300, 450, 675, 1000, 1000].map(ms));
}

#[test]
fn loops_that_give_no_seed_do_not_wait_in_step() {
    let all: BTreeSet<Vec<_>> = (0..20).map(|_| Policy::DEFAULT.waits().collect()).collect();
    assert!(all.len() > 15);
}

#[test]
fn a_broker_that_accepts_and_kicks_gets_under_a_hundred_connections_an_hour() {
    for (seed, lasted) in [(1, 0), (2, 20), (3, 5000), (4, 59_999), (5, 60_000)] {
        let mut backoff = Reconnect::new(&Policy::RECONNECT, seed);
        let (mut now, mut connections) = (0, 0);
        while now < HOUR {
            now += lasted + backoff.ended(LOST, Millis(lasted)).unwrap().0;
            connections += 1;
        }
        assert!(connections < 100, "{connections} of {lasted} ms each");
    }
}

#[test]
fn the_waits_start_anew_only_after_a_healthy_connection() {
    let mut backoff = Reconnect::new(&STEADY_RECONNECT, 0).healthy_after(secs(5));
    let waits = [0, 4999, 0, 5000, 0].map(|lasted| backoff.ended(LOST, Millis(lasted)).unwrap().0);
    assert_eq!(waits, [500, 1000, 2000, 500, 1000]);
}

#[test]
fn reconnecting_has_no_limit_and_ends_only_with_a_failure_that_would_recur() {
    let mut backoff = Reconnect::new(&STEADY.retries(0).deadline(secs(1)), 0);
    assert!((0..10_000).all(|_| backoff.ended(LOST, Millis(0)).is_some()));
    assert_eq!(backoff.ended(Outcome::SUCCESS, Millis(0)), Some(Millis(10_000)));
    assert_eq!(backoff.ended(Outcome::permanent(Effect::NotApplied), Millis(0)), None);
}

#[test]
fn reconnecting_waits_for_a_hint_of_any_length() {
    let hinted = Outcome::THROTTLED.with_hint(secs(3600));
    let wait = Reconnect::new(&STEADY_RECONNECT, 0).ended(hinted, Millis(0)).unwrap();
    assert!((HOUR..=HOUR + HOUR / 10).contains(&wait.0));
}

#[test]
fn connecting_has_the_policys_timeout_if_it_has_one() {
    let timeout = |policy| Reconnect::new(&policy, 0).connect_timeout();
    assert_eq!([Policy::RECONNECT, STEADY].map(timeout), [Some(Millis(30_000)), None]);
}

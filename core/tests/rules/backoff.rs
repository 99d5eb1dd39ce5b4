//! How many retries there are, and how long the waits between them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use redrive::{Jitter, Policy, Reason, Safety, Tick};
use redrive_sim::Script;

use crate::scene::{LOST, POLICIES, STEADY, in_flight, ms, secs, sleep, waits_ms};

fn waits(policy: &Policy, seed: u32) -> Vec<u32> {
    waits_ms(&Script::new().seed(seed).lost().run(policy, Safety::Read))
}

fn first_waits(policy: Policy) -> BTreeSet<u32> {
    (0..200).map(|seed| waits(&policy.retries(1), seed)[0]).collect()
}

#[test]
fn the_policies_allow_six_three_and_two_retries() {
    for (policy, retries) in POLICIES.into_iter().zip([6, 3, 2]) {
        let run = Script::new().status(503).run(&policy, Safety::Read);
        assert_eq!((run.attempts(), run.reason()), (retries + 1, Some(Reason::AttemptsExhausted)));
        assert_eq!(policy.max_retries(), retries);
    }
}

#[test]
fn retries_can_be_turned_off() {
    let run = Script::new().refused().status(200).run(&STEADY.retries(0), Safety::Read);
    assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::AttemptsExhausted)));
}

#[test]
fn the_ceiling_doubles_up_to_the_cap() {
    let ceilings = |policy: Policy| waits(&policy.jitter(Jitter::None).retries(8), 0);
    assert_eq!(ceilings(Policy::DEFAULT), [300, 600, 1200, 2400, 4800, 9600, 10_000, 10_000]);
    assert_eq!(ceilings(Policy::FRONTMAIL), ceilings(Policy::DEFAULT));
    assert_eq!(ceilings(Policy::OPENEMAIL), [500, 1000, 2000, 4000, 8000, 8000, 8000, 8000]);
}

#[test]
fn the_cap_also_cuts_the_first_wait() {
    assert_eq!(waits(&STEADY.retries(2).base_delay(secs(5)).max_delay(secs(1)), 0), [1000, 1000]);
}

#[test]
fn jitter_reaches_both_ends_of_its_range_and_no_further() {
    let range = |range: RangeInclusive<u32>| range.collect::<BTreeSet<_>>();
    assert_eq!(first_waits(Policy::DEFAULT.base_delay(ms(10))), range(5..=10));
    assert_eq!(first_waits(Policy::DEFAULT.base_delay(ms(11))), range(6..=11));
    assert_eq!(first_waits(Policy::OPENEMAIL.base_delay(ms(10))), range(5..=10));
    assert_eq!(first_waits(Policy::FRONTMAIL.base_delay(ms(10))), range(0..=9));
}

#[test]
fn a_base_delay_of_zero_never_waits() {
    for policy in POLICIES {
        assert_eq!(waits(&policy.retries(2).base_delay(Duration::ZERO), 7), [0, 0]);
    }
}

#[test]
fn neighbouring_seeds_spread_evenly_and_their_two_waits_are_unrelated() {
    let policy = Policy::FRONTMAIL.retries(2).base_delay(ms(4)).max_delay(ms(4));
    let mut counts = [[0; 4]; 4];
    for seed in 0..4800 {
        let waits = waits(&policy, seed);
        counts[waits[0] as usize][waits[1] as usize] += 1;
    }
    assert!(counts.as_flattened().iter().all(|count| (240..=360).contains(count)), "{counts:?}");
}

#[test]
fn a_seed_gives_the_same_waits_on_every_platform_and_in_every_release() {
    assert_eq!(waits(&Policy::DEFAULT, 42), [169, 310, 645, 2048, 2907, 7760]);
    assert_eq!(waits(&Policy::FRONTMAIL, u32::MAX), [275, 599, 363]);
}

#[test]
fn a_time_is_rounded_up_to_a_millisecond_and_cut_to_24_days() {
    let wait =
        |base| waits(&STEADY.retries(1).no_deadline().base_delay(base).max_delay(Duration::MAX), 0);
    assert_eq!(wait(Duration::from_nanos(1)), [1]);
    assert_eq!(wait(Duration::from_micros(2001)), [3]);
    assert_eq!(wait(Duration::MAX), [24 * 86_400_000]);
}

#[test]
fn retry_100_000_waits_the_cap_even_when_that_is_the_longest_time() {
    let policy = STEADY.retries(100_000).no_deadline().max_delay(Duration::MAX);
    let run = Script::new().lost().run(&policy, Safety::Read);
    assert_eq!((run.attempts(), run.reason()), (100_001, Some(Reason::AttemptsExhausted)));
    assert_eq!(run.waits().last(), Some(&Policy::MAX_TIME));
}

#[test]
fn each_ceiling_is_larger_by_the_growth_factor() {
    let waits = |factor| {
        let policy = STEADY.retries(3).growth(factor);
        waits_ms(&Script::new().lost().run(&policy, Safety::Read))
    };
    assert_eq!(waits(1.6), [300, 480, 768]);
    assert_eq!(waits(1e9), [300, 10_000, 10_000]);
    for constant in [1.0, 0.5, f32::NAN] {
        assert_eq!(waits(constant), [300; 3]);
    }
}

#[test]
fn a_seed_that_is_given_after_the_first_attempt_decides_the_jitter() {
    let mut call = in_flight(&Policy::DEFAULT, Safety::Read);
    call.reseed(7);
    let wait = sleep(waits(&Policy::DEFAULT, 7)[0]);
    assert_eq!(call.report(1, LOST, Tick(0)), wait);
}

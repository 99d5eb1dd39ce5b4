//! Second copies of slow reads.

use redrive::{Breaker, Call, Origin, Outcome, Safety, Tick};

use crate::scene::{FAILED, STEADY, met, run, secs, sent};

#[test]
fn ten_copies_go_at_first_and_then_one_for_each_21_answers() {
    let origin = Origin::new();
    let call = sent(&origin, &STEADY, 0);
    assert_eq!((0..20).filter(|_| origin.hedge(&call)).count(), 10);
    let hedged = (0..210).filter(|_| {
        met(&origin, &STEADY, Outcome::SUCCESS, 0);
        origin.hedge(&call)
    });
    assert_eq!(hedged.count(), 10);
}

#[test]
fn only_a_read_in_flight_that_can_be_sent_again_and_is_not_paced_is_hedged() {
    let origin = Origin::new();
    for mut call in [
        Call::new(&STEADY, Safety::Repeatable, 0),
        Call::new(&STEADY, Safety::Read, 0).not_replayable(),
        Call::new(&STEADY.rate(10, secs(1)), Safety::Read, 0),
    ] {
        let _ = call.poll(Tick(0));
        assert!(!origin.hedge(&call));
    }
    assert!(!origin.hedge(&met(&origin, &STEADY, FAILED, 0)));
}

#[test]
fn nothing_is_hedged_while_the_budget_is_spent() {
    let origin = Origin::new();
    run(&origin, &STEADY.retries(10).max_delay(secs(0)), FAILED, 0);
    assert!(!origin.hedge(&sent(&origin, &STEADY, 0)));
}

#[test]
fn nothing_is_hedged_while_the_breaker_is_open() {
    let origin = Origin::with_breaker(Breaker::DEFAULT.failures(1));
    let call = sent(&origin, &STEADY, 0);
    assert!(origin.hedge(&call));
    met(&origin, &STEADY, FAILED, 0);
    assert!(!origin.hedge(&call));
}

//! Drivers that wake early or late, report twice, or have a clock that wraps.

use std::time::{Duration, UNIX_EPOCH};

use redrive::{Action, Call, Effect, Millis, Outcome, Reason, Safety, Tick, UnixTime};

use crate::scene::{LOST, REFUSED, STEADY, gave_up, in_flight, ms, secs, send, sleep, waiting};

const HURRIED: redrive::Policy = STEADY.deadline(crate::scene::secs(120));

#[test]
fn an_early_wake_sleeps_the_remainder() {
    let mut call = waiting(&STEADY, Safety::Read, LOST);
    assert_eq!(call.poll(Tick(0)), sleep(300));
    assert_eq!(call.poll(Tick(100)), sleep(200));
    assert_eq!(call.poll(Tick(299)), sleep(1));
    assert_eq!(call.poll(Tick(300)), send(2, 600_000));
}

#[test]
fn a_late_wake_rechecks_the_deadline() {
    assert_eq!(waiting(&HURRIED, Safety::Read, LOST).poll(Tick(119_999)), send(2, 1));
    let failure = gave_up(waiting(&HURRIED, Safety::Read, LOST).poll(Tick(120_000)));
    assert_eq!((failure.reason(), failure.attempts()), (Reason::Deadline, 1));
}

#[test]
fn a_repeated_report_changes_nothing() {
    let mut call = waiting(&STEADY, Safety::Read, REFUSED);
    let before = call.clone();
    assert_eq!(call.report(1, Outcome::SUCCESS, Tick(100)), sleep(200));
    assert_eq!(call.report(1, LOST, Tick(9000)), sleep(0));
    assert_eq!(call, before);
}

#[test]
fn a_report_of_another_attempt_changes_nothing() {
    let mut call = waiting(&STEADY, Safety::Read, LOST);
    assert_eq!(call.poll(Tick(300)), send(2, 600_000));
    let before = call.clone();
    for attempt in [0, 1, 3] {
        assert_eq!(call.report(attempt, Outcome::SUCCESS, Tick(1300)), sleep(599_000));
    }
    assert_eq!(call, before);
}

#[test]
fn a_report_before_any_attempt_changes_nothing() {
    let mut call = Call::new(&STEADY, Safety::Once, 0);
    assert_eq!(call.report(0, Outcome::SUCCESS, Tick(7)), sleep(0));
    assert_eq!(call, Call::new(&STEADY, Safety::Once, 0));
}

#[test]
fn a_report_that_comes_after_the_attempt_timed_out_is_stale() {
    let mut call = in_flight(&STEADY.attempt_timeout(crate::scene::secs(30)), Safety::Keyed);
    assert_eq!(call.poll(Tick(30_000)), sleep(300));
    assert_eq!(call.report(1, REFUSED, Tick(30_000)), sleep(300));
    assert_eq!(call.effect(), Effect::Unknown);
}

#[test]
fn a_call_that_has_ended_repeats_its_ending() {
    for outcome in [Outcome::SUCCESS, LOST] {
        let mut call = in_flight(&STEADY, Safety::Once);
        let ending = call.report(1, outcome, Tick(0));
        assert!(matches!(ending, Action::Done | Action::GiveUp(_)));
        assert_eq!(call.poll(Tick(1_000_000)), ending);
        assert_eq!(call.report(1, REFUSED, Tick(1_000_000)), ending);
        assert_eq!(call.cancel(), ending);
    }
}

#[test]
fn waits_and_the_deadline_hold_across_a_wrap_of_the_tick() {
    let mut call = Call::new(&STEADY.deadline(secs(1)), Safety::Read, 0);
    assert_eq!(call.poll(Tick(u32::MAX - 199)), send(1, 1000));
    assert_eq!(call.report(1, LOST, Tick(u32::MAX - 99)), sleep(300));
    assert_eq!(call.poll(Tick(0)), sleep(200));
    assert_eq!(call.poll(Tick(200)), send(2, 600));
}

#[test]
fn a_reading_up_to_a_minute_behind_the_last_counts_as_no_time() {
    let mut call = waiting(&STEADY, Safety::Read, LOST);
    assert_eq!(call.poll(Tick(100)), sleep(200));
    assert_eq!(call.poll(Tick(99)), sleep(200));
    assert_eq!(call.poll(Tick(100u32.wrapping_sub(60_000))), sleep(200));
    assert_eq!(call.poll(Tick(150)), sleep(150));
}

#[test]
fn a_wake_49_days_late_is_not_taken_for_an_early_one() {
    let failure = gave_up(waiting(&HURRIED, Safety::Read, LOST).poll(Tick(49 * 86_400_000)));
    assert_eq!(failure.reason(), Reason::Deadline);
}

#[test]
fn a_duration_rounds_up_to_milliseconds_and_saturates() {
    assert_eq!(Millis::from(Duration::new(1, 1)), Millis(1001));
    assert_eq!(Millis::from(ms(u32::MAX) + ms(1)), Millis(u32::MAX));
    assert_eq!(Millis::from(Duration::MAX), Millis(u32::MAX));
    assert_eq!(Duration::from(Millis(u32::MAX)), ms(u32::MAX));
}

#[test]
fn a_system_time_converts_on_both_sides_of_1970() {
    assert_eq!(UnixTime::from(UNIX_EPOCH + ms(1500)).as_millis(), 1500);
    assert_eq!(UnixTime::from(UNIX_EPOCH - ms(1500)).as_millis(), -1500);
}

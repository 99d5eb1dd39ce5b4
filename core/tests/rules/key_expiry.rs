//! A key protects a retry only while the server remembers it.

use redrive::{Action, Effect, Policy, Reason, Safety, Tick};
use redrive_sim::Script;

use crate::scene::{HOUR, LOST, NOW, REFUSED, STEADY, gave_up, ms, send, waiting};

const PATIENT: Policy = STEADY.no_deadline();

#[test]
fn a_keyed_call_that_may_have_been_applied_stops_an_hour_before_its_key_is_forgotten() {
    let wake = |at| waiting(&PATIENT, Safety::Keyed, LOST).poll(Tick(at));
    assert_eq!(wake(23 * HOUR - 1), send(2, 600_000));
    let failure = gave_up(wake(23 * HOUR));
    assert_eq!((failure.reason(), failure.effect()), (Reason::KeyExpired, Effect::Unknown));
}

#[test]
fn a_call_that_does_not_lean_on_its_key_goes_on() {
    for (safety, outcome) in [(Safety::Keyed, REFUSED), (Safety::Repeatable, LOST)] {
        assert_eq!(waiting(&PATIENT, safety, outcome).poll(Tick(48 * HOUR)), send(2, 600_000));
    }
}

#[test]
fn a_wait_that_would_outlast_the_key_gives_up_now() {
    let policy = PATIENT.base_delay(ms(23 * HOUR)).max_delay(ms(23 * HOUR));
    for script in [Script::new().lost(), Script::new().truncated()] {
        let run = script.status(200).run(&policy, Safety::Keyed);
        assert_eq!((run.reason(), run.elapsed()), (Some(Reason::KeyExpired), ms(0)));
    }
}

#[test]
fn the_margin_is_an_hour_or_half_of_a_short_lifetime() {
    for (lifetime, trusted) in [
        (72 * HOUR, 71 * HOUR),
        (3 * HOUR, 2 * HOUR),
        (HOUR * 3 / 2, HOUR * 3 / 4),
        (60_000, 30_000),
    ] {
        let wake =
            |at| waiting(&PATIENT.key_lifetime(ms(lifetime)), Safety::Keyed, LOST).poll(Tick(at));
        assert_eq!(wake(trusted - 1), send(2, 600_000));
        assert_eq!(gave_up(wake(trusted)).reason(), Reason::KeyExpired);
    }
}

#[test]
fn a_key_ages_while_the_machine_is_suspended() {
    let mut call = waiting(&STEADY, Safety::Keyed, LOST);
    call.suspended(redrive::Millis(23 * HOUR));
    assert_eq!(gave_up(call.poll(Tick(300))).reason(), Reason::KeyExpired);
}

#[test]
fn work_that_outlives_a_call_is_repeated_only_while_its_key_is_trusted() {
    let forbids = |safety, age: u32| {
        let now = redrive::UnixTime::from_millis(NOW.as_millis() + i64::from(age));
        STEADY.forbids_repeat(safety, NOW, now)
    };
    assert_eq!(forbids(Safety::Keyed, 23 * HOUR - 1), None);
    assert_eq!(forbids(Safety::Keyed, 23 * HOUR), Some(Reason::KeyExpired));
    assert_eq!(forbids(Safety::Once, 0), Some(Reason::UnsafeToRepeat));
    assert_eq!(forbids(Safety::Repeatable, 48 * HOUR), None);
}

#[test]
fn a_key_that_never_expires_is_trusted_after_any_time_even_an_unknown_one() {
    let policy = PATIENT.keys_never_expire();
    let mut call = waiting(&policy, Safety::Keyed, LOST);
    call.suspended(redrive::Millis(u32::MAX));
    assert!(matches!(call.poll(Tick(500 * HOUR)), Action::Send { attempt: 2, .. }));

    // The snapshot may be older than the setting.
    let snapshot = waiting(&PATIENT, Safety::Keyed, LOST).snapshot(None, Tick(0), Some(NOW));
    let next_year = redrive::UnixTime::from_millis(NOW.as_millis() + 9000 * i64::from(HOUR));
    for wall in [None, Some(next_year)] {
        assert!(!matches!(snapshot.resume(&policy, wall).poll(Tick(0)), Action::GiveUp(_)));
        assert!(matches!(snapshot.resume(&PATIENT, wall).poll(Tick(0)), Action::GiveUp(_)));
    }
    assert_eq!(policy.forbids_repeat(Safety::Keyed, NOW, next_year), None);
}

#[test]
fn a_key_that_was_stored_under_a_longer_lifetime_is_of_unknown_age() {
    let week = std::time::Duration::from_secs(7 * 86_400);
    for longer in [PATIENT.keys_never_expire(), PATIENT.key_lifetime(week)] {
        let snapshot = waiting(&longer, Safety::Keyed, LOST).snapshot(None, Tick(0), Some(NOW));
        assert!(matches!(snapshot.resume(&longer, Some(NOW)).poll(Tick(0)), Action::Sleep(_)));
        for wall in [None, Some(NOW)] {
            let failure = gave_up(snapshot.resume(&PATIENT, wall).poll(Tick(0)));
            assert_eq!((failure.reason(), failure.effect()), (Reason::KeyExpired, Effect::Unknown));
        }
    }
}

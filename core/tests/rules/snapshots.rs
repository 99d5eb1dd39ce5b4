//! A call that resumes in another process, with another clock.

use redrive::{
    Action, Call, Effect, Key, Millis, Outcome, Policy, Reason, Safety, Snapshot, Tick, UnixTime,
};
use redrive_sim::Script;

use crate::scene::{
    HOUR, LOST, NOW, REFUSED, STEADY, gave_up, in_flight, secs, send, sleep, waiting,
};

const PATIENT: Policy = STEADY.no_deadline();
/// The resuming process's clock, which has nothing to do with the first one's.
const BOOT: Tick = Tick(3_000_000_000);

fn later(millis: i64) -> Option<UnixTime> {
    Some(UnixTime::from_millis(NOW.as_millis() + millis))
}

/// The call's snapshot, after a trip through both formats.
fn stored(call: &Call, now: Tick, wall: Option<UnixTime>) -> Snapshot {
    let snapshot = call.snapshot(Some(&Key::new("invoice:42").unwrap()), now, wall);
    let read: Snapshot = serde_json::from_str(&serde_json::to_string(&snapshot).unwrap()).unwrap();
    let read = Snapshot::from_bytes(read.to_bytes(&mut [0; Snapshot::MAX_BYTES])).unwrap();
    assert_eq!(read, snapshot);
    read
}

fn saved(call: &Call) -> Snapshot {
    stored(call, Tick(0), Some(NOW))
}

#[test]
fn an_attempt_that_was_in_flight_resumes_as_lost_and_keeps_its_key() {
    let snapshot = saved(&in_flight(&STEADY, Safety::Keyed));
    assert_eq!((snapshot.effect(), snapshot.has_ended()), (Effect::Unknown, false));
    assert_eq!(snapshot.safety(), Safety::Keyed);
    assert_eq!(snapshot.key().map(Key::as_str), Some("invoice:42"));
    let mut call = snapshot.resume(&STEADY, later(0));
    assert_eq!(call.poll(BOOT), sleep(300));
    assert_eq!(call.poll(BOOT.after(Millis(300))), send(2, 600_000));
}

#[test]
fn a_create_that_was_in_flight_is_not_sent_again() {
    let mut call = saved(&in_flight(&STEADY, Safety::Once)).resume(&STEADY, later(0));
    let failure = gave_up(call.poll(BOOT));
    assert_eq!((failure.reason(), failure.effect()), (Reason::UnsafeToRepeat, Effect::Unknown));
}

#[test]
fn a_create_that_was_provably_not_applied_goes_on() {
    let mut call = saved(&waiting(&STEADY, Safety::Once, REFUSED)).resume(&STEADY, later(300));
    assert_eq!((call.effect(), call.poll(BOOT)), (Effect::NotApplied, send(2, 600_000)));
}

#[test]
fn a_call_that_restarts_at_every_step_waits_and_ends_like_one_that_never_did() {
    let policy = Policy::DEFAULT;
    let unbroken = Script::new().seed(9).lost().run(&policy, Safety::Keyed);
    let (mut call, mut waits, mut elapsed) = (Call::new(&policy, Safety::Keyed, 9), Vec::new(), 0);
    for _ in 0..13 {
        if let Action::Sleep(wait) = call.poll(BOOT) {
            waits.push(wait.into());
            call = stored(&call, BOOT, later(elapsed))
                .resume(&policy, later(elapsed + i64::from(wait.0)));
            elapsed += i64::from(wait.0);
        } else {
            call = stored(&call, BOOT, later(elapsed)).resume(&policy, later(elapsed));
        }
    }
    assert_eq!(unbroken.waits(), waits);
    assert_eq!(Some(gave_up(call.poll(BOOT))), unbroken.failure());
}

#[test]
fn a_hint_carries_over_less_the_time_that_has_passed() {
    let call = waiting(&Policy::FRONTMAIL, Safety::Keyed, REFUSED.with_hint(secs(50)));
    let mut call = stored(&call, Tick(10_000), Some(NOW)).resume(&Policy::FRONTMAIL, later(15_000));
    assert_eq!(call.poll(BOOT), sleep(25_000));
    assert_eq!(gave_up(call.cancel()).hint(), Some(secs(50)));
}

#[test]
fn the_deadline_carries_over_and_counts_the_time_that_the_process_was_down() {
    let hurried = STEADY.deadline(secs(120));
    let snapshot = stored(&waiting(&hurried, Safety::Keyed, LOST), Tick(20_000), Some(NOW));
    for (policy, timeout) in [(hurried, 1000), (PATIENT, 1000), (STEADY, 600_000)] {
        assert_eq!(snapshot.resume(&policy, later(99_000)).poll(BOOT), send(2, timeout));
        let failure = gave_up(snapshot.resume(&policy, later(100_000)).poll(BOOT));
        assert_eq!(failure.reason(), Reason::Deadline);
    }
}

#[test]
fn a_call_that_had_no_deadline_gets_none() {
    let snapshot = saved(&waiting(&PATIENT, Safety::Read, LOST));
    assert_eq!(snapshot.resume(&STEADY, later(1 << 40)).poll(BOOT), send(2, 600_000));
}

#[test]
fn a_key_that_has_grown_too_old_stops_the_call() {
    let snapshot = stored(&waiting(&PATIENT, Safety::Keyed, LOST), Tick(3 * HOUR), Some(NOW));
    let after = |millis: i64| snapshot.resume(&PATIENT, later(millis)).poll(BOOT);
    assert_eq!(after(i64::from(20 * HOUR) - 1), send(2, 600_000));
    for millis in [i64::from(20 * HOUR), 1 << 32, 1 << 60] {
        assert_eq!(gave_up(after(millis)).reason(), Reason::KeyExpired);
    }
}

#[test]
fn a_key_of_unknown_age_stops_a_call_that_may_have_been_applied() {
    let never_set = Some(UnixTime::from_secs(5));
    let clocks =
        [(None, Some(NOW)), (Some(NOW), None), (never_set, never_set), (Some(NOW), later(-60_001))];
    for (then, now) in clocks {
        let resumed = |call| stored(&call, Tick(0), then).resume(&PATIENT, now).poll(BOOT);
        assert_eq!(
            gave_up(resumed(in_flight(&PATIENT, Safety::Keyed))).reason(),
            Reason::KeyExpired
        );
        assert_eq!(
            gave_up(resumed(waiting(&PATIENT, Safety::Keyed, LOST))).reason(),
            Reason::KeyExpired
        );
        assert_eq!(resumed(waiting(&PATIENT, Safety::Keyed, REFUSED)), sleep(300));
        assert_eq!(resumed(waiting(&PATIENT, Safety::Repeatable, LOST)), sleep(300));
    }
}

#[test]
fn a_clock_up_to_a_minute_behind_counts_as_no_time() {
    let snapshot = saved(&waiting(&STEADY, Safety::Keyed, LOST));
    assert_eq!(snapshot.resume(&STEADY, later(-60_000)).poll(BOOT), sleep(300));
}

#[test]
fn a_call_that_had_ended_sends_nothing() {
    for outcome in [Outcome::SUCCESS, LOST, REFUSED.with_hint(secs(3600)), Outcome::REJECTED] {
        let mut call = in_flight(&STEADY, Safety::Once);
        let ending = call.report(1, outcome, Tick(0));
        assert!(saved(&call).has_ended());
        assert_eq!(saved(&call).resume(&STEADY, None).poll(BOOT), ending);
    }
}

#[test]
fn a_call_goes_on_only_if_it_has_not_ended_and_has_its_own_key() {
    use redrive::ResumeError::{Ended, NoKey, OtherKey};

    let (mut call, key) = (waiting(&STEADY, Safety::Keyed, LOST), Key::new("a").unwrap());
    let (with, without) =
        (call.snapshot(Some(&key), Tick(0), None), call.snapshot(None, Tick(0), None));
    assert_eq!([with.check(None), with.check(Some(b"a")), without.check(Some(b"a"))], [Ok(()); 3]);
    assert_eq!((with.check(Some(b"b")), without.check(None)), (Err(OtherKey), Err(NoKey)));
    let read = waiting(&STEADY, Safety::Read, LOST).snapshot(None, Tick(0), None);
    assert_eq!(read.check(None), Ok(()));
    let _ = call.cancel();
    assert_eq!(call.snapshot(Some(&key), Tick(0), None).check(None), Err(Ended));
}

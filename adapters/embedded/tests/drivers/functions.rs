//! `Retry::call` and `Retry::call_blocking`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::future::{pending, ready};
use std::time::Duration;

use redrive_embedded::Effect::{Applied, NotApplied, Unknown};
use redrive_embedded::redrive::Jitter;
use redrive_embedded::redrive::{Call, ResumeError};
use redrive_embedded::{
    Attempt, Checkpoint, Elapsed, Error, Key, Millis, Options, Origin, Outcome, Policy, Reason,
    Rejection, Retry, Retrying, Safety, Snapshot, Tick, TimeLimit, UnixTime,
};

use crate::time::{Time, summary};

fn third_time(attempt: &Attempt<'_>) -> Result<u32, &'static str> {
    if attempt.number() < 3 { Err("busy") } else { Ok(attempt.number()) }
}

fn never(_: &Attempt<'_>) -> Result<(), &'static str> {
    Err("down")
}

fn blocking(options: Options<'_, &'static str>) -> Error<&'static str> {
    Time::default().retry().call_blocking(options, never).unwrap_err()
}

#[test]
fn both_drivers_wait_the_same_backoff_until_the_function_succeeds() {
    let (first, second) = (Time::default(), Time::default());
    assert_eq!(first.retry().call_blocking(Safety::Read, third_time).unwrap(), 3);
    let result = second.run(second.retry().call(Safety::Read, async |at| third_time(at)));
    assert_eq!(result.unwrap(), 3);
    assert!((5000..=10_000).contains(&first.now()));
    assert_eq!(first.now(), second.now());
}

#[test]
fn an_unclassified_error_is_not_repeated_for_a_write() {
    for options in [Options::new(Safety::Once), Options::inferred()] {
        let error = blocking(options);
        assert_eq!(summary(&error), (1, Unknown, Reason::UnsafeToRepeat));
        assert_eq!(error.last_error(), Some(&"down"));
        assert!(error.to_string().ends_with("may have been applied (last error: down)"));
    }
}

#[test]
fn a_write_whose_error_proves_it_unsent_is_repeated() {
    let error = blocking(Options::new(Safety::Once).classify(|_| Outcome::transient(NotApplied)));
    assert_eq!(summary(&error), (3, NotApplied, Reason::AttemptsExhausted));
}

#[test]
fn a_closure_says_which_errors_are_worth_another_try() {
    let (time, mut seen) = (Time::default(), 0);
    let twice = |_: &_| {
        seen += 1;
        seen < 2
    };
    let error = time.retry().call_blocking_if(Safety::Read, never, twice).unwrap_err();
    assert_eq!(
        (error.attempts(), error.retry_in(), error.into_last_error()),
        (2, None, Some("down"))
    );

    let later = |_: &_| Outcome::THROTTLED.with_hint(Duration::from_secs(600));
    let error =
        time.run(time.retry().call_if(Safety::Once, async |at| never(at), later)).unwrap_err();
    assert_eq!(summary(&error), (1, NotApplied, Reason::HintTooLong));
    assert!(error.retry_in() >= Some(Duration::from_secs(600)));
}

#[test]
fn a_slow_attach_is_waited_for_and_a_timeout_keeps_the_last_error() {
    let time = Time::default();
    let attach = async |_: &Attempt<'_>| {
        time.sleep(170_000).await;
        Ok::<_, ()>(())
    };
    time.run(time.retry().call(Safety::Once, attach)).unwrap();

    let hang = async |at: &Attempt<'_>| if at.number() == 1 { never(at) } else { pending().await };
    let error = time.run(time.retry().call(Safety::Read, hang)).unwrap_err();
    let limit = TimeLimit::AttemptTimeout(Millis(180_000));
    assert_eq!((error.time_limit(), error.last_error()), (Some(limit), Some(&"down")));
    assert!(error.to_string().ends_with("the attempt timeout of 180 s; last error: down)"));
}

#[test]
fn a_timeout_that_is_turned_off_cuts_nothing() {
    let time = Time::default();
    let mut retry = time.retry().policy(Policy::DEVICE.no_attempt_timeout());
    let months = async |_: &Attempt<'_>| {
        time.sleep(120 * 86_400_000).await;
        Ok::<_, ()>(())
    };
    time.run(retry.call(Safety::Once, months)).unwrap();
}

#[test]
fn a_broker_that_kicks_is_backed_off_from_until_a_connection_lasts() {
    let time = Time::default();
    let mut retry = time.retry();
    let (mut reconnect, mut connections) = (retry.reconnect(), 0);
    while time.now() < 3_600_000 {
        connections += 1;
        // Attaching is slow, which is no sign of health.
        time.run(time.sleep(90_000));
        reconnect.connected();
        assert!(time.run(reconnect.wait(true)));
    }
    assert!(connections <= 8, "{connections}");
    reconnect.connected();
    time.run(time.sleep(86_400_000));
    assert!(reconnect.ended(true).is_some_and(|wait| wait <= Millis(2000)));
    assert!(!time.run(reconnect.wait(false)));
}

#[test]
fn a_reconnect_loops_backoff_grows_through_deep_sleep() {
    let (mut retained, mut slept) = (Time::default().retry().checkpoint().to_bytes(), Millis(0));
    let waits = [(); 4].map(|()| {
        let mut retry = Time::default().retry().policy(Policy::DEVICE.jitter(Jitter::None));
        let checkpoint = Checkpoint::from_bytes(&retained).unwrap();
        retry.restore(&checkpoint, Elapsed::Slept(Duration::ZERO));
        assert_eq!(retry.held_for(), Duration::from(slept));
        retry.restore(&checkpoint, Elapsed::Slept(slept.into()));
        assert_eq!(retry.held_for(), Duration::ZERO);
        slept = retry.reconnect().ended(true).unwrap();
        retained = retry.checkpoint().to_bytes();
        slept.0
    });
    assert_eq!(waits, [2000, 8000, 32_000, 128_000]);
}

#[test]
fn an_error_cannot_be_classified_as_a_success() {
    let error = blocking(Options::new(Safety::Read).classify(|_| Outcome::SUCCESS));
    assert_eq!(summary(&error), (1, Applied, Reason::NotRetryable));
}

#[test]
fn a_calls_own_policy_replaces_the_clients() {
    assert_eq!(
        blocking(Options::new(Safety::Read).policy(&Policy::DEFAULT.retries(1))).attempts(),
        2
    );
}

#[test]
fn each_retry_is_observed_with_its_cause_and_wait() {
    let (time, mut seen) = (Time::default(), Vec::new());
    let mut observer = |retry: &Retrying<'_, _>| seen.push((retry.to_string(), retry.wait.0));
    let options = Options::new(Safety::Read).on_retry(&mut observer);
    time.retry().call_blocking(options, third_time).unwrap();
    assert_eq!(seen.len(), 2);
    assert_eq!(seen[1].0, format!("attempt 2 failed (busy); retrying in {}", Millis(seen[1].1)));
    assert_eq!(u64::from(seen[0].1 + seen[1].1), time.now());
}

#[test]
fn successive_calls_draw_different_jitter() {
    let time = Time::default();
    let mut retry = time.retry().policy(ALONE);
    let waited = |_| {
        let before = time.now();
        retry.call_blocking(Safety::Read, third_time).unwrap();
        time.now() - before
    };
    assert!((0..20).map(waited).collect::<BTreeSet<_>>().len() > 15);
}

#[test]
fn an_attempt_is_dropped_at_its_timeout_and_the_last_at_the_deadline() {
    let time = Time::default();
    let mut retry = time.retry().policy(
        Policy::DEVICE.deadline(Duration::from_secs(45)).attempt_timeout(Duration::from_secs(30)),
    );
    let error = time.run(retry.call(Safety::Read, async |_| pending::<Result<(), ()>>().await));
    let error = error.unwrap_err();
    assert_eq!((summary(&error), time.now()), ((2, Unknown, Reason::Deadline), 45_000));
    assert_eq!(error.time_limit(), Some(TimeLimit::Deadline));
}

#[test]
fn a_cancellation_ends_an_attempt_at_once() {
    let time = Time::default();
    let options = Options::new(Safety::Read).cancel(time.sleep(50));
    let error = time.run(time.retry().call(options, async |_| pending::<Result<(), ()>>().await));
    assert_eq!((summary(&error.unwrap_err()), time.now()), ((1, Unknown, Reason::Cancelled), 50));
}

#[test]
fn a_cancellation_ends_a_wait_at_once() {
    let time = Time::default();
    let options = Options::new(Safety::Read).cancel(time.sleep(50));
    let error = time.run(time.retry().call(options, async |at| never(at))).unwrap_err();
    assert_eq!((summary(&error), time.now()), ((1, Unknown, Reason::Cancelled), 50));
}

#[test]
fn a_call_that_is_cancelled_beforehand_makes_no_attempt() {
    let time = Time::default();
    let options = Options::new(Safety::Once).cancel(ready(()));
    let error = time.run(time.retry().call(options, async |at| never(at))).unwrap_err();
    assert_eq!(summary(&error), (0, NotApplied, Reason::Cancelled));
}

#[test]
fn a_keyed_call_without_a_key_or_entropy_is_rejected() {
    let broken = Time::default().retry().keys(|| None).call_blocking(Safety::Keyed, never);
    for error in [blocking(Options::new(Safety::Keyed)), broken.unwrap_err()] {
        assert_eq!(summary(&error), (0, NotApplied, Reason::Rejected));
        assert_eq!(error.rejection(), Some(Rejection::NoKey));
    }
}

#[test]
fn a_generated_key_lasts_for_one_call() {
    let draws = Cell::new(0);
    let mut retry = Time::default().retry().keys(|| Some([draws.replace(draws.get() + 1); 16]));
    for draw in 0..2 {
        let key = Some(Key::from_entropy([draw; 16]));
        let error = retry.call_blocking(Safety::Keyed, |attempt| {
            assert_eq!(attempt.key(), key);
            never(attempt)
        });
        assert_eq!(error.unwrap_err().generated_key(), key);
    }
}

/// Each call stands alone.
const ALONE: Policy = Policy::DEVICE.shared_pause(false).budget(false);

#[test]
fn calls_share_a_backoff_or_an_origin_or_nothing() {
    fn attempts_in_an_outage(mut call: impl FnMut() -> u32) -> u32 {
        (0..20).map(|_| call()).sum()
    }
    let carrying = |policy| {
        let mut retry = Time::default().retry().policy(policy);
        attempts_in_an_outage(|| retry.call_blocking(Safety::Read, never).unwrap_err().attempts())
    };
    assert!(carrying(Policy::DEVICE) <= 4);
    assert_eq!((carrying(ALONE), carrying(Policy::FRONTMAIL)), (60, 80));

    // Too short for a call to wait until the origin lets it through.
    let hasty = Policy::DEFAULT.max_delay(Duration::ZERO).deadline(Duration::from_millis(100));
    let shared = Origin::new();
    let [first, second] = [(); 2].map(|()| {
        let mut retry = Time::default().retry().policy(hasty).origin(&shared);
        attempts_in_an_outage(|| retry.call_blocking(Safety::Read, never).unwrap_err().attempts())
    });
    assert!(second < first && first < 140);
}

fn noon() -> Option<UnixTime> {
    Some(UnixTime::from_secs(1_800_000_000))
}

/// What a device stored before its first attempt, read back from bytes.
fn saved(safety: Safety) -> Snapshot {
    let mut flash = [0; Snapshot::MAX_BYTES];
    let mut retry = Time::default().retry().keys(|| Some([1; 16])).wall_clock(noon);
    let save = |attempt: &Attempt<'_>| Ok::<_, ()>(attempt.snapshot().to_bytes(&mut flash).len());
    retry.call_blocking(safety, save).unwrap();
    Snapshot::from_bytes(&flash).unwrap()
}

#[test]
fn a_resumed_call_keeps_its_key_and_count_in_both_drivers() {
    let (snapshot, time) = (saved(Safety::Keyed), Time::default());
    let mut retry = time.retry().keys(|| Some([2; 16])).wall_clock(noon);
    let options = || Options::new(Safety::Keyed).resume(&snapshot);
    let function = |attempt: &Attempt<'_>| Ok::<_, ()>((attempt.number(), attempt.key()));
    let expected = (2, Some(Key::from_entropy([1; 16])));
    assert_eq!(retry.call_blocking(options(), function).unwrap(), expected);
    assert_eq!(time.run(retry.call(options(), async |at| function(at))).unwrap(), expected);
}

#[test]
fn a_write_that_was_in_flight_at_a_reboot_is_not_sent_again() {
    let error = blocking(Options::new(Safety::Read).resume(&saved(Safety::Once)));
    assert_eq!(summary(&error), (1, Unknown, Reason::UnsafeToRepeat));
}

#[test]
fn a_key_of_unknown_age_is_not_leant_on() {
    let error = blocking(Options::new(Safety::Keyed).resume(&saved(Safety::Keyed)));
    assert_eq!(summary(&error), (1, Unknown, Reason::KeyExpired));
}

#[test]
fn resuming_under_another_key_is_rejected_and_keeps_the_effect() {
    let (snapshot, other) = (saved(Safety::Keyed), Key::new("other").unwrap());
    let options = Options::new(Safety::Keyed).key(&other).resume(&snapshot);
    let error = Time::default().retry().wall_clock(noon).call_blocking(options, never).unwrap_err();
    assert_eq!(summary(&error), (0, Unknown, Reason::Rejected));
    assert_eq!(error.rejection(), Some(Rejection::Resume(ResumeError::OtherKey)));
}

#[test]
fn resuming_a_call_that_succeeded_says_that_it_was_applied() {
    let mut call = Call::new(&Policy::DEFAULT, Safety::Once, 0);
    let _ = (call.poll(Tick(0)), call.report(1, Outcome::SUCCESS, Tick(0)));
    let error = blocking(Options::new(Safety::Once).resume(&call.snapshot(None, Tick(0), None)));
    assert_eq!(
        (error.effect(), error.rejection()),
        (Applied, Some(Rejection::Resume(ResumeError::Ended)))
    );
}

#[test]
fn entropy_from_a_function_pointer_leaves_the_type_as_it_was() {
    fn key(retry: &mut Retry<impl embedded_hal::delay::DelayNs>) -> Option<Key> {
        retry.call_blocking(Safety::Keyed, |attempt| Ok::<_, ()>(attempt.key())).unwrap()
    }
    fn entropy() -> Option<[u8; 16]> {
        Some([3; 16])
    }
    let mut retry = Retry::embassy(1).keys(entropy as fn() -> _);
    assert_eq!(key(&mut retry), Some(Key::from_entropy([3; 16])));
}

//! A 401, where the driver can get fresh credentials.

use redrive::{Action, Answer, Call, Effect, Outcome, Policy, Reason, Safety, Tick};

use crate::scene::{LOST, NO_HEADERS, STEADY, gave_up, in_flight, secs, send, sleep, started};

fn status(status: u16) -> Outcome {
    STEADY.classify(Safety::Once, &Answer::new(status, NO_HEADERS))
}

fn refreshable(policy: &Policy, safety: Safety) -> Call {
    started(Call::new(policy, safety, 0).refreshable())
}

#[test]
fn a_401_is_final_unless_the_driver_can_refresh() {
    let failure = gave_up(in_flight(&STEADY, Safety::Read).report(1, status(401), Tick(0)));
    assert_eq!((failure.reason(), failure.effect()), (Reason::NotRetryable, Effect::NotApplied));
}

#[test]
fn the_first_401_is_followed_at_once_by_an_attempt_with_fresh_credentials() {
    let mut call = refreshable(&STEADY.retries(0), Safety::Once);
    assert!(!call.needs_refresh());
    assert_eq!(call.report(1, status(401), Tick(0)), sleep(0));
    assert_eq!((call.poll(Tick(0)), call.needs_refresh()), (send(2, 600_000), true));
    assert_eq!(call.report(2, Outcome::SUCCESS, Tick(0)), Action::Done);
}

#[test]
fn a_refresh_uses_up_no_retry_and_happens_once() {
    let mut call = refreshable(&STEADY.retries(1), Safety::Read);
    assert_eq!(call.report(1, status(401), Tick(0)), sleep(0));
    assert_eq!(call.poll(Tick(0)), send(2, 600_000));
    assert_eq!(call.report(2, LOST, Tick(0)), sleep(300));
    assert_eq!((call.poll(Tick(300)), call.needs_refresh()), (send(3, 600_000), false));
    assert_eq!(gave_up(call.report(3, status(401), Tick(300))).reason(), Reason::NotRetryable);
}

#[test]
fn a_refresh_waits_for_a_hint_like_any_retry() {
    let hinted = |wait| status(401).with_hint(secs(wait));
    let mut call = refreshable(&Policy::FRONTMAIL, Safety::Read);
    assert_eq!(call.report(1, hinted(5), Tick(0)), sleep(5000));
    assert_eq!((call.poll(Tick(5000)), call.needs_refresh()), (send(2, 15_000), true));
    let too_long = refreshable(&STEADY, Safety::Read).report(1, hinted(61), Tick(0));
    assert_eq!(gave_up(too_long).reason(), Reason::HintTooLong);
}

#[test]
fn a_403_is_not_refreshed() {
    let action = refreshable(&STEADY, Safety::Read).report(1, status(403), Tick(0));
    assert_eq!(gave_up(action).reason(), Reason::NotRetryable);
}

#[test]
fn a_refresh_never_repeats_a_create_that_may_have_been_applied() {
    let unproven = status(401).at_least(Effect::Unknown);
    let failure = gave_up(refreshable(&STEADY, Safety::Once).report(1, unproven, Tick(0)));
    assert_eq!((failure.reason(), failure.effect()), (Reason::NotRetryable, Effect::Unknown));
}

#[test]
fn a_refresh_never_repeats_a_streamed_body() {
    let mut call = started(Call::new(&STEADY, Safety::Read, 0).refreshable().not_replayable());
    assert_eq!(gave_up(call.report(1, status(401), Tick(0))).reason(), Reason::NotRetryable);
}

#[test]
fn a_refresh_keeps_to_the_deadline() {
    let mut call = refreshable(&STEADY.deadline(secs(1)), Safety::Read);
    assert_eq!(gave_up(call.report(1, status(401), Tick(1000))).reason(), Reason::Deadline);
}

#[test]
fn a_refresh_that_failed_before_the_request_left_is_still_due() {
    let mut call = refreshable(&STEADY, Safety::Read);
    assert_eq!(call.report(1, status(401), Tick(0)), sleep(0));
    assert_eq!(call.poll(Tick(0)), send(2, 600_000));
    assert_eq!(call.report(2, Outcome::UNPREPARED, Tick(0)), sleep(300));
    assert_eq!((call.poll(Tick(300)), call.needs_refresh()), (send(3, 600_000), true));
}

#[test]
fn a_refresh_is_still_due_only_after_an_attempt_that_never_left() {
    for (outcome, is_due) in [(Outcome::UNPREPARED, true), (Outcome::THROTTLED, false)] {
        let mut call = refreshable(&STEADY, Safety::Read);
        let _ = (call.report(1, status(401), Tick(0)), call.poll(Tick(0)));
        let _ = call.report(2, outcome, Tick(0));
        assert_eq!(call.needs_refresh(), is_due, "{outcome:?}");
    }
}

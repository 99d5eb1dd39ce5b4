//! What an origin must not conclude from a call.

use redrive::{Action, Answer, Breaker, Call, Origin, Outcome, Policy, Reason, Safety, Tick};

use crate::scene::{LOST, STEADY, gave_up, send, sleep};

/// The budget alone.
const UNPACED: Policy = STEADY.shared_pause(false);

fn sent(origin: &Origin, at: u32) -> Call {
    let mut call = Call::new(&UNPACED, Safety::Read, 0);
    assert_eq!(origin.poll(&mut call, Tick(at)), send(1, 30_000));
    call
}

fn met(origin: &Origin, outcome: Outcome, at: u32) -> Call {
    let mut call = sent(origin, at);
    let _ = origin.report(&mut call, 1, outcome, Tick(at));
    call
}

fn herd(origin: &Origin, at: u32) -> Vec<Call> {
    (0..30).map(|n| met(origin, LOST, at + n)).collect()
}

fn retried(origin: &Origin, calls: &mut [Call], at: u32) -> usize {
    let actions = calls.iter_mut().map(|call| origin.poll(call, Tick(at)));
    actions.filter(|action| matches!(action, Action::Send { .. })).count()
}

#[test]
fn an_early_poll_is_not_a_failure() {
    let origin = Origin::with_breaker(Breaker::DEFAULT.failures(2));
    let mut call = sent(&origin, 1);
    assert_eq!(origin.poll(&mut call, Tick(2)), sleep(29_999));
    assert_eq!(origin.report(&mut call, 1, LOST, Tick(3)), sleep(300));
    assert_eq!(origin.poll(&mut call, Tick(4)), sleep(299));
    assert_eq!(origin.poll(&mut call, Tick(303)), send(2, 30_000));
}

#[test]
fn one_timeout_leaves_the_other_calls_their_retries() {
    let origin = Origin::new();
    assert!(matches!(origin.poll(&mut sent(&origin, 1), Tick(30_001)), Action::Sleep(_)));
    assert_eq!(retried(&origin, &mut herd(&origin, 30_002), 30_500), 10);
}

#[test]
fn no_probe_goes_out_while_other_requests_do() {
    let origin = Origin::new();
    let mut calls = herd(&origin, 1);
    assert_eq!(retried(&origin, &mut calls[..10], 500), 10);
    met(&origin, Outcome::SUCCESS, 5000);
    assert_eq!(retried(&origin, &mut calls[10..], 5001), 1, "the one that the answer earned");
}

#[test]
fn a_final_error_earns_retries_only_if_it_shows_a_server_at_work() {
    for (status, earned) in [(404, 1), (501, 0), (429, 0)] {
        let origin = Origin::new();
        let mut calls = herd(&origin, 1);
        assert_eq!(retried(&origin, &mut calls[..10], 500), 10);
        let answer = Answer::new(status, &[("x-should-retry", "false")]);
        met(&origin, STEADY.classify(Safety::Read, &answer), 501);
        assert_eq!(retried(&origin, &mut calls[10..], 502), earned, "{status}");
    }
}

#[test]
fn an_open_breaker_fails_a_call_at_once_even_during_a_pause() {
    let origin = Origin::with_breaker(Breaker::DEFAULT.failures(1));
    met(&origin, STEADY.classify(Safety::Read, &Answer::new(503, &[("retry-after", "30")])), 1);
    let action = origin.poll(&mut Call::new(&STEADY, Safety::Read, 0), Tick(2));
    assert_eq!(gave_up(action).reason(), Reason::Overloaded);
}

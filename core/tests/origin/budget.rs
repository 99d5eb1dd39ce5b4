//! The retry budget.

use std::time::Duration;

use redrive::{
    Action, Call, Effect, Holdup, Millis, Origin, Outcome, Policy, Reason, Safety, Tick,
};

use crate::scene::{FAILED, STEADY, is_send, met, reason, response, run, secs, sent};

const TIMED: Policy = STEADY.attempt_timeout(secs(8));

/// Thirty calls fail at `at`. Gives how many of them are retried when that is due.
fn retries_at(origin: &Origin, at: u32) -> usize {
    let mut calls: Vec<_> = (0..30).map(|_| met(origin, &STEADY, FAILED, at)).collect();
    let actions = calls.iter_mut().map(|call| origin.poll(call, Tick(at.wrapping_add(300))));
    actions.filter(|action| is_send(*action)).count()
}

/// An origin that has had no token since 300 ms.
fn spent() -> Origin {
    let origin = Origin::new();
    retries_at(&origin, 0);
    origin
}

fn credit(origin: &Origin) -> u32 {
    origin.pacing(Tick(0)).credit()
}

fn answer(origin: &Origin, policy: &Policy, from: u32, to: u32) {
    let _ = origin.report(&mut sent(origin, policy, from), 1, Outcome::SUCCESS, Tick(to));
}

/// Runs a call that has failed at `now` to its end, while other calls keep the origin from ever
/// being quiet. Gives its waits.
fn waits_while_busy(origin: &Origin, policy: &Policy, outcome: Outcome, mut now: u32) -> Vec<u32> {
    let mut call = sent(origin, policy, now);
    let (mut action, mut waits) = (origin.report(&mut call, 1, outcome, Tick(now)), Vec::new());
    while let Action::Sleep(Millis(wait)) = action {
        now += wait;
        waits.push(wait);
        sent(origin, &STEADY, now);
        action = origin.poll(&mut call, Tick(now));
    }
    assert_eq!((reason(action), call.attempts()), (Some(Reason::Overloaded), 1));
    waits
}

#[test]
fn calls_that_fail_together_share_ten_retries_wherever_the_clock_starts() {
    for start in [0, 1 << 31, u32::MAX - 100] {
        assert_eq!(retries_at(&Origin::new(), start), 10);
    }
}

#[test]
fn an_answer_earns_two_tokens_and_nothing_else_earns_any() {
    let stop = [("x-should-retry", "false")];
    for (outcome, earned) in [
        (Outcome::SUCCESS, 2),
        (response(404, &[]), 2),
        (response(501, &[]), 0),
        (response(429, &stop), 0),
        (Outcome::cancelled(Effect::Unknown), 0),
    ] {
        let origin = spent();
        let mut call = met(&origin, &STEADY, outcome, 400);
        let _repeated = origin.report(&mut call, 1, outcome, Tick(400));
        assert_eq!(retries_at(&origin, 5000), earned, "{outcome:?}");
    }
}

#[test]
fn a_lone_call_gets_every_retry_that_its_policy_names() {
    let quick = STEADY.retries(50).max_delay(Duration::from_millis(20));
    assert_eq!(run(&Origin::new(), &quick, FAILED, 0), (51, Reason::AttemptsExhausted, 1000));
}

#[test]
fn one_answer_brings_the_default_back_after_a_policy_with_more_retries_has_failed() {
    let origin = Origin::new();
    run(&origin, &STEADY.retries(50).max_delay(Duration::ZERO), FAILED, 0);
    answer(&origin, &STEADY, 1, 1);
    assert_eq!(credit(&origin), 2);
}

#[test]
fn one_retry_is_free_after_two_seconds_with_nothing_sent() {
    let origin = spent();
    let mut calls = [(); 3].map(|()| met(&origin, &STEADY, FAILED, 1000));
    let [early, first, second] = &mut calls;
    assert!(!is_send(origin.poll(early, Tick(2999))));
    assert!(is_send(origin.poll(first, Tick(3000))));
    assert!(!is_send(origin.poll(second, Tick(3000))));
    assert_eq!(second.holdup(), Some(Holdup::Budget));
}

#[test]
fn a_call_that_finds_no_token_ends_within_its_backoff() {
    let waits = waits_while_busy(&spent(), &STEADY, FAILED, 400);
    assert_eq!(waits, [300, 600, 1200, 2400, 4800, 9600]);
}

#[test]
fn a_skip_after_a_429_or_a_hint_is_longer_and_uses_up_no_retry_for_twice_the_longest_hint() {
    let policy = STEADY.retries(1).max_hint(secs(20));
    let waits = waits_while_busy(&spent(), &policy, response(429, &[]), 400);
    assert_eq!(waits, [2400, 4800, 9600, 10_000, 10_000]);
    let waits = waits_while_busy(&spent(), &policy, response(500, &[("retry-after", "0")]), 400);
    assert_eq!(waits, [300, 4800, 9600, 10_000, 10_000]);
    let endless = policy.no_deadline().max_delay(Duration::ZERO).max_hint(secs(1));
    assert_eq!(waits_while_busy(&spent(), &endless, response(429, &[]), 400).len(), 2001);
}

#[test]
fn a_skip_after_a_503_uses_up_no_retry_until_the_outage_has_lasted_twenty_seconds() {
    let waits = waits_while_busy(&spent(), &STEADY.retries(1), response(503, &[]), 400);
    assert_eq!(waits, [300, 600, 1200, 2400, 4800, 9600, 10_000]);
}

#[test]
fn after_twenty_seconds_of_failures_a_call_with_no_token_gives_up_at_once_unless_it_is_throttled() {
    let ends_at_once =
        |origin: &Origin, outcome, at| !met(origin, &STEADY, outcome, at).is_waiting();
    let origin = spent();
    assert!(!ends_at_once(&origin, FAILED, 20_000));
    assert!(
        ends_at_once(&origin, FAILED, 20_001) && ends_at_once(&origin, response(503, &[]), 20_001)
    );
    assert!(!ends_at_once(&origin, response(429, &[]), 20_001));
    assert!(!ends_at_once(&origin, response(503, &[("retry-after", "1")]), 20_001));

    let with_tokens = Origin::new();
    met(&with_tokens, &STEADY, FAILED, 0);
    assert!(!ends_at_once(&with_tokens, FAILED, 30_000));
}

#[test]
fn an_answer_ends_an_outage() {
    let origin = spent();
    answer(&origin, &STEADY, 19_000, 19_000);
    assert_eq!(retries_at(&origin, 21_000), 2);
    assert!(met(&origin, &STEADY, FAILED, 22_000).is_waiting());
}

#[test]
fn a_client_that_calls_rarely_is_not_left_without_retries_by_an_old_outage() {
    assert_eq!(run(&spent(), &STEADY, FAILED, 60_300).0, 1);
    assert_eq!(run(&spent(), &STEADY, FAILED, 60_301).0, 5);
}

#[test]
fn a_slow_answer_empties_the_tokens() {
    for (policy, margin) in [(STEADY, 3750), (TIMED, 1000)] {
        for (late, left) in [(0, 10), (1, 0)] {
            let origin = Origin::new();
            answer(&origin, &policy, 0, 100);
            answer(&origin, &policy, 100, 200 + margin + late);
            assert_eq!(credit(&origin), left);
        }
    }
}

#[test]
fn a_late_answer_is_not_slow_if_a_much_later_request_overtook_it() {
    for (later, left) in [(1000, 0), (1001, 10)] {
        let origin = Origin::new();
        let mut late = sent(&origin, &STEADY, 0);
        answer(&origin, &STEADY, later, later + 10);
        let _ = origin.report(&mut late, 1, Outcome::SUCCESS, Tick(8000));
        assert_eq!(credit(&origin), left);
    }
}

#[test]
fn a_latency_that_stays_high_becomes_usual_by_the_clock_and_not_by_the_number_of_answers() {
    let origin = Origin::new();
    answer(&origin, &STEADY, 0, 10);
    let mut flood: Vec<_> = (0..1000).map(|_| sent(&origin, &STEADY, 10)).collect();
    for call in &mut flood {
        let _ = origin.report(call, 1, Outcome::SUCCESS, Tick(5010));
    }
    assert_eq!(credit(&origin), 0);
    for second in (10..60).step_by(5) {
        answer(&origin, &STEADY, second * 1000, second * 1000 + 5000);
    }
    assert_eq!(credit(&origin), 10);
}

#[test]
fn a_long_transfer_that_keeps_moving_is_not_a_slow_answer() {
    let origin = Origin::new();
    answer(&origin, &STEADY, 0, 10);
    let mut upload = sent(&origin, &STEADY, 10);
    upload.progress(1 << 20, Tick(60_000));
    let _ = origin.report(&mut upload, 1, Outcome::SUCCESS, Tick(60_100));
    assert_eq!(credit(&origin), 10);
}

/// Whether a call that leaves at `at` and times out is retried after its backoff.
fn is_retried_after_timeout(origin: &Origin, at: u32) -> bool {
    let mut call = sent(origin, &TIMED, at);
    assert_eq!(origin.poll(&mut call, Tick(at + 8000)), Action::Sleep(Millis(300)));
    is_send(origin.poll(&mut call, Tick(at + 8300)))
}

#[test]
fn a_retry_after_a_timeout_comes_from_a_reserve_of_one_that_ten_answers_refill() {
    for (answers, is_refilled) in [(9, false), (10, true)] {
        let origin = Origin::new();
        assert!(is_retried_after_timeout(&origin, 0));
        assert!(!is_retried_after_timeout(&origin, 10_000), "nor is it free after a quiet");
        (0..answers).for_each(|_| answer(&origin, &TIMED, 20_000, 20_000));
        assert_eq!(is_retried_after_timeout(&origin, 20_000), is_refilled);
        assert_eq!(credit(&origin), 10);
    }
}

#[test]
fn a_timeout_that_a_later_request_overtook_takes_an_ordinary_token() {
    let origin = Origin::new();
    let mut calls = [(); 3].map(|()| sent(&origin, &TIMED, 0));
    answer(&origin, &TIMED, 1, 20);
    for call in &mut calls {
        let _ = origin.poll(call, Tick(8000));
    }
    assert!(calls.iter_mut().all(|call| is_send(origin.poll(call, Tick(8300)))));
    assert_eq!(credit(&origin), 7);
}

#[test]
fn a_transports_own_timeout_counts_as_one() {
    let timed_out = Outcome::timed_out(Effect::Unknown);
    assert_eq!(run(&Origin::new(), &STEADY, timed_out, 0), (2, Reason::Overloaded, 18_900));
}

#[test]
fn a_failure_after_a_long_upload_is_no_timeout() {
    let origin = Origin::new();
    let mut call = sent(&origin, &TIMED, 0);
    (1..10).for_each(|n| call.progress(4096, Tick(n * 7000)));
    let _ = origin.report(&mut call, 1, response(502, &[]), Tick(64_000));
    assert!(is_send(origin.poll(&mut call, Tick(64_300))));
    assert_eq!(credit(&origin), 9);
}

#[test]
fn what_the_server_did_not_cause_needs_no_token() {
    let origin = spent();
    assert!(is_send(origin.poll(&mut met(&origin, &STEADY, Outcome::UNPREPARED, 400), Tick(700))));

    let mut refreshed = Call::new(&STEADY, Safety::Read, 0).refreshable();
    let _ = origin.poll(&mut refreshed, Tick(700));
    let _ = origin.report(&mut refreshed, 1, response(401, &[]), Tick(700));
    let earned = credit(&origin);
    assert!(is_send(origin.poll(&mut refreshed, Tick(700))) && credit(&origin) == earned);

    let stored = met(&origin, &STEADY, FAILED, 700).snapshot(None, Tick(1000), None);
    assert!(is_send(spent().poll(&mut stored.resume(&STEADY, None), Tick(300))));
}

#[test]
fn a_policy_without_the_budget_neither_draws_on_it_nor_is_held_by_it() {
    let (unlimited, full) = (STEADY.budget(false).max_delay(Duration::ZERO), Origin::new());
    assert_eq!((run(&full, &unlimited, FAILED, 0).0, credit(&full)), (7, 10));
    assert_eq!(run(&spent(), &unlimited, FAILED, 30_000).0, 7);
}

#[test]
fn threads_cannot_spend_one_token_twice() {
    let origin = Origin::new();
    let mut calls: Vec<_> = (0..64).map(|_| met(&origin, &STEADY, FAILED, 0)).collect();
    let retried = std::thread::scope(|threads| {
        let poll = |call| threads.spawn(|| is_send(origin.poll(call, Tick(300))));
        let polls: Vec<_> = calls.iter_mut().map(poll).collect();
        polls.into_iter().map(|poll| u32::from(poll.join().unwrap())).sum::<u32>()
    });
    assert_eq!(retried, 10);
}

#[test]
fn it_is_the_newest_request_of_all_those_answered_that_overtakes() {
    let origin = Origin::new();
    answer(&origin, &TIMED, 0, 10);
    let mut calls = [100, 100, 100].map(|at| sent(&origin, &TIMED, at));
    let mut earlier = sent(&origin, &TIMED, 50);
    answer(&origin, &TIMED, 200, 210);
    let _ = origin.report(&mut earlier, 1, Outcome::SUCCESS, Tick(300));
    // From the reserve, only one of them would be retried.
    for call in &mut calls {
        let _ = origin.poll(call, Tick(8100));
    }
    assert!(calls.iter_mut().all(|call| is_send(origin.poll(call, Tick(8400)))));
}

#[test]
fn a_latency_that_stays_low_stays_usual() {
    let origin = Origin::new();
    (0..20).for_each(|n| answer(&origin, &TIMED, n * 15_000, n * 15_000 + 100));
    answer(&origin, &TIMED, 400_000, 401_101);
    assert_eq!(credit(&origin), 0);
}

#[test]
fn an_attempt_that_never_reached_the_server_starts_no_outage() {
    let origin = Origin::new();
    met(&origin, &STEADY, Outcome::REJECTED, 0);
    retries_at(&origin, 30_000);
    assert!(met(&origin, &STEADY, FAILED, 30_300).is_waiting());
}

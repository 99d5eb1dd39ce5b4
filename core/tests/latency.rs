//! What an origin reads from how long answers take, and from timeouts that may be too short.

use std::time::Duration;

use redrive::{Action, Call, Effect, Millis, Origin, Outcome, Policy, Reason, Safety, Tick};

const LOST: Outcome = Outcome::transient(Effect::Unknown);
const LAST_CHANCE: u32 = 600_000;

fn timeout(millis: u64) -> Policy {
    Policy::DEFAULT.attempt_timeout(Duration::from_millis(millis))
}

/// A call that goes at once, and the timeout that it is given.
#[track_caller]
fn send(origin: &Origin, policy: &Policy, at: u32) -> (Call, u32) {
    let mut call = Call::new(policy, Safety::Read, at);
    let Action::Send { timeout, .. } = origin.poll(&mut call, Tick(at)) else { panic!("held") };
    (call, timeout.0)
}

fn end(origin: &Origin, call: &mut Call, outcome: Outcome, at: u32) -> Action {
    origin.report(call, call.attempts(), outcome, Tick(at))
}

/// Makes a call that is answered after `took`, and gives the retries that are then in the budget.
#[track_caller]
fn answer(origin: &Origin, policy: &Policy, at: u32, took: u32) -> u32 {
    let _ = end(origin, &mut send(origin, policy, at).0, Outcome::SUCCESS, at + took);
    origin.pacing(Tick(at + took)).credit()
}

fn used_to(usual: u32, policy: &Policy) -> Origin {
    let origin = Origin::new();
    answer(&origin, policy, 0, usual);
    origin
}

#[test]
fn an_answer_is_slow_past_a_twelfth_of_the_room_and_half_the_usual_latency() {
    for (usual, limit, slowest) in [(100, 1300, 200), (1000, 2200, 1500)] {
        let policy = timeout(limit);
        let credit = |took| answer(&used_to(usual, &policy), &policy, 5000, took);
        assert_eq!([slowest, slowest + 1].map(credit), [10, 0]);
        let limit = limit as u32;
        assert_eq!([limit, limit + 1].map(credit), [0, 10], "a long transfer shows no queue");
    }
}

#[test]
fn for_two_seconds_after_a_slow_answer_a_twelfth_of_the_room_is_enough() {
    let policy = timeout(1600);
    let credit = |answered_at: u32| {
        let origin = used_to(400, &policy);
        answer(&origin, &policy, 1000, 1000);
        answer(&origin, &policy, answered_at - 550, 550)
    };
    assert_eq!([3999, 4000].map(credit), [0, 1]);
}

#[test]
fn an_answer_that_a_much_later_request_overtook_stood_in_no_queue() {
    let policy = timeout(1300);
    let credit = |later: u32| {
        let origin = used_to(100, &policy);
        let (mut slow, _) = send(&origin, &policy, 1000);
        answer(&origin, &policy, 1000 + later, 100);
        let _ = end(&origin, &mut slow, Outcome::SUCCESS, 1800);
        origin.pacing(Tick(1800)).credit()
    };
    assert_eq!([100, 101].map(credit), [0, 10]);
}

#[test]
fn the_usual_latency_follows_the_clock_and_not_the_number_of_answers() {
    let policy = timeout(1300);
    // Answers of 190 ms, so many in each second, and then one of 260 ms.
    let is_slow = |each_second: u32, seconds: u32| {
        let origin = used_to(100, &policy);
        let times = (0..each_second * seconds).map(|n| 1000 + n * 1000 / each_second);
        times.for_each(|at| _ = answer(&origin, &policy, at, 190));
        answer(&origin, &policy, 1000 + seconds * 1000, 260) == 0
    };
    assert_eq!([is_slow(2, 15), is_slow(5, 15)], [true; 2]);
    assert_eq!([is_slow(2, 30), is_slow(5, 30)], [false; 2]);
}

#[test]
fn a_latency_that_stays_high_becomes_usual_only_after_twenty_seconds() {
    let policy = timeout(1300).shared_pause(false);
    let origin = used_to(100, &policy);
    let first_earning = (1..200).find(|n| answer(&origin, &policy, n * 500, 250) > 0);
    assert!(matches!(first_earning, Some(55..=65)), "{first_earning:?}");
}

#[test]
fn the_default_cuts_no_attempt_while_answers_usually_take_over_half_its_timeout() {
    let allowed = |usual| send(&used_to(usual, &Policy::DEFAULT), &Policy::DEFAULT, 50_000).1;
    assert_eq!([15_000, 15_001].map(allowed), [30_000, LAST_CHANCE]);
}

#[test]
fn the_default_cuts_no_attempt_while_the_latest_answer_shows_a_long_queue() {
    let policy = Policy::DEFAULT;
    let allowed = |quick_call_at: Option<u32>| {
        let origin = used_to(10, &policy);
        let (mut slow, _) = send(&origin, &policy.retries(0), 1000);
        quick_call_at.filter(|&at| at < 40_000).map(|at| answer(&origin, &policy, at, 10));
        let _ = end(&origin, &mut slow, Outcome::SUCCESS, 40_000);
        quick_call_at.filter(|&at| at > 40_000).map(|at| answer(&origin, &policy, at, 10));
        send(&origin, &policy, 50_000).1
    };
    assert_eq!([None, Some(20_000), Some(45_000)].map(allowed), [LAST_CHANCE, 30_000, 30_000]);
}

#[test]
fn the_default_cuts_no_attempt_while_no_retry_could_be_paid_for() {
    let origin = used_to(10, &Policy::DEFAULT);
    assert_eq!(answer(&origin, &Policy::DEFAULT, 1000, 10_000), 0);
    assert_eq!(send(&origin, &Policy::DEFAULT, 12_000).1, LAST_CHANCE);
    answer(&origin, &Policy::DEFAULT, 13_000, 10);
    assert_eq!(send(&origin, &Policy::DEFAULT, 14_000).1, 30_000);
}

/// Calls that were sent at time zero, and timed out after 30 s.
fn cut(origin: &Origin, policy: &Policy, count: u32) -> Vec<Call> {
    let mut calls: Vec<_> = (0..count).map(|n| send(origin, policy, n).0).collect();
    (0..).zip(&mut calls).for_each(|(n, call)| _ = end(origin, call, LOST, 30_000 + n));
    calls
}

/// Polls the calls that wait, in each of these seconds. Gives each retry's second and timeout.
fn retries(origin: &Origin, calls: &mut [Call], seconds: std::ops::Range<u32>) -> Vec<(u32, u32)> {
    let mut sent = Vec::new();
    for second in seconds {
        for call in calls.iter_mut().filter(|call| call.is_waiting()) {
            if let Action::Send { timeout: Millis(timeout), .. } =
                origin.poll(call, Tick(second * 1000))
            {
                sent.push((second, timeout));
            }
        }
    }
    sent
}

#[test]
fn of_the_calls_that_the_default_cut_one_a_minute_finds_out_whether_the_server_is_slow() {
    let origin = Origin::new();
    let mut calls = cut(&origin, &Policy::DEFAULT.shared_pause(false), 20);
    let sent = retries(&origin, &mut calls, 31..400);
    assert!(sent.len() >= 6 && sent.iter().all(|&(_, allowed)| allowed == LAST_CHANCE), "{sent:?}");
    assert!(sent.windows(2).all(|two| (60..63).contains(&(two[1].0 - two[0].0))), "{sent:?}");
    assert_eq!(calls.iter().filter(|call| call.is_waiting()).count(), 20 - sent.len());
}

#[test]
fn they_all_go_once_an_answer_has_outlasted_the_default() {
    let sent_after = |took: u32| {
        let (origin, policy) = (used_to(10, &Policy::DEFAULT), Policy::DEFAULT.shared_pause(false));
        let mut calls = cut(&origin, &policy, 40);
        // A later request overtakes the slow one, so that this is no queue either.
        let (mut slow, _) = send(&origin, &policy.retries(0), 31_000);
        answer(&origin, &policy, 50_000, 10);
        let _ = end(&origin, &mut slow, Outcome::SUCCESS, 31_000 + took);
        retries(&origin, &mut calls, 70..71)
    };
    assert_eq!(sent_after(30_000), [(70, LAST_CHANCE); 40]);
    assert_eq!(sent_after(29_999).len(), 10 + 1, "the budget's, and one that finds out");
}

#[test]
fn they_give_up_once_an_attempt_has_failed_by_itself_unless_an_answer_follows() {
    for is_answered in [false, true] {
        let (origin, policy) = (Origin::new(), Policy::DEFAULT.shared_pause(false));
        let (mut early, _) = send(&origin, &policy.retries(0), 0);
        let mut calls = cut(&origin, &policy, 20);
        let _ = end(&origin, &mut send(&origin, &policy, 31_000).0, LOST, 31_010);
        if is_answered {
            let _ = end(&origin, &mut early, Outcome::SUCCESS, 29_000);
        }
        let sent = retries(&origin, &mut calls, 32..130).len();
        let waiting = calls.iter().filter(|call| call.is_waiting()).count();
        assert_eq!(sent + waiting == 20, is_answered, "{sent} were sent, and {waiting} wait");
        assert!(is_answered || (sent, waiting) == (1, 0), "{sent} and {waiting}");
    }
}

#[test]
fn none_of_them_waits_past_a_deadline_that_was_set() {
    let policy = Policy::DEFAULT.shared_pause(false).deadline(Duration::from_secs(100));
    let origin = Origin::new();
    let mut calls = cut(&origin, &policy, 20);
    assert_eq!(retries(&origin, &mut calls, 31..102).len(), 2, "one a minute, and no last rush");
    assert!(calls.iter().all(|call| !call.is_waiting()));
}

#[test]
fn the_default_deadline_is_not_put_off_for_a_call_that_was_not_cut() {
    let (origin, hinted) = (Origin::new(), LOST.with_hint(Duration::from_secs(50)));
    let (mut call, mut now) = (Call::new(&Policy::DEFAULT, Safety::Read, 7), Tick(0));
    let failure = loop {
        match origin.poll(&mut call, now) {
            Action::Send { attempt, .. } => _ = origin.report(&mut call, attempt, hinted, now),
            Action::Sleep(wait) => now = now.after(wait),
            Action::GiveUp(failure) => break failure,
            Action::Done => unreachable!("every attempt fails"),
        }
    };
    assert_eq!((failure.reason(), failure.attempts()), (Reason::Deadline, 3));
}

#[test]
fn an_answer_lets_the_next_of_them_go_and_ends_a_failure_s_verdict() {
    let (origin, policy) = (Origin::new(), Policy::DEFAULT.shared_pause(false));
    let mut calls = cut(&origin, &policy, 20);
    let _ = end(&origin, &mut send(&origin, &policy, 31_000).0, LOST, 31_010);
    assert_eq!(retries(&origin, &mut calls, 32..70).len(), 1);
    answer(&origin, &policy, 70_000, 10);
    // One goes to find out, besides those that the budget pays for.
    let credit = origin.pacing(Tick(70_010)).credit() as usize;
    assert_eq!(retries(&origin, &mut calls, 71..74).len(), credit + 1);
}

#[test]
fn after_twelve_minutes_with_no_verdict_they_all_go() {
    let origin = Origin::new();
    let mut calls = cut(&origin, &Policy::DEFAULT.shared_pause(false), 40);
    assert!(retries(&origin, &mut calls, 31..700).len() < 13);
    retries(&origin, &mut calls, 700..760);
    assert!(calls.iter().all(|call| call.attempts() == 2));
}

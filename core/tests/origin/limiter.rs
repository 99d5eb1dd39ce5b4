//! Pacing, for those who ask.

use redrive::{
    Action, Call, Holdup, Limiter, Millis, Origin, Outcome, Policy, Reason, Safety, Tick,
};

use crate::scene::{FAILED, STEADY, is_send, met, reason, response, secs, sent};

const PACED: Policy = STEADY.shared_pause(true);
const TEN_A_SECOND: Policy = STEADY.rate(10, secs(1));

/// How long a new call would be held at `at`, and why. If it is not, it is sent.
fn held(origin: &Origin, policy: &Policy, at: u32) -> Option<(u32, Holdup)> {
    let mut call = Call::new(policy, Safety::Read, 0);
    match origin.poll(&mut call, Tick(at)) {
        Action::Sleep(Millis(wait)) => Some((wait, call.holdup().unwrap())),
        _ => None,
    }
}

fn quota(remaining: &str, reset: &str) -> Outcome {
    response(200, &[("x-ratelimit-remaining", remaining), ("x-ratelimit-reset", reset)])
}

fn rate(origin: &Origin) -> u32 {
    origin.pacing(Tick(0)).rate().map_or(u32::MAX, |rate| rate.round() as u32)
}

#[test]
fn a_declared_rate_spaces_attempts_a_tenth_further_apart_and_saves_up_no_burst() {
    for start in [0, u32::MAX - 50] {
        let origin = Origin::new();
        let held = |at| held(&origin, &TEN_A_SECOND, start.wrapping_add(at));
        let declared = |wait| Some((wait, Holdup::Declared));
        assert_eq!([0, 0, 109, 110].map(held), [None, declared(110), declared(1), None]);
        assert_eq!([9000, 9000].map(held), [None, declared(110)]);
    }
}

#[test]
fn a_rate_that_is_finer_than_a_timer_is_still_kept() {
    let (origin, policy) = (Origin::new(), STEADY.rate(5500, secs(1)));
    let sent_at = |at| (0..1000).take_while(|_| held(&origin, &policy, at).is_none()).count();
    let total: usize = (0..1000).step_by(3).map(sent_at).sum();
    assert!((5000..5060).contains(&total), "{total}");
}

#[test]
fn a_call_that_waits_and_leaves_has_used_no_turn() {
    let origin = Origin::new();
    (0..1000).for_each(|_| _ = held(&origin, &TEN_A_SECOND, 0));
    assert_eq!(held(&origin, &TEN_A_SECOND, 110), None);
}

#[test]
fn refusals_cut_the_rate_down_to_a_floor_and_answers_raise_it() {
    for status in [429, 503] {
        let (origin, mut now) = (Origin::new(), 0);
        let mut rate_after = |count, outcome| {
            for _ in 0..count {
                now += 1000;
                met(&origin, &PACED, outcome, now);
            }
            rate(&origin)
        };
        assert_eq!(rate_after(5, FAILED), u32::MAX);
        assert_eq!([1, 1, 100].map(|n| rate_after(n, response(status, &[]))), [1000, 800, 1]);
        assert_eq!([145, 300].map(|n| rate_after(n, Outcome::SUCCESS)), [100, u32::MAX]);
    }
}

#[test]
fn attempts_that_were_refused_together_cut_the_rate_once() {
    let origin = Origin::new();
    for mut call in [(); 50].map(|()| sent(&origin, &PACED, 0)) {
        let _ = origin.report(&mut call, 1, Outcome::THROTTLED, Tick(20));
    }
    assert_eq!(rate(&origin), 1000);
}

#[test]
fn refusals_do_not_change_a_declared_rate() {
    let origin = Origin::new();
    met(&origin, &TEN_A_SECOND, Outcome::THROTTLED, 0);
    assert_eq!(rate(&origin), 9);
}

#[test]
fn a_hint_is_sat_out_unless_it_is_too_long_or_cached() {
    let held_after = |headers: &[(&str, &str)]| {
        let origin = Origin::new();
        met(&origin, &PACED, response(429, headers), 0);
        held(&origin, &PACED, 1000)
    };
    assert_eq!(held_after(&[("retry-after", "60")]), Some((59_000, Holdup::Throttled)));
    assert_eq!(
        held_after(&[("retry-after", "60"), ("age", "0")]),
        Some((59_000, Holdup::Throttled))
    );
    assert_eq!(held_after(&[("retry-after", "61")]), None);
    assert_eq!(held_after(&[("retry-after", "60"), ("Age", "5")]), None);
}

#[test]
fn a_shorter_hint_does_not_cut_a_pause() {
    let origin = Origin::new();
    for (mut call, hint) in [30, 2].map(|hint| (sent(&origin, &PACED, 0), secs(hint))) {
        let _ = origin.report(&mut call, 1, Outcome::THROTTLED.with_hint(hint), Tick(0));
    }
    assert_eq!(origin.pacing(Tick(0)).to_string(), "throttled, paused for 30 s, credit 10");
}

#[test]
fn a_quota_counts_the_attempts_in_flight_and_is_sat_out_once_it_is_used_up() {
    let origin = Origin::new();
    let [mut first, ..] = [(); 3].map(|()| sent(&origin, &PACED, 0));
    let _ = origin.report(&mut first, 1, quota("3", "10"), Tick(0));
    assert_eq!(origin.pacing(Tick(0)).quota_left(), Some(1));
    let held = [0, 0, 10_000].map(|at| held(&origin, &PACED, at));
    assert_eq!(held, [None, Some((10_000, Holdup::Quota)), None]);
}

#[test]
fn a_quota_that_resets_after_the_longest_hint_is_left_to_the_server() {
    let origin = Origin::new();
    met(&origin, &PACED, quota("0", "3600"), 0);
    assert_eq!(held(&origin, &PACED, 0), None);
}

#[test]
fn a_call_that_is_not_paced_neither_starts_nor_obeys_a_pause() {
    let (refused, origin) = (Outcome::THROTTLED.with_hint(secs(30)), Origin::new());
    met(&origin, &STEADY, refused, 0);
    met(&origin, &PACED, refused, 0);
    assert_eq!(held(&origin, &STEADY, 0), None);
}

#[test]
fn scopes_have_their_own_rates_and_share_the_budget() {
    let (origin, limiters) = (Origin::new(), [const { Limiter::new() }; 20]);
    let mut calls = limiters.each_ref().map(|limiter| {
        let (scope, mut call) = (origin.scope(limiter), Call::new(&TEN_A_SECOND, Safety::Read, 0));
        assert!(is_send(scope.poll(&mut call, Tick(0))));
        let _ = scope.report(&mut call, 1, FAILED, Tick(0));
        (scope, call)
    });
    let retries = calls.iter_mut().map(|(scope, call)| scope.poll(call, Tick(300)));
    assert_eq!(retries.filter(|action| is_send(*action)).count(), 10);
}

#[test]
fn a_call_whose_deadline_passes_in_the_line_fails_unsent() {
    let mut call = Call::new(&TEN_A_SECOND.deadline(secs(2)), Safety::Once, 0);
    assert_eq!(call.wait_in_line(Tick(0)), Action::Sleep(Millis(2000)));
    assert_eq!(
        (reason(call.wait_in_line(Tick(2000))), call.attempts()),
        (Some(Reason::Deadline), 0)
    );
}

#[test]
fn a_call_that_has_waited_is_not_sent_with_less_than_twice_the_usual_latency_left() {
    let is_sent = |latency: Option<u32>, deadline, waited: u32| {
        let origin = Origin::new();
        if let Some(latency) = latency {
            let _ =
                origin.report(&mut sent(&origin, &STEADY, 0), 1, Outcome::SUCCESS, Tick(latency));
        }
        let mut call = Call::new(&TEN_A_SECOND.deadline(secs(deadline)), Safety::Once, 0);
        let _ = call.wait_in_line(Tick(10_000));
        is_send(origin.poll(&mut call, Tick(10_000 + waited)))
    };
    assert!(is_sent(Some(300), 10, 9400) && !is_sent(Some(300), 10, 9401));
    assert!(
        is_sent(None, 10, 5000) && !is_sent(None, 10, 5001),
        "with no answer yet, half is left"
    );
    assert!(
        is_sent(Some(8000), 1, 0),
        "other calls' slow answers refuse no call that has not waited"
    );
}

#[test]
fn pacing_says_why_calls_wait() {
    let origin = Origin::new();
    let says = |at| origin.pacing(Tick(at)).to_string();
    met(&origin, &PACED, quota("50", "30"), 0);
    assert_eq!(
        (says(0), origin.pacing(Tick(0)).quota_left()),
        ("not held up, credit 10".into(), Some(50))
    );
    assert_eq!(origin.pacing(Tick(30_000)).quota_left(), None);

    met(&origin, &TEN_A_SECOND, Outcome::THROTTLED.with_hint(secs(5)), 0);
    let pacing = origin.pacing(Tick(1000));
    assert_eq!((pacing.holdup(), pacing.pause()), (Some(Holdup::Throttled), secs(4)));
    assert_eq!(says(1000), "throttled, paused for 4 s, credit 10");
    assert_eq!(says(5000), "not held up, 9.1 attempts a second, credit 10");
}

#[test]
fn the_head_of_a_line_stays_only_while_the_limiter_holds_it() {
    let origin = Origin::new();
    let mut first = sent(&origin, &TEN_A_SECOND, 0);
    assert_eq!([true, false].map(|is_head| first.stays_in_line(is_head)), [false, false]);

    let mut second = Call::new(&TEN_A_SECOND, Safety::Read, 0);
    let _ = origin.poll(&mut second, Tick(0));
    assert!(second.stays_in_line(true));

    let _ = origin.report(&mut first, 1, FAILED, Tick(0));
    assert_eq!([true, false].map(|is_head| first.stays_in_line(is_head)), [false, true]);
}

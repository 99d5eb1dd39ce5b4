//! The shared pause.

use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Failure, Millis, Origin, Policy, Reason, Safety, Tick,
};
use redrive_sim::{Scenario, Storm};

/// One call gets `status` with this `Retry-After` at `at`. Returns what it does next.
fn refuse(origin: &Origin, policy: &Policy, status: u16, hint: &str, at: Tick) -> Action {
    let mut call = Call::new(policy, Safety::Read, 1);
    let _ = call.poll(at);
    let outcome = policy.classify(Safety::Read, &Answer::new(status, &[("retry-after", hint)]));
    origin.report(&mut call, 1, outcome, at)
}

fn paused(hint: &str, at: Tick) -> Origin {
    let origin = Origin::new();
    let _ = refuse(&origin, &Policy::DEFAULT, 429, hint, at);
    origin
}

fn start(origin: &Origin, policy: &Policy, at: Tick) -> Action {
    origin.poll(&mut Call::new(policy, Safety::Once, 7), at)
}

/// For how long a new call is held.
fn held(origin: &Origin, at: Tick) -> u32 {
    match start(origin, &Policy::DEFAULT, at) {
        Action::Sleep(Millis(wait)) => wait,
        Action::Send { .. } => 0,
        ended => panic!("{ended:?}"),
    }
}

fn failure(action: Action) -> Failure {
    let Action::GiveUp(failure) = action else { panic!("{action:?}") };
    failure
}

#[test]
fn only_a_hint_on_a_429_or_503_holds_other_calls() {
    for (status, hint, holds) in
        [(429, "2", true), (503, "2", true), (500, "2", false), (429, "", false), (429, "0", false)]
    {
        let origin = Origin::new();
        let _ = refuse(&origin, &Policy::DEFAULT, status, hint, Tick(0));
        assert_eq!(held(&origin, Tick(0)) > 0, holds, "{status} with {hint:?}");
    }
}

#[test]
fn held_calls_resume_spread_out_and_use_up_no_retry() {
    let origin = paused("10", Tick(0));
    let resume = |seed| {
        let mut call = Call::new(&Policy::DEFAULT.retries(0), Safety::Once, seed);
        let Action::Sleep(wait) = origin.poll(&mut call, Tick(9000)) else { panic!() };
        (9000 + wait.0, call)
    };
    let mut in_each_tenth = [0; 10];
    for (at, mut call) in (0..1000).map(resume).collect::<Vec<_>>() {
        in_each_tenth[((at - 10_000) as usize / 100).min(9)] += 1;
        assert!(matches!(origin.poll(&mut call, Tick(at)), Action::Send { attempt: 1, .. }));
    }
    assert!(in_each_tenth.iter().all(|calls| (60..=140).contains(calls)), "{in_each_tenth:?}");
}

#[test]
fn a_huge_hint_ends_its_own_call_and_holds_the_others_for_a_minute() {
    let origin = Origin::new();
    let own = failure(refuse(&origin, &Policy::DEFAULT, 503, "86400", Tick(0)));
    assert_eq!(
        (own.reason(), own.hint()),
        (Reason::HintTooLong, Some(Duration::from_secs(86_400)))
    );
    assert!((60_000..=66_000).contains(&held(&origin, Tick(0))));
    assert_eq!(held(&origin, Tick(60_000)), 0);
}

#[test]
fn a_call_that_cannot_wait_gives_up_at_once_with_the_hint() {
    let (origin, limit) = (paused("30", Tick(0)), Duration::from_secs(5));
    for (policy, reason) in [
        (Policy::DEFAULT.deadline(limit), Reason::Deadline),
        (Policy::DEFAULT.max_hint(limit), Reason::HintTooLong),
    ] {
        let told = failure(start(&origin, &policy, Tick(10_000)));
        assert_eq!((told.reason(), told.hint()), (reason, Some(Duration::from_secs(20))));
        assert_eq!((told.attempts(), told.effect()), (0, Effect::NotApplied));
    }
}

#[test]
fn the_spread_never_costs_a_call_its_deadline() {
    let (origin, policy) =
        (paused("30", Tick(0)), Policy::DEFAULT.deadline(Duration::from_millis(30_010)));
    for seed in 0..100 {
        let action = origin.poll(&mut Call::new(&policy, Safety::Read, seed), Tick(0));
        assert!(matches!(action, Action::Sleep(Millis(30_000..30_010))), "{action:?}");
    }
}

#[test]
fn a_shorter_hint_does_not_cut_a_pause() {
    let origin = paused("10", Tick(0));
    let _ = refuse(&origin, &Policy::DEFAULT, 429, "1", Tick(100));
    assert!(held(&origin, Tick(5000)) >= 5000);
}

#[test]
fn a_call_sits_out_at_most_three_pauses_in_a_row() {
    let origin = Origin::new();
    let (mut call, mut now, mut pauses) =
        (Call::new(&Policy::DEFAULT, Safety::Read, 1), Tick(0), 0);
    for _ in 0..10 {
        let _ = refuse(&origin, &Policy::DEFAULT, 429, "1", now);
        let Action::Sleep(wait) = origin.poll(&mut call, now) else { break };
        (now, pauses) = (now.after(wait), pauses + 1);
    }
    assert_eq!((pauses, call.attempts()), (3, 1));
}

#[test]
fn a_policy_without_the_pause_neither_starts_nor_obeys_one() {
    for policy in [Policy::DEFAULT.shared_pause(false), Policy::FRONTMAIL] {
        let origin = Origin::new();
        let _ = refuse(&origin, &policy, 429, "5", Tick(0));
        assert_eq!(held(&origin, Tick(0)), 0);
        assert!(matches!(start(&paused("5", Tick(0)), &policy, Tick(0)), Action::Send { .. }));
    }
}

#[test]
fn a_pause_runs_across_the_wrap_of_the_clock_and_does_not_come_back() {
    for at in [u32::MAX - 500, 0u32.wrapping_sub(2000), 1 << 31].map(Tick) {
        let origin = paused("2", at);
        assert!((1000..=1210).contains(&held(&origin, at.after(Millis(1000)))));
        assert_eq!(held(&origin, at.after(Millis(2001))), 0);
        assert_eq!(held(&origin, at.after(Millis(1000))), 0, "the same reading, 49 days on");
    }
}

#[test]
fn a_thread_whose_clock_lags_is_held_too() {
    assert!(held(&paused("60", Tick(1000)), Tick(990)) >= 60_000);
}

#[test]
fn nothing_is_hedged_during_a_pause() {
    let (origin, mut call) = (paused("2", Tick(0)), Call::new(&Policy::DEFAULT, Safety::Read, 1));
    let _ = call.poll(Tick(0));
    assert_eq!([1000, 2000].map(|now| origin.hedge(&call, Tick(now))), [false, true]);
}

#[test]
fn a_batch_gets_through_a_quota_with_a_tenth_of_the_failures() {
    let run = |policy| Storm::new(Scenario::named("quota").unwrap()).run(&policy).unwrap();
    let (with, without) = (run(Policy::DEFAULT), run(Policy::DEFAULT.shared_pause(false)));
    assert!(with.failed * 10 < without.failed, "{with}\n{without}");
}

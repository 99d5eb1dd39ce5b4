//! A hint that holds back the client's other calls.

use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Failure, Millis, Origin, Outcome, Policy, Reason, Safety, Tick,
};
use redrive_sim::{Reply, Request, Scenario, Storm, for_seeds};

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

/// `count` calls that were sent at `sent` succeed at `at`.
fn answer(origin: &Origin, count: u32, sent: u32, at: u32) {
    for seed in 0..count {
        let mut call = Call::new(&Policy::DEFAULT, Safety::Read, seed);
        let _ = call.poll(Tick(sent));
        let _ = origin.report(&mut call, 1, Outcome::SUCCESS, Tick(at));
    }
}

fn named(name: &str) -> Scenario {
    Scenario::named(name).unwrap()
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
        assert_eq!(held(&origin, at.after(Millis(1 << 31))), 0);
        assert_eq!(held(&origin, at.after(Millis(1000))), 0, "the same reading, 49 days on");
    }
}

#[test]
fn a_thread_whose_clock_lags_is_held_too() {
    assert!(held(&paused("60", Tick(1000)), Tick(990)) >= 60_000);
}

#[test]
fn nothing_is_hedged_until_the_held_calls_have_gone() {
    let (origin, mut call) = (paused("2", Tick(0)), Call::new(&Policy::DEFAULT, Safety::Read, 1));
    let _ = call.poll(Tick(0));
    assert_eq!(
        [1000, 2100, 12_100].map(|now| origin.hedge(&call, Tick(now))),
        [false, false, true]
    );
}

#[test]
fn a_batch_gets_through_a_quota_with_a_tenth_of_the_failures() {
    let run = |policy| Storm::new(named("quota")).run(&policy).unwrap();
    let (with, without) = (run(Policy::DEFAULT), run(Policy::DEFAULT.shared_pause(false)));
    assert!(with.failed * 10 < without.failed, "{with}\n{without}");
}

#[test]
fn a_server_that_has_been_answering_must_refuse_everything_for_a_second_to_start_a_pause() {
    for status in [429, 503] {
        let origin = Origin::new();
        answer(&origin, 1, 1, 20);
        let refuse_at = |at| {
            let own = refuse(&origin, &Policy::DEFAULT, status, "10", Tick(at));
            assert!(matches!(own, Action::Sleep(Millis(10_000..))), "its own hint: {own:?}");
            origin.pacing(Tick(at)).pause()
        };
        assert!((0..16).all(|_| refuse_at(100).is_zero()));
        assert_eq!(refuse_at(1100), Duration::from_secs(10));
    }
}

#[test]
fn held_calls_use_up_no_retry() {
    let batch = Scenario { rate: 100.0, length: 5.0, burst: 1, ..Scenario::DEFAULT };
    let storm = Storm::new(batch).server(|request| match (request.call, request.at.as_secs()) {
        (0, _) => Reply::status(429).retry_after(Duration::from_secs(10)),
        (_, 0..10) if request.at > Duration::ZERO => panic!("sent during the pause"),
        _ => Reply::status(200),
    });
    let report = storm.run(&Policy::DEFAULT.retries(0)).unwrap();
    assert_eq!((report.failed, report.sends), (1, report.calls));
}

#[test]
fn a_pause_is_ended_only_by_answers_to_later_requests() {
    let origin = paused("10", Tick(100));
    answer(&origin, 50, 90, 200);
    assert!(held(&origin, Tick(200)) > 9000);
    answer(&origin, 1, 110, 200);
    assert_eq!(held(&origin, Tick(200)), 0);
}

#[test]
fn a_rare_hinted_refusal_delays_only_its_own_call() {
    for (status, clients, timeout) in [(503, 1, 1.0), (503, 30, 30.0), (429, 1, 1.0)] {
        let scenario = Scenario { length: 60.0, timeout, ..named("shedding") };
        let rare = |request: &Request| {
            let refusal = Reply::status(status).retry_after(Duration::from_secs(10));
            let reply = if request.luck < 0.002 { refusal } else { Reply::status(200) };
            reply.after(Duration::from_millis(20))
        };
        let report = Storm::new(scenario).clients(clients).server(rare).run(&Policy::DEFAULT);
        assert!(report.unwrap().p99() < Duration::from_millis(50), "{status}");
    }
}

#[test]
fn a_server_that_sheds_some_requests_with_a_hint_loses_no_calls_to_the_pause() {
    for_seeds(2, |seed| {
        for (flaky, clients) in [(0.01, 1), (0.01, 100), (0.1, 10), (0.2, 1)] {
            let scenario = Scenario { flaky, length: 60.0, ..named("shedding") };
            let report = Storm::new(scenario).clients(clients).seed(seed).run(&Policy::DEFAULT);
            assert!(report.unwrap().failed_percent() < 0.1, "{flaky}, {clients} clients");
        }
    });
}

#[test]
fn held_calls_do_not_swamp_a_server_that_has_come_back() {
    for_seeds(2, |seed| {
        for (rate, retry_after, timeout, clients, most_percent) in [
            (280.0, 1.0, 1.0, 1, 5.0),
            (280.0, 5.0, 1.0, 1, 5.0),
            (280.0, 5.0, 1.0, 100, 5.0),
            (200.0, 30.0, 1.0, 1, 0.1),
            (200.0, 30.0, 10.0, 10, 0.1),
        ] {
            let scenario =
                Scenario { rate, retry_after, timeout, length: 100.0, ..named("restart") };
            let report =
                Storm::new(scenario).clients(clients).seed(seed).run(&Policy::DEFAULT).unwrap();
            assert!(report.failed_percent() < most_percent, "{scenario:?}: {report}");
        }
    });
}

#[test]
fn a_server_that_comes_back_slower_or_late_gets_its_full_load_again() {
    for (silent_until, latency_ms) in [(0, 500), (100, 20)] {
        let server = |request: &Request| match request.at.as_secs() {
            0..5 => Reply::status(200).after(Duration::from_millis(20)),
            5..7 => Reply::status(503).retry_after(Duration::from_secs(2)),
            second if second < silent_until => Reply::DROPPED,
            _ => Reply::status(200).after(Duration::from_millis(latency_ms)),
        };
        let scenario = Scenario { rate: 30.0, length: 150.0, ..Scenario::DEFAULT };
        let report = Storm::new(scenario).server(server).run(&Policy::DEFAULT).unwrap();
        let served: u64 = report.timeline.iter().map(|slice| slice.successes).sum();
        assert!(report.calls - report.failed - served < 30, "calls are still held: {report}");
    }
}

#[test]
fn a_batch_that_is_refused_twice_is_not_kept_waiting_long() {
    let batch = Scenario { rate: 0.0, burst: 200, timeout: 30.0, ..Scenario::DEFAULT };
    let twice = |request: &Request| match request.attempt {
        1 | 2 => Reply::status(429).retry_after(Duration::from_secs(1)),
        _ => Reply::status(200),
    };
    let server = |request: &Request| twice(request).after(Duration::from_millis(20));
    let report = Storm::new(batch).server(server).run(&Policy::DEFAULT).unwrap();
    assert!(report.failed == 0 && report.p99() < Duration::from_secs(10), "{report}");
}

#[test]
fn a_hint_holds_other_calls_only_with_a_status_that_speaks_of_load() {
    let holds = |status| {
        let (origin, mut call) = (Origin::new(), Call::new(&Policy::DEFAULT, Safety::Read, 7));
        let answer = redrive::Answer::new(status, &[("retry-after", "30")]);
        let _ = origin.poll(&mut call, Tick(0));
        let _ =
            origin.report(&mut call, 1, Policy::DEFAULT.classify(Safety::Read, &answer), Tick(0));
        !origin.pacing(Tick(0)).pause().is_zero()
    };
    assert_eq!([429, 503, 529, 500, 502].map(holds), [true, true, true, false, false]);
}

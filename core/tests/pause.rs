//! The shared pause.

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
fn held_calls_resume_spread_out_and_use_up_no_retry() {
    let origin = paused("10", Tick(0));
    let resume = |seed| {
        let mut call = Call::new(&Policy::DEFAULT.retries(0), Safety::Once, seed);
        let Action::Sleep(wait) = origin.poll(&mut call, Tick(9000)) else { panic!() };
        (9000 + wait.0, call)
    };
    let mut in_each_tenth = [0; 10];
    let mut calls: Vec<_> = (0..1000).map(resume).collect();
    calls.sort_by_key(|(at, _)| *at);
    for (at, mut call) in calls {
        in_each_tenth[((at - 10_000) as usize / 100).min(9)] += 1;
        assert!(matches!(origin.poll(&mut call, Tick(at)), Action::Send { attempt: 1, .. }));
        assert_eq!(origin.report(&mut call, 1, Outcome::SUCCESS, Tick(at)), Action::Done);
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
fn nothing_is_hedged_until_the_held_calls_have_gone() {
    let (origin, mut call) = (paused("2", Tick(0)), Call::new(&Policy::DEFAULT, Safety::Read, 1));
    let _ = call.poll(Tick(0));
    assert_eq!([1000, 2100, 3200].map(|now| origin.hedge(&call, Tick(now))), [false, false, true]);
}

#[test]
fn a_batch_gets_through_a_quota_with_a_tenth_of_the_failures() {
    let run = |policy| Storm::new(named("quota")).run(&policy).unwrap();
    let (with, without) = (run(Policy::DEFAULT), run(Policy::DEFAULT.shared_pause(false)));
    assert!(with.failed * 10 < without.failed, "{with}\n{without}");
}

#[test]
fn a_server_that_has_been_answering_must_refuse_several_calls_to_start_a_pause() {
    for (answers, status, needed) in [(7, 503, 1), (7, 429, 1), (100, 429, 3), (100, 503, 17)] {
        let origin = Origin::new();
        answer(&origin, answers, 1, 20);
        let pauses = |_: &u32| {
            let own = refuse(&origin, &Policy::DEFAULT, status, "10", Tick(100));
            assert!(matches!(own, Action::Sleep(Millis(10_000..))), "its own hint: {own:?}");
            held(&origin, Tick(100)) > 0
        };
        assert_eq!((1..100).find(pauses), Some(needed), "{status} after {answers} answers");
    }
}

#[test]
fn a_pause_is_ended_only_by_answers_to_later_requests() {
    let origin = paused("10", Tick(100));
    answer(&origin, 50, 90, 200);
    answer(&origin, 7, 110, 200);
    assert!(held(&origin, Tick(200)) > 9000);
    answer(&origin, 1, 110, 200);
    assert_eq!(held(&origin, Tick(200)), 0);
}

#[test]
fn a_call_that_gets_no_turn_is_sent_in_time_all_the_same() {
    let hurried = Policy::DEFAULT.deadline(Duration::from_secs(10));
    for (policy, latest) in [(Policy::DEFAULT, 60_000), (hurried, 8000)] {
        let batch = Scenario { rate: 500.0, length: 1.0, burst: 1, ..Scenario::DEFAULT };
        let mut last_first_attempt = 0;
        let storm = Storm::new(batch).server(|request| {
            if request.attempt == 1 {
                last_first_attempt = request.at.as_millis();
            }
            match (request.call, request.attempt) {
                (0, 1) => Reply::status(503).retry_after(Duration::from_secs(2)),
                _ => Reply::DROPPED,
            }
        });
        let report = storm.run(&policy.retries(0)).unwrap();
        assert_eq!(report.sends, report.calls);
        assert!((latest..=latest + 1000).contains(&last_first_attempt), "{last_first_attempt}");
    }
}

/// When calls that come ten a second after a pause get a turn. Each may take 2 s, and either times
/// out or is never heard of again.
fn turns_without_answers(times_out: bool) -> Vec<u32> {
    let policy = Policy::DEFAULT.attempt_timeout(Duration::from_secs(2));
    let origin = Origin::new();
    let _ = refuse(&origin, &policy, 429, "1", Tick(0));
    let mut sent: Vec<(u32, Call)> = Vec::new();
    for now in (0..20_000).step_by(100) {
        for (_, call) in sent.iter_mut().filter(|(at, _)| times_out && at + 2000 == now) {
            let _ = origin.report(call, 1, Outcome::UNCLASSIFIED, Tick(now));
        }
        let mut call = Call::new(&policy, Safety::Once, now);
        if let Action::Send { .. } = origin.poll(&mut call, Tick(now)) {
            sent.push((now, call));
        }
    }
    sent.into_iter().map(|(at, _)| at).collect()
}

#[test]
fn when_no_turn_comes_back_one_attempt_goes_each_second() {
    let first_turns = [1000, 1100, 1200].into_iter();
    let expected: Vec<_> = first_turns.chain((2200..20_000).step_by(1000)).collect();
    assert_eq!(turns_without_answers(false), expected);
}

#[test]
fn timeouts_put_off_the_next_attempt_by_up_to_nine_seconds() {
    // Four timeouts add 8 s to the second, and the next two add 4 s.
    let expected = [1000, 1100, 1200, 2200, 11_200, 12_200, 17_200, 18_200];
    assert_eq!(turns_without_answers(true), expected);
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
            (280.0, 5.0, 1.0, 1, 0.5),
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

//! The retry budget: what it holds back, and what it must not.

use std::ops::Range;
use std::time::Duration;

use redrive::{
    Action, Answer, Budget, Call, Effect, Millis, Origin, Outcome, Policy, Reason, Safety, Tick,
};
use redrive_sim::{Reply, Report, Request, Scenario, Storm, for_seeds};

const FAILED: Outcome = Outcome::transient(Effect::Unknown);
/// The budget alone.
const UNPACED: Policy = Policy::DEFAULT.shared_pause(false);
const CALM: Scenario = Scenario { timeout: 1.0, ..Scenario::DEFAULT };
const NO_ARRIVALS: Scenario = Scenario { rate: 0.0, timeout: 30.0, ..CALM };

fn named(name: &str) -> Scenario {
    Scenario::named(name).unwrap()
}

fn run(storm: Storm<'_>) -> Report {
    storm.run(&Policy::DEFAULT).unwrap()
}

/// Fails three requests in ten.
fn flaky(request: &Request, latency_ms: u64) -> Reply {
    Reply::status(if request.luck < 0.3 { 503 } else { 200 })
        .after(Duration::from_millis(latency_ms))
}

fn is_send(action: Action) -> bool {
    matches!(action, Action::Send { .. })
}

/// A call whose first attempt, made at `at`, ended as `outcome` 20 ms later.
fn ended(origin: &Origin, policy: &Policy, outcome: Outcome, at: Tick) -> Call {
    let mut call = Call::new(policy, Safety::Read, at.0);
    assert!(is_send(origin.poll(&mut call, at)));
    let _ = origin.report(&mut call, 1, outcome, at.after(Millis(20)));
    call
}

/// How many of 100 calls that fail together at `at` get their first retry.
fn retries_granted(origin: &Origin, policy: &Policy, at: Tick) -> usize {
    let calls = (0..100).map(|n| ended(origin, policy, FAILED, at.after(Millis(n))));
    let mut calls: Vec<Call> = calls.collect();
    calls
        .iter_mut()
        .map(|call| origin.poll(call, at.after(Millis(500))))
        .filter(|a| is_send(*a))
        .count()
}

fn spent() -> Origin {
    let origin = Origin::new();
    retries_granted(&origin, &UNPACED, Tick(0));
    origin
}

#[test]
fn calls_that_fail_together_share_ten_retries_wherever_the_clock_starts() {
    for start in [0, 1, 1 << 31, u32::MAX - 30_000, u32::MAX - 200, u32::MAX] {
        assert_eq!(retries_granted(&Origin::new(), &UNPACED, Tick(start)), 10, "{start}");
    }
}

#[test]
fn a_policy_without_the_budget_neither_draws_on_it_nor_is_held_by_it() {
    let origin = Origin::new();
    assert_eq!(retries_granted(&origin, &Policy::DEFAULT.budget(false), Tick(0)), 100);
    assert_eq!(retries_granted(&origin, &UNPACED, Tick(600)), 10);
    assert_eq!(retries_granted(&origin, &Policy::FRONTMAIL, Tick(1200)), 100);
}

#[test]
fn a_skipped_retry_keeps_the_later_chances() {
    let origin = spent();
    let mut call = ended(&origin, &UNPACED, FAILED, Tick(600));
    let Action::Sleep(wait) = origin.poll(&mut call, Tick(950)) else { panic!("not skipped") };
    assert!((300..=600).contains(&wait.0), "the backoff goes on growing, but is {wait}");

    ended(&origin, &UNPACED, Outcome::SUCCESS, Tick(1000));
    let action = origin.poll(&mut call, Tick(950).after(wait));
    assert!(matches!(action, Action::Send { attempt: 2, .. }), "{action:?}");
}

#[test]
fn a_skipped_retry_waits_as_long_as_the_last_hint() {
    let (origin, hinted) = (Origin::new(), FAILED.with_hint(Duration::from_secs(5)));
    let calls: Vec<_> = (0..20).map(|n| ended(&origin, &UNPACED, hinted, Tick(n))).collect();
    let actions: Vec<_> =
        calls.into_iter().map(|mut call| origin.poll(&mut call, Tick(7000))).collect();
    assert!(actions[..10].iter().all(|action| is_send(*action)));
    assert!(matches!(actions[19], Action::Sleep(Millis(5000..=5500))), "{:?}", actions[19]);
}

#[test]
fn a_skip_that_leaves_no_chance_gives_up_as_overloaded() {
    let last_retry = UNPACED.retries(1);
    for policy in [last_retry, UNPACED.deadline(Duration::from_millis(500))] {
        let origin = spent();
        let mut call = ended(&origin, &policy, FAILED, Tick(600));
        let Action::GiveUp(failure) = origin.poll(&mut call, Tick(950)) else { panic!() };
        let told = (failure.reason(), failure.attempts(), failure.effect());
        assert_eq!(told, (Reason::Overloaded, 1, Effect::Unknown));
    }
}

#[test]
fn a_404_earns_retries_and_a_repeated_report_does_not() {
    let origin = spent();
    let missing = UNPACED.classify(Safety::Read, &Answer::new(404, &[("", ""); 0]));
    let mut call = ended(&origin, &UNPACED, missing, Tick(600));
    ended(&origin, &UNPACED, missing, Tick(600));
    for _ in 0..10 {
        let _ = origin.report(&mut call, 1, Outcome::SUCCESS, Tick(620));
    }
    assert_eq!(retries_granted(&origin, &UNPACED, Tick(700)), 3);
}

#[test]
fn fresh_credentials_are_tried_on_a_spent_budget() {
    let origin = spent();
    let expired = UNPACED.classify(Safety::Read, &Answer::new(401, &[("", ""); 0]));
    let mut call = Call::new(&UNPACED, Safety::Read, 1).refreshable();
    assert!(is_send(origin.poll(&mut call, Tick(600))));
    let _ = origin.report(&mut call, 1, expired, Tick(620));
    retries_granted(&origin, &UNPACED, Tick(620));
    assert!(is_send(origin.poll(&mut call, Tick(1120))) && call.needs_refresh());
}

#[test]
fn a_resumed_call_gets_one_attempt_free_and_pays_for_the_next() {
    let saved = ended(&Origin::new(), &UNPACED, FAILED, Tick(0));
    let saved = saved.snapshot(None, Tick(1000), None);
    let (origin, mut call) = (spent(), saved.resume(&UNPACED, None));
    assert!(is_send(origin.poll(&mut call, Tick(600))));
    let _ = origin.report(&mut call, 2, FAILED, Tick(620));
    assert!(matches!(origin.poll(&mut call, Tick(1250)), Action::Sleep(_)));
}

#[test]
fn an_attempt_that_times_out_in_poll_pays_for_its_retry() {
    let origin = Origin::new();
    let mut calls: Vec<_> = (0..50).map(|n| Call::new(&UNPACED, Safety::Read, n)).collect();
    let mut sent_at = |now| {
        calls.iter_mut().map(|call| origin.poll(call, Tick(now))).filter(|a| is_send(*a)).count()
    };
    assert_eq!([sent_at(0), sent_at(30_000), sent_at(70_000)], [50, 0, 1]);
}

#[test]
fn time_earns_nothing_but_one_probe_after_a_quiet() {
    for idle_ms in [120_000u64, 30 * 86_400_000, 200 * 86_400_000] {
        assert_eq!(retries_granted(&spent(), &UNPACED, Tick(idle_ms as u32)), 0);
        let origin = spent();
        let mut calls = [1, 2].map(|n| ended(&origin, &UNPACED, FAILED, Tick(600 + n)));
        let later = Tick(3000);
        assert_eq!(calls.each_mut().map(|call| is_send(origin.poll(call, later))), [true, false]);
    }
}

#[test]
fn a_clock_read_slightly_out_of_order_earns_nothing() {
    let origin = spent();
    assert_eq!(retries_granted(&origin, &UNPACED, Tick(1000)), 0);
    assert_eq!(retries_granted(&origin, &UNPACED, Tick(990)), 0);
}

#[test]
fn threads_cannot_spend_one_retry_twice() {
    let origin = Origin::new();
    let granted: usize = std::thread::scope(|scope| {
        let race = || retries_granted(&origin, &UNPACED, Tick(5));
        [(); 8].map(|()| scope.spawn(race)).into_iter().map(|t| t.join().unwrap()).sum()
    });
    assert_eq!(granted, 10);
}

#[test]
fn a_flaky_server_costs_no_more_calls_than_with_unlimited_retries() {
    for (flaky, rate, clients) in [(0.3, 200.0, 1), (0.5, 200.0, 30), (0.6, 50.0, 1), (0.4, 2.0, 1)]
    {
        let scenario = Scenario { flaky, rate, length: 40_000.0 / rate, ..CALM };
        let report = run(Storm::new(scenario).clients(clients));
        let unlimited = 100.0 * f64::powi(flaky, 7);
        assert!(report.failed_percent() < unlimited * 1.3 + 0.05, "{flaky}: {report}");
    }
}

#[test]
fn a_server_that_fails_most_requests_at_random_is_not_taken_for_one_that_is_down() {
    let report = run(Storm::new(named("flaky80")));
    assert!(report.failed_percent() < 75.0, "no retries would lose 80%: {report}");
}

#[test]
fn a_blip_loses_no_call_and_adds_little_load() {
    for (down_for, silent) in [(1.0, false), (3.0, false), (3.0, true), (8.0, false)] {
        let blip = Scenario { length: 40.0, fault: (5.0, 5.0 + down_for), silent, ..CALM };
        let report = run(Storm::new(blip));
        assert!(report.failed == 0 && report.fault_load().unwrap() < 1.1, "{report}");
    }
}

#[test]
fn an_outage_gets_hardly_more_load_than_first_attempts() {
    for (clients, retry_after, most) in [(1, 0.0, 1.01), (100, 0.0, 1.15), (1, 1.0, 1.1)] {
        let report = run(Storm::new(Scenario { retry_after, ..named("outage") }).clients(clients));
        assert!(report.failed_percent() < 40.0 && report.fault_load().unwrap() < most, "{report}");
    }
}

#[test]
fn a_server_near_its_capacity_recovers_where_plain_backoff_keeps_it_down() {
    let base = Scenario { length: 80.0, ..named("metastable") };
    let last_successes =
        |report: &Report| report.timeline[70..].iter().map(|s| s.successes).sum::<u64>();
    for_seeds(2, |seed| {
        for (scenario, clients) in [
            (base, 1),
            (base, 100),
            (Scenario { timeout: 0.5, ..base }, 10),
            (Scenario { timeout: 3.0, rate: 250.0, ..base }, 30),
            (Scenario { silent: false, ..base }, 3),
        ] {
            let report = run(Storm::new(scenario).clients(clients).seed(seed));
            let in_fault = scenario.rate * 10.0;
            assert!((report.failed as f64) < in_fault * 0.5, "{scenario:?}: {report}");
            assert!(last_successes(&report) as f64 > scenario.rate * 7.0, "{report}");
        }
    });
    let plain = Storm::new(base).run(&Policy::DEFAULT.budget(false)).unwrap();
    assert_eq!(last_successes(&plain), 0);
}

#[test]
fn hinted_retries_that_come_back_together_do_not_keep_a_server_down() {
    let storm = Storm::new(Scenario { length: 80.0, ..named("restart") }).clients(10);
    let report = storm.run(&Policy::DEFAULT.shared_pause(false)).unwrap();
    assert!(report.failed_percent() < 13.0, "the fault lasts 12.5% of the time: {report}");
}

#[test]
fn a_queue_that_stays_inside_the_timeout_loses_no_call() {
    assert_eq!(run(Storm::new(Scenario { length: 80.0, ..named("backlog") })).failed, 0);
}

#[test]
fn retries_do_not_tip_a_flaky_server_over_its_capacity() {
    let scenario = Scenario { flaky: 0.3, rate: 250.0, capacity: 300.0, ..CALM };
    let report = run(Storm::new(scenario));
    assert!(report.failed_percent() < 20.0, "no retries at all would lose 30%: {report}");
}

#[test]
fn a_client_that_mixes_fast_and_slow_endpoints_is_not_starved() {
    for (rate, one_in) in [(200.0, 2), (200.0, 20), (1.0, 3)] {
        let scenario = Scenario { rate, length: 10_000.0 / rate, timeout: 10.0, ..CALM };
        let mixed = |r: &Request| flaky(r, if r.call.is_multiple_of(one_in) { 5000 } else { 10 });
        let report = run(Storm::new(scenario).server(mixed));
        assert!(report.failed_percent() < 1.0, "{report}");
    }
}

#[test]
fn a_server_that_is_slower_for_good_gets_retries_again_within_half_a_minute() {
    let retries_in = |report: &Report, seconds: Range<usize>| {
        let sends: u64 = report.timeline[seconds.clone()].iter().map(|slice| slice.sends).sum();
        sends as f64 / seconds.len() as f64 - CALM.rate
    };
    let slower = |r: &Request| flaky(r, if r.at.as_secs() < 20 { 20 } else { 600 });
    let report = run(Storm::new(CALM).server(slower));
    assert!(retries_in(&report, 22..27) < 20.0, "at first it looks like a queue");
    assert!(retries_in(&report, 50..120) > 75.0 && report.failed_percent() < 1.0, "{report}");
}

#[test]
fn a_loop_with_tiny_waits_is_held_back_even_when_alone() {
    let down = Scenario { workers: 1, length: 60.0, flaky: 1.0, ..NO_ARRIVALS };
    let report = Storm::new(down).run(&Policy::DEFAULT.base_delay(Duration::from_millis(1)));
    // Unchecked, it would send about 35 a second.
    let sends = report.unwrap().sends;
    assert!(sends < 60 * 9, "{sends}");
}

#[test]
fn a_batch_whose_calls_all_get_429s_succeeds() {
    for (burst, refusals) in [(2000, 1), (200, 2), (200, 4), (500, 2), (2000, 2)] {
        for hint in [None, Some(1), Some(if burst > 1000 { 10 } else { 30 })] {
            let throttle = |request: &Request| {
                let reply = Reply::status(if request.attempt <= refusals { 429 } else { 200 });
                let hinted = hint.filter(|_| request.attempt <= 2).map(Duration::from_secs);
                hinted.map_or(reply, |hint| reply.retry_after(hint)).after(Duration::from_millis(2))
            };
            let report = run(Storm::new(Scenario { burst, ..NO_ARRIVALS }).server(throttle));
            assert_eq!(report.failed, 0, "{burst} calls, {refusals} 429s, hint {hint:?}");
        }
    }
}

#[test]
fn a_batch_whose_calls_all_get_429s_succeeds_if_they_start_in_turn_or_follow_answers() {
    for (rate, refusals, answered) in [(200.0, 4, 0), (200.0, 2, 10), (2000.0, 3, 10)] {
        for hint in [0, 1, 10].map(Duration::from_secs) {
            let throttle = |request: &Request| match request.attempt {
                attempt if request.call < answered || attempt > refusals => Reply::status(200),
                1 | 2 => Reply::status(429).retry_after(hint),
                _ => Reply::status(429),
            };
            let batch = Storm::new(Scenario { rate, length: 1.0, ..NO_ARRIVALS });
            let report = run(batch.server(|r| throttle(r).after(Duration::from_millis(2))));
            assert_eq!(report.failed, 0, "{rate} calls, {refusals} 429s, hint {hint:?}");
        }
    }
}

#[test]
fn a_limit_that_never_lifts_gets_hardly_more_than_first_attempts() {
    let batch = Storm::new(Scenario { burst: 2000, ..NO_ARRIVALS });
    let report = run(batch.server(|_| Reply::status(429).after(Duration::from_millis(2))));
    assert!(report.sends_per_call() < 1.05, "{report}");
}

#[test]
fn a_batch_pays_for_its_failures_with_its_successes() {
    let batch = Scenario { burst: 2000, latency: 0.5, flaky: 0.3, ..NO_ARRIVALS };
    let report = run(Storm::new(batch));
    assert!(report.failed <= 3, "{report}");
}

#[test]
fn a_batch_that_meets_a_blip_finds_out_when_it_is_over() {
    let report = run(Storm::new(Scenario { burst: 1000, fault: (0.0, 3.0), ..NO_ARRIVALS }));
    assert!(report.failed == 0 && report.fault_load().unwrap() < 1.05, "{report}");
}

#[test]
fn hedges_stay_near_one_in_twenty_when_every_request_is_slow() {
    let (origin, mut hedges) = (Origin::new(), 0);
    for n in 0..2000 {
        let mut call = Call::new(&Policy::DEFAULT, Safety::Read, n);
        assert!(is_send(origin.poll(&mut call, Tick(n * 1000))));
        hedges += u32::from(origin.hedge(&call, Tick(n * 1000 + 100)));
        let _ = origin.report(&mut call, 1, Outcome::SUCCESS, Tick(n * 1000 + 900));
    }
    assert!((100..=106).contains(&hedges), "{hedges}");
}

#[test]
fn only_a_read_in_flight_is_hedged_and_not_on_a_spent_budget() {
    let hedged = |origin: &Origin, safety| {
        let mut call = Call::new(&Policy::DEFAULT, safety, 1);
        assert!(!origin.hedge(&call, Tick(600)) && is_send(origin.poll(&mut call, Tick(600))));
        origin.hedge(&call, Tick(700))
    };
    let all = [Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once];
    assert_eq!(all.map(|safety| hedged(&Origin::new(), safety)), [true, false, false, false]);
    assert!(!hedged(&spent(), Safety::Read));

    let mut streamed = Call::new(&Policy::DEFAULT, Safety::Read, 1).not_replayable();
    assert!(is_send(streamed.poll(Tick(0))) && !Origin::new().hedge(&streamed, Tick(100)));
}

#[test]
fn a_lone_call_gets_every_attempt_however_short_its_waits() {
    let (timeout, wait) = (Duration::from_millis(300), Duration::from_millis(20));
    let policy = Policy::DEFAULT.retries(20).attempt_timeout(timeout).max_delay(wait);
    for latency in [1, 200] {
        let (origin, mut call, mut now) =
            (Origin::new(), Call::new(&policy, Safety::Read, 7), Tick(5));
        let mut action = origin.poll(&mut call, now);
        let failure = loop {
            action = match action {
                Action::Send { attempt, .. } => {
                    now = now.after(Millis(latency));
                    origin.report(&mut call, attempt, FAILED, now)
                }
                Action::Sleep(wait) => {
                    now = now.after(wait);
                    origin.poll(&mut call, now)
                }
                Action::GiveUp(failure) => break failure,
                Action::Done => unreachable!("every attempt fails"),
            }
        };
        assert_eq!((failure.attempts(), failure.reason()), (21, Reason::AttemptsExhausted));
    }
}

#[test]
fn calls_that_resume_in_flight_are_not_taken_for_a_stall() {
    let mut call = Call::new(&Policy::DEFAULT, Safety::Read, 7);
    assert!(is_send(call.poll(Tick(0))));
    let (snapshot, origin) = (call.snapshot(None, Tick(0), None), Origin::new());
    let resume = |_| {
        let mut call = snapshot.resume(&Policy::DEFAULT, None);
        assert!(matches!(origin.poll(&mut call, Tick(50_000)), Action::Sleep(_)));
        call
    };
    let mut calls: Vec<Call> = (0..5).map(resume).collect();
    assert!(calls.iter_mut().all(|call| is_send(origin.poll(call, Tick(50_300)))));
}

#[test]
fn a_client_that_is_alone_goes_on_probing_after_refusals_but_not_after_timeouts() {
    let retries = |silent| {
        let down =
            Scenario { workers: 1, length: 3600.0, fault: (0.0, 1e6), silent, ..NO_ARRIVALS };
        let report = run(Storm::new(down));
        (report.sends - report.calls, report.calls)
    };
    let (after_refusals, calls) = retries(false);
    assert!(after_refusals >= calls, "{after_refusals} retries for {calls} calls");
    assert_eq!(retries(true).0, 1);
}

#[test]
fn a_retry_after_a_timeout_is_spread_in_proportion_to_the_policys_waits_and_timeout() {
    let quick = Policy::DEFAULT.base_delay(Duration::from_millis(3));
    let hurried = Policy::DEFAULT.attempt_timeout(Duration::from_millis(100));
    for (policy, widest) in [(Policy::DEFAULT, 33_300), (quick, 333), (hurried, 3500)] {
        let wait = |seed| {
            let (origin, mut call) = (Origin::new(), Call::new(&policy, Safety::Read, seed));
            assert!(is_send(origin.poll(&mut call, Tick(0))));
            let action = origin.report(&mut call, 1, FAILED, Tick(30_000));
            let Action::Sleep(Millis(wait)) = action else { panic!("{action:?}") };
            wait
        };
        let longest = (0..500).map(wait).max().unwrap();
        assert!((widest * 9 / 10..=widest).contains(&longest), "{longest}");
    }
}

#[test]
fn a_fleet_of_devices_loses_fewer_calls_to_a_hang_than_with_no_retries() {
    let devices = Scenario {
        rate: 66.7,
        length: 900.0,
        fault: (300.0, 420.0),
        capacity: 86.7,
        silent: true,
        ..NO_ARRIVALS
    };
    let failed = |policy| Storm::new(devices).clients(20_000).run(&policy).unwrap().failed;
    assert!(failed(Policy::DEFAULT) < failed(Policy::DEFAULT.retries(0)));
}

/// The attempts of one call under a budget alone, if each ends as `outcome` after `latency`.
fn attempts_alone(budget: &mut Budget, outcome: Outcome, latency: u32) -> u32 {
    let policy = Policy::DEFAULT.attempt_timeout(Duration::from_secs(1));
    let (mut call, mut now) = (Call::new(&policy, Safety::Read, 7), Tick(0));
    while let Action::Send { attempt, .. } = call.poll(now) {
        now = now.after(Millis(latency));
        if let Action::Sleep(wait) = budget.report(&mut call, attempt, outcome, now) {
            now = now.after(wait);
        }
    }
    call.attempts()
}

#[test]
fn a_budget_alone_ends_a_call_that_it_cannot_pay_for_and_lasts_through_deep_sleep() {
    let mut stored = Budget::new().to_bytes();
    let mut wake = |outcome, latency| {
        let mut budget = Budget::from_bytes(stored);
        let attempts = attempts_alone(&mut budget, outcome, latency);
        stored = budget.to_bytes();
        attempts
    };
    assert_eq!([(); 3].map(|()| wake(FAILED, 20)), [7, 5, 1]);
    assert_eq!([(); 2].map(|()| wake(Outcome::SUCCESS, 20)), [1, 1]);
    assert_eq!(wake(FAILED, 20), 4);
    assert_eq!([(); 2].map(|()| wake(FAILED, 1000)), [2, 1]);
    assert_eq!(Budget::from_bytes([0xff; 2]), Budget::new());
}

#[test]
fn only_a_response_from_a_working_server_earns_retries() {
    let earns = |outcome| {
        let mut budget = Budget::from_bytes([0, 0]);
        attempts_alone(&mut budget, outcome, 20);
        budget.retries() > 0
    };
    let status = |status| UNPACED.classify(Safety::Read, &Answer::new(status, &[("", ""); 0]));
    assert_eq!([304, 404, 408, 429, 500].map(status).map(earns), [true, true, false, false, false]);
    let grpc = |code| UNPACED.classify_grpc(code, &[("", ""); 0]);
    assert_eq!([5, 10, 2, 4, 13].map(grpc).map(earns), [true, true, false, false, false]);
}

#[test]
fn a_retry_that_is_answered_gets_its_cost_back() {
    let mut budget = Budget::from_bytes([20, 0]);
    let mut call = Call::new(&UNPACED, Safety::Read, 7);
    for (attempt, outcome) in [(1, FAILED), (2, Outcome::SUCCESS)] {
        assert!(is_send(call.poll(Tick(attempt * 1000))));
        let _ = budget.report(&mut call, attempt, outcome, Tick(attempt * 1000));
    }
    assert_eq!(budget.retries(), 3);

    let origin = spent();
    let mut call = ended(&origin, &UNPACED, FAILED, Tick(600));
    assert!(is_send(origin.poll(&mut call, Tick(3000))));
    let _ = origin.report(&mut call, 2, Outcome::SUCCESS, Tick(3020));
    assert_eq!(origin.pacing(Tick(3020)).credit(), 2);
}

#[test]
fn one_answer_refills_the_reserve_under_the_default_timeout_and_ten_under_one_that_was_set() {
    let is_retried = |policy: &Policy, answers| {
        let (mut budget, mut call) =
            (Budget::from_bytes([100, answers]), Call::new(policy, Safety::Read, 7));
        assert!(is_send(call.poll(Tick(0))));
        // An attempt that took seven eighths of its timeout counts as timed out.
        matches!(budget.report(&mut call, 1, FAILED, Tick(26_250)), Action::Sleep(_))
    };
    let set = UNPACED.attempt_timeout(Duration::from_secs(30));
    assert_eq!([0, 1].map(|answers| is_retried(&UNPACED, answers)), [false, true]);
    assert_eq!([9, 10].map(|answers| is_retried(&set, answers)), [false, true]);
}

#[test]
fn a_slow_answer_takes_back_the_retries_that_were_paid_in_advance() {
    let is_retried = |took: u32| {
        let (origin, policy) = (Origin::new(), UNPACED.attempt_timeout(Duration::from_secs(1)));
        ended(&origin, &policy, Outcome::SUCCESS, Tick(0));
        let mut other = Call::new(&policy, Safety::Read, 1);
        assert!(is_send(origin.poll(&mut other, Tick(1000))));
        let mut call = ended(&origin, &policy, FAILED, Tick(1000));
        let _ = origin.report(&mut other, 1, Outcome::SUCCESS, Tick(1000 + took));
        is_send(origin.poll(&mut call, Tick(1500)))
    };
    assert_eq!([30, 400].map(is_retried), [true, false]);
}

#[test]
fn a_throttled_retry_is_paid_for_unless_a_pacer_meters_it() {
    let origin = spent();
    let mut call = ended(&origin, &UNPACED, Outcome::THROTTLED, Tick(600));
    assert!(matches!(origin.poll(&mut call, Tick(950)), Action::Sleep(_)));
}

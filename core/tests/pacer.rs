//! The pacer: how fast it lets attempts out, and why it says that they wait.

use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Holdup, Lane, Millis, Origin, Outcome, Policy, Reason, Safety,
    Throttle, Tick,
};
use redrive_sim::{Reply, Report, Request, Scenario, Storm, for_seeds};

const SECOND: Duration = Duration::from_secs(1);
const FAILED: Outcome = Outcome::transient(Effect::Unknown);
const IDLE: Scenario = Scenario { rate: 0.0, timeout: 30.0, ..Scenario::DEFAULT };

/// A token bucket that refills at `rate` and refuses with a bare `status`.
fn bucket(rate: f64, depth: u32, quota_status: u16) -> Scenario {
    let window = f64::from(depth) / rate;
    Scenario { quota: depth, window, bucket: true, quota_status, latency: 0.002, ..IDLE }
}

fn served(report: &Report) -> u64 {
    report.timeline.iter().map(|slice| slice.successes).sum()
}

fn new(policy: &Policy) -> Call {
    Call::new(policy, Safety::Read, 7)
}

/// One call that is sent at `at` and ends at once as `outcome`.
fn met(lane: Lane<'_>, outcome: Outcome, at: u32) {
    let mut call = new(&Policy::DEFAULT);
    assert!(matches!(lane.poll(&mut call, Tick(at)), Action::Send { .. }), "held at {at}");
    let _ = lane.report(&mut call, 1, outcome, Tick(at));
}

/// Sleeps as the lane says from `at` on, and gives the first other action with its time.
fn wait_out(lane: Lane<'_>, call: &mut Call, mut at: u32) -> (Action, u32) {
    loop {
        match lane.poll(call, Tick(at)) {
            Action::Sleep(Millis(wait)) => at += wait,
            action => return (action, at),
        }
    }
}

fn quota(remaining: u32, reset: &str) -> Outcome {
    let remaining = remaining.to_string();
    let headers = [
        ("ratelimit-limit", "10"),
        ("ratelimit-remaining", &remaining),
        ("ratelimit-reset", reset),
    ];
    Policy::DEFAULT.classify(Safety::Read, &Answer::new(200, &headers))
}

#[test]
fn workers_find_an_unannounced_limit_and_lose_no_call() {
    for_seeds(2, |seed| {
        for (rate, depth, status) in [(50.0, 21, 429), (50.0, 21, 503), (500.0, 50, 429)] {
            let pool = Scenario { workers: 64, length: 40.0, ..bucket(rate, depth, status) };
            let report = Storm::new(pool).seed(seed).run(&Policy::DEFAULT).unwrap();
            assert!(report.failed == 0 && report.sends_per_call() < 1.3, "{report}");
            assert!(served(&report) as f64 > rate * 40.0 * 0.77, "{report}");
        }
    });
}

#[test]
fn a_brownout_costs_time_instead_of_calls() {
    let server = Scenario {
        capacity: 200.0,
        fault: (20.0, 50.0),
        failing: 0.0,
        brownout: 0.75,
        latency: 0.0,
        ..IDLE
    };
    let storm = Storm::new(Scenario { rate: 100.0, timeout: 2.0, ..server });
    let report = storm.run(&Policy::DEFAULT).unwrap();
    assert!(report.failed == 0 && report.sends_per_call() < 1.1, "{report}");
}

#[test]
fn a_busy_client_is_back_to_its_rate_soon_after_a_blip_even_if_some_requests_still_fail() {
    for still_failing in [0.0, 0.05, 0.3] {
        let server = |request: &Request| {
            let fails =
                (5000..5200).contains(&request.at.as_millis()) || request.luck < still_failing;
            Reply::status(if fails { 503 } else { 200 }).after(Duration::from_millis(10))
        };
        let storm = Storm::new(Scenario { rate: 1000.0, length: 20.0, ..IDLE }).server(server);
        let report = storm.run(&Policy::DEFAULT).unwrap();
        assert!(report.timeline[15].successes > 900 && report.failed < 20, "{report}");
    }
}

#[test]
fn no_call_fails_unsent_because_the_server_is_down() {
    let hurried = Policy::DEFAULT.deadline(5 * SECOND);
    for policy in [Policy::DEFAULT, hurried, Policy::DEFAULT.no_deadline()] {
        let down = Scenario { rate: 50.0, length: 40.0, ..IDLE };
        let mut first_attempts = 0;
        let storm = Storm::new(down).server(|request| {
            first_attempts += u64::from(request.attempt == 1);
            Reply::REFUSED
        });
        let report = storm.run(&policy).unwrap();
        assert_eq!(first_attempts, report.calls);
        assert!(report.p99() < 30 * SECOND, "{report}");
    }
}

#[test]
fn an_outage_holds_back_no_call_that_has_no_budget_no_pause_or_no_retries() {
    let down = || Storm::new(Scenario { rate: 50.0, length: 10.0, flaky: 1.0, ..IDLE });
    assert_eq!(down().run(&Policy::DEFAULT.budget(false)).unwrap().sends_per_call(), 7.0);
    assert_eq!(down().run(&Policy::DEFAULT.retries(0)).unwrap().p99(), Duration::from_millis(20));
    let unpaced = down().run(&Policy::DEFAULT.shared_pause(false)).unwrap();
    assert!(unpaced.timeline.iter().all(|second| second.sends > 25), "{unpaced}");
}

#[test]
fn an_advertised_quota_is_used_up_and_then_waited_for() {
    let (origin, throttle) = (Origin::new(), Throttle::new());
    let lane = origin.scope(&throttle);
    met(lane, quota(3, "20"), 0);
    let sent_at = [(); 5].map(|()| wait_out(lane, &mut new(&Policy::DEFAULT), 10).1);
    assert_eq!(sent_at[..3], [10; 3], "requests in flight count, although none has been answered");
    assert!((20_000..20_300).contains(&sent_at[3]), "{sent_at:?}");
    assert_eq!(lane.pacing(Tick(20_300)).quota_left(), Some(8));
}

#[test]
fn a_call_that_cannot_wait_for_a_quota_is_left_to_the_server() {
    for (policy, reset) in [(Policy::DEFAULT, "3600"), (Policy::DEFAULT.deadline(SECOND), "20")] {
        let (origin, throttle) = (Origin::new(), Throttle::new());
        met(origin.scope(&throttle), quota(0, reset), 0);
        let action = origin.scope(&throttle).poll(&mut new(&policy), Tick(10));
        assert!(matches!(action, Action::Send { .. }), "{action:?}");
    }
}

#[test]
fn a_declared_rate_is_never_refused_and_outlasts_the_default_deadline() {
    let batch = Storm::new(Scenario { burst: 1500, ..bucket(10.0, 1, 429) });
    let report = batch.run(&Policy::DEFAULT.rate(10, SECOND)).unwrap();
    assert_eq!((report.failed, report.sends), (0, 1500));
    assert!(report.p99() < 170 * SECOND, "{report}");
}

#[test]
fn a_declared_rate_gives_up_at_once_on_a_deadline_that_it_cannot_meet() {
    let (origin, policy) = (Origin::new(), Policy::DEFAULT.rate(1, 60 * SECOND).deadline(SECOND));
    assert!(matches!(origin.poll(&mut new(&policy), Tick(0)), Action::Send { .. }));
    let Action::GiveUp(failure) = origin.poll(&mut new(&policy), Tick(1)) else { panic!() };
    assert_eq!((failure.reason(), failure.effect()), (Reason::Deadline, Effect::NotApplied));
}

#[test]
fn a_late_timer_does_not_bunch_the_attempts_of_a_declared_rate() {
    let (origin, policy) = (Origin::new(), Policy::DEFAULT.rate(50, SECOND));
    let mut calls = [(); 4].map(|()| new(&policy));
    calls.iter_mut().for_each(|call| _ = origin.poll(call, Tick(0)));
    let [_, rest @ ..] = &mut calls;
    let sent_at = rest.each_mut().map(|call| wait_out(origin.account(None), call, 500).1);
    assert_eq!(sent_at, [500, 522, 544]);
}

#[test]
fn accounts_share_a_declared_rate_and_scopes_do_not() {
    let (origin, a, b) = (Origin::new(), Throttle::new(), Throttle::new());
    let policy = Policy::DEFAULT.rate(1, SECOND);
    let lanes =
        [origin.scope(&a), origin.scope(&b), origin.account(None), origin.account(Some(&a))];
    let goes =
        lanes.map(|lane| matches!(lane.poll(&mut new(&policy), Tick(0)), Action::Send { .. }));
    assert_eq!(goes, [true, true, true, false]);
}

#[test]
fn a_throttle_fails_calls_of_its_own_route_unsent_but_not_those_nearby() {
    let (origin, throttle) = (Origin::new(), Throttle::new());
    met(origin.account(Some(&throttle)), Outcome::THROTTLED.with_hint(30 * SECOND), 0);
    let hurried = |lane: Lane<'_>| wait_out(lane, &mut new(&Policy::DEFAULT.deadline(SECOND)), 1).0;
    assert!(matches!(hurried(origin.account(Some(&throttle))), Action::GiveUp(_)));
    assert!(matches!(hurried(origin.nearby(&throttle)), Action::Send { .. }));
    assert!(matches!(hurried(origin.account(None)), Action::Send { .. }));
    let patient = origin.nearby(&throttle).poll(&mut new(&Policy::DEFAULT), Tick(1));
    assert!(matches!(patient, Action::Sleep(Millis(29_999..))));
}

#[test]
fn an_outage_that_one_account_meets_is_known_to_all() {
    let (origin, a, b) = (Origin::new(), Throttle::new(), Throttle::new());
    (0..16).for_each(|_| met(origin.scope(&a), FAILED, 0));
    assert_eq!(origin.scope(&b).pacing(Tick(0)).holdup(), Some(Holdup::Failing));
}

#[test]
fn it_says_why_calls_wait() {
    let after = |outcome, count| {
        let (origin, throttle) = (Origin::new(), Throttle::new());
        (0..count).for_each(|_| met(origin.scope(&throttle), outcome, 0));
        let (lane, mut call) = (origin.scope(&throttle), new(&Policy::DEFAULT));
        let pacing = lane.pacing(Tick(0));
        let _ = lane.poll(&mut call, Tick(0));
        assert_eq!(call.holdup(), pacing.holdup());
        pacing.to_string()
    };
    assert_eq!(after(Outcome::SUCCESS, 1), "not held up, credit 10");
    assert_eq!(after(FAILED, 16), "failing, 20.0 attempts a second, credit 5");
    assert_eq!(after(Outcome::THROTTLED, 16), "throttled, 20.0 attempts a second, credit 10");
    let hinted = Outcome::THROTTLED.with_hint(30 * SECOND);
    assert_eq!(after(hinted, 1), "throttled, paused for 30 s, credit 10");
    assert_eq!(after(quota(0, "5"), 1), "quota, paused for 5 s, credit 10");
}

#[test]
fn a_quota_is_taken_from_the_newest_request_whichever_response_comes_last() {
    let left_after = |order: [usize; 2]| {
        let (origin, throttle) = (Origin::new(), Throttle::new());
        let lane = origin.scope(&throttle);
        met(lane, quota(9, "20"), 0);
        let mut calls = [(); 3].map(|()| new(&Policy::DEFAULT));
        calls.iter_mut().for_each(|call| _ = lane.poll(call, Tick(10)));
        // The window was reset between the first two, and the third is still on its way.
        order
            .into_iter()
            .for_each(|n| _ = lane.report(&mut calls[n], 1, quota([2, 8][n], "20"), Tick(20)));
        lane.pacing(Tick(20)).quota_left()
    };
    assert_eq!([[0, 1], [1, 0]].map(left_after), [Some(7); 2]);
}

#[test]
fn of_requests_sent_before_a_quota_was_known_the_lowest_count_holds() {
    for counts in [[5, 3], [3, 5]] {
        let (origin, throttle) = (Origin::new(), Throttle::new());
        let (lane, mut calls) = (origin.scope(&throttle), counts.map(|_| new(&Policy::DEFAULT)));
        calls.iter_mut().for_each(|call| _ = lane.poll(call, Tick(0)));
        (calls.iter_mut().zip(counts))
            .for_each(|(call, left)| _ = lane.report(call, 1, quota(left, "20"), Tick(20)));
        assert_eq!(lane.pacing(Tick(20)).quota_left(), Some(3));
    }
}

#[test]
fn a_quota_is_whole_after_its_reset_and_forgotten_a_minute_later() {
    let origin = Origin::new();
    assert_eq!(origin.pacing(Tick(0)).quota_left(), None);
    met((&origin).into(), quota(3, "20"), 0);
    let left = [19_999, 20_000, 79_999, 80_000].map(|at| origin.pacing(Tick(at)).quota_left());
    assert_eq!(left, [Some(3), Some(10), Some(10), None]);
}

#[test]
fn a_new_window_that_no_response_has_described_is_taken_to_last_a_second() {
    let origin = Origin::new();
    met((&origin).into(), quota(0, "20"), 0);
    let sent_at =
        [(); 11].map(|()| wait_out((&origin).into(), &mut new(&Policy::DEFAULT), 20_000).1);
    assert_eq!(sent_at[..10], [20_000; 10]);
    assert!((21_000..21_300).contains(&sent_at[10]), "{sent_at:?}");
}

#[test]
fn a_declared_rate_is_shown_while_it_binds() {
    let origin = Origin::new();
    let _ = origin.poll(&mut new(&Policy::DEFAULT.rate(11, SECOND)), Tick(0));
    let shown = [99, 100].map(|at| origin.pacing(Tick(at)).to_string());
    assert_eq!(shown, ["declared, 10.0 attempts a second, credit 10", "not held up, credit 10"]);
}

#[test]
fn a_limit_is_worth_keeping_from_a_refusal_or_a_quota_that_is_half_used() {
    let outcomes = [Outcome::THROTTLED, quota(5, "20"), quota(6, "20"), Outcome::SUCCESS, FAILED];
    assert_eq!(outcomes.each_ref().map(Throttle::is_called_for), [true, true, false, false, false]);
}

#[test]
fn a_quota_is_heard_even_between_samples_of_a_calm_origin() {
    let origin = Origin::new();
    met((&origin).into(), Outcome::SUCCESS, 1000);
    met((&origin).into(), quota(3, "20"), 1001);
    assert_eq!(origin.pacing(Tick(1001)).quota_left(), Some(3));
}

#[test]
fn an_attempt_counts_toward_an_outage_only_once_it_has_failed_without_advancing() {
    let is_down = |after: fn(&Origin, &mut Call)| {
        let (origin, policy) = (Origin::new(), Policy::DEFAULT.attempt_timeout(SECOND));
        let mut calls = [(); 16].map(|()| new(&policy));
        calls.iter_mut().for_each(|call| _ = origin.poll(call, Tick(0)));
        calls.iter_mut().for_each(|call| after(&origin, call));
        origin.pacing(Tick(1000)).holdup() == Some(Holdup::Failing)
    };
    assert!(is_down(|origin, call| _ = origin.poll(call, Tick(1000))));
    assert!(!is_down(|origin, call| _ = origin.poll(call, Tick(999))));
    assert!(!is_down(|origin, call| _ = (call.advanced(), origin.poll(call, Tick(1000)))));
    assert!(!is_down(
        |origin, call| _ = (call.advanced(), origin.report(call, 1, FAILED, Tick(500)))
    ));
}

#[test]
fn a_429_feeds_the_pacer_unless_a_spent_quota_explains_it_or_the_call_shares_nothing() {
    let is_paced = |remaining, policy: Policy| {
        let origin = Origin::new();
        let headers = [("ratelimit-remaining", remaining), ("ratelimit-reset", "0")];
        let refused = policy.classify(Safety::Read, &Answer::new(429, &headers));
        let mut calls = [(); 16].map(|()| new(&policy));
        calls.iter_mut().for_each(|call| _ = origin.poll(call, Tick(0)));
        calls.iter_mut().for_each(|call| _ = origin.report(call, 1, refused, Tick(1)));
        origin.pacing(Tick(1)).rate().is_some()
    };
    assert!(is_paced("5", Policy::DEFAULT));
    assert!(!is_paced("0", Policy::DEFAULT) && !is_paced("5", Policy::DEFAULT.shared_pause(false)));
}

#[test]
fn a_first_attempt_that_gets_no_slot_goes_with_time_to_spare() {
    let patient = Policy::DEFAULT.max_delay(600 * SECOND);
    for (policy, expected) in
        [(patient.deadline(100 * SECOND), 79_000..81_000), (patient, 116_000..118_001)]
    {
        let origin = Origin::new();
        (0..16).for_each(|_| met((&origin).into(), FAILED, 0));
        let mut line: Vec<_> = (0..100).map(|n| (0, Call::new(&policy, Safety::Read, n))).collect();
        let mut last_sent = 0;
        while let Some(next) = (0..line.len()).min_by_key(|&n| line[n].0) {
            let (at, call) = &mut line[next];
            match origin.poll(call, Tick(*at)) {
                Action::Sleep(Millis(wait)) => *at += wait,
                Action::Send { .. } => last_sent = line.swap_remove(next).0,
                ended => panic!("{ended:?}"),
            }
        }
        assert!(expected.contains(&last_sent), "{last_sent}");
    }
}

#[test]
fn only_a_first_attempt_under_the_default_deadline_waits_for_a_declared_rate_without_limit() {
    let (origin, policy) = (Origin::new(), Policy::DEFAULT.rate(1, 200 * SECOND));
    let mut retried = new(&policy);
    let _ = origin.poll(&mut retried, Tick(0));
    let _ = origin.report(&mut retried, 1, FAILED, Tick(0));
    let (action, at) = wait_out((&origin).into(), &mut retried, 0);
    assert!(matches!(action, Action::GiveUp(_)) && at <= 300, "{action:?} at {at}");
    let (action, at) = wait_out((&origin).into(), &mut new(&policy), 300);
    assert!(matches!(action, Action::Send { .. }) && at == 220_000, "{action:?} at {at}");
}

#[test]
fn a_call_does_not_wait_for_a_quota_longer_than_for_a_hint() {
    let waits = |reset| {
        let origin = Origin::new();
        met((&origin).into(), quota(0, reset), 0);
        matches!(origin.poll(&mut new(&Policy::DEFAULT), Tick(0)), Action::Sleep(_))
    };
    assert_eq!(["60", "61"].map(waits), [true, false]);
}

//! The storm library: its server counts truly, and a seed decides everything.

use std::cell::RefCell;
use std::time::Duration;

use redrive::{Effect, Policy, Safety};
use redrive_sim::{
    Client, Family, Grade, Met, Next, Overload, Reply, Scenario, ServerModel, Storm, StormError,
    for_seeds,
};

const LOSSY: Scenario = Scenario {
    length: 10.0,
    timeout: 1.0,
    lossy: 0.2,
    flaky: 0.1,
    fault: (3.0, 4.0),
    ..Scenario::DEFAULT
};

#[test]
fn one_seed_gives_one_report_on_every_platform() {
    let run = |seed| Storm::new(LOSSY).clients(3).seed(seed).run(&Policy::DEFAULT).unwrap();
    assert_eq!(run(7), run(7));
    assert_ne!(run(7).timeline, run(8).timeline);
    assert_eq!(run(7).calls, 1955, "the arrivals of a recorded seed have changed");
}

#[test]
fn no_safety_duplicates_a_write_or_misreports_one() {
    for_seeds(5, |seed| {
        for safety in [Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once] {
            let report = Storm::new(LOSSY).safety(safety).seed(seed).run(&Policy::DEFAULT).unwrap();
            assert_eq!((report.duplicates, report.misreported), (0, 0), "{report}");
            assert!(report.applied >= report.calls - report.failed && report.applied > 1000);
        }
    });
}

#[test]
fn a_server_that_ignores_keys_counts_each_copy() {
    let storm = Storm::new(Scenario { rate: 0.0, burst: 3, timeout: 1.0, ..Scenario::DEFAULT })
        .ignoring_keys();
    let storm = storm.server(|request| match request.attempt {
        1 => Reply::status(504).applied(),
        2 => Reply::REFUSED,
        3 => Reply::status(200).after(Duration::from_secs(2)),
        _ => Reply::status(200),
    });
    let report = storm.run(&Policy::DEFAULT).unwrap();
    assert_eq!((report.calls, report.sends, report.applied, report.duplicates), (3, 12, 3, 6));
}

/// Sends once, and takes any failure for proof that nothing happened.
struct Naive;

impl Client for Naive {
    type Call = ();

    fn call(&mut self, _: u32) {}

    fn wake(&mut self, (): &mut (), _: Duration) -> Next {
        Next::Send(Duration::from_secs(1))
    }

    fn met(&mut self, (): &mut (), met: Met, _: Duration) -> Next {
        if met.is_success() { Next::Done } else { Next::GiveUp(Effect::NotApplied) }
    }
}

#[test]
fn a_client_that_denies_a_lost_write_is_caught() {
    let report = Storm::new(LOSSY).run_clients(|| Naive).unwrap();
    assert_eq!(report.misreported, report.applied - (report.calls - report.failed));
    assert!(report.misreported > 200, "{report}");
}

#[test]
fn the_figures_follow_their_definitions() {
    let outage = Scenario {
        length: 20.0,
        timeout: 1.0,
        fault: (5.0, 10.0),
        silent: true,
        ..Scenario::DEFAULT
    };
    let report = Storm::new(outage).run(&Policy::DEFAULT.retries(0)).unwrap();
    assert!(
        (3800..4200).contains(&report.calls) && (23.0..27.0).contains(&report.failed_percent())
    );
    assert_eq!((report.sends_per_call(), report.fault_load()), (1.0, Some(1.0)));
    assert_eq!((report.p99(), report.timeline.len()), (Duration::from_secs(1), 20));
    assert_eq!(report.timeline[7].successes, 0);
    assert!((200..270).contains(&report.most_at_once), "a second's worth of calls is waiting");
}

#[test]
fn workers_make_one_call_after_another() {
    let pool = Scenario { rate: 0.0, workers: 4, length: 10.0, ..Scenario::DEFAULT };
    let report = Storm::new(pool).run(&Policy::DEFAULT).unwrap();
    assert_eq!((report.calls, report.most_at_once), (4 * 500, 4));
}

#[test]
fn numbers_out_of_range_are_refused_by_name() {
    let base = Scenario::DEFAULT;
    for (scenario, clients, cause) in [
        (Scenario { rate: f64::NAN, ..base }, 1, "`rate`"),
        (Scenario { timeout: -1.0, ..base }, 1, "`timeout`"),
        (Scenario { fault: (9.0, 3.0), ..base }, 1, "the end of `fault`"),
        (Scenario { rate: 1e6, length: 1e6, ..base }, 1, "the number of calls"),
        (Scenario { rate: 0.0, ..base }, 1, "the number of calls"),
        (base, 0, "`clients`"),
        (base, u32::MAX, "`clients`"),
    ] {
        let error = Storm::new(scenario).clients(clients).run(&Policy::DEFAULT).unwrap_err();
        assert!(error.to_string().starts_with(cause), "{error}");
    }
}

#[test]
fn endless_retries_are_cut_off() {
    let down = Scenario { rate: 0.0, burst: 1, flaky: 1.0, ..Scenario::DEFAULT };
    let error =
        Storm::new(down).safety(Safety::Read).run(&Policy::DEFAULT.retries(u32::MAX).no_deadline());
    assert!(matches!(error, Err(StormError::TooManySteps { .. })));
}

#[test]
#[should_panic = "seed 3 failed; run it alone with REDRIVE_SEED=3"]
fn a_failure_names_its_seed() {
    for_seeds(5, |seed| assert_ne!(seed, 3));
}

#[test]
fn the_policys_timeout_holds_unless_the_scenario_sets_one() {
    let slow = Scenario { rate: 0.0, burst: 10, latency: 5.0, ..Scenario::DEFAULT };
    let run = |scenario, timeout| {
        let policy = Policy::DEFAULT.attempt_timeout(Duration::from_secs(timeout));
        let report = Storm::new(scenario).run(&policy).unwrap();
        (report.timeout.as_secs(), report.failed)
    };
    assert_eq!([run(slow, 30), run(slow, 2)], [(30, 0), (2, 10)]);
    assert_eq!(run(Scenario { timeout: 1.0, ..slow }, 30), (1, 10));
}

/// Notes when it makes each call, and hands the times in as it is dropped.
struct Diary<'a>(Vec<Duration>, &'a RefCell<Vec<Vec<Duration>>>);

impl Client for Diary<'_> {
    type Call = ();

    fn call(&mut self, _: u32) {}

    fn wake(&mut self, (): &mut (), now: Duration) -> Next {
        self.0.push(now);
        Next::Send(Duration::from_secs(1))
    }

    fn met(&mut self, (): &mut (), _: Met, _: Duration) -> Next {
        Next::Done
    }
}

impl Drop for Diary<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(std::mem::take(&mut self.0));
    }
}

fn diaries(scenario: Scenario, clients: u32) -> Vec<Vec<Duration>> {
    let all = RefCell::default();
    Storm::new(scenario).clients(clients).run_clients(|| Diary(Vec::new(), &all)).unwrap();
    all.take()
}

#[test]
fn periodic_clients_keep_their_period_and_their_state() {
    let periodic = Scenario { rate: 0.0, every: 30.0, ..Scenario::DEFAULT };
    let fleet = diaries(periodic, 50);
    for times in &fleet {
        assert_eq!(*times, [0, 30, 60, 90].map(|later| times[0] + Duration::from_secs(later)));
    }
    let early = fleet.iter().filter(|times| times[0].as_secs() < 15).count();
    assert!(fleet.len() == 50 && (15..35).contains(&early));
    assert!(diaries(Scenario { aligned: true, ..periodic }, 50).iter().all(|it| it[0].is_zero()));
}

#[test]
fn a_one_shot_client_makes_one_call() {
    let fleet = diaries(Scenario { length: 2.0, one_shot: true, ..Scenario::DEFAULT }, 1);
    assert!(fleet.len() > 300 && fleet.iter().all(|times| times.len() == 1));
}

#[test]
fn a_burst_runs_to_its_end_a_few_calls_at_a_time() {
    let batch =
        Scenario { rate: 0.0, burst: 100, concurrency: 4, length: 0.1, ..Scenario::DEFAULT };
    let report = Storm::new(batch).run(&Policy::DEFAULT).unwrap();
    assert_eq!((report.calls, report.most_at_once, report.mean().as_millis()), (100, 4, 20));
}

#[test]
fn calls_in_the_warm_up_or_to_a_broken_endpoint_are_left_out() {
    let partial = Scenario {
        warm_up: 60.0,
        fault: (0.0, 120.0),
        failing: 0.0,
        broken: 0.5,
        ..Scenario::DEFAULT
    };
    let report = Storm::new(partial).run(&Grade::NO_RETRIES).unwrap();
    assert!((5700..6300).contains(&report.calls) && report.sends == report.calls, "{report}");
    assert!(
        report.failed == 0 && report.timeline[90].successes < report.timeline[90].sends * 2 / 3
    );
}

#[test]
fn a_field_that_would_do_nothing_is_refused() {
    let base = Scenario::DEFAULT;
    for (scenario, cause) in [
        (
            Scenario { brownout: 0.5, fault: (1.0, 2.0), ..base },
            "`brownout` needs a `fault` and a `capacity`",
        ),
        (
            Scenario { overload: Overload::Shed, capacity: 9.0, ..base },
            "a server that sheds needs a `queue`",
        ),
        (Scenario { bucket: true, ..base }, "`bucket` needs a `quota`"),
    ] {
        assert_eq!(Storm::new(scenario).run(&Policy::DEFAULT).unwrap_err().to_string(), cause);
    }
}

#[test]
fn every_family_draws_valid_scenarios_in_which_calls_fail_without_retries() {
    for family in Family::ALL {
        let mut failed = 0;
        for (number, timeout) in [(0, 0.001), (1, 1.0), (2, 30.0), (3, 1e6)] {
            let draw = |seed| family.draw(seed, number, Duration::from_secs_f64(timeout));
            assert!(draw(1) == draw(1) && draw(1) != draw(2));
            failed += draw(1).storm().run(&Grade::NO_RETRIES).unwrap().failed;
            for seed in 2..200 {
                ServerModel::new(draw(seed).scenario, 0).unwrap();
            }
        }
        assert!(failed > 0, "{family:?}");
    }
}

#[test]
fn a_grade_is_measured_against_no_retries() {
    let grade = |name| {
        let scenario = Scenario { length: 60.0, ..Scenario::named(name).unwrap() };
        let run = |policy| Storm::new(scenario).run(&policy).unwrap();
        Grade::of(&run(Policy::DEFAULT.budget(false).shared_pause(false)), &run(Grade::NO_RETRIES))
    };
    let (helped, harmed) = (grade("flaky10"), grade("metastable"));
    assert_eq!((helped.harmed_percent, harmed.harmed_percent), (0.0, 100.0));
    assert!((0.02..0.05).contains(&helped.delay), "{helped:?}");
    assert_eq!(Grade::mean([helped, helped, helped, harmed]).harmed_percent, 25.0);
}

#[test]
fn a_device_carries_a_hint_from_call_to_call() {
    let closed = Scenario {
        rate: 0.0,
        every: 300.0,
        aligned: true,
        length: 3600.0,
        fault: (0.0, 1.0),
        retry_after: 1550.0,
        ..Scenario::DEFAULT
    };
    let report = Storm::new(closed).clients(10).devices().run(&Policy::DEVICE).unwrap();
    // The first call is told, the next five are not sent, and the last six succeed.
    assert_eq!((report.calls, report.failed, report.sends), (120, 60, 70));
}

#[test]
fn a_report_counts_first_attempts_that_were_held_and_the_time_that_failures_took() {
    let second = Duration::from_secs(1);
    let run = |policy: Policy| {
        let storm = Storm::new(Scenario { rate: 0.0, burst: 3, ..Scenario::DEFAULT });
        let report = storm.server(|_| Reply::status(400).after(second)).run(&policy).unwrap();
        (report.held, report.time_to_fail)
    };
    assert_eq!(run(Policy::DEFAULT), (0, 3 * second));
    assert_eq!(run(Policy::DEFAULT.rate(11, 10 * second)), (2, 6 * second));
}

#[test]
fn a_long_paced_batch_leaves_oldest_first_and_each_call_ends_once() {
    let run = |policy: Policy| {
        let mut order = Vec::new();
        let storm = Storm::new(Scenario { rate: 0.0, burst: 10_000, ..Scenario::DEFAULT });
        let server = |request: &redrive_sim::Request| {
            order.push(request.call);
            Reply::status(200)
        };
        let report = storm.server(server).run(&policy).unwrap();
        assert!(order.is_sorted());
        (report.sends, report.failed)
    };
    let paced = Policy::DEFAULT.rate(11, Duration::from_secs(1));
    assert_eq!(run(paced), (10_000, 0));
    assert_eq!(run(paced.deadline(Duration::from_millis(99_950))), (1000, 9000));
}

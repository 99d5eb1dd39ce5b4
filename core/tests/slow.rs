//! Calls that outlast the default's timeout, and that would all succeed with no retry layer.

use std::time::Duration;

use redrive::Policy;
use redrive_sim::{Reply, Report, Request, Scenario, Storm};

const IDLE: Scenario = Scenario { rate: 0.0, ..Scenario::DEFAULT };

fn run(storm: Storm<'_>) -> Report {
    storm.run(&Policy::DEFAULT).unwrap()
}

fn after(seconds: u64) -> Reply {
    Reply::status(200).after(Duration::from_secs(seconds))
}

#[test]
fn no_call_is_lost_however_slow_calls_arrive() {
    for load in [
        Scenario { burst: 1, ..IDLE },
        Scenario { burst: 3, ..IDLE },
        Scenario { burst: 200, ..IDLE },
        Scenario { burst: 100, concurrency: 10, ..IDLE },
        Scenario { rate: 0.5, length: 600.0, ..IDLE },
    ] {
        for seconds in [35, 70, 130, 500] {
            let report = run(Storm::new(load).server(|_| after(seconds)));
            assert_eq!(report.failed, 0, "{seconds} s each, {load:?}: {report}");
            assert!(report.sends_per_call() < 3.1, "{seconds} s each, {load:?}: {report}");
        }
    }
}

#[test]
fn slow_calls_among_quick_ones_are_not_lost() {
    for (seconds, one_in) in [(35, 2), (130, 2), (130, 20), (500, 5)] {
        let mixed = |r: &Request| after(if r.call.is_multiple_of(one_in) { seconds } else { 0 });
        let report = run(Storm::new(Scenario { rate: 2.0, length: 300.0, ..IDLE }).server(mixed));
        assert_eq!(report.failed, 0, "one in {one_in} takes {seconds} s: {report}");
    }
}

#[test]
fn a_batch_that_queues_at_the_server_for_minutes_is_not_lost() {
    for (burst, capacity) in [(100, 1.0), (50, 0.5), (1000, 10.0), (200, 1.0)] {
        let report = run(Storm::new(Scenario { burst, capacity, ..IDLE }));
        assert_eq!(report.failed, 0, "{burst} calls at {capacity} a second: {report}");
    }
}

#[test]
fn a_server_that_never_answers_gets_few_retries_and_every_call_ends() {
    let dead = Scenario { burst: 200, fault: (0.0, 1e6), silent: true, ..IDLE };
    let report = run(Storm::new(dead));
    assert_eq!(report.failed, 200);
    assert!(report.sends_per_call() < 1.2, "{report}");
}

#[test]
fn a_long_hang_of_a_nearly_full_server_costs_fewer_calls_than_with_no_retries() {
    let hang = Scenario {
        rate: 28.0,
        capacity: 30.0,
        length: 1200.0,
        fault: (100.0, 200.0),
        silent: true,
        ..IDLE
    };
    for (timeout, clients) in [(0.0, 1), (0.0, 100), (1.0, 1)] {
        let storm = || Storm::new(Scenario { timeout, ..hang }).clients(clients);
        let none = storm().run(&Policy::DEFAULT.retries(0)).unwrap();
        let report = run(storm());
        assert!(report.failed < none.failed, "{clients} clients: {report}, against {none}");
    }
}

//! What the rules come to over many calls.

use redrive::Policy;
use redrive_sim::{Grade, Report, Scenario, Storm};

fn run(name: &str, clients: u32, policy: &Policy) -> Report {
    Storm::new(Scenario::named(name).unwrap()).clients(clients).run(policy).unwrap()
}

#[test]
fn a_flaky_server_costs_hardly_any_call() {
    for clients in [1, 100] {
        let report = run("flaky30", clients, &Policy::DEFAULT);
        assert!(report.failed_percent() < 0.1, "{report}");
    }
}

#[test]
fn an_outage_gets_hardly_more_load_than_first_attempts() {
    let report = run("outage", 10, &Policy::DEFAULT);
    assert!(report.fault_load().unwrap() < 1.02, "{report}");
}

#[test]
fn a_server_near_its_capacity_recovers_where_plain_backoff_keeps_it_down() {
    let [ours, plain, none] = [Policy::DEFAULT, Policy::DEFAULT.budget(false), Grade::NO_RETRIES]
        .map(|policy| run("metastable", 10, &policy).failed_percent());
    assert!(ours < none + 1.0 && plain > 50.0, "{ours}, {plain} and {none}%");
}

#[test]
fn a_paced_batch_gets_through_a_quota_with_fewer_requests() {
    let [paced, default] =
        [true, false].map(|on| run("quota", 1, &Policy::DEFAULT.shared_pause(on)));
    assert!(paced.failed == 0 && paced.sends < default.sends, "{paced}\n{default}");
}

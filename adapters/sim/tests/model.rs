//! The servers that a scenario can describe.

use std::time::Duration;

use redrive::Effect;
use redrive_sim::{Client, Met, Next, Overload, QuotaHeaders, Scenario, ServerModel, Storm};

const QUICK: Scenario = Scenario { latency: 0.0, ..Scenario::DEFAULT };
const TEN_A_SECOND: Scenario = Scenario { capacity: 10.0, ..QUICK };

/// What requests sent at these milliseconds meet, and after how many more, with a timeout of 350.
fn met(scenario: Scenario, times: &[u64]) -> String {
    let mut server = ServerModel::new(scenario, 1).unwrap();
    let one = |&at| {
        let (met, took) = server.meet(Duration::from_millis(at), Duration::from_millis(350));
        let took = (took.as_secs_f64() * 1e3).round();
        match met {
            Met::Response(status, None) => format!("{status}@{took}"),
            Met::Response(status, Some(hint)) => format!("{status}+{}s", hint.as_secs()),
            Met::Refused => "refused".into(),
            Met::Silence => "-".into(),
        }
    };
    times.iter().map(one).collect::<Vec<_>>().join(" ")
}

const RUSH: [u64; 8] = [0, 0, 0, 0, 0, 0, 0, 300];

#[test]
fn a_queue_serves_those_who_have_left_before_a_newcomer() {
    assert_eq!(met(TEN_A_SECOND, &RUSH), "200@100 200@200 200@300 - - - - -");
    let bounded = Scenario { queue: 0.35, ..TEN_A_SECOND };
    assert_eq!(met(bounded, &RUSH), "200@100 200@200 200@300 - - - - 200@200");
}

#[test]
fn a_server_that_cancels_spends_nothing_on_them() {
    let cancels = Scenario { overload: Overload::Cancel, ..TEN_A_SECOND };
    assert_eq!(met(cancels, &RUSH), "200@100 200@200 200@300 - - - - 200@100");
}

#[test]
fn a_server_that_sheds_says_so_at_once_and_pays_for_it() {
    let sheds = Scenario { overload: Overload::Shed, queue: 0.15, ..TEN_A_SECOND };
    let times = [0, 0, 0, 0, 200];
    assert_eq!(met(sheds, &times), "200@100 200@200 503@0 503@0 200@100");
    assert_eq!(
        met(Scenario { shed_cost: 0.2, ..sheds }, &times),
        "200@100 200@200 503@0 503@0 200@140"
    );
}

#[test]
fn a_fault_takes_capacity_or_time_or_fails_requests_for_as_long_as_it_lasts() {
    let fault = Scenario { fault: (1.0, 2.0), latency: 0.01, ..TEN_A_SECOND };
    for (scenario, during) in [
        (Scenario { failing: 0.0, brownout: 0.5, ..fault }, "200@210"),
        (Scenario { failing: 0.0, slower: 5.0, ..fault }, "200@150"),
        (Scenario { refused: true, ..fault }, "refused"),
        (Scenario { silent: true, ..fault }, "-"),
        (Scenario { fault_status: 500, refusal_latency: 0.002, ..fault }, "500@2"),
    ] {
        assert_eq!(met(scenario, &[0, 1000, 2000]), format!("200@110 {during} 200@110"));
    }
    let some = met(Scenario { fault: (0.0, 1.0), failing: 0.3, ..QUICK }, &[0; 1000]);
    assert!((250..350).contains(&some.matches("503").count()));
}

#[test]
fn a_window_refills_at_its_end_and_a_bucket_evenly() {
    let window = Scenario { quota: 2, window: 10.0, quota_hints: true, ..QUICK };
    let times = [0, 0, 1000, 5000, 10_000, 10_000];
    assert_eq!(met(window, &times), "200@0 200@0 429+9s 429+5s 200@0 200@0");
    assert_eq!(
        met(Scenario { bucket: true, ..window }, &times),
        "200@0 200@0 429+4s 200@0 200@0 429+5s"
    );
}

#[test]
fn a_bucket_of_one_admits_a_client_that_keeps_exactly_to_its_rate() {
    let strict = Scenario { quota: 1, window: 0.02, bucket: true, ..QUICK };
    let every =
        |ms: u64| met(strict, &Vec::from_iter((0..100).map(|n| n * ms))).matches("429").count();
    assert_eq!((every(20), every(19)), (0, 50));
}

struct Reader<'a>(&'a mut Vec<(u32, u32, u64)>);

impl Client for Reader<'_> {
    type Call = ();

    fn call(&mut self, _: u32) {}

    fn wake(&mut self, (): &mut (), _: Duration) -> Next {
        Next::Send(Duration::from_secs(1))
    }

    fn met(&mut self, (): &mut (), _: Met, _: Duration) -> Next {
        Next::GiveUp(Effect::Unknown)
    }

    fn quota(&mut self, headers: QuotaHeaders) {
        self.0.push((headers.limit, headers.remaining, headers.reset_at.as_secs()));
    }
}

#[test]
fn every_response_can_advertise_the_quota() {
    let batch =
        Scenario { rate: 0.0, burst: 3, quota: 2, window: 60.0, quota_headers: true, ..QUICK };
    let mut seen = Vec::new();
    let mut reader = Some(Reader(&mut seen));
    Storm::new(batch).run_clients(|| reader.take().unwrap()).unwrap();
    assert_eq!(seen, [(2, 1, 60), (2, 0, 60), (2, 0, 60)]);
}

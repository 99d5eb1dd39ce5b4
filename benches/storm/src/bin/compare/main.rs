//! Prints the tables of docs/comparison.md.

mod peers;

use redrive::{Breaker, Policy};
use redrive_sim::{Report, Scenario, Storm};

use crate::peers::{Clock, Library, Peer};

const SEEDS: [u64; 3] = [1, 2, 3];

#[derive(Clone, Copy)]
enum Entrant {
    Redrive(&'static Policy),
    Breaker,
    Peer(Library, u32),
}

const BACKOFF: Policy = Policy::DEFAULT.budget(false).shared_pause(false);

const NO_RETRIES: (&str, Entrant) = ("no retries, 1", Entrant::Redrive(&BACKOFF.retries(0)));
const DEFAULT: (&str, Entrant) = ("**redrive**, 7", Entrant::Redrive(&Policy::DEFAULT));
const NO_PAUSE: (&str, Entrant) =
    ("redrive without the pause, 7", Entrant::Redrive(&Policy::DEFAULT.shared_pause(false)));

const ENTRANTS: [(&str, Entrant); 14] = [
    DEFAULT,
    ("redrive with a breaker, 7", Entrant::Breaker),
    ("redrive's backoff alone, 7", Entrant::Redrive(&BACKOFF)),
    NO_RETRIES,
    ("backon, 4", Entrant::Peer(Library::Backon, 4)),
    ("backon, 7", Entrant::Peer(Library::Backon, 7)),
    ("reqwest-retry, 4", Entrant::Peer(Library::ReqwestRetry, 4)),
    ("reqwest-retry, 7", Entrant::Peer(Library::ReqwestRetry, 7)),
    ("tower's budget, 4", Entrant::Peer(Library::Tower, 4)),
    ("tower's budget, 7", Entrant::Peer(Library::Tower, 7)),
    ("AWS model, 3", Entrant::Peer(Library::Aws, 3)),
    ("AWS model, 7", Entrant::Peer(Library::Aws, 7)),
    ("gRPC model, 4", Entrant::Peer(Library::Grpc, 4)),
    ("gRPC model, 7", Entrant::Peer(Library::Grpc, 7)),
];

type Figure = fn(&[Report]) -> String;
/// A heading, a built-in scenario, a number of clients, and what to show of the runs.
type Column = (&'static str, &'static str, u32, Figure);

fn main() {
    let names = Scenario::BUILT_IN.iter().map(|known| known.0);
    table("Calls that fail", &ENTRANTS, names.map(|name| (name, name, 1, failed as Figure)));
    let loaded = ["flaky30", "flaky80", "blip", "outage", "metastable", "quota"];
    table("Load", &ENTRANTS, loaded.map(|name| (name, name, 1, load as Figure)));
    let patient = ["flaky10", "flaky30", "blip", "outage", "metastable"];
    table("Patience", &ENTRANTS, patient.map(|name| (name, name, 1, patience as Figure)));
    let fleets: [Column; 6] = [
        ("outage load, 10", "outage", 10, load),
        ("100", "outage", 100, load),
        ("1000", "outage", 1000, load),
        ("metastable failures, 10", "metastable", 10, failed),
        ("100", "metastable", 100, failed),
        ("1000", "metastable", 1000, failed),
    ];
    table("Fleets", &ENTRANTS, fleets);
    let hinted: [Column; 6] = [
        ("restart, 1", "restart", 1, cost),
        ("100", "restart", 100, cost),
        ("shedding, 1", "shedding", 1, cost),
        ("100", "shedding", 100, cost),
        ("quota, 1", "quota", 1, cost),
        ("100", "quota", 100, cost),
    ];
    table("The shared pause", &[DEFAULT, NO_PAUSE, NO_RETRIES], hinted);
}

fn table(title: &str, entrants: &[(&str, Entrant)], columns: impl IntoIterator<Item = Column>) {
    let columns: Vec<Column> = columns.into_iter().collect();
    let headings: Vec<_> = columns.iter().map(|column| column.0).collect();
    println!("## {title}\n\n| rules, attempts | {} |", headings.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
    for &(name, entrant) in entrants {
        let cell = |&(_, scenario, clients, figure): &Column| {
            figure(&SEEDS.map(|seed| run(entrant, scenario, clients, seed)))
        };
        println!("| {name} | {} |", columns.iter().map(cell).collect::<Vec<_>>().join(" | "));
    }
    println!();
}

fn run(entrant: Entrant, scenario: &str, clients: u32, seed: u64) -> Report {
    let scenario = Scenario::named(scenario).expect("a built-in scenario");
    let storm = Storm::new(scenario).clients(clients).seed(seed);
    let report = match entrant {
        Entrant::Redrive(policy) => storm.run(policy),
        Entrant::Breaker => storm.breaker(Breaker::DEFAULT).run(&Policy::DEFAULT),
        Entrant::Peer(library, attempts) => {
            let clock = Clock::new();
            let _paused = clock.runtime.enter();
            storm.run_clients(|| Peer::new(library, attempts, scenario.timeout, &clock))
        }
    };
    report.expect("a built-in scenario is within the limits")
}

fn mean(runs: &[Report], figure: fn(&Report) -> f64) -> f64 {
    runs.iter().map(figure).sum::<f64>() / runs.len() as f64
}

fn failed(runs: &[Report]) -> String {
    let percent = mean(runs, Report::failed_percent);
    format!("{percent:.*}%", if percent < 1.0 { 2 } else { 1 })
}

fn cost(runs: &[Report]) -> String {
    format!("{}, {:.1} s", failed(runs), mean(runs, |run| run.p99().as_secs_f64()))
}

fn load(runs: &[Report]) -> String {
    format!("{:.2}", mean(runs, |run| run.fault_load().unwrap_or(run.sends_per_call())))
}

fn patience(runs: &[Report]) -> String {
    let at_once = mean(runs, |run| run.most_at_once as f64);
    format!("{:.1} s, {at_once:.0}", mean(runs, |run| run.p99().as_secs_f64()))
}

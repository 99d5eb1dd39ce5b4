//! Prints the tables of docs/comparison.md.

mod peers;

use std::time::Duration;

use rayon::prelude::*;
use redrive::{Breaker, Policy};
use redrive_sim::{Family, Grade, Report, Scenario, Storm};

use crate::peers::{Clock, Library, Peer};

const SEEDS: [u64; 3] = [1, 2, 3];
/// With seed 1, these are the scenarios of `redrive-sim weather default --each 200`.
const EACH: u32 = 200;
/// The default policy's, which the peers are given too.
const TIMEOUT: Duration = Duration::from_secs(30);
/// As with `--timeouts 1s`.
const SHORT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Entrant {
    Redrive(&'static Policy),
    Breaker,
    Peer(Library, u32),
}

const BACKOFF: Policy = Policy::DEFAULT.budget(false);

const ENTRANTS: [(&str, Entrant); 11] = [
    ("**redrive**, 7", Entrant::Redrive(&Policy::DEFAULT)),
    ("redrive with a breaker, 7", Entrant::Breaker),
    ("redrive's backoff alone, 7", Entrant::Redrive(&BACKOFF)),
    ("no retries, 1", Entrant::Redrive(&Grade::NO_RETRIES)),
    ("backon, 4", Entrant::Peer(Library::Backon, 4)),
    ("backon, 7", Entrant::Peer(Library::Backon, 7)),
    ("reqwest-retry, 4", Entrant::Peer(Library::ReqwestRetry, 4)),
    ("reqwest-retry, 7", Entrant::Peer(Library::ReqwestRetry, 7)),
    ("tower's budget, 4", Entrant::Peer(Library::Tower, 4)),
    ("AWS model, 3", Entrant::Peer(Library::Aws, 3)),
    ("gRPC model, 4", Entrant::Peer(Library::Grpc, 4)),
];

/// A built-in scenario, and a number of clients.
const FIXED: [(&str, u32); 10] = [
    ("flaky30", 1),
    ("flaky80", 1),
    ("blip", 1),
    ("outage", 1),
    ("quota", 1),
    ("restart", 1),
    ("metastable", 1),
    ("metastable", 100),
    ("metastable", 1000),
    ("metastable", 10_000),
];

fn main() {
    let usual: Vec<_> = Family::ALL.iter().map(|&family| grades(family, None)).collect();
    let short: Vec<_> = Family::ALL.iter().map(|&family| grades(family, Some(SHORT))).collect();
    let all = |of: &[Vec<Grade>], n: usize| Grade::mean(of.iter().map(|grades| grades[n]));
    let costs = [
        "calls that fail",
        "scenarios harmed",
        "sends/call",
        "added delay",
        "fail, at 1 s",
        "harmed, at 1 s",
    ];
    table("All families", costs.map(String::from), |n| {
        let (usual, short) = (all(&usual, n), all(&short, n));
        vec![
            percent(usual.failed_percent),
            percent(usual.harmed_percent),
            format!("{:.2}", usual.sends_per_call),
            format!("{:.1} s", usual.delay),
            percent(short.failed_percent),
            percent(short.harmed_percent),
        ]
    });
    for (title, by_family) in [("By family", &usual), ("By family, at 1 s", &short)] {
        let families = Family::ALL.iter().map(|family| family.as_str().to_owned());
        table(title, families, |n| {
            by_family.iter().map(|it| percent(it[n].failed_percent)).collect()
        });
    }
    let headings = FIXED.map(|(name, clients)| match clients {
        1 => name.to_owned(),
        _ => format!("× {clients}"),
    });
    table("Fixed scenarios", headings, |n| {
        FIXED
            .par_iter()
            .map(|&(name, clients)| percent(failed(ENTRANTS[n].1, name, clients)))
            .collect()
    });
}

fn table(
    title: &str,
    headings: impl IntoIterator<Item = String>,
    row: impl Fn(usize) -> Vec<String>,
) {
    let headings: Vec<_> = headings.into_iter().collect();
    println!("## {title}\n\n| rules, attempts | {} |", headings.join(" | "));
    println!("|---|{}", "--:|".repeat(headings.len()));
    for (n, (name, _)) in ENTRANTS.iter().enumerate() {
        println!("| {name} | {} |", row(n).join(" | "));
    }
    println!();
}

/// Each entrant's grade in a family.
fn grades(family: Family, imposed: Option<Duration>) -> Vec<Grade> {
    let timeout = imposed.unwrap_or(TIMEOUT);
    eprintln!("{}, with a timeout of {timeout:?}", family.as_str());
    let play = |number| {
        let mut weather = family.draw(1, number, timeout);
        weather.scenario.timeout = imposed.unwrap_or_default().as_secs_f64();
        let bare = run(Entrant::Redrive(&Grade::NO_RETRIES), weather.storm(), timeout);
        ENTRANTS.map(|(_, entrant)| Grade::of(&run(entrant, weather.storm(), timeout), &bare))
    };
    let played: Vec<_> = (0..EACH).into_par_iter().map(play).collect();
    (0..ENTRANTS.len()).map(|n| Grade::mean(played.iter().map(|grades| grades[n]))).collect()
}

fn failed(entrant: Entrant, scenario: &str, clients: u32) -> f64 {
    let scenario = Scenario::named(scenario).expect("a built-in scenario");
    let timeout = Some(Duration::from_secs_f64(scenario.timeout)).filter(|it| !it.is_zero());
    let storm = |seed| Storm::new(scenario).clients(clients).seed(seed);
    let runs = SEEDS.map(|seed| run(entrant, storm(seed), timeout.unwrap_or(TIMEOUT)));
    runs.iter().map(Report::failed_percent).sum::<f64>() / runs.len() as f64
}

fn run(entrant: Entrant, storm: Storm<'_>, timeout: Duration) -> Report {
    let report = match entrant {
        Entrant::Redrive(policy) => storm.run(policy),
        Entrant::Breaker => storm.breaker(Breaker::DEFAULT).run(&Policy::DEFAULT),
        Entrant::Peer(library, attempts) => {
            let clock = Clock::new();
            let _paused = clock.runtime.enter();
            storm.run_clients(|| Peer::new(library, attempts, timeout, &clock))
        }
    };
    report.expect("the scenario is within the limits")
}

fn percent(figure: f64) -> String {
    format!("{figure:.*}%", if figure < 1.0 { 2 } else { 1 })
}

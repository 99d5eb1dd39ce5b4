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
/// Every entrant is given this one.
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
const PACED: Policy = Policy::DEFAULT.shared_pause(true);

const ENTRANTS: [(&str, Entrant); 12] = [
    ("**redrive**, 7", Entrant::Redrive(&Policy::DEFAULT)),
    ("redrive, paced, 7", Entrant::Redrive(&PACED)),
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

/// How an entrant fared in one scenario.
struct Played {
    grade: Grade,
    report: Report,
}

/// Each entrant's results in one scenario.
type Round = [Played; ENTRANTS.len()];

fn main() {
    let usual: Vec<_> = Family::ALL.iter().map(|&family| play(family, TIMEOUT)).collect();
    let short: Vec<_> = Family::ALL.iter().map(|&family| play(family, SHORT)).collect();
    let costs = [
        "calls that fail",
        "scenarios harmed",
        "sends/call",
        "added delay",
        "first attempts held",
        "time to fail",
        "fail, at 1 s",
        "harmed, at 1 s",
    ];
    table("All families", costs.map(String::from), |n| {
        let reports = || usual.iter().flatten().map(|round| &round[n].report);
        let sum = |figure: fn(&Report) -> f64| reports().map(figure).sum::<f64>();
        let held = sum(|it| it.held as f64) / sum(|it| it.calls as f64);
        let time_to_fail = sum(|it| it.time_to_fail.as_secs_f64()) / sum(|it| it.failed as f64);
        let [usual, short] = [&usual, &short].map(|families| grade(families.iter().flatten(), n));
        vec![
            percent(usual.failed_percent),
            percent(usual.harmed_percent),
            format!("{:.2}", usual.sends_per_call),
            format!("{:.1} s", usual.delay),
            percent(100.0 * held),
            format!("{time_to_fail:.1} s"),
            percent(short.failed_percent),
            percent(short.harmed_percent),
        ]
    });
    for (title, by_family) in [("By family", &usual), ("By family, at 1 s", &short)] {
        let families = Family::ALL.iter().map(|family| family.as_str().to_owned());
        table(title, families, |n| {
            by_family.iter().map(|it| percent(grade(it, n).failed_percent)).collect()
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

fn play(family: Family, timeout: Duration) -> Vec<Round> {
    eprintln!("{}, with a timeout of {timeout:?}", family.as_str());
    let round = |number| {
        let weather = family.draw(1, number, timeout);
        let bare = run(Entrant::Redrive(&Grade::NO_RETRIES), weather.storm(), timeout);
        ENTRANTS.map(|(_, entrant)| {
            let report = run(entrant, weather.storm(), timeout);
            Played { grade: Grade::of(&report, &bare), report }
        })
    };
    (0..EACH).into_par_iter().map(round).collect()
}

/// The mean grade of entrant `n`.
fn grade<'a>(rounds: impl IntoIterator<Item = &'a Round>, n: usize) -> Grade {
    Grade::mean(rounds.into_iter().map(|round| round[n].grade))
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
        Entrant::Redrive(policy) => storm.run(&policy.attempt_timeout(timeout)),
        Entrant::Breaker => {
            storm.breaker(Breaker::DEFAULT).run(&Policy::DEFAULT.attempt_timeout(timeout))
        }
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

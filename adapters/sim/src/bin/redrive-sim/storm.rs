//! `redrive-sim storm`: runs scenarios under policies and prints the figures.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use redrive::Policy;
use redrive_sim::{Report, Scenario};
use serde_json::{Value, json};

use crate::rules::Rules;
use crate::scenario::ScenarioFile;
use crate::trial::Trial;
use crate::value::rounded;
use crate::{input, plot};

const COMPARED: [&str; 5] = ["default", "backoff", "frontmail", "openemail", "none"];
/// One busy client, a service's replicas, and a fleet in which each calls rarely.
const FLEETS: [u32; 3] = [1, 100, 10_000];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A JSON or TOML file, `-` for standard input, or one of flaky10, flaky30, flaky50, flaky80,
    /// blip, outage, metastable, backlog, quota, restart and shedding [default: all of those].
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// JSON or TOML files, or any of default, device, frontmail, openemail, backoff (the default with nothing
    /// shared), breaker (the default with a circuit breaker) and none.
    #[arg(long, value_delimiter = ',')]
    policy: Vec<PathBuf>,
    /// Over how many clients the calls are spread [default: the scenario's, or 1,100,10000].
    #[arg(long, value_delimiter = ',')]
    clients: Vec<u32>,
    /// Decides the arrivals, the faults and the jitter [default: the scenario's, or 1].
    #[arg(long)]
    seed: Option<u64>,
    /// Print one JSON result a line instead of a table.
    #[arg(long)]
    json: bool,
    /// Also draw each run's requests and successes over time.
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let trials = trials(args)?;
    if let Some(path) = &args.plot {
        plot::check(path, trials.len())?;
    }
    let width = |name: fn(&Trial) -> &str| trials.iter().map(|t| name(t).chars().count()).max();
    let widths = [width(|t| &t.name), width(|t| &t.rules.name)].map(|w| w.unwrap_or(0).max(8));
    let mut output = io::stdout().lock();
    let mut reports = Vec::new();
    for trial in &trials {
        let report = trial.run().with_context(|| trial.name.clone())?;
        if args.json {
            writeln!(output, "{}", json(trial, &report))?;
        } else {
            if reports.is_empty() {
                writeln!(output, "{}", line(widths, HEADING))?;
            }
            writeln!(output, "{}", line(widths, cells(trial, &report).each_ref().map(|c| &**c)))?;
        }
        reports.push(report);
    }
    args.plot.as_ref().map_or(Ok(()), |path| plot::draw(path, &trials, &reports))
}

fn trials(args: &Args) -> Result<Vec<Trial>> {
    let built_in: Vec<PathBuf> = Scenario::BUILT_IN.iter().map(|known| known.0.into()).collect();
    let chosen = args.policy.iter().map(|path| Rules::read(path)).collect::<Result<Vec<_>>>()?;
    let mut trials = Vec::new();
    for source in if args.scenarios.is_empty() { &built_in } else { &args.scenarios } {
        let (ScenarioFile { scenario, clients, seed, policy }, file) = scenario(source)?;
        let seed = args.seed.or(seed.map(u64::from)).unwrap_or(1);
        let mut all_rules = chosen.clone();
        if chosen.is_empty() {
            all_rules.extend(policy.map(|policy| Rules::new("own", policy, &file)));
            all_rules.extend(COMPARED.iter().filter_map(|name| Rules::built_in(name)));
        }
        let own_fleets = clients.map_or_else(|| fleets(&scenario), |clients| vec![clients]);
        for &clients in if args.clients.is_empty() { &own_fleets } else { &args.clients } {
            let trial =
                |rules| Trial { name: input::label(source), scenario, clients, seed, rules };
            trials.extend(all_rules.iter().cloned().map(trial));
        }
    }
    Ok(trials)
}

/// The sizes of fleet that make a difference to `scenario`.
fn fleets(scenario: &Scenario) -> Vec<u32> {
    let most = match *scenario {
        Scenario { one_shot: true, every: 0.0, .. } => 1,
        Scenario { rate: 0.0, every: 0.0, burst, workers, .. } => burst.max(workers).max(1),
        _ => u32::MAX,
    };
    let mut sizes = FLEETS.map(|size| size.min(most)).to_vec();
    sizes.dedup();
    sizes
}

fn scenario(source: &Path) -> Result<(ScenarioFile, Value)> {
    if let Some(scenario) = source.to_str().and_then(Scenario::named) {
        return Ok((ScenarioFile { scenario, ..ScenarioFile::default() }, Value::Null));
    }
    let names: Vec<_> = Scenario::BUILT_IN.iter().map(|known| known.0).collect();
    input::settings(source, "scenario", &names.join(", "))
}

const HEADING: [&str; 9] = [
    "scenario",
    "policy",
    "clients",
    "timeout",
    "failed",
    "sends/call",
    "fault load",
    "p99",
    "at once",
];

fn line([first, second]: [usize; 2], [scenario, policy, figures @ ..]: [&str; 9]) -> String {
    let pad = |(cell, title): (&&str, &&str)| format!("  {cell:>0$}", title.len().max(8));
    let figures: String = figures.iter().zip(&HEADING[2..]).map(pad).collect();
    format!("{scenario:first$}  {policy:second$}{figures}")
}

fn timeout(report: &Report) -> Option<f64> {
    (report.timeout <= Policy::MAX_TIME).then_some(report.timeout.as_secs_f64())
}

fn cells(trial: &Trial, report: &Report) -> [String; 9] {
    [
        trial.name.clone(),
        trial.rules.name.clone(),
        if trial.scenario.one_shot { "one-shot".into() } else { trial.clients.to_string() },
        timeout(report).map_or("none".into(), |seconds| format!("{seconds} s")),
        format!("{:.2}%", report.failed_percent()),
        format!("{:.2}", report.sends_per_call()),
        report.fault_load().map_or("-".into(), |load| format!("{load:.2}")),
        format!("{:.2} s", report.p99().as_secs_f64()),
        report.most_at_once.to_string(),
    ]
}

fn json(trial: &Trial, report: &Report) -> Value {
    json!({
        "scenario": trial.name,
        "policy": trial.rules.name,
        "clients": trial.clients,
        "seed": report.seed,
        "timeout_s": timeout(report),
        "calls": report.calls,
        "failed_percent": rounded(report.failed_percent()),
        "sends_per_call": rounded(report.sends_per_call()),
        "fault_load": report.fault_load().map(rounded),
        "p99_s": rounded(report.p99().as_secs_f64()),
        "most_at_once": report.most_at_once,
    })
}

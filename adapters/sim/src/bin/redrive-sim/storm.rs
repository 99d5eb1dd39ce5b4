//! `redrive-sim storm`: runs scenarios under policies and prints the figures.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redrive::{Breaker, Policy};
use redrive_sim::{Report, Scenario, Storm};
use serde_json::json;

use crate::scenario::ScenarioFile;
use crate::{input, plot};

const COMPARED: [&str; 5] = ["default", "backoff", "frontmail", "openemail", "none"];
const POLICIES: &str = "default, backoff, breaker, frontmail, openemail, none";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A JSON or TOML file, `-` for standard input, or one of flaky10, flaky30, flaky50, flaky80,
    /// blip, outage, metastable, backlog, quota, restart and shedding [default: all of those].
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// JSON or TOML files, or any of default, backoff (the default with nothing shared), breaker
    /// (the default with a circuit breaker), frontmail, openemail and none.
    #[arg(long, value_delimiter = ',')]
    policy: Vec<PathBuf>,
    /// Over how many clients the calls are spread, such as 1,10,100 [default: 1].
    #[arg(long, value_delimiter = ',')]
    clients: Vec<u32>,
    /// Decides the arrivals, the faults and the jitter.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print one JSON result a line instead of a table.
    #[arg(long)]
    json: bool,
    /// Also draw each run's requests and successes over time.
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

#[derive(Clone)]
struct Rules {
    name: String,
    policy: Policy,
    breaker: Option<Breaker>,
}

/// One scenario, for one fleet, under one policy.
pub(crate) struct Trial {
    pub(crate) name: String,
    pub(crate) scenario: Scenario,
    pub(crate) clients: u32,
    rules: Rules,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let trials = trials(args)?;
    if let Some(path) = &args.plot {
        plot::check(path, trials.len())?;
    }
    let width = |name: fn(&Trial) -> &str| trials.iter().map(|t| name(t).chars().count()).max();
    let widths = [width(|t| &t.name), width(Trial::policy)].map(|w| w.unwrap_or(0).max(8));
    let mut output = io::stdout().lock();
    let mut reports = Vec::new();
    for trial in &trials {
        let report = trial.run(args.seed).with_context(|| trial.name.clone())?;
        if args.json {
            writeln!(output, "{}", trial.json(&report))?;
        } else {
            if reports.is_empty() {
                writeln!(output, "{}", line(widths, HEADING))?;
            }
            writeln!(output, "{}", line(widths, trial.cells(&report).each_ref().map(|c| &**c)))?;
        }
        reports.push(report);
    }
    args.plot.as_ref().map_or(Ok(()), |path| plot::draw(path, &trials, &reports))
}

fn trials(args: &Args) -> Result<Vec<Trial>> {
    let built_in: Vec<PathBuf> = Scenario::BUILT_IN.iter().map(|known| known.0.into()).collect();
    let chosen = args.policy.iter().map(|policy| rules(policy)).collect::<Result<Vec<_>>>()?;
    let mut trials = Vec::new();
    for source in if args.scenarios.is_empty() { &built_in } else { &args.scenarios } {
        let ScenarioFile { scenario, clients, policy } = scenario(source)?;
        let mut all_rules = chosen.clone();
        if chosen.is_empty() {
            all_rules.extend(policy.map(|policy| Rules {
                name: "own".into(),
                policy,
                breaker: None,
            }));
            all_rules.extend(COMPARED.iter().filter_map(|name| built_in_rules(name)));
        }
        let own_fleet = [clients.unwrap_or(1)];
        for &clients in if args.clients.is_empty() { &own_fleet[..] } else { &args.clients } {
            let trial = |rules| Trial { name: label(source), scenario, clients, rules };
            trials.extend(all_rules.iter().cloned().map(trial));
        }
    }
    Ok(trials)
}

fn scenario(source: &Path) -> Result<ScenarioFile> {
    if let Some(scenario) = source.to_str().and_then(Scenario::named) {
        return Ok(ScenarioFile { scenario, ..ScenarioFile::default() });
    }
    let names: Vec<_> = Scenario::BUILT_IN.iter().map(|known| known.0).collect();
    read(source, "scenario", &names.join(", "))
}

fn rules(source: &Path) -> Result<Rules> {
    match source.to_str().and_then(built_in_rules) {
        Some(rules) => Ok(rules),
        None => {
            let policy = read(source, "policy", POLICIES)?;
            Ok(Rules { name: label(source), policy, breaker: None })
        }
    }
}

fn built_in_rules(name: &str) -> Option<Rules> {
    let name = name.trim().to_ascii_lowercase();
    let unshared = Policy::DEFAULT.budget(false).shared_pause(false);
    let (policy, breaker) = match name.as_str() {
        "backoff" => (unshared, None),
        "none" => (unshared.retries(0), None),
        "breaker" => (Policy::DEFAULT, Some(Breaker::DEFAULT)),
        preset => (Policy::preset(preset)?, None),
    };
    Some(Rules { name, policy, breaker })
}

fn read<T: serde::de::DeserializeOwned>(source: &Path, kind: &str, names: &str) -> Result<T> {
    ensure!(
        source.as_os_str() == "-" || source.exists(),
        "{source:?} is neither a file nor a built-in {kind}; those are {names}"
    );
    input::settings(source)
}

/// A name that is safe on a terminal and in a picture.
fn label(source: &Path) -> String {
    let name = source.file_stem().unwrap_or(source.as_os_str()).to_string_lossy();
    name.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "?")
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
    let pad = |(cell, title): (&&str, &&str)| format!("  {cell:>0$}", title.len().max(7));
    let figures: String = figures.iter().zip(&HEADING[2..]).map(pad).collect();
    format!("{scenario:first$}  {policy:second$}{figures}")
}

impl Trial {
    pub(crate) fn policy(&self) -> &str {
        &self.rules.name
    }

    fn run(&self, seed: u64) -> Result<Report> {
        let on_terminal = io::stderr().is_terminal();
        let (every, end) = if on_terminal { (500, '\r') } else { (3000, '\n') };
        let (mut shown_at, mut shown) = (Instant::now(), 0);
        let mut storm = Storm::new(self.scenario).clients(self.clients).seed(seed);
        if let Some(breaker) = self.rules.breaker {
            storm = storm.breaker(breaker);
        }
        let storm = storm.progress(|done| {
            if shown_at.elapsed() >= Duration::from_millis(every) {
                let text = format!("{}, {}: {:3.0}%", self.name, self.policy(), 100.0 * done);
                eprint!("{text}{end}");
                (shown_at, shown) = (Instant::now(), text.len());
            }
        });
        let report = storm.run(&self.rules.policy);
        if on_terminal {
            eprint!("{:shown$}\r", "");
        }
        Ok(report?)
    }

    fn cells(&self, report: &Report) -> [String; 9] {
        [
            self.name.clone(),
            self.policy().to_owned(),
            self.clients.to_string(),
            format!("{} s", self.scenario.timeout),
            format!("{:.2}%", report.failed_percent()),
            format!("{:.2}", report.sends_per_call()),
            report.fault_load().map_or("-".into(), |load| format!("{load:.2}")),
            format!("{:.2} s", report.p99().as_secs_f64()),
            report.most_at_once.to_string(),
        ]
    }

    fn json(&self, report: &Report) -> serde_json::Value {
        let rounded = |figure: f64| (figure * 1e4).round() / 1e4;
        json!({
            "scenario": self.name,
            "policy": self.policy(),
            "clients": self.clients,
            "seed": report.seed,
            "calls": report.calls,
            "failed_percent": rounded(report.failed_percent()),
            "sends_per_call": rounded(report.sends_per_call()),
            "fault_load": report.fault_load().map(rounded),
            "p99_s": rounded(report.p99().as_secs_f64()),
            "most_at_once": report.most_at_once,
        })
    }
}

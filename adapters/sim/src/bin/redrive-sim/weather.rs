//! `redrive-sim weather`: grades a policy under random faults.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rayon::prelude::*;
use redrive::Policy;
use redrive_sim::{Family, Grade, Scenario, Storm, StormError};

use crate::card::{Card, Grades, Limits, Played};
use crate::progress::Progress;
use crate::rules::Rules;
use crate::value;

/// Not 1, which is an error, nor 2, which is clap's for a bad command line.
const MISSED_A_LIMIT: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A JSON or TOML file of settings, `-` for standard input, or a name that `storm` takes.
    policy: PathBuf,
    /// How many scenarios are drawn from each family.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    each: u32,
    /// Only these families.
    #[arg(long, value_name = "FAMILY", value_delimiter = ',', ignore_case = true, value_parser = family())]
    only: Vec<Family>,
    /// Attempt timeouts that the scenarios take in turn, such as 1s,5s,30s [default: the policy's, or 30s].
    #[arg(long, value_delimiter = ',', value_parser = timeout)]
    timeouts: Vec<Duration>,
    /// Decides the scenarios.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    limits: Limits,
    /// Save the worst scenario here, for `storm`, instead of printing it.
    #[arg(long, value_name = "FILE.toml")]
    worst: Option<PathBuf>,
    /// Print one JSON object instead of the card.
    #[arg(long)]
    json: bool,
}

fn family() -> impl TypedValueParser<Value = Family> {
    PossibleValuesParser::new(Family::ALL.iter().map(|family| family.as_str())).try_map(|name| {
        let known = Family::ALL.iter().find(|known| known.as_str().eq_ignore_ascii_case(&name));
        known.copied().ok_or("there is no such family")
    })
}

fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = value::seconds(&text.into()).map_err(|takes| format!("it must be {takes}"))?;
    match (0.001..=86_400.0).contains(&seconds) {
        true => Ok(Duration::from_secs_f64(seconds)),
        false => Err("it must be from 1 ms to a day".into()),
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let rules = Rules::read(&args.policy)?;
    let timeouts = match args.timeouts.is_empty() {
        true => vec![own_timeout(&rules.policy)?.unwrap_or(Duration::from_secs(30))],
        false => args.timeouts.clone(),
    };
    let played = play_all(args, &rules, &timeouts)?;
    let card = Card::new(&played, &args.limits).context("no scenario was drawn")?;
    let text =
        if args.json { format!("{}\n", card.json()) } else { text(args, &rules, &timeouts, &card) };
    // The verdict stands even if the reader has stopped, as `head` does.
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    if let Some(path) = &args.worst {
        fs::write(path, card.worst()).with_context(|| path.display().to_string())?;
    }
    Ok(if card.misses.is_empty() { ExitCode::SUCCESS } else { MISSED_A_LIMIT.into() })
}

/// How long `policy` waits for a first attempt, if it has a timeout or a deadline.
fn own_timeout(policy: &Policy) -> Result<Option<Duration>, StormError> {
    let one_call = Scenario { rate: 0.0, burst: 1, ..Scenario::DEFAULT };
    let policy = policy.transport_timeout(Policy::MAX_TIME).retries(0);
    let timeout = Storm::new(one_call).run(&policy)?.timeout;
    Ok((timeout < Policy::MAX_TIME).then_some(timeout.max(Duration::from_millis(1))))
}

fn play_all(args: &Args, rules: &Rules, timeouts: &[Duration]) -> Result<Vec<Played>> {
    let families = Family::ALL.iter().filter(|f| args.only.is_empty() || args.only.contains(f));
    let draws: Vec<_> = families.flat_map(|&f| (0..args.each).map(move |n| (f, n))).collect();
    let progress = Mutex::new((0, Progress::new(format!("{} scenarios", draws.len()))));
    let play = |&(family, number): &(Family, u32)| {
        let timeout = timeouts[number as usize % timeouts.len()];
        let mut weather = family.draw(args.seed, number, timeout);
        // All three wait equally long, so that only their retries differ.
        weather.scenario.timeout = timeout.as_secs_f64();
        let none = weather.storm().run(&Grade::NO_RETRIES)?;
        let default = weather.storm().run(&Policy::DEFAULT)?;
        let own = rules.run(weather.storm());
        let own = own.with_context(|| format!("in the family {}", family.as_str()))?;
        let [own, default, none] = [&own, &default, &none].map(|report| Grade::of(report, &none));

        let (done, progress) = &mut *progress.lock().unwrap_or_else(PoisonError::into_inner);
        *done += 1;
        progress.show(f64::from(*done) / draws.len() as f64);
        Ok(Played { family, weather, grades: Grades { own, default, none } })
    };
    draws.par_iter().map(play).collect()
}

fn text(args: &Args, rules: &Rules, timeouts: &[Duration], card: &Card<'_>) -> String {
    let timeouts: Vec<_> = timeouts.iter().map(|time| time.as_secs_f64().to_string()).collect();
    let (name, each, seed, timeouts) = (&rules.name, args.each, args.seed, timeouts.join(", "));
    let verdict = match card.misses.is_empty() {
        true => "PASS: every family is within its limits.".into(),
        false => format!("FAIL\n  {}", card.misses.join("\n  ")),
    };
    let (file, listing) = match &args.worst {
        Some(path) => (path.clone(), format!("is in {path:?}.\n")),
        None => {
            ("worst.toml".into(), format!("follows. Save it as worst.toml.\n\n{}\n", card.worst()))
        }
    };
    format!(
        "{name}: {each} scenarios of each family, seed {seed}, attempt timeout {timeouts} s\n\n\
         {}\n{verdict}\n\nThe worst scenario {listing}\
         To plot it: redrive-sim storm {file:?} --policy {:?},default,none --plot worst.svg\n",
        card.table(),
        args.policy,
    )
}

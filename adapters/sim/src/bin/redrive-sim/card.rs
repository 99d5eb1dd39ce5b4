//! A policy's report card: its grades, its verdict and its worst scenario.

use std::fmt::Write;

use redrive_sim::{Family, Grade, Weather};
use serde_json::{Value, json};

use crate::scenario::ScenarioFile;
use crate::value::rounded;

/// A policy may harm this many more of each 100 scenarios than the default does.
const SLACK: f64 = 2.0;

/// The grades of one scenario, or their means over a family.
#[derive(Clone, Copy)]
pub(crate) struct Grades {
    pub(crate) own: Grade,
    pub(crate) default: Grade,
    pub(crate) none: Grade,
}

pub(crate) struct Played {
    pub(crate) family: Family,
    pub(crate) weather: Weather,
    pub(crate) grades: Grades,
}

/// What no family may exceed, in percent.
#[derive(clap::Args)]
pub(crate) struct Limits {
    /// Fail if over this percentage of a family's scenarios is harmed [default: 2 more than under
    /// the default policy].
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_harmed: Option<f64>,
    /// Also fail if over this percentage of a family's calls fails.
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_failed: Option<f64>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("it must be from 0 to 100")
}

impl Limits {
    fn misses(&self, family: Family, Grades { own, default, .. }: &Grades) -> Vec<String> {
        let harmed = self.max_harmed.unwrap_or(default.harmed_percent + SLACK);
        let failed = self.max_failed.unwrap_or(100.0);
        let figures = [
            ("scenarios are harmed", own.harmed_percent, harmed),
            ("calls fail", own.failed_percent, failed),
        ];
        let over = figures.into_iter().filter(|&(_, is, most)| rounded(is) > rounded(most));
        over.map(|(what, is, most)| {
            format!("{}: {is:.2}% of {what}, over the limit of {most:.2}%", family.as_str())
        })
        .collect()
    }
}

pub(crate) struct Card<'a> {
    families: Vec<(Family, Grades)>,
    pub(crate) misses: Vec<String>,
    worst: &'a Played,
}

impl<'a> Card<'a> {
    /// `played` holds each family's scenarios together. Without any there is no card.
    pub(crate) fn new(played: &'a [Played], limits: &Limits) -> Option<Self> {
        let means = |family: &[Played]| {
            let mean = |of: fn(&Grades) -> Grade| Grade::mean(family.iter().map(|p| of(&p.grades)));
            let (own, default, none) = (mean(|g| g.own), mean(|g| g.default), mean(|g| g.none));
            (family[0].family, Grades { own, default, none })
        };
        let families: Vec<_> = played.chunk_by(|a, b| a.family == b.family).map(means).collect();
        let misses = families.iter().flat_map(|(f, grades)| limits.misses(*f, grades)).collect();
        // The one that is harmed the most or, if none is, the one in which most calls fail.
        let rank = |Played { grades: Grades { own, none, .. }, .. }: &Played| {
            if own.harmed_percent > 0.0 {
                100.0 + own.failed_percent - none.failed_percent
            } else {
                own.failed_percent
            }
        };
        let worst = played.iter().max_by(|a, b| rank(a).total_cmp(&rank(b)))?;
        Some(Self { families, misses, worst })
    }

    /// The worst scenario, as a file for `storm`.
    pub(crate) fn worst(&self) -> String {
        let Played { family, weather, grades: Grades { own, default, none } } = self.worst;
        let (clients, seed) = (Some(weather.clients), Some(weather.seed));
        format!(
            "# From the family {}. {:.2}% of calls fail; {:.2}% under the default, {:.2}% with no retries.\n{}",
            family.as_str(),
            own.failed_percent,
            default.failed_percent,
            none.failed_percent,
            ScenarioFile { scenario: weather.scenario, clients, seed, policy: None }.toml()
        )
    }

    pub(crate) fn table(&self) -> String {
        let mut table = String::from(
            "          calls that fail             sends/call      added delay       scenarios harmed\n\
             family      yours  default    none    yours default    yours  default     yours  default\n",
        );
        for (family, Grades { own, default, none }) in &self.families {
            let _ = writeln!(
                table,
                "{:9}{:7.2}%{:8.2}%{:7.2}%{:9.2}{:8.2}{:7.1} s{:7.1} s{:9.1}%{:8.1}%",
                family.as_str(),
                own.failed_percent,
                default.failed_percent,
                none.failed_percent,
                own.sends_per_call,
                default.sends_per_call,
                own.delay,
                default.delay,
                own.harmed_percent,
                default.harmed_percent,
            );
        }
        table
    }

    pub(crate) fn json(&self) -> Value {
        let grade = |grade: &Grade| {
            json!({
                "failed_percent": rounded(grade.failed_percent),
                "sends_per_call": rounded(grade.sends_per_call),
                "delay_s": rounded(grade.delay),
                "harmed_percent": rounded(grade.harmed_percent),
            })
        };
        let families = self.families.iter().map(|(family, Grades { own, default, none })| {
            let grades =
                json!({"yours": grade(own), "default": grade(default), "none": grade(none)});
            (family.as_str(), grades)
        });
        json!({
            "passed": self.misses.is_empty(),
            "misses": self.misses,
            "families": families.collect::<Value>(),
            "worst": self.worst(),
        })
    }
}

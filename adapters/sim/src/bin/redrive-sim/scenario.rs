//! A scenario file.

use std::fmt;

use redrive::Policy;
use redrive_sim::{Overload, Scenario};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::value;

/// A scenario, and what the file says about the fleet that meets it.
#[derive(Clone, Copy, Default)]
pub(crate) struct ScenarioFile {
    pub(crate) scenario: Scenario,
    pub(crate) clients: Option<u32>,
    pub(crate) seed: Option<u32>,
    pub(crate) policy: Option<Policy>,
}

/// Where a field's value goes, by how it is typed.
#[derive(PartialEq)]
enum Field<'a> {
    Number(&'a mut f64),
    Seconds(&'a mut f64),
    Chance(&'a mut f64),
    Count(&'a mut u32),
    Optional(&'a mut Option<u32>),
    Status(&'a mut u16),
    Switch(&'a mut bool),
    Window(&'a mut (f64, f64)),
    Overload(&'a mut Overload),
}

impl Field<'_> {
    /// On failure, says what the field takes.
    fn set(self, value: &Value) -> Result<(), &'static str> {
        match self {
            Self::Number(field) => *field = value::number(value)?,
            Self::Seconds(field) => *field = value::seconds(value)?,
            Self::Chance(field) => *field = value::chance(value)?,
            Self::Count(field) => *field = value::count(value)?,
            Self::Optional(field) => *field = Some(value::count(value)?),
            Self::Status(field) => *field = value::status(value)?,
            Self::Switch(field) => *field = value::switch(value)?,
            Self::Window(field) => *field = value::window(value)?,
            Self::Overload(field) => *field = value::overload(value)?,
        }
        Ok(())
    }

    fn toml(&self) -> Option<String> {
        Some(match self {
            Self::Number(field) | Self::Seconds(field) | Self::Chance(field) => field.to_string(),
            Self::Count(field) => field.to_string(),
            Self::Optional(field) => field.as_ref()?.to_string(),
            Self::Status(field) => field.to_string(),
            Self::Switch(field) => field.to_string(),
            Self::Window((from, to)) => format!("[{from}, {to}]"),
            Self::Overload(field) => {
                format!("{:?}", value::OVERLOADS.iter().find(|known| known.1 == **field)?.0)
            }
        })
    }
}

/// A name without its case style.
fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '-', ' '], "")
}

impl ScenarioFile {
    fn fields(&mut self) -> impl Iterator<Item = (&'static str, Field<'_>)> {
        let scenario = &mut self.scenario;
        [
            ("rate", Field::Number(&mut scenario.rate)),
            ("burst", Field::Count(&mut scenario.burst)),
            ("concurrency", Field::Count(&mut scenario.concurrency)),
            ("workers", Field::Count(&mut scenario.workers)),
            ("every", Field::Seconds(&mut scenario.every)),
            ("aligned", Field::Switch(&mut scenario.aligned)),
            ("one_shot", Field::Switch(&mut scenario.one_shot)),
            ("length", Field::Seconds(&mut scenario.length)),
            ("warm_up", Field::Seconds(&mut scenario.warm_up)),
            ("timeout", Field::Seconds(&mut scenario.timeout)),
            ("latency", Field::Seconds(&mut scenario.latency)),
            ("refusal_latency", Field::Seconds(&mut scenario.refusal_latency)),
            ("uneven", Field::Switch(&mut scenario.uneven)),
            ("spread", Field::Number(&mut scenario.spread)),
            ("flaky", Field::Chance(&mut scenario.flaky)),
            ("lossy", Field::Chance(&mut scenario.lossy)),
            ("retry_after", Field::Seconds(&mut scenario.retry_after)),
            ("fault", Field::Window(&mut scenario.fault)),
            ("failing", Field::Chance(&mut scenario.failing)),
            ("broken", Field::Chance(&mut scenario.broken)),
            ("fault_status", Field::Status(&mut scenario.fault_status)),
            ("silent", Field::Switch(&mut scenario.silent)),
            ("refused", Field::Switch(&mut scenario.refused)),
            ("slower", Field::Number(&mut scenario.slower)),
            ("brownout", Field::Chance(&mut scenario.brownout)),
            ("capacity", Field::Number(&mut scenario.capacity)),
            ("overload", Field::Overload(&mut scenario.overload)),
            ("queue", Field::Seconds(&mut scenario.queue)),
            ("shed_cost", Field::Chance(&mut scenario.shed_cost)),
            ("quota", Field::Count(&mut scenario.quota)),
            ("window", Field::Seconds(&mut scenario.window)),
            ("bucket", Field::Switch(&mut scenario.bucket)),
            ("quota_status", Field::Status(&mut scenario.quota_status)),
            ("quota_hints", Field::Switch(&mut scenario.quota_hints)),
            ("quota_headers", Field::Switch(&mut scenario.quota_headers)),
            ("clients", Field::Optional(&mut self.clients)),
            ("seed", Field::Optional(&mut self.seed)),
        ]
        .into_iter()
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let shown = name.escape_debug();
        if let Some((_, field)) = self.fields().find(|field| plain(field.0) == plain(name)) {
            return field
                .set(value)
                .map_err(|takes| format!("`{shown}` is {value}, but must be {takes}"));
        }
        let names: Vec<_> = self.fields().map(|field| field.0).collect();
        Err(format!("unknown field `{shown}`; the fields are {} and policy", names.join(", ")))
    }

    /// Sets the fields that a file leaves out, where their defaults depend on the others.
    fn imply(&mut self, is_left_out: impl Fn(&str) -> bool) {
        let scenario = &mut self.scenario;
        // A file that describes another load does not mean the default's rate too.
        if is_left_out("rate")
            && (scenario.burst > 0 || scenario.workers > 0 || scenario.every > 0.0)
        {
            scenario.rate = 0.0;
        }
        // Nor does one that describes another fault mean a whole outage too.
        let partial = scenario.brownout > 0.0 || scenario.slower > 1.0 || scenario.broken > 0.0;
        if is_left_out("failing") && partial && scenario.fault.0 < scenario.fault.1 {
            scenario.failing = 0.0;
        }
    }

    /// The file that reads back as this, but for the policy.
    pub(crate) fn toml(mut self) -> String {
        let (mut usual, mut implied) = (Self::default(), self);
        implied.imply(|_| true);
        let fields = self.fields().zip(usual.fields().zip(implied.fields()));
        fields
            .filter(|(field, (usual, implied))| field != usual || field != implied)
            .filter_map(|((name, field), _)| Some(format!("{name} = {}\n", field.toml()?)))
            .collect()
    }
}

impl<'de> Visitor<'de> for ScenarioFile {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of a scenario's fields")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = Vec::new();
        while let Some(name) = entries.next_key::<String>()? {
            let field = plain(&name);
            if seen.contains(&field) {
                return Err(Error::custom(format!("`{}` is set twice", name.escape_debug())));
            }
            if field == "policy" {
                self.policy = Some(entries.next_value()?);
            } else {
                self.set(&name, &entries.next_value()?).map_err(Error::custom)?;
            }
            seen.push(field);
        }
        self.imply(|name| !seen.iter().any(|field| field == name));
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for ScenarioFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

//! A scenario file.

use std::fmt;

use redrive::Policy;
use redrive_sim::Scenario;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::value::{chance, count, number, seconds, switch, window};

const FIELDS: &str = "rate, burst, workers, length, timeout, latency, flaky, lossy, fault, \
                      silent, capacity, quota, retry_after, clients and policy";

/// A scenario, and what the file says about the fleet that meets it.
#[derive(Default)]
pub(crate) struct ScenarioFile {
    pub(crate) scenario: Scenario,
    pub(crate) clients: Option<u32>,
    pub(crate) policy: Option<Policy>,
}

impl ScenarioFile {
    /// On failure, says what the field takes. `None` is an unknown field.
    fn set(&mut self, field: &str, value: &Value) -> Option<Result<(), &'static str>> {
        let scenario = &mut self.scenario;
        Some(match field {
            "rate" => number(value).map(|rate| scenario.rate = rate),
            "burst" => count(value).map(|calls| scenario.burst = calls),
            "workers" => count(value).map(|workers| scenario.workers = workers),
            "length" => seconds(value).map(|length| scenario.length = length),
            "timeout" => seconds(value).map(|timeout| scenario.timeout = timeout),
            "latency" => seconds(value).map(|latency| scenario.latency = latency),
            "flaky" => chance(value).map(|chance| scenario.flaky = chance),
            "lossy" => chance(value).map(|chance| scenario.lossy = chance),
            "fault" => window(value).map(|window| scenario.fault = window),
            "silent" => switch(value).map(|silent| scenario.silent = silent),
            "capacity" => number(value).map(|capacity| scenario.capacity = capacity),
            "quota" => count(value).map(|quota| scenario.quota = quota),
            "retryafter" => seconds(value).map(|hint| scenario.retry_after = hint),
            "clients" => count(value).map(|clients| self.clients = Some(clients)),
            _ => return None,
        })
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
            let field = name.to_ascii_lowercase().replace(['_', '-', ' '], "");
            let name = name.escape_debug();
            if seen.contains(&field) {
                return Err(Error::custom(format!("`{name}` is set twice")));
            }
            if field == "policy" {
                self.policy = Some(entries.next_value()?);
            } else {
                let value = entries.next_value()?;
                let problem = match self.set(&field, &value) {
                    Some(Ok(())) => None,
                    Some(Err(takes)) => Some(format!("`{name}` is {value}, but must be {takes}")),
                    None => Some(format!("unknown field `{name}`; the fields are {FIELDS}")),
                };
                problem.map_or(Ok(()), |problem| Err(Error::custom(problem)))?;
            }
            seen.push(field);
        }
        // A file that describes a batch or a pool of workers does not mean the default's rate too.
        if !seen.contains(&"rate".into()) && (self.scenario.burst > 0 || self.scenario.workers > 0)
        {
            self.scenario.rate = 0.0;
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for ScenarioFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

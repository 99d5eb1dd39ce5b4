//! A policy as the command line names it.

use std::path::Path;

use anyhow::Result;
use redrive::{Breaker, Policy};
use redrive_sim::{Grade, Report, Storm, StormError};
use serde_json::Value;

use crate::input;

const NAMES: &str = "default, device, frontmail, openemail, backoff, breaker and none";

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) name: String,
    pub(crate) policy: Policy,
    /// Gives a storm the clients that run such a policy.
    clients: for<'a> fn(Storm<'a>) -> Storm<'a>,
}

/// Whether a file starts from the preset `device`, wherever a preset can be named.
fn is_for_devices(file: &Value) -> bool {
    match file {
        Value::String(name) => Policy::preset(name) == Some(Policy::DEVICE),
        Value::Object(table) => table.values().any(is_for_devices),
        _ => false,
    }
}

impl Rules {
    /// `policy`, as it was read from `file`.
    pub(crate) fn new(name: &str, policy: Policy, file: &Value) -> Self {
        let clients: for<'a> fn(Storm<'a>) -> Storm<'a> =
            if is_for_devices(file) { |storm| storm.devices() } else { |storm| storm };
        Self { name: name.into(), policy, clients }
    }

    /// Takes a built-in name, or else a file of settings.
    pub(crate) fn read(source: &Path) -> Result<Self> {
        if let Some(rules) = source.to_str().and_then(Self::built_in) {
            return Ok(rules);
        }
        let (policy, file) = input::settings(source, "policy", NAMES)?;
        Ok(Self::new(&input::label(source), policy, &file))
    }

    pub(crate) fn built_in(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase();
        let of = |policy| Self::new(&name, policy, &name.as_str().into());
        Some(match name.as_str() {
            "backoff" => of(Policy::DEFAULT.budget(false)),
            "none" => of(Grade::NO_RETRIES),
            "breaker" => {
                Self { clients: |storm| storm.breaker(Breaker::DEFAULT), ..of(Policy::DEFAULT) }
            }
            preset => of(Policy::preset(preset)?),
        })
    }

    pub(crate) fn run(&self, storm: Storm<'_>) -> Result<Report, StormError> {
        (self.clients)(storm).run(&self.policy)
    }
}

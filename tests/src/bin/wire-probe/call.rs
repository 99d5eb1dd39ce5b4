//! The probe's input and output.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use redrive::{Effect, Policy, Reason, Settings, Unlisted};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub(crate) struct Call {
    pub(crate) url: String,
    pub(crate) method: String,
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) body: String,
    preset: Option<String>,
    config: Option<Settings>,
    /// The caller says that the server honours keys.
    #[serde(default)]
    generate_key: bool,
    pub(crate) cancel_after_ms: Option<u64>,
}

impl Call {
    pub(crate) fn policy(&self) -> Result<Policy> {
        let name = self.preset.as_deref().unwrap_or("default");
        let preset = Policy::preset(name).with_context(|| format!("unknown preset {name:?}"))?;
        let policy = self.config.unwrap_or_default().apply(preset);
        Ok(if self.generate_key { policy.unlisted(Unlisted::Keyed) } else { policy })
    }
}

#[derive(Serialize)]
pub(crate) struct Learnt {
    pub(crate) ok: bool,
    pub(crate) status: Option<u16>,
    pub(crate) body: Option<String>,
    pub(crate) attempts: u32,
    pub(crate) effect: Effect,
    pub(crate) reason: Option<Reason>,
    pub(crate) retry_after_ms: Option<u128>,
}

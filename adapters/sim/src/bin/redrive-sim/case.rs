//! One line of a replay file.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redrive::{Policy, Safety, Settings, UnixTime};
use redrive_sim::{Run, Script};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::value::{count, number};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, which is a JSON object")]
pub(crate) struct Case {
    #[serde(default)]
    pub(crate) id: Value,
    preset: Option<String>,
    pub(crate) method: String,
    pub(crate) path: Option<String>,
    #[serde(default, deserialize_with = "headers")]
    headers: Vec<(String, String)>,
    config: Option<Settings>,
    now: Option<Value>,
    script: Vec<Step>,
    /// A case may carry its expected result and its origin, for other tools.
    #[serde(default, rename = "expect")]
    _expect: IgnoredAny,
    #[serde(default, rename = "source")]
    _source: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a step with a `status` or an `error`")]
struct Step {
    status: Option<Value>,
    #[serde(default, deserialize_with = "headers")]
    headers: Vec<(String, String)>,
    body: Option<Value>,
    error: Option<String>,
    took_ms: Option<Value>,
}

/// A played case.
pub(crate) struct Played {
    pub(crate) run: Run,
    pub(crate) safety: Safety,
    pub(crate) keyed: bool,
}

/// Keeps a case's record to a size that fits in memory.
const MAX_ATTEMPTS: usize = 1_000_000;

impl Case {
    pub(crate) fn play(&self, seed: u32) -> Result<Played> {
        let name = self.preset.as_deref().unwrap_or("default");
        let preset = Policy::preset(name).with_context(|| {
            format!("unknown preset {name:?}; the presets are default, frontmail and openemail")
        })?;
        let policy = self.config.unwrap_or_default().apply(preset);
        ensure!(
            policy.max_retries() as usize <= MAX_ATTEMPTS,
            "`retries` is over {MAX_ATTEMPTS}, the most that a replay records"
        );
        let method = self.method.trim().to_ascii_uppercase();
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        ensure!(!method.is_empty() && method.bytes().all(is_token), "{method:?} is no HTTP method");
        let script = self.script()?.seed(seed);
        let path = self.path.as_deref().unwrap_or("/");
        Ok(match policy.plan(&method, path, self.headers.as_slice(), None) {
            Ok(plan) => {
                let run = script.keyed(plan.has_key).run(&policy, plan.safety);
                Played { run, safety: plan.safety, keyed: plan.needs_key || plan.has_key }
            }
            // A driver refuses an invalid key before a byte is sent.
            Err(_) => {
                let run = Script::new().rejected().run(&policy, Safety::Once);
                Played { run, safety: Safety::Once, keyed: false }
            }
        })
    }

    fn script(&self) -> Result<Script> {
        ensure!(!self.script.is_empty(), "`script` has no steps");
        let mut script = Script::new();
        if let Some(now) = field("now", &self.now, number)? {
            script = script.wall_clock(UnixTime::from_millis((now * 1000.0).round() as i64));
        }
        self.script.iter().zip(1..).try_fold(script, |script, (step, number)| {
            step.add_to(script).with_context(|| format!("step {number}"))
        })
    }
}

impl Step {
    fn add_to(&self, script: Script) -> Result<Script> {
        let script = match (field("status", &self.status, count)?, &self.error) {
            (Some(status), None) => {
                ensure!((100..=999).contains(&status), "{status} is no HTTP status");
                let script = script.status(status as u16).body(match &self.body {
                    Some(Value::String(text)) => text.clone(),
                    Some(json) => json.to_string(),
                    None => String::new(),
                });
                self.headers.iter().fold(script, |script, (name, value)| script.header(name, value))
            }
            (None, Some(error)) => match error.trim().to_ascii_lowercase().as_str() {
                "connect" => script.refused(),
                "network" => script.lost(),
                "timeout" => return Ok(script.timeout()),
                "truncated" => script.truncated(),
                "permanent" => script.permanent(),
                "rejected" => script.rejected(),
                "cancelled" => script.cancelled(),
                _ => bail!(
                    "unknown error {error:?}; the errors are connect, network, timeout, \
                     truncated, permanent, rejected and cancelled"
                ),
            },
            _ => bail!("it needs either a `status` or an `error`"),
        };
        let took_ms = field("took_ms", &self.took_ms, count)?.unwrap_or(0);
        Ok(script.took(Duration::from_millis(took_ms.into())))
    }
}

fn field<T>(
    name: &str,
    value: &Option<Value>,
    read: fn(&Value) -> Result<T, &'static str>,
) -> Result<Option<T>> {
    let read =
        |value| read(value).map_err(|takes| anyhow!("`{name}` is {value}, but must be {takes}"));
    value.as_ref().map(read).transpose()
}

/// An object, in which a name may repeat, or a list of pairs.
fn headers<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<(String, String)>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a header's value must be text, a number or a list of texts")]
    enum Values {
        Text(String),
        Number(serde_json::Number),
        Repeated(Vec<String>),
    }
    struct Pairs(Vec<(String, String)>);
    impl Pairs {
        fn add(&mut self, (name, values): (String, Values)) {
            let values = match values {
                Values::Text(text) => vec![text],
                Values::Number(number) => vec![number.to_string()],
                Values::Repeated(texts) => texts,
            };
            self.0.extend(values.into_iter().map(|value| (name.trim().to_owned(), value)));
        }
    }
    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(String, String)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("`headers` to be an object or a list of pairs")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(self.0)
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(pair) = map.next_entry()? {
                self.add(pair);
            }
            Ok(self.0)
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self::Value, A::Error> {
            while let Some(pair) = list.next_element()? {
                self.add(pair);
            }
            Ok(self.0)
        }
    }
    json.deserialize_any(Pairs(Vec::new()))
}

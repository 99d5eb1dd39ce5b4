//! A policy as people write it in a config file.

mod name;
mod rate;
mod value;

use core::fmt;
use core::time::Duration;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use self::name::{Name, Setting};
use self::value::{Expect, Value};
use crate::Policy;

/// Changes to a policy, read from any self-describing format. What is not set stays as it is.
///
/// Deserialise a [`Policy`] to lay them over the default. Deserialise this to lay them over a
/// policy of your own. Either reads a table of settings, a preset's name, or `false`.
///
/// | setting | value |
/// |---|---|
/// | `preset` | `default`, `device`, `frontmail` or `openemail` |
/// | `retry` | `false` to turn retries off, or a table of these settings |
/// | `retries`, `max_retries` | a whole number |
/// | `base_delay`, `max_delay`, `max_hint` | a duration |
/// | `key_lifetime` | a duration, or `"forever"` |
/// | `attempt_timeout`, `deadline` | a duration, or `"none"` |
/// | `growth` | a number from 1 to 100 |
/// | `jitter` | `upper_half`, `full` or `none` |
/// | `budget`, `shared_pause` | `true` or `false` |
/// | `rate` | requests in a period, such as `"50 a second"` or `"100/5m"`, or `"none"` |
///
/// A duration is text such as `"300ms"` or `"1m30s"`, or a number under a name that ends in `_ms`.
/// Names may be in any case style, so `baseDelayMs` is `base_delay_ms`.
///
/// ```
/// use redrive::{Policy, Settings};
///
/// let settings: Settings = serde_json::from_str(r#"{"retries": 5, "baseDelayMs": 500}"#)?;
/// let policy = settings.apply(Policy::FRONTMAIL);
///
/// let error = serde_json::from_str::<Policy>(r#"{"retrys": 5}"#).unwrap_err();
/// assert!(error.to_string().contains("unknown setting `retrys`"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings([Option<Value>; Setting::ALL.len()]);

impl Settings {
    /// `policy` with these changes. A `preset` among them replaces it first.
    pub fn apply(&self, policy: Policy) -> Policy {
        let set = Setting::ALL.into_iter().zip(self.0);
        set.fold(policy, |policy, (setting, value)| match (setting, value) {
            (_, Some(Value::Preset(preset))) => *preset,
            (Setting::Retries, Some(Value::Count(retries))) => policy.retries(retries),
            (Setting::BaseDelay, Some(Value::Time(time))) => policy.base_delay(time),
            (Setting::MaxDelay, Some(Value::Time(time))) => policy.max_delay(time),
            (Setting::AttemptTimeout, Some(Value::Time(time))) => policy.attempt_timeout(time),
            (Setting::AttemptTimeout, Some(_)) => policy.no_attempt_timeout(),
            (_, Some(Value::Factor(bits))) => policy.growth(f32::from_bits(bits)),
            (Setting::MaxHint, Some(Value::Time(time))) => policy.max_hint(time),
            (Setting::KeyLifetime, Some(Value::Time(time))) => policy.key_lifetime(time),
            (Setting::KeyLifetime, Some(_)) => policy.keys_never_expire(),
            (Setting::Deadline, Some(Value::Time(time))) => policy.deadline(time),
            (Setting::Deadline, Some(_)) => policy.no_deadline(),
            (_, Some(Value::Jitter(jitter))) => policy.jitter(jitter),
            (Setting::Budget, Some(Value::Switch(on))) => policy.budget(on),
            (Setting::SharedPause, Some(Value::Switch(on))) => policy.shared_pause(on),
            (_, Some(Value::Rate(requests, period))) => policy.rate(requests, period),
            (Setting::Rate, Some(_)) => policy.rate(0, Duration::ZERO),
            (Setting::Retry, Some(Value::Switch(false))) => policy.retries(0),
            _ => policy,
        })
    }

    fn set<E: Error>(&mut self, setting: Setting, value: Value) -> Result<(), E> {
        match self.0.get_mut(setting as usize).and_then(|slot| slot.replace(value)) {
            Some(_) => Err(E::custom(format_args!("`{}` is set twice", setting.name()))),
            None => Ok(()),
        }
    }

    fn time(&self, setting: Setting) -> Option<Duration> {
        match self.0.get(setting as usize)? {
            Some(Value::Time(time)) => Some(*time),
            _ => None,
        }
    }
}

/// Reads a whole policy, or the value of its `retry` setting, into the settings.
struct Table<'a> {
    settings: &'a mut Settings,
    nested: bool,
}

impl<'de> serde::de::DeserializeSeed<'de> for Table<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Table<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.nested { "`retry`" } else { "the retry policy" };
        write!(f, "{what} to be a table of settings, a preset's name, true or false")
    }

    fn visit_bool<E: Error>(self, on: bool) -> Result<(), E> {
        self.settings.set(Setting::Retry, Value::Switch(on))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let setting = if value::switch(text).is_some() { Setting::Retry } else { Setting::Preset };
        self.settings.set(setting, Expect(Name { setting, in_millis: false }).visit_str(text)?)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(name) = entries.next_key::<Name>()? {
            if name.setting == Setting::Retry && !self.nested {
                entries.next_value_seed(Table { settings: self.settings, nested: true })?;
            } else {
                self.settings.set(name.setting, entries.next_value_seed(Expect(name))?)?;
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut settings = Self::default();
        deserializer.deserialize_any(Table { settings: &mut settings, nested: false })?;
        Ok(settings)
    }
}

impl<'de> Deserialize<'de> for Policy {
    /// Reads [`Settings`] and lays them over the default. A `base_delay` above a `max_delay` in
    /// the same file is refused as a slip.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let settings = Settings::deserialize(deserializer)?;
        match (settings.time(Setting::BaseDelay), settings.time(Setting::MaxDelay)) {
            (Some(base), Some(max)) if base > max => Err(D::Error::custom(format_args!(
                "`base_delay` is {}, above the `max_delay` of {}",
                crate::Millis::from(base),
                crate::Millis::from(max),
            ))),
            _ => Ok(settings.apply(Self::DEFAULT)),
        }
    }
}

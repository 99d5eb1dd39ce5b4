//! The values that each setting takes. Every error here names its setting.

use core::fmt;
use core::time::Duration;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, Unexpected, Visitor};

use super::name::{Name, Setting, same};
use crate::{Jitter, Millis, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) enum Value {
    Preset(&'static Policy),
    Count(u32),
    /// The bits of an `f32`, which would not be `Eq`.
    Factor(u32),
    Time(Duration),
    /// So many requests in a period.
    Rate(u32, Duration),
    Jitter(Jitter),
    Switch(bool),
}

/// Reads the value of this setting.
pub(super) struct Expect(pub(super) Name);

pub(super) fn switch(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].into_iter().find_map(|(a, on)| same(a, text).then_some(on))
}

fn duration(text: &str) -> Option<u32> {
    crate::http::duration::parse(text.trim().as_bytes()).map(|Millis(millis)| millis)
}

impl Expect {
    fn may_be_zero(&self) -> bool {
        matches!(self.0.setting, Setting::BaseDelay | Setting::MaxDelay | Setting::MaxHint)
    }

    fn time(&self, millis: u32) -> Option<Value> {
        let time = Duration::from(Millis(millis));
        ((millis > 0 || self.may_be_zero()) && time <= Policy::MAX_TIME)
            .then_some(Value::Time(time))
    }

    fn factor(&self, factor: f64) -> Option<Value> {
        (self.0.setting == Setting::Growth && (1.0..=100.0).contains(&factor))
            .then(|| Value::Factor((factor as f32).to_bits()))
    }

    fn can_be_off(&self) -> bool {
        matches!(self.0.setting, Setting::Deadline | Setting::AttemptTimeout | Setting::Rate)
    }

    fn number(&self, number: u32) -> Option<Value> {
        match self.0.setting {
            Setting::Retries => Some(Value::Count(number)),
            Setting::Growth => self.factor(number.into()),
            // Zero is the one number that needs no unit.
            setting if self.0.in_millis || (setting.is_time() && number == 0) => self.time(number),
            _ => None,
        }
    }

    fn switch(&self, on: bool) -> Option<Value> {
        match self.0.setting {
            Setting::Budget | Setting::SharedPause | Setting::Retry => Some(Value::Switch(on)),
            _ if self.can_be_off() && !on => Some(Value::Switch(false)),
            _ => None,
        }
    }

    /// Text may hold any value, because environment variables hold nothing else.
    fn text(&self, text: &str) -> Option<Value> {
        const JITTERS: [(&str, Jitter); 3] =
            [("upper_half", Jitter::UpperHalf), ("full", Jitter::Full), ("none", Jitter::None)];
        if let Ok(number) = text.trim().parse() {
            return self.number(number);
        }
        if let Some(on) = switch(text) {
            return self.switch(on);
        }
        match self.0.setting {
            Setting::Preset => crate::policy::presets::named(text).map(Value::Preset),
            Setting::Jitter => {
                JITTERS.into_iter().find(|(name, _)| same(name, text)).map(|j| Value::Jitter(j.1))
            }
            Setting::Growth => self.factor(text.trim().parse().ok()?),
            _ if self.can_be_off() && same(text, "none") => self.switch(false),
            // "none" could be taken to mean that the server keeps no keys.
            Setting::KeyLifetime if same(text, "forever") => Some(Value::Switch(false)),
            Setting::Rate => super::rate::parse(text).map(|(count, per)| Value::Rate(count, per)),
            setting if setting.is_time() => self.time(duration(text)?),
            _ => None,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Expect {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for Expect {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.0.setting {
            Setting::Preset => "default, device, frontmail or openemail",
            Setting::Retries => "a whole number from 0 to 4294967295",
            Setting::Growth => "a number from 1 to 100",
            Setting::Jitter => "upper_half, full or none",
            Setting::Rate => "requests in a period, such as \"50 a second\" or \"100/5m\"",
            Setting::Budget | Setting::SharedPause | Setting::Retry => "true or false",
            _ if self.0.in_millis => "a whole number of milliseconds",
            _ => "a duration with a unit (ms, s, m or h), such as \"300ms\"",
        };
        write!(f, "{} to be {what}", self.0)?;
        match (self.0.setting.is_time(), self.may_be_zero()) {
            (false, _) => Ok(()),
            (true, true) => f.write_str(", of at most 24 days"),
            (true, false) => f.write_str(", above zero and at most 24 days"),
        }
    }

    fn visit_bool<E: Error>(self, on: bool) -> Result<Value, E> {
        self.switch(on).ok_or_else(|| E::invalid_value(Unexpected::Bool(on), &self))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        let value = u32::try_from(number).ok().and_then(|number| self.number(number));
        value.ok_or_else(|| E::invalid_value(Unexpected::Unsigned(number), &self))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        match u64::try_from(number) {
            Ok(number) => self.visit_u64(number),
            Err(_) => Err(E::invalid_value(Unexpected::Signed(number), &self)),
        }
    }

    /// Some tools write every number with a point, as in `300.0`.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        let whole = number as u32;
        let value = (f64::from(whole) == number).then(|| self.number(whole)).flatten();
        value
            .or_else(|| self.factor(number))
            .ok_or_else(|| E::invalid_value(Unexpected::Float(number), &self))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.text(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        let off = self.can_be_off().then_some(Value::Switch(false));
        off.ok_or_else(|| E::invalid_type(Unexpected::Unit, &self))
    }
}

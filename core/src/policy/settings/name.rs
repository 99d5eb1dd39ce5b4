//! The names of the settings, in any case style.

use core::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// In the order in which they apply: the preset first, and `retry: false` last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Setting {
    Preset,
    Retries,
    BaseDelay,
    MaxDelay,
    Growth,
    AttemptTimeout,
    Deadline,
    MaxHint,
    KeyLifetime,
    Jitter,
    Budget,
    SharedPause,
    Rate,
    Retry,
}

impl Setting {
    pub(super) const ALL: [Self; 14] = [
        Self::Preset,
        Self::Retries,
        Self::BaseDelay,
        Self::MaxDelay,
        Self::Growth,
        Self::AttemptTimeout,
        Self::Deadline,
        Self::MaxHint,
        Self::KeyLifetime,
        Self::Jitter,
        Self::Budget,
        Self::SharedPause,
        Self::Rate,
        Self::Retry,
    ];

    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Preset => "preset",
            Self::Retries => "retries",
            Self::BaseDelay => "base_delay",
            Self::MaxDelay => "max_delay",
            Self::Growth => "growth",
            Self::AttemptTimeout => "attempt_timeout",
            Self::Deadline => "deadline",
            Self::MaxHint => "max_hint",
            Self::KeyLifetime => "key_lifetime",
            Self::Jitter => "jitter",
            Self::Budget => "budget",
            Self::SharedPause => "shared_pause",
            Self::Rate => "rate",
            Self::Retry => "retry",
        }
    }

    pub(super) const fn is_time(self) -> bool {
        matches!(
            self,
            Self::BaseDelay
                | Self::MaxDelay
                | Self::AttemptTimeout
                | Self::Deadline
                | Self::MaxHint
                | Self::KeyLifetime
        )
    }
}

/// A setting as it was written.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub(super) setting: Setting,
    pub(super) in_millis: bool,
}

fn letters(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// Whether two names differ only in letter case and word separators.
pub(super) fn same(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}{}`", self.setting.name(), if self.in_millis { "_ms" } else { "" })
    }
}

struct Known;

impl fmt::Display for Known {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Setting::ALL.iter().enumerate().try_for_each(|(index, setting)| {
            write!(f, "{}{}", if index == 0 { "" } else { ", " }, setting.name())
        })
    }
}

impl Visitor<'_> for Known {
    type Value = Name;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a setting")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Name, E> {
        let written = if same(text, "max_retries") { "retries" } else { text };
        let matching = |setting: Setting| {
            let in_millis = letters(written).eq(letters(setting.name()).chain(*b"ms"));
            let known = same(written, setting.name()) || (in_millis && setting.is_time());
            known.then_some(Name { setting, in_millis })
        };
        Setting::ALL.into_iter().find_map(matching).ok_or_else(|| {
            let text = text.escape_debug();
            E::custom(format_args!("unknown setting `{text}`; the settings are {self}"))
        })
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(Known)
    }
}

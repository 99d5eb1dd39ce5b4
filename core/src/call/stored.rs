//! How a snapshot is written: a version, its fields and a checksum.

use core::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::machine::Phase;
use super::snapshot::Progress;
use crate::{Effect, Key, Safety, Snapshot};

const VERSION: u8 = 1;

/// Why a stored snapshot cannot be used. Treat its call's effect as unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SnapshotError {
    /// It is not what was written.
    Damaged,
    /// A later release wrote it.
    NewerVersion(u8),
}

impl fmt::Display for SnapshotError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged => {
                f.write_str("the snapshot is damaged, so its call's effect is unknown")
            }
            Self::NewerVersion(version) => write!(
                f,
                "the snapshot has version {version} and this release reads up to {VERSION}: \
                 upgrade redrive"
            ),
        }
    }
}

impl core::error::Error for SnapshotError {}

fn check_version(version: u8) -> Result<u8, SnapshotError> {
    match version {
        0 => Err(SnapshotError::Damaged),
        VERSION => Ok(version),
        _ => Err(SnapshotError::NewerVersion(version)),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Snapshot", expecting = "a redrive snapshot")]
struct Stored {
    /// First, and checked at once, because a later version's other fields may not parse.
    #[serde(deserialize_with = "known_version")]
    version: u8,
    call: Progress,
    key: Option<Key>,
    checksum: u32,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    check_version(u8::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// It is taken over the values, so that it does not depend on the format.
fn checksum(call: &Progress, key: Option<&Key>) -> u32 {
    let phase = match call.phase {
        Phase::Waiting => 0,
        Phase::InFlight => 1,
        Phase::Done => 2,
        Phase::GaveUp(reason) => 3 + reason as i64,
    };
    let optional = |value: Option<u32>| value.map_or(-1, i64::from);
    let values = [
        call.safety as i64,
        call.effect as i64,
        phase,
        call.attempts.into(),
        call.retries_left.into(),
        call.ceiling_ms.into(),
        call.wait_ms.into(),
        optional(call.deadline_ms),
        call.key_trust_ms.into(),
        optional(call.hint_ms),
        call.jitter.into(),
        call.saved_at_ms.unwrap_or(i64::MIN),
    ];
    let key = key.map(Key::as_bytes).unwrap_or_default();
    crate::checksum::checksum(
        values.into_iter().flat_map(i64::to_le_bytes).chain(key.iter().copied()),
    )
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let checksum = checksum(&self.progress, self.key());
        Stored { version: VERSION, call: self.progress, key: self.key.clone(), checksum }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { call, key, checksum: written, .. } = Stored::deserialize(deserializer)?;
        // No call gets into these states, and resuming one could duplicate a write.
        let impossible = match (call.phase, call.effect) {
            (Phase::InFlight, Effect::NotApplied) => true,
            (Phase::Waiting, Effect::Unknown | Effect::Applied) => call.safety == Safety::Once,
            _ => false,
        };
        if impossible || written != checksum(&call, key.as_ref()) {
            return Err(D::Error::custom(SnapshotError::Damaged));
        }
        Ok(Self { progress: call, key })
    }
}

#[cfg(feature = "postcard")]
impl Snapshot {
    /// The most bytes that a snapshot takes. With a generated key it takes under 100.
    pub const MAX_BYTES: usize = 328;

    /// Writes the snapshot in the postcard format, and returns the part of `buffer` that it took.
    pub fn to_bytes<'a>(&self, buffer: &'a mut [u8; Self::MAX_BYTES]) -> &'a [u8] {
        postcard::to_slice(self, buffer).unwrap_or_default()
    }

    /// Reads what [`Snapshot::to_bytes`] wrote. Bytes after it, such as erased flash, are ignored.
    ///
    /// # Errors
    /// If it is damaged, or a later release wrote it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        // Postcard drops the message of a custom error, so the version is checked here too.
        // Erased flash reads 0xff, which is no version.
        check_version(bytes.first().copied().filter(|&byte| byte != 0xff).unwrap_or(0))?;
        postcard::from_bytes(bytes).map_err(|_| SnapshotError::Damaged)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl Visitor<'_> for Text {
            type Value = Key;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an idempotency key")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Key, E> {
                Key::new(text).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Text)
    }
}

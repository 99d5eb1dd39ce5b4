//! What is stored of a delivery: a version, its progress and a checksum.

use std::collections::BTreeMap;

use redrive::{Key, Reason, Snapshot};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ledger::{Fingerprint, FormatError};

const VERSION: u32 = 1;

// Version 1. A change to the types below needs a new version. Times are Unix milliseconds.

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) key: Key,
    pub(super) accepted_at: i64,
    pub(super) seed: u32,
    pub(super) attempts: u32,
    /// Set for good by the first visit that ends with an unknown effect.
    pub(super) doubt: Option<Visit>,
    /// Why the latest visit gave up.
    pub(super) reason: Option<Reason>,
    /// The providers that this round has visited.
    pub(super) visited: Vec<String>,
    /// The providers that have refused the message for good.
    pub(super) refused: Vec<String>,
    /// The providers that asked for a wait, and its end.
    pub(super) resting: BTreeMap<String, i64>,
    /// The call whose backoff sets the holds.
    pub(super) holds: Option<Snapshot>,
    pub(super) stage: Stage,
}

/// One call to one provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Visit {
    pub(super) provider: String,
    pub(super) began_at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Queued,
    Sending { visit: Visit, call: Box<Snapshot> },
    Held { until: i64 },
    Delivered { provider: String },
    Unknown { provider: String, reason: Reason },
    Expired,
    Failed,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Delivery", expecting = "a stored delivery")]
struct Stored<P> {
    /// First, and checked at once, because a later version's other fields may not parse.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    delivery: P,
    /// A `doubt` that went missing would let the message go to a second provider.
    checksum: String,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        0 => Err(D::Error::custom(FormatError::Damaged)),
        newer => Err(D::Error::custom(FormatError::Newer(newer))),
    }
}

fn checksum(progress: &Progress) -> String {
    let bytes = postcard::to_allocvec(progress).expect("every sequence has a known length");
    let mut hex = Fingerprint::of(&[&bytes]).to_string();
    hex.truncate(16);
    hex
}

pub(super) fn write<S: Serializer>(delivery: &Progress, serializer: S) -> Result<S::Ok, S::Error> {
    Stored { version: VERSION, delivery, checksum: checksum(delivery) }.serialize(serializer)
}

pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Progress, D::Error> {
    let stored = Stored::deserialize(deserializer)?;
    if stored.checksum != checksum(&stored.delivery) {
        return Err(D::Error::custom(FormatError::Damaged));
    }
    Ok(stored.delivery)
}

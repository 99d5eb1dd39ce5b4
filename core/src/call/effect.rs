//! What a call may have done on the server.

use core::fmt;

/// What a call may have done on the server. Over a call's life it only rises.
///
/// It says nothing of earlier calls that used the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Effect {
    /// Every attempt was provably never sent, or was turned away.
    NotApplied,
    /// An attempt is in flight, was lost, or got an answer that can follow the work.
    Unknown,
    /// The server said that it did the work.
    Applied,
}

impl Effect {
    /// The name in logs and JSON: `not_applied`, `unknown` or `applied`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NotApplied => "not_applied",
            Self::Unknown => "unknown",
            Self::Applied => "applied",
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotApplied => "the request was not applied",
            Self::Unknown => "the request may have been applied",
            Self::Applied => "the request was applied",
        })
    }
}

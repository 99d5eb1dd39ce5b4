//! What can be said of a delivery.

use redrive::{Effect, Key, Reason, UnixTime};

use super::Delivery;
use super::format::Stage;

/// Where a message stands. The last four are final, but an unknown one can be
/// [resolved](Delivery::resolve).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status<'a> {
    /// No provider has been tried.
    Queued,
    /// An attempt is in flight, or waits for its backoff.
    Sending {
        /// Where to.
        provider: &'a str,
    },
    /// Every provider that may be used has failed.
    Held {
        /// The one that may have taken the message all the same. No other is tried.
        provider: Option<&'a str>,
        /// When it is tried again.
        until: UnixTime,
        /// Why the last provider was given up, if there was one to try.
        reason: Option<Reason>,
    },
    /// A provider accepted it.
    Delivered {
        /// Which.
        provider: &'a str,
    },
    /// A provider may have it, and it is not safe to ask again. Look for its key there.
    Unknown {
        /// Which.
        provider: &'a str,
        /// Why it is not sent again.
        reason: Reason,
    },
    /// It grew too old, and no provider has it.
    Expired,
    /// No provider has it: each refused it for good, or its owner gave it up.
    Failed,
}

impl Status<'_> {
    /// The name in logs and JSON, such as `held`.
    pub const fn as_str(&self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Sending { .. } => "sending",
            Self::Held { .. } => "held",
            Self::Delivered { .. } => "delivered",
            Self::Unknown { .. } => "unknown",
            Self::Expired => "expired",
            Self::Failed => "failed",
        }
    }
}

impl Delivery {
    /// Where the message stands.
    pub fn status(&self) -> Status<'_> {
        match &self.progress.stage {
            Stage::Queued => Status::Queued,
            Stage::Sending { visit, .. } => Status::Sending { provider: &visit.provider },
            Stage::Held { until } => Status::Held {
                provider: self.progress.doubt.as_ref().map(|doubt| &*doubt.provider),
                until: UnixTime::from_millis(*until),
                reason: self.progress.reason,
            },
            Stage::Delivered { provider } => Status::Delivered { provider },
            Stage::Unknown { provider, reason } => Status::Unknown { provider, reason: *reason },
            Stage::Expired => Status::Expired,
            Stage::Failed => Status::Failed,
        }
    }

    /// What all attempts, at every provider and in every process, may have done.
    pub fn effect(&self) -> Effect {
        match &self.progress.stage {
            Stage::Delivered { .. } => Effect::Applied,
            Stage::Unknown { .. } => Effect::Unknown,
            _ if self.progress.doubt.is_some() => Effect::Unknown,
            Stage::Sending { call, .. } => call.effect(),
            _ => Effect::NotApplied,
        }
    }

    /// The key that every attempt must carry.
    pub fn key(&self) -> &Key {
        &self.progress.key
    }

    /// How many attempts have begun, at all providers.
    pub fn attempts(&self) -> u32 {
        self.progress.attempts
    }
}

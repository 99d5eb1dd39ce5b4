//! Why an attempt waits beyond its own backoff.

/// Why an [`Origin`](crate::Origin) makes an attempt wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Holdup {
    /// The server has been turning requests away.
    Throttled,
    /// The quota that the server advertised is used up.
    Quota,
    /// The policy declares a rate.
    Declared,
    /// The budget cannot pay for a retry.
    Budget,
}

impl Holdup {
    /// The name in logs, such as `throttled`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Throttled => "throttled",
            Self::Quota => "quota",
            Self::Declared => "declared",
            Self::Budget => "budget",
        }
    }
}

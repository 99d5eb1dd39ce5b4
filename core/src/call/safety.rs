//! What a second copy of a request would do.

/// What a second copy of the request would do on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Safety {
    /// It changes nothing.
    Read,
    /// It sets a named state, so twice equals once.
    Repeatable,
    /// It carries a key, and the server replays its first answer instead of repeating the work.
    Keyed,
    /// It would duplicate the work, or report failure for work that succeeded.
    Once,
}

impl Safety {
    /// Whether the driver must generate a key for the call, before its first attempt.
    #[inline]
    pub const fn needs_key(self, has_key: bool) -> bool {
        matches!(self, Self::Keyed) && !has_key
    }
}

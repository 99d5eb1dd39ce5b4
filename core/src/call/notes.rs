//! What an origin remembers about a call between two steps. The call itself never reads it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Notes {
    pub(crate) fare: Fare,
    /// How many pauses the call has sat out since its last attempt.
    pub(crate) pauses: u8,
}

impl Notes {
    pub(crate) const BLANK: Self = Self { fare: Fare::Free, pauses: 0 };
}

/// How a call's next attempt is paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Fare {
    /// It follows no failure that this origin saw.
    Free,
    /// Paid when the failure came, out of earnings that would have overflowed before the retry.
    Prepaid,
    Due,
    /// The server asked the call to come back.
    Invited,
}

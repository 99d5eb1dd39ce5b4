//! Which time limit bounds an attempt.

use core::fmt;

use crate::time::Millis;

/// The limit that ends an attempt if no answer comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TimeLimit {
    /// The ten minutes of silence that end an HTTP call which has no other limit.
    DefaultTimeout(Millis),
    /// The attempt timeout that was set.
    AttemptTimeout(Millis),
    /// The deadline that was set.
    Deadline,
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DefaultTimeout(time) => write!(f, "the default limit of {time}"),
            Self::AttemptTimeout(time) => write!(f, "the attempt timeout of {time}"),
            Self::Deadline => f.write_str("the deadline"),
        }
    }
}

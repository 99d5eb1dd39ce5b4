//! Why a storm was not run to its end.

use std::fmt;

/// Why a storm was not run to its end.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StormError {
    /// A number makes no sense, or is too large to simulate.
    OutOfRange {
        /// Which number.
        name: &'static str,
        /// What it is.
        value: f64,
        /// The least that it may be.
        least: f64,
        /// The most that it may be.
        most: f64,
    },
    /// A field of the scenario does nothing without another.
    Incomplete {
        /// What is set.
        name: &'static str,
        /// What it needs.
        needs: &'static str,
    },
    /// More calls were under way at once than fit in memory.
    TooManyAtOnce {
        /// The most that may be.
        most: usize,
    },
    /// The clients retry almost without end.
    TooManySteps {
        /// The most attempts and waits that a call may take on average.
        most: u64,
    },
}

impl StormError {
    pub(crate) fn unless_within(
        name: &'static str,
        value: f64,
        least: f64,
        most: f64,
    ) -> Result<(), Self> {
        match (least..=most).contains(&value) {
            true => Ok(()),
            false => Err(Self::OutOfRange { name, value, least, most }),
        }
    }
}

impl fmt::Display for StormError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OutOfRange { name, value, least, most } if value.abs() > 1e15 => {
                write!(f, "{name} is {value:e}, but must be from {least} to {most}")
            }
            Self::OutOfRange { name, value, least, most } => {
                write!(f, "{name} is {value}, but must be from {least} to {most}")
            }
            Self::Incomplete { name, needs } => write!(f, "{name} needs {needs}"),
            Self::TooManyAtOnce { most } => {
                write!(f, "over {most} calls are under way at once; lower the load")
            }
            Self::TooManySteps { most } => write!(
                f,
                "calls average over {most} attempts and waits; allow fewer retries or set a deadline"
            ),
        }
    }
}

impl std::error::Error for StormError {}

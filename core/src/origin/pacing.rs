//! Why calls are waiting, for a person to read.

use core::fmt;
use core::time::Duration;

use super::limiter::Pace;
use crate::call::holdup::Holdup;
use crate::time::{Millis, Tick};

/// How an [`Origin`](crate::Origin) is treating calls at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Pacing {
    holdup: Option<Holdup>,
    /// In microseconds.
    spacing: Option<u64>,
    pause: Millis,
    credit: u32,
    quota: Option<u32>,
}

impl Pacing {
    pub(super) fn of(pace: &Pace, credit: u32, now: Tick) -> Self {
        Self {
            holdup: pace.wait(now).map(|wait| wait.1).or((credit == 0).then_some(Holdup::Budget)),
            spacing: Some(pace.spacing).filter(|&spacing| spacing > 0),
            pause: Millis(pace.pause(now).map_or(0, |pause| pause.0)),
            credit,
            quota: pace.quota_left(now),
        }
    }

    /// What would hold an attempt back now, if anything.
    pub const fn holdup(&self) -> Option<Holdup> {
        self.holdup
    }

    /// How many attempts a second are let out, unless any number are.
    #[allow(clippy::float_arithmetic, reason = "no decision rests on it")]
    pub fn rate(&self) -> Option<f64> {
        self.spacing.map(|spacing| 1e6 / spacing as f64)
    }

    /// For how long a hint or a spent quota lets no attempt out.
    pub fn pause(&self) -> Duration {
        self.pause.into()
    }

    /// How many retries the budget can pay for, out of its usual ten.
    pub const fn credit(&self) -> u32 {
        self.credit
    }

    /// How many more requests fit in the quota that the server advertises, if it does.
    pub const fn quota_left(&self) -> Option<u32> {
        self.quota
    }
}

impl fmt::Display for Pacing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.holdup.map_or("not held up", Holdup::as_str))?;
        match self.rate() {
            _ if self.pause.0 > 0 => write!(f, ", paused for {}", self.pause)?,
            Some(rate) => write!(f, ", {rate:.1} attempts a second")?,
            None => {}
        }
        write!(f, ", credit {}", self.credit)
    }
}

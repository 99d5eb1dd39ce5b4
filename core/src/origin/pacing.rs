//! Why calls are waiting, for a person to read.

use core::fmt;
use core::time::Duration;

use super::step::Step;
use crate::call::machine::Call;
use crate::call::notes::Holdup;
use crate::time::Millis;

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
    pub(super) fn of(step: &mut Step<'_>) -> Self {
        let Step { health, limit, declared, .. } = step;
        let now = health.now;
        let pacers = [&health.pacer, &limit.pacer];
        let rates = pacers.map(|pacer| pacer.spacing(now).zip(pacer.why()));
        let declared = declared.binding(now).map(|spacing| (spacing, Holdup::Declared));
        let slowest = rates.into_iter().chain([declared]).flatten().max_by_key(|rate| rate.0);
        let holds = pacers.map(|pacer| (pacer.hold(now), pacer.why()));
        let pauses = holds.into_iter().chain([(limit.allowance.wait(now), Some(Holdup::Quota))]);
        let longest = pauses.filter(|pause| pause.0 > 0).max_by_key(|pause| pause.0);
        let credit = health.budget.retries();
        Self {
            holdup: (longest.and_then(|pause| pause.1))
                .or(slowest.map(|rate| rate.1))
                .or((credit == 0).then_some(Holdup::Budget)),
            spacing: slowest.map(|rate| rate.0),
            pause: Millis(longest.map_or(0, |pause| pause.0)),
            credit,
            quota: limit.allowance.left(now),
        }
    }

    /// What holds attempts back the most, if anything does.
    pub const fn holdup(&self) -> Option<Holdup> {
        self.holdup
    }

    /// How many attempts a second are let out, unless any number are.
    #[allow(clippy::float_arithmetic, reason = "no decision rests on it")]
    pub fn rate(&self) -> Option<f64> {
        self.spacing.map(|spacing| 1e6 / spacing.max(1) as f64)
    }

    /// For how long a hint or a spent quota lets no attempt out.
    pub fn pause(&self) -> Duration {
        self.pause.into()
    }

    /// How many retries the budget can pay for.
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

impl Call {
    /// Why an origin has put off this call's next attempt. It is `None` during a plain backoff.
    pub fn holdup(&self) -> Option<Holdup> {
        self.notes.holdup.filter(|_| self.is_waiting())
    }
}

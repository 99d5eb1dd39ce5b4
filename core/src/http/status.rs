//! What a status means in every dialect.

use core::ops::RangeInclusive;

use super::reply::Reply;
use crate::call::effect::Effect;
use crate::call::failure::Reason;
use crate::call::hint::Hint;
use crate::call::outcome::{Load, Outcome, Verdict};
use crate::call::safety::Safety;

/// What a policy says about an API's responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Tables {
    pub(crate) retried: &'static [RangeInclusive<u16>],
    pub(crate) not_applied: &'static [u16],
    pub(crate) conflict_codes: &'static [&'static str],
}

/// 101 is the last that HTTP says on a connection that was upgraded as asked.
#[inline]
pub(super) fn is_success(status: u16) -> bool {
    matches!(status, 101 | 200..=299 | 304)
}

impl Effect {
    /// What a response proves by its status alone. Its headers may prove more: see
    /// [`Policy::classify`](crate::Policy::classify).
    ///
    /// Proxies send 408, 499, 5xx and 301 to 303 after the work began, and some servers a 429. A
    /// 409 on a keyed call may mean that its first copy is still running.
    #[inline]
    pub fn of_status(status: u16, safety: Safety) -> Self {
        match status {
            _ if is_success(status) => Self::Applied,
            408 => Self::Unknown,
            409 if safety == Safety::Keyed => Self::Unknown,
            429 if safety != Safety::Read => Self::Unknown,
            307 | 308 | 400..=498 => Self::NotApplied,
            _ => Self::Unknown,
        }
    }
}

impl Tables {
    /// The outcome of a failed response, by its status and its hint.
    pub(super) fn judge(&self, reply: &Reply<'_>, hint: Hint) -> Outcome {
        let status = reply.status;
        let effect = match status {
            _ if self.not_applied.contains(&status) => Effect::NotApplied,
            429 if hint != Hint::None => Effect::NotApplied,
            409 if reply.keyed => Effect::Unknown,
            _ => Effect::of_status(status, reply.safety),
        };
        let verdict = match status {
            _ if self.retried.iter().any(|range| range.contains(&status)) => Verdict::Retry,
            401 => Verdict::RetryIfRefreshed,
            _ => Verdict::Stop(Reason::NotRetryable),
        };
        let load = match status {
            429 => Load::Throttled,
            503 | 529 => Load::Shedding,
            408 => Load::Failing,
            300..=498 => Load::Answered,
            _ => Load::Failing,
        };
        Outcome { hint, ..Outcome::new(verdict, effect, load) }
    }

    pub(super) fn is_conflict(&self, code: Option<&str>) -> bool {
        code.is_some_and(|code| self.conflict_codes.contains(&code))
    }
}

impl Outcome {
    /// The key belongs to another request, so this copy was turned away, whatever that one did.
    pub(super) fn key_conflict(self, status: u16) -> Self {
        let effect = self.effect.min(Effect::of_status(status, Safety::Read));
        Self { verdict: Verdict::Stop(Reason::KeyConflict), effect, ..self }
    }
}

//! What an origin or an exchange asks of a call.

use super::hint::Hint;
use super::holdup::Holdup;
use super::machine::{Call, Phase};
use super::outcome::Load;
use super::safety::Safety;
use super::schedule::{DeadlineKind, Rate};
use crate::time::{Millis, Tick};

impl Call {
    /// Whether its policy asks for a limiter, so that even its first attempt may have to wait.
    #[inline]
    pub const fn is_paced(&self) -> bool {
        self.left.shared_pause || self.left.rate.is_some()
    }

    /// Whether a call that has just been polled in a line keeps its place. The head does so only
    /// while the limiter holds it, so that no call waits behind another's backoff.
    pub fn stays_in_line(&self, is_head: bool) -> bool {
        let is_held = self.holdup().is_some_and(|holdup| holdup != Holdup::Budget);
        self.is_waiting() && (is_held || !is_head)
    }

    /// What the last attempt that ended showed of the server.
    #[inline]
    pub(crate) const fn load(&self) -> Load {
        self.load
    }

    /// Whether that attempt got a 429 or a hint.
    pub(crate) fn is_throttled(&self) -> bool {
        self.load == Load::Throttled || self.hint != Hint::None
    }

    /// Whether it waits for a retry that has to be paid for.
    #[inline]
    pub(crate) fn owes_token(&self) -> bool {
        self.load != Load::Unseen && self.is_waiting() && self.left.budget && !self.needs_refresh()
    }

    /// Whether it has waited so long that an attempt would probably be cut by its deadline, and
    /// leave its effect unknown. `usual` is the server's latency. A call that has not waited goes.
    pub(crate) fn is_too_late(&self, usual: Option<u32>) -> bool {
        let waited = self.fresh.deadline.saturating_sub(self.left.deadline);
        let needed = usual.map_or(waited, |usual| waited.min(usual.saturating_mul(2)));
        self.left.deadline_kind == DeadlineKind::Hard && self.left.deadline < needed
    }

    pub(crate) const fn is_replayable(&self) -> bool {
        self.replayable
    }

    pub(crate) fn may_be_hedged(&self) -> bool {
        self.safety == Safety::Read
            && self.phase == Phase::InFlight
            && self.replayable
            && !self.is_paced()
    }

    /// When the latest attempt began, or last made progress.
    #[inline]
    pub(crate) const fn active_at(&self) -> Tick {
        self.active_at
    }

    pub(crate) const fn turn(&self) -> u32 {
        self.turn
    }

    #[inline]
    pub(crate) const fn max_retries(&self) -> u32 {
        self.fresh.retries
    }

    #[inline]
    pub(crate) const fn timeout(&self) -> Option<Millis> {
        self.left.timeout()
    }

    pub(crate) const fn max_hint(&self) -> Millis {
        Millis(self.left.max_hint)
    }

    pub(crate) const fn rate(&self) -> Option<Rate> {
        self.left.rate
    }
}

//! What a transport is told about the request that it is sending.

use std::sync::Arc;
use std::time::Duration;

use redrive::{Call, Effect, Hop, Millis, Safety, Tick, TimeLimit};

use super::upload::Upload;
use crate::Cancel;
use crate::clock::Clock;
use crate::timer::{Instant, Timer, within};

/// How long a request or a read may take. Async work is dropped when that passes; a transport that
/// blocks must keep to it by itself.
#[derive(Clone, Debug)]
pub struct Limit {
    /// A copy, since the call itself hears of an upload's progress only afterwards.
    pub(super) call: Call,
    /// Its latest reading is when the work began.
    pub(super) clock: Clock,
    pub(super) timeout: Millis,
    pub(super) hop: Hop,
    pub(super) redirects_left: u32,
    pub(super) cancel: Option<Cancel>,
    pub(super) upload: Option<Arc<Upload>>,
}

/// Where a call stands as a request leaves, for [`Setup::show_hooks`](crate::adapter::Setup::show_hooks).
#[derive(Clone, Copy, Debug)]
pub struct SoFar {
    /// How many more redirects the attempt may follow.
    pub redirects_left: u32,
    pub(crate) attempt: u32,
    pub(crate) time_left: Option<Duration>,
    pub(crate) effect: Effect,
}

impl Limit {
    /// Where the call stands.
    pub fn so_far(&self) -> SoFar {
        let is_default =
            matches!(self.call.limit_at(self.clock.tick), TimeLimit::DefaultTimeout(_));
        let time_left = (self.timeout != Millis::MAX && !is_default).then(|| self.timeout.into());
        let (attempt, effect) = (self.attempt(), self.call.earlier_effect());
        SoFar { redirects_left: self.redirects_left, attempt, time_left, effect }
    }

    /// The time that is left at `now`. `None` if there is none, or the call was cancelled.
    pub fn left(&self, now: Instant) -> Option<Duration> {
        if self.cancel().is_some_and(Cancel::is_cancelled) {
            return None;
        }
        let left =
            self.until().map_or(Millis::MAX.into(), |until| until.saturating_duration_since(now));
        Some(left).filter(|left| !left.is_zero())
    }

    /// How long connecting may take, for a transport that can tell it from the rest.
    pub fn connect_timeout(&self) -> Duration {
        self.call.connect_timeout().into()
    }

    /// The attempt's number, from 1.
    pub fn attempt(&self) -> u32 {
        self.call.attempts()
    }

    /// What a second copy of the request would do.
    pub fn safety(&self) -> Safety {
        self.call.safety()
    }

    /// Where the request goes. On the way to another origin it must pass no middleware, which could
    /// add a credential.
    pub fn hop(&self) -> Hop {
        self.hop
    }

    /// What may cancel the attempt.
    #[inline]
    pub fn cancel(&self) -> Option<&Cancel> {
        self.cancel.as_ref()
    }

    /// When this request's upload last made progress, if it has.
    #[inline]
    pub(super) fn progress(&self) -> Option<(Instant, Tick)> {
        let at = self.upload.as_ref()?.progress().filter(|&at| at > self.clock.now)?;
        Some((at, self.clock.tick_at(at)))
    }

    #[inline]
    fn until(&self) -> Option<Instant> {
        let until = self.clock.after(self.timeout)?;
        let Some((at, tick)) = self.progress() else { return Some(until) };
        let mut call = self.call.clone();
        call.restart_timer(tick);
        Some(at + call.time_left(tick).into())
    }

    /// The result of `work`, unless this limit passes first.
    #[inline]
    pub(super) async fn run<T: Timer, F: Future + Unpin>(&self, mut work: F) -> Option<F::Output> {
        loop {
            let output = within::<T, _>(&mut work, self.until(), self.cancel()).await;
            if output.is_some() || self.left(T::now()).is_none() {
                return output;
            }
        }
    }
}

//! Whether a provider is failing, as all messages see it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redrive::{Effect, Outcome, Safety, UnixTime};

use crate::time::after;

/// A provider is failing after this many failures with no sound answer between them.
const FAILURES: u32 = 20;
/// A failure that leaves its message unknown counts as this many.
const LOSS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// The longest pause after a failure that left its message unknown, as the next probe may too. No
/// hint holds other messages back for longer.
const LONGEST_PAUSE_AFTER_LOSS: Duration = Duration::from_secs(60 * 60);

/// What the messages of one process have learnt of a provider. Clones share it.
///
/// While the provider is failing, one message at a time probes it, after pauses that double. The
/// others go to the next provider or are held.
#[derive(Clone, Debug)]
pub struct Health(Option<Arc<Mutex<State>>>);

#[derive(Clone, Copy, Debug)]
enum State {
    Working { failures: u32, hint_ends: Option<UnixTime> },
    Failing { pause: Duration, longest_pause: Duration, next_probe: UnixTime },
}

/// Whether an attempt may begin.
pub(super) enum Turn {
    Now,
    /// The provider has asked for a wait until then.
    At(UnixTime),
    /// The provider is failing, and no probe is due.
    Refused,
}

impl Health {
    /// That of a provider that has not been tried.
    pub fn new() -> Self {
        Self(Some(Arc::new(Mutex::new(State::Working { failures: 0, hint_ends: None }))))
    }

    /// One that learns nothing, so that every message tries the provider for itself.
    pub fn ignored() -> Self {
        Self(None)
    }

    /// Takes the turn, if it is a probe's.
    pub(super) fn turn(&self, now: UnixTime) -> Turn {
        // A time beyond the longest pause was set by a clock that has since gone back.
        let is_ahead = |time| now < time && time <= after(now, LONGEST_PAUSE_AFTER_LOSS);
        match self.state().as_deref_mut() {
            Some(State::Working { hint_ends: Some(end), .. }) if is_ahead(*end) => Turn::At(*end),
            Some(State::Failing { next_probe, .. }) if is_ahead(*next_probe) => Turn::Refused,
            Some(State::Failing { pause, longest_pause, next_probe }) => {
                *pause = (*pause * 2).min(*longest_pause);
                *next_probe = after(now, *pause);
                Turn::Now
            }
            Some(State::Working { .. }) | None => Turn::Now,
        }
    }

    /// Takes in how an attempt that was sent under `safety` ended.
    pub(super) fn learn(&self, safety: Safety, outcome: Outcome, now: UnixTime) {
        let Some(mut state) = self.state() else { return };
        let effect = outcome.effect();
        if effect == Effect::Applied || outcome.is_refused_for_good() {
            // An attempt that was already under way does not end a wait that another was given.
            let hint_ends = match *state {
                State::Working { hint_ends, .. } => hint_ends,
                State::Failing { .. } => None,
            };
            *state = State::Working { failures: 0, hint_ends };
            return;
        }
        if effect == Effect::NotApplied && !outcome.is_transient() {
            return;
        }
        let (weight, longest_pause) = match (safety, effect) {
            (Safety::Once, Effect::Unknown) => (LOSS, LONGEST_PAUSE_AFTER_LOSS),
            _ => (1, LONGEST_PAUSE),
        };
        // Any other hint may be about this message alone, like that of a key still in use.
        let hint = outcome.hint().filter(|_| effect == Effect::NotApplied).unwrap_or_default();
        let hint_end = after(now, hint.min(LONGEST_PAUSE_AFTER_LOSS));
        *state = match *state {
            State::Working { failures, hint_ends } if failures + weight < FAILURES => {
                let hint_ends = hint_ends.max((!hint.is_zero()).then_some(hint_end));
                State::Working { failures: failures + weight, hint_ends }
            }
            State::Working { hint_ends, .. } => {
                let next_probe =
                    after(now, FIRST_PAUSE).max(hint_end).max(hint_ends.unwrap_or(now));
                State::Failing { pause: FIRST_PAUSE, longest_pause, next_probe }
            }
            State::Failing { pause, next_probe, .. } => {
                State::Failing { pause, longest_pause, next_probe: next_probe.max(hint_end) }
            }
        };
    }

    fn state(&self) -> Option<MutexGuard<'_, State>> {
        self.0.as_ref().map(|state| state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Default for Health {
    fn default() -> Self {
        Self::new()
    }
}

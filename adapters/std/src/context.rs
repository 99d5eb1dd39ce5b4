//! What stays the same over a call.

use std::time::Duration;

use redrive::{Call, Policy, Safety, Snapshot, Tick};

use crate::ended::Attempted;
use crate::held_key::HeldKey;
use crate::options::{KeyOrigin, Rare};
use crate::origins::Name;
use crate::retry::Config;
use crate::{BoxError, Cancel, Options, Retrying, trace};

pub(crate) struct Context<'a> {
    pub(crate) config: &'a Config,
    pub(crate) options: &'a Options,
    pub(crate) origin: Name<'a>,
    pub(crate) safety: Safety,
    /// A keyed function, which is safe only if its writes go out under the call's key.
    pub(crate) leaves_key_to_function: bool,
    pub(crate) replayable: bool,
    pub(crate) refreshable: bool,
    pub(crate) hedge_after: Option<Duration>,
}

impl Options {
    /// The call's own policy, or else its client's.
    #[inline]
    pub(crate) fn policy_or<'a>(&'a self, config: &'a Config) -> &'a Policy {
        self.rare.as_ref().and_then(|rare| rare.policy.as_ref()).unwrap_or(&config.policy)
    }

    #[inline]
    pub(crate) fn generate_key(&mut self, config: &Config) -> Result<&HeldKey, BoxError> {
        self.key_origin = KeyOrigin::Generated;
        Ok(self.key.insert(config.new_key()?))
    }

    /// Refuses an invalid key, and takes on the safety and the key of a call that is resumed.
    #[inline]
    pub(crate) fn settle(&mut self) -> Result<(), BoxError> {
        if let KeyOrigin::Invalid(error) = self.key_origin {
            return Err(error.into());
        }
        match self.rare.as_ref().and_then(|rare| rare.resume.as_ref()) {
            Some(snapshot) => {
                self.safety = Some(snapshot.safety());
                resumed_key(snapshot, &mut self.key).map_err(Into::into)
            }
            None => Ok(()),
        }
    }
}

#[cold]
fn resumed_key(snapshot: &Snapshot, key: &mut Option<HeldKey>) -> Result<(), &'static str> {
    match (snapshot.key().map(HeldKey::from), &*key) {
        _ if snapshot.has_ended() => return Err("the snapshot is of a call that has ended"),
        (Some(stored), Some(given)) if stored != *given => {
            return Err("the snapshot is of a call with another key");
        }
        (Some(stored), _) => *key = Some(stored),
        (None, None) if snapshot.safety() == Safety::Keyed => {
            return Err("the snapshot is of a keyed call, but holds no key");
        }
        (None, _) => {}
    }
    Ok(())
}

impl Context<'_> {
    #[inline]
    pub(crate) fn cancel(&self) -> Option<&Cancel> {
        self.options.rare.as_ref()?.cancel.as_ref()
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel().is_some_and(Cancel::is_cancelled)
    }

    /// Whether making this call a second time would be a second write.
    #[inline]
    pub(crate) fn writes_afresh(&self) -> bool {
        self.safety == Safety::Once || self.options.key_origin == KeyOrigin::Generated
    }

    #[inline]
    pub(crate) fn start(&self, seed: u32) -> Call {
        let mut call = match &self.options.rare {
            None => Call::new(&self.config.policy, self.safety, seed),
            Some(rare) => self.start_with(rare, seed),
        };
        if !self.replayable {
            call = call.not_replayable();
        }
        if self.refreshable { call.refreshable() } else { call }
    }

    fn start_with(&self, rare: &Rare, seed: u32) -> Call {
        let policy = *self.options.policy_or(self.config);
        let policy = rare.deadline.map_or(policy, |time| policy.deadline(time));
        match &rare.resume {
            Some(snapshot) => snapshot.resume(&policy, self.config.wall()),
            None => Call::new(&policy, self.safety, seed),
        }
    }

    #[inline]
    pub(crate) fn save(&self, call: &Call, now: Tick) -> Result<(), BoxError> {
        let Some(save) = self.options.rare.as_ref().and_then(|rare| rare.save.as_ref()) else {
            return Ok(());
        };
        let key = self.options.key.as_ref().map(HeldKey::to_key);
        save.0(&call.snapshot(key.as_ref(), now, self.config.wall()))
    }

    #[cold]
    pub(crate) fn announce<V>(&self, call: &Call, last: &Attempted<V>, wait: Duration, now: Tick) {
        // The snapshot from before the send still stands if this fails, and it assumes the worst.
        let _ = self.save(call, now);
        let event = Retrying {
            attempt: call.attempts(),
            status: last.status,
            error: last.error.as_deref(),
            hint: last.outcome.hint(),
            wait,
            effect: call.effect(),
        };
        trace::retrying(&event);
        self.config.on_retry.iter().for_each(|hook| hook(&event));
    }
}

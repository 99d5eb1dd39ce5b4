//! The settings of one call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redrive::{Download, Effect, Key, KeyError, Policy, Reading, Safety, Snapshot};

use crate::retry::Config;
use crate::{BoxError, Cancel};

/// The settings of one call to a plain function. A [`Safety`] converts into it.
///
/// An HTTP request carries the same values as extensions: [`Safety`], [`Key`], [`Policy`],
/// [`Deadline`], [`Scope`], [`Cancel`], [`Save`] and [`Snapshot`], and also [`Reading`] and
/// [`Download`]. It can carry one of these too, which the single values then override.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) safety: Option<Safety>,
    pub(crate) key: Option<Arc<str>>,
    /// The key was generated, so making this call a second time would be a second write.
    pub(crate) made_key: bool,
    pub(crate) hedges: bool,
    /// It shares nothing with its client's other calls.
    pub(crate) is_alone: bool,
    /// Boxed, so that the usual call does not move their bytes around.
    pub(crate) extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "http"), expect(dead_code, reason = "some are only for requests"))]
pub(crate) struct Extras {
    pub(crate) policy: Option<Policy>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) scope: Option<Scope>,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) save: Option<Save>,
    pub(crate) resume: Option<Snapshot>,
    pub(crate) reading: Option<Reading>,
    pub(crate) download: Option<Download>,
    pub(crate) bad_key: Option<KeyError>,
}

/// A request extension: a name for the calls that share a rate limit, such as an account's or a
/// route's. For a plain function it names the server, and so which calls share a retry budget.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(pub(crate) Arc<str>);

impl Scope {
    /// The scope called `name`.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self(name.into())
    }
}

/// A request extension: how long this whole call may take, a streamed body included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline(pub Duration);

type Store = dyn Fn(&Snapshot) -> Result<(), BoxError> + Send + Sync;

/// Stores a call's [`Snapshot`] before each send and each wait, so that it survives a restart.
///
/// It must return only once the snapshot is durable, and it runs on the calling thread. If it
/// fails before a send, the request does not leave and the call ends as rejected. Delete the
/// snapshot once you have dealt with the call's result.
#[derive(Clone)]
pub struct Save(pub(crate) Arc<Store>);

impl Save {
    /// Saves with `store`.
    pub fn new(store: impl Fn(&Snapshot) -> Result<(), BoxError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(store))
    }
}

impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Save")
    }
}

impl Options {
    /// A call of this safety. A [`Safety::Keyed`] one gets a generated key unless it is given one.
    #[inline]
    pub const fn new(safety: Safety) -> Self {
        Self {
            safety: Some(safety),
            key: None,
            made_key: false,
            hedges: false,
            is_alone: false,
            extras: None,
        }
    }

    /// The caller's own key.
    #[inline]
    pub fn key(mut self, key: &Key) -> Self {
        self.key = Some(key.as_str().into());
        self
    }

    /// Replaces the client's policy.
    pub fn policy(self, policy: Policy) -> Self {
        self.with(|extras| extras.policy = Some(policy))
    }

    /// How long the whole call may take.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.with(|extras| extras.deadline = Some(deadline))
    }

    /// Names the calls that this one shares a retry budget and rate limits with.
    pub fn scope(self, scope: Scope) -> Self {
        self.with(|extras| extras.scope = Some(scope))
    }

    /// Lets `cancel` end the call.
    pub fn cancel(self, cancel: Cancel) -> Self {
        self.with(|extras| extras.cancel = Some(cancel))
    }

    /// Stores the call before each send and each wait.
    pub fn save(self, save: Save) -> Self {
        self.with(|extras| extras.save = Some(save))
    }

    /// Goes on with a stored call, under its safety and key.
    pub fn resume(self, snapshot: Snapshot) -> Self {
        self.with(|extras| extras.resume = Some(snapshot))
    }

    fn with(mut self, change: impl FnOnce(&mut Extras)) -> Self {
        change(self.extras.get_or_insert_default());
        self
    }

    /// The call's own policy, or else its client's.
    #[inline]
    pub(crate) fn policy_or<'a>(&'a self, usual: &'a Policy) -> &'a Policy {
        self.extras.as_ref().and_then(|extras| extras.policy.as_ref()).unwrap_or(usual)
    }

    #[inline]
    pub(crate) fn scope_name(&self) -> Option<&str> {
        Some(&self.extras.as_ref()?.scope.as_ref()?.0)
    }

    pub(crate) fn shared_scope(&self) -> Option<Arc<str>> {
        Some(Arc::clone(&self.extras.as_ref()?.scope.as_ref()?.0))
    }

    #[inline]
    pub(crate) fn cancel_signal(&self) -> Option<&Cancel> {
        self.extras.as_ref()?.cancel.as_ref()
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel_signal().is_some_and(Cancel::is_cancelled)
    }

    #[inline]
    pub(crate) fn saver(&self) -> Option<&Save> {
        self.extras.as_ref()?.save.as_ref()
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        self.extras.as_ref()?.resume.as_ref()
    }

    /// Whether making the call a second time would be a second write.
    #[inline]
    pub(crate) fn writes_afresh(&self) -> bool {
        self.made_key || matches!(self.safety, Some(Safety::Once) | None)
    }

    pub(crate) fn resumed_effect(&self) -> Effect {
        self.snapshot().map_or(Effect::NotApplied, Snapshot::effect)
    }

    /// Lays the deadline over the policy, and takes on the safety and key of a resumed call.
    #[inline]
    pub(crate) fn settle(&mut self, config: &Config) -> Result<(), BoxError> {
        let Some(extras) = &mut self.extras else { return Ok(()) };
        extras.bad_key.map_or(Ok(()), Err)?;
        if let Some(deadline) = extras.deadline {
            extras.policy = Some(extras.policy.unwrap_or(config.policy).deadline(deadline));
        }
        if let Some(snapshot) = &extras.resume {
            snapshot.check(self.key.as_deref().map(str::as_bytes))?;
            self.safety = Some(snapshot.safety());
            self.key = self.key.take().or(snapshot.key().map(|key| key.as_str().into()));
        }
        Ok(())
    }

    /// Makes the key that a keyed call lacks.
    #[inline]
    pub(crate) fn provide_key(&mut self, config: &Config) -> Result<(), BoxError> {
        if self.safety.is_some_and(|safety| safety.needs_key(self.key.is_some())) {
            self.key = Some(config.new_key()?.as_str().into());
            self.made_key = true;
        }
        Ok(())
    }
}

impl From<Safety> for Options {
    #[inline]
    fn from(safety: Safety) -> Self {
        Self::new(safety)
    }
}

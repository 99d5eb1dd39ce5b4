//! The settings of one call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redrive::{Key, KeyError, Policy, Safety, Snapshot};

use crate::held_key::HeldKey;
use crate::{BoxError, Cancel};

/// The settings of one call to a plain function. A [`Safety`] converts into it.
///
/// An HTTP request carries the same values as extensions: [`Safety`], [`Key`], [`Policy`],
/// [`Deadline`], [`Cancel`], [`Save`] and [`Snapshot`], and also [`Reading`]. It can carry one
/// of these too, which the single values then override.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) safety: Option<Safety>,
    pub(crate) key: Option<HeldKey>,
    pub(crate) key_origin: KeyOrigin,
    /// Boxed, so that the usual call does not move their bytes around.
    pub(crate) rare: Option<Box<Rare>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyOrigin {
    Caller,
    Generated,
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only an extension can be one"))]
    Invalid(KeyError),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rare {
    pub(crate) policy: Option<Policy>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) save: Option<Save>,
    pub(crate) resume: Option<Snapshot>,
    #[cfg(feature = "http")]
    pub(crate) reading: Option<Reading>,
}

/// A request extension: how long this whole call may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline(pub Duration);

/// A request extension: how the body of a successful response is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reading {
    /// As part of the attempt: under its timeout and the size limit, and retried if it breaks.
    Buffered,
    /// By the caller: the attempt ends at the head, and nothing cuts or retries the body.
    Streamed,
    /// Buffered if it declares a length of at most 64 KiB, and otherwise streamed.
    BufferedIfSmall,
}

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
    pub fn new(safety: Safety) -> Self {
        Self { safety: Some(safety), key: None, key_origin: KeyOrigin::Caller, rare: None }
    }

    /// The caller's own key.
    #[inline]
    pub fn key(mut self, key: &Key) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Replaces the client's policy.
    pub fn policy(self, policy: Policy) -> Self {
        self.with(|rare| rare.policy = Some(policy))
    }

    /// How long the whole call may take.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.with(|rare| rare.deadline = Some(deadline))
    }

    /// Lets `cancel` end the call.
    pub fn cancel(self, cancel: Cancel) -> Self {
        self.with(|rare| rare.cancel = Some(cancel))
    }

    /// Stores the call before each send and each wait.
    pub fn save(self, save: Save) -> Self {
        self.with(|rare| rare.save = Some(save))
    }

    /// Goes on with a stored call, under its safety and key.
    pub fn resume(self, snapshot: Snapshot) -> Self {
        self.with(|rare| rare.resume = Some(snapshot))
    }

    fn with(mut self, change: impl FnOnce(&mut Rare)) -> Self {
        change(self.rare.get_or_insert_default());
        self
    }
}

impl From<Safety> for Options {
    #[inline]
    fn from(safety: Safety) -> Self {
        Self::new(safety)
    }
}

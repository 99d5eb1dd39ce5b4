//! What the caller says about one call.

use core::fmt;
use core::future::{Pending, pending};

use redrive::{Key, Outcome, Policy, Safety, Snapshot};

use crate::attempt::Retrying;
use crate::stored::{InUplink, Stored};

/// What the caller says about one call. A bare [`Safety`] converts into it.
///
/// `E` is the error of an attempt, and `X` is the future that cancels the call.
#[must_use]
pub struct Options<'a, E, X = Pending<()>> {
    pub(crate) settings: Settings<'a, E>,
    pub(crate) cancel: X,
}

/// The options that every driver takes.
pub(crate) struct Settings<'a, E> {
    pub(crate) safety: Option<Safety>,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) policy: Option<&'a Policy>,
    pub(crate) stored: Option<&'a dyn Stored>,
    pub(crate) is_resumable: bool,
    pub(crate) classify: Option<fn(&E) -> Outcome>,
    pub(crate) on_retry: Option<Observer<'a, E>>,
}

type Observer<'a, E> = &'a mut dyn FnMut(&Retrying<'_, E>);

impl<E> Settings<'_, E> {
    /// Those of one write in a queue, which has this `key`.
    pub(crate) fn of_queued<'w>(&'w mut self, key: &'w [u8]) -> Settings<'w, E> {
        Settings {
            safety: Some(Safety::Keyed),
            key: Some(key),
            policy: self.policy,
            stored: Some(&InUplink),
            is_resumable: true,
            classify: self.classify,
            on_retry: self.on_retry.as_mut().map(|observer| &mut **observer as _),
        }
    }
}

impl<E> Options<'_, E> {
    /// States what a second copy of the call would do.
    pub fn new(safety: Safety) -> Self {
        let mut options = Self::inferred();
        options.settings.safety = Some(safety);
        options
    }

    /// Leaves the safety to the policy's routes and the request. A function has neither, so it
    /// counts as [`Safety::Once`].
    pub fn inferred() -> Self {
        let (safety, key, policy, stored) = (None, None, None, None);
        let (classify, on_retry) = (None, None);
        let settings =
            Settings { safety, key, policy, stored, is_resumable: false, classify, on_retry };
        Self { settings, cancel: pending() }
    }
}

impl<'a, E, X> Options<'a, E, X> {
    /// The call's key. It must never have named another write, not even before a reboot.
    pub fn key(mut self, key: &'a Key) -> Self {
        self.settings.key = Some(key.as_bytes());
        self
    }

    /// The policy of this call alone.
    pub fn policy(mut self, policy: &'a Policy) -> Self {
        self.settings.policy = Some(policy);
        self
    }

    /// Lets the call outlast a failure, and deep sleep: if it gives up with an
    /// [`Error::retry_in`](crate::Error::retry_in), the [`Retry`](crate::Retry) keeps its key and
    /// its effect, and the same call goes on from there when it is made again.
    ///
    /// A call is the same if it has the same key of your own, or else the same method, URL and
    /// body. Functions with no such key cannot be told apart, so give each one a key or call
    /// [`Retry::abandon`](crate::Retry::abandon) between them.
    ///
    /// One write is kept at a time, and it keeps its place while it may have been applied. Another
    /// resumable write then goes without being kept if it is repeatable or has a key of your own, and
    /// is [rejected](crate::Rejection::OtherWrite) if not. A write with a key of your own gives way
    /// to the next such write, and to any write if keys never expire.
    pub fn resumable(mut self) -> Self {
        self.settings.stored = Some(&InUplink);
        self.settings.is_resumable = true;
        self
    }

    /// Goes on with a call that [`Attempt::snapshot`](crate::Attempt::snapshot) saved, under its
    /// safety and key. See [`Snapshot::resume`].
    pub fn resume(mut self, snapshot: &'a Snapshot) -> Self {
        self.settings.stored = Some(snapshot);
        self.settings.is_resumable = false;
        self
    }

    /// Says what a function's error means. Without it, every error is worth another try and has
    /// an unknown effect. An HTTP request is classified by its policy instead, and a call through
    /// [`Retry::call_if`](crate::Retry::call_if) by the closure that it is given.
    pub fn classify(mut self, meaning: fn(&E) -> Outcome) -> Self {
        self.settings.classify = Some(meaning);
        self
    }

    /// Is told of each failed attempt that a wait and a retry follow.
    pub fn on_retry(mut self, observer: &'a mut dyn FnMut(&Retrying<'_, E>)) -> Self {
        self.settings.on_retry = Some(observer);
        self
    }

    /// Ends an async call as soon as `signal` completes, in flight or in a wait.
    ///
    /// Dropping the call's future ends it too, but does not tell what it may have done.
    pub fn cancel<N: Future>(self, signal: N) -> Options<'a, E, N> {
        Options { settings: self.settings, cancel: signal }
    }
}

impl<E> From<Safety> for Options<'_, E> {
    fn from(safety: Safety) -> Self {
        Self::new(safety)
    }
}

impl<E, X> fmt::Debug for Options<'_, E, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("safety", &self.settings.safety).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<E, X> defmt::Format for Options<'_, E, X> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Options {{ safety: {}, .. }}", self.settings.safety);
    }
}

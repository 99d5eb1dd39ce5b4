//! Retrying an async function.

use std::fmt::{Debug, Display};
use std::time::Duration;

use redrive_std::adapter::{Setup, hedged, retry_on, unclassified};
use redrive_std::{Attempt, Error, Options, Outcome, Policy, Retry};

use crate::lending::lending;
use crate::timer::Tokio;

/// Calls `function` and awaits it, until it succeeds or the default policy gives up.
///
/// `options` is at least the call's [`Safety`](crate::Safety). An attempt that passes its timeout
/// is dropped. Any error counts as worth another try, with an unknown effect; [`retry_if`] lets you
/// say otherwise. For a policy, hooks and a retry budget, use [`Driver::run`].
///
/// # Errors
/// When the call gives up. The error holds the function's last one.
pub fn retry<V, E: Debug + Display + 'static, F: Future<Output = Result<V, E>>>(
    options: impl Into<Options>,
    function: impl FnMut(Attempt) -> F,
) -> impl Future<Output = Result<V, Error<E>>> {
    retry_if(options, function, unclassified)
}

/// As [`retry`], but `classify` says what each error means: a `bool` for whether to try again, or
/// an [`Outcome`], which also gives the effect and any hint.
///
/// # Errors
/// When the call gives up. The error holds the function's last one.
pub fn retry_if<
    V,
    E: Debug + Display + 'static,
    C: Into<Outcome>,
    F: Future<Output = Result<V, E>>,
>(
    options: impl Into<Options>,
    function: impl FnMut(Attempt) -> F,
    classify: impl FnMut(&E) -> C,
) -> impl Future<Output = Result<V, Error<E>>> {
    retry_on(Tokio, None, options.into(), function, classify)
}

/// As [`retry_if`], for a function that needs `&mut` to something, such as a connection.
///
/// ```
/// use tokio::io::AsyncReadExt;
/// use redrive_tokio::{Safety, retry_with};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// let mut file = tokio::fs::File::open("Cargo.toml").await?;
/// let first = retry_with(Safety::Read, &mut file, async |file, _| file.read_u8().await, |_| true);
/// assert_eq!(first.await?, b'[');
/// # Ok(())
/// # }
/// ```
///
/// # Errors
/// When the call gives up. The error holds the function's last one.
pub fn retry_with<S: ?Sized, V, E: Debug + Display + 'static, C: Into<Outcome>>(
    options: impl Into<Options>,
    state: &mut S,
    function: impl AsyncFnOnce(&mut S, Attempt) -> Result<V, E> + Clone,
    classify: impl FnMut(&E) -> C,
) -> impl Future<Output = Result<V, Error<E>>> {
    lending(None, options.into(), state, function, classify)
}

/// Drives calls on tokio. Its clones share their budgets.
///
/// A [`Policy`] or a [`Retry`] converts into one.
///
/// ```
/// use std::time::Duration;
/// use redrive_tokio::{Driver, Options, Policy, Safety, generate_key};
///
/// # async fn charge(key: String) -> std::io::Result<u32> { Ok(7) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// let driver = Driver::new(Policy::DEFAULT.deadline(Duration::from_secs(10)));
/// let key = generate_key(); // Known even if this future is dropped.
/// let options = Options::new(Safety::Keyed).key(&key);
/// let receipt = driver.run(options, |_| charge(key.to_string())).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Driver(pub(crate) Setup);

impl Driver {
    /// Drives calls by `retry`, which may be just a [`Policy`].
    pub fn new(retry: impl Into<Retry>) -> Self {
        Self(Setup::new(retry.into()))
    }

    /// Whether calls are waiting, and why. See [`Retry::pacing`](crate::Retry::pacing).
    pub fn pacing(&self) -> Vec<(String, crate::Pacing)> {
        self.0.pacing::<Tokio>()
    }

    /// Sends a second copy of a [`Safety::Read`](crate::Safety::Read) attempt that has no answer
    /// after `delay`, if the budget can pay for it. The first answer wins and the other is dropped.
    /// It applies to HTTP calls, and to [`Driver::run_hedged`].
    ///
    /// Choose a delay that about 99% of healthy requests meet.
    pub fn hedge_after(mut self, delay: Duration) -> Self {
        self.0.hedge_after = Some(delay);
        self
    }

    /// As [`retry`], with this driver's policy and hooks. All such calls share one budget, unless
    /// their options name a [`Scope`](crate::Scope).
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run<V, E: Debug + Display + 'static, F: Future<Output = Result<V, E>>>(
        &self,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> F,
    ) -> impl Future<Output = Result<V, Error<E>>> {
        self.run_if(options, function, unclassified)
    }

    /// As [`Driver::run`], with a classifier as in [`retry_if`].
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run_if<
        V,
        E: Debug + Display + 'static,
        C: Into<Outcome>,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        options: impl Into<Options>,
        function: impl FnMut(Attempt) -> F,
        classify: impl FnMut(&E) -> C,
    ) -> impl Future<Output = Result<V, Error<E>>> {
        retry_on(Tokio, Some(&self.0.retry), options.into(), function, classify)
    }

    /// As [`Driver::run_if`], and lends `state` to each attempt as [`retry_with`] does.
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run_with<S: ?Sized, V, E: Debug + Display + 'static, C: Into<Outcome>>(
        &self,
        options: impl Into<Options>,
        state: &mut S,
        function: impl AsyncFnOnce(&mut S, Attempt) -> Result<V, E> + Clone,
        classify: impl FnMut(&E) -> C,
    ) -> impl Future<Output = Result<V, Error<E>>> {
        lending(Some(&self.0.retry), options.into(), state, function, classify)
    }

    /// As [`Driver::run_if`], for a function of which two copies can run at once, so that
    /// [`Driver::hedge_after`] applies.
    ///
    /// # Errors
    /// When the call gives up. The error holds the function's last one.
    pub fn run_hedged<
        V,
        E: Debug + Display + 'static,
        C: Into<Outcome>,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        options: impl Into<Options>,
        function: impl Fn(Attempt) -> F,
        classify: impl Fn(&E) -> C,
    ) -> impl Future<Output = Result<V, Error<E>>> {
        hedged(Tokio, &self.0, options.into(), function, classify)
    }
}

impl Default for Driver {
    fn default() -> Self {
        Self::new(Policy::DEFAULT)
    }
}

impl From<Policy> for Driver {
    fn from(policy: Policy) -> Self {
        Self::new(policy)
    }
}

impl From<Retry> for Driver {
    fn from(retry: Retry) -> Self {
        Self::new(retry)
    }
}

impl From<Driver> for Setup {
    fn from(driver: Driver) -> Self {
        driver.0
    }
}

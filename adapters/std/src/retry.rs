//! A client's policy, hooks and shared state.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::SystemTime;

use redrive::{Advice, Breaker, Key, Pacing, Policy, Tick, UnixTime};
use web_time::Instant;

use crate::entropy;
use crate::origins::Origins;
use crate::{BoxError, Draft, Reply, Retrying, trace};

/// How a client retries: its policy and hooks, and a budget for each origin that its clones share.
///
/// Every adapter takes one, or just a [`Policy`]. It also retries blocking functions: see
/// [`Retry::run`].
///
/// ```
/// use redrive_std::{Policy, Retry};
///
/// let retry = Retry::new(Policy::DEFAULT.retries(3)).on_retry(|event| eprintln!("{event}"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Retry(pub(crate) Arc<Config>);

type BeforeAttempt = dyn Fn(&mut Draft<'_>) -> Result<(), BoxError> + Send + Sync;
type OnRetry = dyn Fn(&Retrying<'_>) + Send + Sync;
type ResponseRule = dyn Fn(&Reply<'_>) -> Option<Advice> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) policy: Policy,
    pub(crate) before_attempt: Vec<Arc<BeforeAttempt>>,
    on_retry: Vec<Arc<OnRetry>>,
    pub(crate) response_rule: Option<Arc<ResponseRule>>,
    pub(crate) max_response_size: usize,
    pub(crate) origins: Arc<Origins>,
    /// The next seed, where the user fixed the first.
    seed: Option<Arc<AtomicU32>>,
    /// Set by the first call, so that it is on the runtime's clock, which a test may have paused.
    epoch: Arc<OnceLock<Instant>>,
    keys: Option<Arc<dyn Fn() -> Key + Send + Sync>>,
    wall_clock: Option<Arc<dyn Fn() -> Option<SystemTime> + Send + Sync>>,
}

/// Behind the one-line `retry` functions.
pub(crate) static ONE_LINERS: LazyLock<Retry> = LazyLock::new(Retry::default);

impl Retry {
    /// Retries by `policy`, with budgets of its own.
    pub fn new(policy: Policy) -> Self {
        Self(Arc::new(Config {
            policy,
            before_attempt: Vec::new(),
            on_retry: Vec::new(),
            response_rule: None,
            max_response_size: 64 << 20,
            origins: Arc::new(Origins::new(None)),
            seed: None,
            epoch: Arc::default(),
            keys: None,
            wall_clock: None,
        }))
    }

    /// Adds a hook that runs just before each HTTP request leaves, to sign it or to guard it. An
    /// error ends the call as rejected.
    ///
    /// It also sees each redirect that is followed. On the way to another origin it can still
    /// reject, but its changes are dropped.
    pub fn before_attempt(
        self,
        hook: impl Fn(&mut Draft<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.before_attempt.push(Arc::new(hook)))
    }

    /// Adds a hook that observes each failed attempt that is followed by a wait.
    pub fn on_retry(self, hook: impl Fn(&Retrying<'_>) + Send + Sync + 'static) -> Self {
        self.with(|config| config.on_retry.push(Arc::new(hook)))
    }

    /// Overrides how a response is classified. `None` leaves it to the policy.
    ///
    /// The effect stays what the status proves, so a [`Safety::Once`] call that may have been
    /// applied is still not sent again.
    ///
    /// [`Safety::Once`]: crate::Safety::Once
    pub fn response_rule(
        self,
        rule: impl Fn(&Reply<'_>) -> Option<Advice> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.response_rule = Some(Arc::new(rule)))
    }

    /// The most bytes of a buffered response, 64 MiB unless set. A larger one is an error that is
    /// not retried.
    pub fn max_response_size(self, bytes: usize) -> Self {
        self.with(|config| config.max_response_size = bytes)
    }

    /// Gives each origin a circuit breaker, so that calls fail fast while it is down.
    pub fn breaker(self, breaker: Breaker) -> Self {
        self.with(|config| config.origins = Arc::new(Origins::new(Some(breaker))))
    }

    /// Fixes the jitter, for a deterministic test. It has no bearing on keys.
    pub fn seed(self, seed: u32) -> Self {
        self.with(|config| config.seed = Some(Arc::new(seed.into())))
    }

    /// Replaces the source of generated keys, for a deterministic test.
    pub fn keys(self, source: impl Fn() -> Key + Send + Sync + 'static) -> Self {
        self.with(|config| config.keys = Some(Arc::new(source)))
    }

    /// Replaces the wall clock, for a deterministic test. It measures date hints, snapshots and
    /// the time that the machine was suspended.
    pub fn wall_clock(self, now: impl Fn() -> Option<SystemTime> + Send + Sync + 'static) -> Self {
        self.with(|config| config.wall_clock = Some(Arc::new(now)))
    }

    /// Whether calls are waiting, and why: for each origin that has been called, and for each
    /// scope on it that is paced. Functions are listed under their scope's name, or under `""`.
    ///
    /// ```
    /// # let retry = redrive_std::Retry::default();
    /// for (name, pacing) in retry.pacing() {
    ///     println!("{name}: {pacing}");
    /// }
    /// ```
    pub fn pacing(&self) -> Vec<(String, Pacing)> {
        self.0.pacing(Instant::now())
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Config {
    pub(crate) fn new_key(&self) -> Result<Key, BoxError> {
        Ok(self.keys.as_ref().map_or_else(entropy::try_generate_key, |source| Ok(source()))?)
    }

    pub(crate) fn next_seed(&self) -> u32 {
        /// Odd, and far from any small multiple of the step between one call's draws.
        const STRIDE: u32 = 0x2c1b_3c6d;
        self.seed.as_ref().map_or_else(entropy::random_seed, |next| next.fetch_add(STRIDE, Relaxed))
    }

    pub(crate) fn tell_of(&self, event: &Retrying<'_>) {
        trace::retrying(event);
        for hook in &self.on_retry {
            hook(event);
        }
    }

    pub(crate) fn pacing(&self, now: Instant) -> Vec<(String, Pacing)> {
        self.origins.pacing(self.tick(now))
    }

    pub(crate) fn wall(&self) -> Option<UnixTime> {
        self.wall_clock.as_ref().map_or_else(|| Some(system_time()), |now| now()).map(Into::into)
    }

    /// `now` on the clock that all calls share.
    #[inline]
    pub(crate) fn tick(&self, now: Instant) -> Tick {
        let epoch = *self.epoch.get_or_init(|| now);
        match now.checked_duration_since(epoch) {
            Some(uptime) => Tick(uptime.as_millis() as u32),
            // Another thread set the epoch just now, or another runtime's clock did.
            None => Tick(!((epoch - now).as_millis() as u32)),
        }
    }
}

#[inline]
fn system_time() -> SystemTime {
    #[cfg(target_os = "unknown")]
    return web_time::web::SystemTimeExt::to_std(web_time::SystemTime::now());
    #[cfg(not(target_os = "unknown"))]
    SystemTime::now()
}

impl Default for Retry {
    fn default() -> Self {
        Self::new(Policy::DEFAULT)
    }
}

impl From<Policy> for Retry {
    fn from(policy: Policy) -> Self {
        Self::new(policy)
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.0.policy).finish_non_exhaustive()
    }
}

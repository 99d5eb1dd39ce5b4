//! Runs work at most once for each key: the rules, joined to a store and a clock.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redrive::UnixTime;
use tokio::sync::watch;
use tokio::time::Instant;

use self::tickets::Tickets;
use crate::ledger::{Rules, Stored, Ticket, Verdict};
use crate::store::Store;

mod abandoned;
mod admit;
mod backlog;
#[cfg(feature = "postgres")]
mod commit;
mod operator;
mod tickets;
mod work;
mod write;

#[cfg(feature = "postgres")]
pub use commit::Commit;
pub use operator::Usage;

type Resolver = dyn Fn(Ticket) -> BoxFuture<'static, Option<Verdict>> + Send + Sync;

/// Runs work at most once for each key. Clones share the store.
///
/// [`IdempotencyLayer`](crate::IdempotencyLayer) uses it for whole requests, and a handler can
/// use it for each item of a batch:
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use http::StatusCode;
/// use redrive_server::ledger::{Fingerprint, Slot, Stored, Verdict};
/// use redrive_server::{Ledger, Run, store::MemoryStore};
///
/// let ledger = Ledger::new(MemoryStore::new());
/// let slot = Slot::item("account 7", &"welcome:ada".parse()?);
/// let fingerprint = Fingerprint::of(&[b"welcome", b"ada@example.com"]);
/// let send = async |_ticket| (Verdict::Answered(Stored::new(StatusCode::OK, "id 1")), ());
///
/// assert!(matches!(ledger.run(slot, fingerprint, send).await?, Run::First(())));
/// assert!(matches!(ledger.run(slot, fingerprint, send).await?, Run::Replayed(_)));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

#[derive(Clone)]
struct Shared {
    store: Arc<dyn Store>,
    rules: Rules,
    /// Whether all work commits together with its record.
    transactional: bool,
    store_timeout: Duration,
    work_timeout: Duration,
    copy_wait: Duration,
    max_abandoned: usize,
    clock: Arc<dyn Fn() -> UnixTime + Send + Sync>,
    /// One reading of the clock, from which the store's time is counted so that it never jumps.
    epoch: (UnixTime, Instant),
    tickets: Tickets,
    resolver: Option<Arc<Resolver>>,
    /// Each task that has something left to store holds a receiver.
    tasks: watch::Sender<()>,
    abandoned: Arc<abandoned::Abandoned>,
    backlog: Arc<backlog::Backlog>,
}

/// What [`Ledger::run`] did.
#[derive(Debug)]
pub enum Run<T> {
    /// It ran the work, which gave this.
    First(T),
    /// An earlier copy ran, and gave this answer.
    Replayed(Stored),
}

impl Ledger {
    /// A ledger with [`Rules::DEFAULT`].
    pub fn new(store: impl Store) -> Self {
        Self(Arc::new(Shared {
            store: Arc::new(store),
            rules: Rules::DEFAULT,
            transactional: false,
            store_timeout: Duration::from_secs(5),
            work_timeout: Duration::from_secs(10 * 60),
            copy_wait: Duration::from_secs(10),
            max_abandoned: 64,
            epoch: (SystemTime::now().into(), Instant::now()),
            clock: Arc::new(|| SystemTime::now().into()),
            tickets: Tickets::Random,
            resolver: None,
            tasks: watch::Sender::new(()),
            abandoned: Arc::default(),
            backlog: Arc::default(),
        }))
    }

    /// Sets the lifetime of keys and the limits.
    ///
    /// # Panics
    /// If the lifetime or the lease is zero, which would protect nothing.
    #[must_use]
    pub fn rules(mut self, rules: Rules) -> Self {
        assert!(!rules.key_lifetime.is_zero(), "the lifetime of keys must be longer than zero");
        assert!(!rules.lease.is_zero(), "the lease must be longer than zero");
        Arc::make_mut(&mut self.0).rules = rules;
        self
    }

    /// Sets how long one answer from the store may take. Default: 5 seconds.
    #[must_use]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).store_timeout = timeout;
        self
    }

    /// Sets how long work may run. It is then dropped, and its key is in doubt. Default: 10
    /// minutes.
    #[must_use]
    pub fn work_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).work_timeout = timeout;
        self
    }

    /// Sets how long a copy waits for the answer of a first that is still running. Default: 10
    /// seconds.
    #[must_use]
    pub fn copy_wait(mut self, wait: Duration) -> Self {
        Arc::make_mut(&mut self.0).copy_wait = wait;
        self
    }

    /// Limits the runs that have outlived their callers, which a concurrency limit further out no
    /// longer counts. The accounts that have any share this number evenly, and one that has its
    /// share gets no new key. Default: 64.
    ///
    /// # Panics
    /// If it is zero, which would refuse every key.
    #[must_use]
    pub fn max_abandoned(mut self, runs: usize) -> Self {
        assert!(runs > 0, "the limit on abandoned runs must be at least 1");
        Arc::make_mut(&mut self.0).max_abandoned = runs;
        self
    }

    /// Replaces the system's clock, by which leases end, for tests in virtual time. Keys in a
    /// `MemoryStore` expire as tokio's time passes.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> UnixTime + Send + Sync + 'static) -> Self {
        let shared = Arc::make_mut(&mut self.0);
        shared.epoch = (now(), Instant::now());
        shared.clock = Arc::new(now);
        self
    }

    /// Derives tickets from `seed`, for tests only. With [`Ledger::clock`] and a `MemoryStore`, a
    /// run in virtual time then repeats exactly, unless a body is so large that it goes to a file.
    ///
    /// A ticket must never come twice, so ledgers that share a store, at once or in turn, each
    /// need a seed of their own.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        Arc::make_mut(&mut self.0).tickets = Tickets::Seeded { seed, issued: Arc::default() };
        self
    }

    /// Asks `look_up` whenever a copy meets a run that is in doubt, and resolves the key with its
    /// verdict as [`Ledger::resolve`] does. `None` leaves the key in doubt.
    #[must_use]
    pub fn resolver<F>(mut self, look_up: impl Fn(Ticket) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Verdict>> + Send + 'static,
    {
        Arc::make_mut(&mut self.0).resolver = Some(Arc::new(move |ticket| look_up(ticket).boxed()));
        self
    }

    /// Waits until all work has ended and its verdicts are stored. Call it, under a timeout,
    /// before the process exits: a server's graceful shutdown does not wait for the work of a
    /// client that has hung up.
    pub async fn drain(&self) {
        self.0.tasks.closed().await;
    }

    pub(crate) fn max_response(&self) -> usize {
        self.0.rules.max_response
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("rules", &self.0.rules).finish_non_exhaustive()
    }
}

//! Runs work at most once for each key: the rules, joined to a store and a clock.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redrive::UnixTime;
use tokio::sync::watch;
use tracing::Instrument;

use crate::ledger::{Admission, Claim, Fingerprint, Record, Refusal, Rules};
use crate::ledger::{Slot, Stored, Ticket, Verdict};
use crate::store::{Store, StoreError, Swapped};

mod write;

use write::Seen;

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
    store_timeout: Duration,
    clock: Arc<dyn Fn() -> UnixTime + Send + Sync>,
    resolver: Option<Arc<Resolver>>,
    /// Each task that has something left to store holds a receiver.
    tasks: watch::Sender<()>,
    /// Each verdict that the store has failed to take holds a receiver.
    backlog: watch::Sender<()>,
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
            store_timeout: Duration::from_secs(5),
            clock: Arc::new(|| SystemTime::now().into()),
            resolver: None,
            tasks: watch::Sender::new(()),
            backlog: watch::Sender::new(()),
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

    /// Replaces the system's clock, for tests in virtual time.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> UnixTime + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).clock = Arc::new(now);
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

    /// Reserves `slot`, runs `work`, and stores its verdict; or answers for an earlier copy.
    ///
    /// The work runs in a task of its own, so it ends and is recorded even if this future is
    /// dropped. If the store fails by then, the result is still returned, and is stored as soon
    /// as the store is back.
    ///
    /// # Errors
    /// The reason why the work was not run. If it panics: [`Refusal::Unknown`].
    pub async fn run<T, F>(
        &self,
        slot: Slot,
        fingerprint: Fingerprint,
        work: impl FnOnce(Ticket) -> F + Send + 'static,
    ) -> Result<Run<T>, Refusal>
    where
        F: Future<Output = (Verdict, T)> + Send + 'static,
        T: Send + 'static,
    {
        let mut ticket = Ticket([0; 16]);
        getrandom::fill(&mut ticket.0).map_err(|error| unavailable(slot, &error))?;
        let claim = Claim { fingerprint, ticket };
        let (ledger, task) = (self.clone(), self.0.tasks.subscribe());
        let run = async move {
            let _task = task;
            let reservation = match ledger.reserve(slot, claim).await? {
                Run::First(reservation) => reservation,
                Run::Replayed(answer) => return Ok(Run::Replayed(answer)),
            };
            let ended = tokio::select! {
                biased;
                ended = AssertUnwindSafe(async { work(ticket).await }).catch_unwind() => ended,
                never = ledger.keep_alive(slot, claim, &reservation) => match never {},
            };
            let (verdict, result) = match ended {
                Ok((verdict, value)) => (verdict, Ok(Run::First(value))),
                Err(_panic) => (Verdict::Unknown(None), Err(Refusal::Unknown(ticket, None))),
            };
            if matches!(verdict, Verdict::Unknown(_)) {
                tracing::warn!(%slot, %ticket, "keyed work failed and may have been applied");
            }
            ledger.finish(slot, claim, reservation, verdict).await;
            result
        };
        tokio::spawn(run.in_current_span()).await.unwrap_or(Err(Refusal::Unknown(ticket, None)))
    }

    /// The slot's record, if its key is live.
    ///
    /// # Errors
    /// If the store fails, or holds bytes that this release cannot read.
    pub async fn inspect(&self, slot: Slot) -> Result<Option<Record>, StoreError> {
        Ok(self.read(slot).await?.map(|seen| seen.record))
    }

    /// Says how the run with `ticket` really ended, once you have looked at what it left behind.
    /// [`Verdict::NotApplied`] lets the next copy run, so be sure that the first no longer can.
    ///
    /// Returns false, and changes nothing, unless that run is [in doubt](Record::in_doubt).
    ///
    /// # Errors
    /// As [`Ledger::inspect`]. The key may then have been resolved or not.
    pub async fn resolve(
        &self,
        slot: Slot,
        ticket: Ticket,
        verdict: Verdict,
    ) -> Result<bool, StoreError> {
        let rule = |found: Option<&_>, now| self.0.rules.resolve(found, ticket, &verdict, now);
        self.apply(slot, self.read(slot).await?, rule).await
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

    async fn reserve(&self, slot: Slot, claim: Claim) -> Result<Run<Seen>, Refusal> {
        let first = self.reserve_once(slot, claim).await;
        let (Err(Refusal::Abandoned(ticket) | Refusal::Unknown(ticket, _)), Some(resolver)) =
            (&first, &self.0.resolver)
        else {
            return first;
        };
        let Some(verdict) = resolver(*ticket).await else { return first };
        self.resolve(slot, *ticket, verdict).await.map_err(|error| unavailable(slot, &error))?;
        self.reserve_once(slot, claim).await
    }

    async fn reserve_once(&self, slot: Slot, claim: Claim) -> Result<Run<Seen>, Refusal> {
        if self.is_behind() {
            return Err(Refusal::Unavailable);
        }
        let mut found = None;
        loop {
            let now = (self.0.clock)();
            let mine = match self.0.rules.reserve(found.as_ref(), claim, now) {
                Admission::Run(record) => Seen::from(record),
                Admission::Replay(answer) => return Ok(Run::Replayed(answer)),
                Admission::Refuse(refusal) => {
                    if let Refusal::Abandoned(ticket) = refusal {
                        tracing::warn!(%slot, %ticket, "keyed work was abandoned midway");
                    }
                    return Err(refusal);
                }
            };
            found = match self.write(slot, None, Some(&mine), now).await {
                Ok(Swapped::Done) => return Ok(Run::First(mine)),
                Ok(Swapped::Found(Some(bytes))) => {
                    Some(Record::decode(&bytes).map_err(|error| unavailable(slot, &error))?)
                }
                Ok(Swapped::Found(None)) => {
                    return Err(unavailable(slot, &"the store refused to fill an empty slot"));
                }
                Ok(Swapped::Full) => {
                    tracing::error!("the store of idempotency keys is full");
                    return Err(Refusal::Full);
                }
                Err(error) => {
                    // Perhaps only the reply was lost. Left there, the reservation would pass
                    // for a crash and block a request that never ran.
                    self.finish_later(slot, claim, mine, Verdict::NotApplied);
                    return Err(unavailable(slot, &error));
                }
            };
        }
    }
}

fn unavailable(slot: Slot, error: &dyn fmt::Display) -> Refusal {
    tracing::error!(%slot, %error, "an idempotency key could not be reserved");
    Refusal::Unavailable
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("rules", &self.0.rules).finish_non_exhaustive()
    }
}

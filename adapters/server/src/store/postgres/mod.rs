//! The store in Postgres.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{Config, NoTls, Socket};

use super::queue::{Job, Queue};
use super::{Page, Reply, Store, StoreError, Swap, Swapped, Used};
use crate::ledger::Account;

mod batch;
mod counts;
mod hosts;
mod line;
mod tidy;
mod worker;

use batch::{Caller, Work};
use hosts::{Connection, Hosts};
use line::Line;
use tidy::Tidier;
use worker::{Busy, Worker};

/// The pauses of a swap whose record is being changed, which is seldom for longer than a commit.
const PAUSES_MILLIS: [u64; 8] = [1, 2, 5, 10, 30, 100, 300, 600];

/// Keeps records in tables whose names start with `redrive_`, which it creates in the first schema
/// of the search path. With [`Commit`](crate::Commit), a handler can store its answer in its own
/// transaction.
///
/// Requests that arrive together share one commit, and a second connection deletes expired keys.
/// After an error it connects again, to whichever host takes writes. Its counts of keys and bytes
/// are approximate.
#[derive(Clone, Debug)]
pub struct PostgresStore {
    queue: Queue,
    transactional: Queue,
}

impl PostgresStore {
    /// Connects without TLS to `url`, such as `postgres://shop@127.0.0.1/shop`.
    ///
    /// # Errors
    /// If Postgres cannot be reached, is read-only, does not let the user create the tables, or
    /// holds a ledger in a newer format.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::connect_with(url, NoTls).await
    }

    /// Connects with any TLS connector for `tokio-postgres`.
    ///
    /// # Errors
    /// As [`PostgresStore::connect`].
    pub async fn connect_with<T>(url: &str, tls: T) -> Result<Self, StoreError>
    where
        T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send> + Clone + Send + Sync + 'static,
        <T::TlsConnect as TlsConnect<Socket>>::Future: Send,
    {
        let connect = move |config: Config| {
            let tls = tls.clone();
            Box::pin(async move {
                let (client, connection) = config.connect(tls).await?;
                Ok(Connection { client, task: tokio::spawn(connection).abort_handle() })
            }) as _
        };
        let (mut line, mut caller) =
            (Line::new(Hosts::new(url, Box::new(connect))?), Caller::new()?);
        // A store that has lost keys still connects, or nobody could accept the loss.
        StoreError::unless_loss(caller.batch(&mut line, &[], &[]).await.map(drop))?;

        let (workers, _alive) = watch::channel(());
        let worker = Worker { line: line.clone(), caller, counts: Arc::default(), _alive };
        tokio::spawn(
            Tidier::new(line, worker.caller.clone(), worker.counts.clone()).serve(workers),
        );
        Ok(Self {
            queue: worker.clone().spawn(Work::Elsewhere),
            transactional: worker.spawn(Work::InTransaction),
        })
    }

    /// The same store, for work that commits together with its key.
    pub(crate) fn for_transactions(self) -> Self {
        Self { queue: self.transactional.clone(), ..self }
    }
}

impl Store for PostgresStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(async move {
            for pause in PAUSES_MILLIS.map(Duration::from_millis) {
                match self.queue.swap(swap.clone()).await {
                    Err(error) if error.cause.is::<Busy>() => sleep(pause).await,
                    result => return result,
                }
            }
            self.queue.swap(swap).await
        })
    }

    fn held(&self) -> Reply<'_, u64> {
        self.queue.ask(Job::Held)
    }

    fn used(&self, account: Account) -> Reply<'_, Option<Used>> {
        self.queue.ask(|answer| Job::Used(account, answer))
    }

    fn list(&self, from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        self.queue.ask(|answer| Job::List(from.unwrap_or_default(), answer))
    }

    fn accept_loss(&self) -> Reply<'_, ()> {
        self.queue.ask(Job::AcceptLoss)
    }
}

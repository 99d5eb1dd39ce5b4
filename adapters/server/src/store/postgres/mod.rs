//! The store in Postgres.

use bytes::Bytes;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{Config, NoTls, Socket};

use super::queue::{Job, Queue};
use super::{Page, Reply, Store, StoreError, Swap, Swapped};

mod statements;
mod worker;

use worker::Worker;

/// Keeps records in tables whose names start with `redrive_`, which it creates in the first schema
/// of the search path. With [`Commit`](crate::Commit), a handler can store its answer in its own
/// transaction.
///
/// It uses one connection, on which requests that arrive together share one commit. After an error
/// it connects again, to the first host that takes writes.
#[derive(Clone, Debug)]
pub struct PostgresStore(Queue);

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
        let mut config: Config = url.parse().map_err(statements::failed)?;
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        let worker = Worker::start(Box::new(move || {
            let (config, tls) = (config.clone(), tls.clone());
            Box::pin(async move {
                let (client, connection) = config.connect(tls).await?;
                Ok((client, tokio::spawn(connection).abort_handle()))
            })
        }));
        let (worker, (queue, inbox)) = (worker.await?, Queue::new());
        tokio::spawn(worker.serve(inbox));
        Ok(Self(queue))
    }
}

impl Store for PostgresStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        self.0.swap(swap)
    }

    fn held(&self) -> Reply<'_, u64> {
        self.0.ask(Job::Held)
    }

    fn list(&self, from: Option<Bytes>) -> Reply<'_, Option<Page>> {
        self.0.ask(|answer| Job::List(from.unwrap_or_default(), answer))
    }

    fn accept_loss(&self) -> Reply<'_, ()> {
        self.0.ask(Job::AcceptLoss)
    }
}

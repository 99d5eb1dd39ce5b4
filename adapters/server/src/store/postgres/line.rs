//! One connection, made again after any error.
//!
//! A pooler may stand in between and lend each transaction another backend. So no statement is
//! prepared by name, and no setting outlasts its transaction.

use std::error::Error as _;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use super::hosts::{Connection, Hosts};
use crate::ledger::FormatError;
use crate::store::StoreError;

const VERSION: i32 = 2;
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// What a new connection does if the ledger's tables are not there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Missing {
    Create,
    /// A restore may be about to bring them back, and new ones would be in its way.
    Fail,
}

pub(super) struct Line {
    database: Arc<Database>,
    connection: Option<Connection>,
    pub(super) missing: Missing,
    pub(super) patience: Duration,
}

struct Database {
    hosts: Hosts,
    /// The first schema of the first connection's search path, quoted. No other is looked in.
    schema: OnceLock<String>,
}

/// A clone makes a connection of its own when it is first used.
impl Clone for Line {
    fn clone(&self) -> Self {
        Self { database: self.database.clone(), connection: None, ..*self }
    }
}

impl Line {
    pub(super) fn new(hosts: Hosts) -> Self {
        let database = Arc::new(Database { hosts, schema: OnceLock::new() });
        Self { database, connection: None, missing: Missing::Create, patience: PATIENCE }
    }

    /// Runs one statement in a transaction of its own, in one round trip.
    pub(super) async fn query(
        &mut self,
        statement: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        let connection = match self.connection.take().filter(|it| !it.client.is_closed()) {
            Some(connection) => connection,
            None => {
                let connection = self.database.hosts.connect().await?;
                self.within_patience(self.set_up(&connection.client)).await?;
                connection
            }
        };
        let client = &connection.client;
        let transaction = async {
            let begin = self.begin(client).await?;
            // Each is sent when it is first polled, without waiting for the one before.
            let replies = tokio::try_join!(
                biased;
                client.batch_execute(&begin),
                client.query_typed(statement, parameters),
                client.batch_execute("COMMIT"),
            );
            replies.map_err(failed)
        };
        let ((), rows, ()) = self.within_patience(transaction).await?;
        self.connection = Some(connection);
        Ok(rows)
    }

    async fn within_patience<T>(
        &self,
        reply: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let late = |_| StoreError::new(format!("Postgres: no answer within {:?}", self.patience));
        timeout(self.patience, reply).await.map_err(late)?
    }

    /// The statements that begin a transaction. Postgres gives it up before this side does.
    async fn begin(&self, client: &Client) -> Result<String, StoreError> {
        let schema = match self.database.schema.get() {
            Some(schema) => schema,
            None => {
                let first =
                    client.query_typed_one("SELECT quote_ident(current_schema())", &[]).await;
                let first: Option<String> = first.and_then(|row| row.try_get(0)).map_err(failed)?;
                let none = "Postgres: the search path names no schema that this user may use";
                let first = first.ok_or_else(|| StoreError::new(none))?;
                self.database.schema.get_or_init(|| first)
            }
        };
        Ok(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = {schema}; \
             SET LOCAL statement_timeout = {}",
            self.patience.as_millis() * 9 / 10
        ))
    }

    /// Brings the tables to the current format. If they have it, this needs no right to create.
    async fn set_up(&self, client: &Client) -> Result<(), StoreError> {
        let begin = self.begin(client).await?;
        let script = match format(client, &begin).await.map_err(failed)? {
            Some(VERSION) => "",
            Some(1) => concat!(include_str!("upgrade.sql"), include_str!("schema.sql")),
            Some(..=0) => return Err(StoreError::new(FormatError::Damaged)),
            Some(newer) => return Err(StoreError::new(FormatError::Newer(newer.unsigned_abs()))),
            None if self.missing == Missing::Create => include_str!("schema.sql"),
            None => return Err(StoreError::lost("the ledger's tables in Postgres were dropped")),
        };
        client.batch_execute(&format!("{script} COMMIT")).await.map_err(|error| {
            let why = failed(error).cause;
            StoreError::new(format!("{why}, so its tables could not be created or upgraded"))
        })
    }
}

/// Begins a transaction in which no other server sets up, and reads the tables' format.
async fn format(client: &Client, begin: &str) -> Result<Option<i32>, Error> {
    let take_turns = "SELECT pg_advisory_xact_lock(x'72647276'::integer, 0)";
    client.batch_execute(&format!("{begin}; {take_turns}")).await?;
    let exists = "SELECT FROM pg_tables
                  WHERE schemaname = current_schema() AND tablename = 'redrive_ledger'";
    if client.query_typed(exists, &[]).await?.is_empty() {
        return Ok(None);
    }
    let format = "SELECT coalesce(max(format), 0) FROM redrive_ledger";
    client.query_typed_one(format, &[]).await?.try_get(0)
}

/// The error's own text names only its kind. A server's detail is left out, as it can quote a row.
pub(super) fn failed(error: Error) -> StoreError {
    StoreError::new(match (error.as_db_error(), error.source()) {
        (Some(server), _) => format!("Postgres: {}", server.message()),
        (None, Some(cause)) => format!("Postgres: {error}: {cause}"),
        (None, None) => format!("Postgres: {error}"),
    })
}

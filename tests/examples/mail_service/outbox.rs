//! The messages on disk, each with the state of its delivery.

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use redrive::{Key, UnixTime};
use redrive_server::delivery::Delivery;
use rusqlite::{Connection, OptionalExtension, params};

use super::Result;
use super::data::private_file;

pub(super) const FILE: &str = "outbox.db";

// A row with nothing but an id marks a ticket that may never become a message.
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE messages (
        id TEXT PRIMARY KEY, account TEXT, key TEXT, accepted_at INTEGER,
        content TEXT, delivery TEXT, pending INTEGER
    );
    CREATE INDEX pending ON messages (pending) WHERE pending;
    COMMIT;";

#[derive(Clone)]
pub(super) struct Outbox {
    database: Arc<Mutex<Connection>>,
}

impl Outbox {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        // SQLite gives the files that it adds the mode of this one.
        private_file(&dir.join(FILE)).map_err(named)?;
        let database = Connection::open(dir.join(FILE)).map_err(named)?;
        database
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            .map_err(named)?;
        Ok(Self { database: Arc::new(Mutex::new(database)) })
    }

    pub(super) async fn is_set_up(&self) -> Result<bool> {
        let exists = "SELECT count(*) FROM sqlite_schema WHERE name = 'messages'";
        self.with(|database| database.query_row(exists, [], |row| row.get(0))).await
    }

    pub(super) async fn set_up(&self) -> Result<()> {
        self.with(|database| database.execute_batch(SCHEMA)).await
    }

    /// Returns false if [`Outbox::find_or_void`] came first.
    pub(super) async fn insert(
        &self,
        account: String,
        key: &Key,
        content: String,
        delivery: &Delivery,
    ) -> Result<bool> {
        let (id, now) = (delivery.key().to_string(), UnixTime::from(SystemTime::now()).as_millis());
        let row = (id, account, key.to_string(), now, content, serde_json::to_string(delivery)?);
        let insert = "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?, 1)";
        Ok(self.with(move |database| database.execute(insert, row)).await? == 1)
    }

    /// The id, account and key of the last message that was accepted after `since`.
    pub(super) async fn latest(&self, since: UnixTime) -> Result<Option<(String, String, String)>> {
        let select = "SELECT id, account, key FROM messages WHERE accepted_at > ?
                      ORDER BY rowid DESC LIMIT 1";
        self.with(move |database| {
            database.query_row(select, [since.as_millis()], |row| row.try_into()).optional()
        })
        .await
    }

    /// Whether the message exists. If not, it never will.
    pub(super) async fn find_or_void(&self, id: String) -> Result<bool> {
        self.with(move |database| {
            database.execute("INSERT OR IGNORE INTO messages (id) VALUES (?)", [&id])?;
            let exists = "SELECT content IS NOT NULL FROM messages WHERE id = ?";
            database.query_row(exists, [&id], |row| row.get(0))
        })
        .await
    }

    pub(super) async fn save(&self, delivery: &Delivery, pending: bool) -> Result<()> {
        let row = (serde_json::to_string(delivery)?, pending, delivery.key().to_string());
        let update = "UPDATE messages SET delivery = ?, pending = ? WHERE id = ?";
        self.with(move |database| database.execute(update, row).map(drop)).await
    }

    pub(super) async fn delivery(&self, account: String, id: String) -> Result<Option<Delivery>> {
        let select = "SELECT delivery FROM messages WHERE id = ? AND account = ?";
        let read = move |database: &Connection| {
            database.query_row(select, params![id, account], |row| row.get(0)).optional()
        };
        let json: Option<String> = self.with(read).await?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// The id, content and stored delivery of each message that has not ended.
    pub(super) async fn pending(&self) -> Result<Vec<(String, String, String)>> {
        self.with(|database| {
            let mut select =
                database.prepare("SELECT id, content, delivery FROM messages WHERE pending")?;
            select.query_map([], |row| row.try_into())?.collect()
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        Ok(tokio::task::spawn_blocking(move || query(&database.lock().unwrap()))
            .await?
            .map_err(named)?)
    }
}

fn named(error: impl Display) -> String {
    format!("{FILE}: {error}")
}

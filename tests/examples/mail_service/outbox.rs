//! The messages on disk, each with the state of its delivery.

use std::fs::{self, File};
use std::path::Path;
use std::sync::{Arc, Mutex};

use redrive_server::delivery::Delivery;
use rusqlite::{Connection, OptionalExtension, params};

use super::Result;

// A row with nothing but an id marks a ticket that may never become a message.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS messages (
        id TEXT PRIMARY KEY, account TEXT, content TEXT, delivery TEXT, pending INTEGER
    );
    CREATE INDEX IF NOT EXISTS pending ON messages (pending) WHERE pending;";

#[derive(Clone)]
pub(super) struct Outbox {
    database: Arc<Mutex<Connection>>,
    /// Two processes that drove one message could take it to two providers.
    _lock: Arc<File>,
}

impl Outbox {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(dir)?;
        let lock = File::create(dir.join("lock"))?;
        lock.try_lock().map_err(|_| "another mail_service is using this folder")?;
        let database = Connection::open(dir.join("outbox.db"))?;
        database.execute_batch(SCHEMA)?;
        Ok(Self { database: Arc::new(Mutex::new(database)), _lock: Arc::new(lock) })
    }

    /// Returns false if [`Outbox::find_or_void`] came first.
    pub(super) async fn insert(
        &self,
        account: String,
        content: String,
        delivery: &Delivery,
    ) -> Result<bool> {
        let row = (delivery.key().to_string(), account, content, serde_json::to_string(delivery)?);
        let insert = "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, 1)";
        Ok(self.with(move |database| database.execute(insert, row)).await? == 1)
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
        Ok(tokio::task::spawn_blocking(move || query(&database.lock().unwrap())).await??)
    }
}

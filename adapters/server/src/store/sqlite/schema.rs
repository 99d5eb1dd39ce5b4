//! Opens a file, and brings it to the current format.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use crate::ledger::FormatError;

const APPLICATION_ID: u32 = u32::from_be_bytes(*b"rdrv");
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// Each makes the next format from the one before. `count(*)` walks the whole table, so triggers
/// keep the counts. Records from format 1 have no account, and count toward no quota.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE records (slot BLOB NOT NULL UNIQUE, expires INTEGER NOT NULL, record BLOB NOT NULL);
     CREATE INDEX by_expiry ON records (expires);
     CREATE TABLE tally (held INTEGER NOT NULL);
     INSERT INTO tally VALUES (0);
     CREATE TRIGGER added AFTER INSERT ON records BEGIN UPDATE tally SET held = held + 1; END;
     CREATE TRIGGER removed AFTER DELETE ON records BEGIN UPDATE tally SET held = held - 1; END;",
    "ALTER TABLE records ADD account BLOB;
     CREATE TABLE accounts (account BLOB PRIMARY KEY, keys INTEGER NOT NULL, bytes INTEGER NOT NULL)
         WITHOUT ROWID;
     CREATE TRIGGER charged AFTER INSERT ON records BEGIN
         INSERT INTO accounts VALUES (new.account, 1, length(new.record))
             ON CONFLICT DO UPDATE SET keys = keys + 1, bytes = bytes + excluded.bytes;
     END;
     CREATE TRIGGER recharged AFTER UPDATE OF record ON records BEGIN
         UPDATE accounts SET bytes = bytes + length(new.record) - length(old.record)
             WHERE account = old.account;
     END;
     CREATE TRIGGER refunded AFTER DELETE ON records BEGIN
         UPDATE accounts SET keys = keys - 1, bytes = bytes - length(old.record)
             WHERE account = old.account;
         DELETE FROM accounts WHERE account = old.account AND keys = 0;
     END;
     ALTER TABLE tally ADD identity INTEGER;
     ALTER TABLE tally ADD succeeds INTEGER;
     ALTER TABLE tally ADD fills INTEGER NOT NULL DEFAULT 0;
     ALTER TABLE tally ADD time INTEGER;
     ALTER TABLE tally ADD skew INTEGER NOT NULL DEFAULT 0;
     UPDATE tally SET identity = random() | 1, time = unixepoch() * 1000;",
];

/// `path` is absolute, and so never one of the names that SQLite takes for a database in memory.
pub(super) fn connect(path: &Path) -> Result<Connection, Box<dyn Error>> {
    match create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        created => drop(created),
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_WAIT)?;
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let identity = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                    FROM pragma_application_id, pragma_user_version";
    let version = match setup.query_row(identity, [], |row| <(u32, u32, u32)>::try_from(row))? {
        (0, 0, 0) => 0,
        (APPLICATION_ID, version @ 1.., _) => version,
        _ => return Err("it is another database; give the ledger a file of its own".into()),
    };
    let missing = MIGRATIONS.get(version as usize..).ok_or(FormatError::Newer(version))?;
    if !missing.is_empty() {
        setup.execute_batch(&missing.concat())?;
        setup.pragma_update(None, "application_id", APPLICATION_ID)?;
        setup.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    }
    setup.commit()?;

    // SQLite does not wait for the lock that this change needs, and two processes that start
    // together both want it.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
            || started.elapsed() > LOCK_WAIT
        {
            return Err(error.into());
        }
        thread::sleep(Duration::from_millis(5));
    }
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -65536;
         PRAGMA temp_store = MEMORY;",
    )?;
    if !missing.is_empty() {
        // The file is watched by its tally, which a migration has so far put only in the log.
        connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
    }
    Ok(connection)
}

/// Creates a file for its owner's eyes only.
pub(super) fn create(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// The file beside the database whose name has this suffix.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

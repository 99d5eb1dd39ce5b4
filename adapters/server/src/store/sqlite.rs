//! The embedded store.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use bytes::Bytes;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use super::{Reply, Store, StoreError, Swap, Swapped};
use crate::ledger::FormatError;
use crate::ledger::table::RECLAIM_PER_WRITE;
use crate::time::after;

const APPLICATION_ID: u32 = u32::from_be_bytes(*b"rdrv");
const VERSION: u32 = 1;
/// The most swaps that share one transaction, and so one `fsync`.
const BATCH: usize = 256;
const LOCK_WAIT: Duration = Duration::from_secs(5);

// `count(*)` walks the whole table, so triggers keep the count.
const SCHEMA: &str = "
    CREATE TABLE records (slot BLOB NOT NULL UNIQUE, expires INTEGER NOT NULL, record BLOB NOT NULL);
    CREATE INDEX by_expiry ON records (expires);
    CREATE TABLE tally (held INTEGER NOT NULL);
    INSERT INTO tally VALUES (0);
    CREATE TRIGGER added AFTER INSERT ON records BEGIN UPDATE tally SET held = held + 1; END;
    CREATE TRIGGER removed AFTER DELETE ON records BEGIN UPDATE tally SET held = held - 1; END;";

/// Keeps records in a file of its own, which survives a crash or a power cut. Processes on one
/// machine can share the file.
///
/// A thread of its own does the I/O, so the runtime never blocks, and requests that arrive
/// together share one `fsync`. The thread ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct SqliteStore(mpsc::Sender<Job>);

struct Job {
    /// None only asks for the count.
    swap: Option<Swap>,
    reply: oneshot::Sender<Result<(Swapped, u64), StoreError>>,
}

impl SqliteStore {
    /// Opens the file, or creates it for its owner's eyes only. This call blocks.
    ///
    /// # Errors
    /// If the file cannot be opened, is some other database, or is in a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        let failed = |cause| StoreError::new(format!("cannot open {}: {cause}", path.display()));
        let connection = connect(path).map_err(failed)?;
        let (jobs, queue) = mpsc::channel(4 * BATCH);
        let thread = thread::Builder::new().name("redrive-sqlite".into());
        thread.spawn(move || serve(connection, queue)).map_err(StoreError::new)?;
        Ok(Self(jobs))
    }

    async fn ask(&self, swap: Option<Swap>) -> Result<(Swapped, u64), StoreError> {
        let stopped = || StoreError::new("the SQLite thread has stopped");
        let (reply, answer) = oneshot::channel();
        self.0.send(Job { swap, reply }).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

impl Store for SqliteStore {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(async { Ok(self.ask(Some(swap)).await?.0) })
    }

    fn held(&self) -> Reply<'_, u64> {
        Box::pin(async { Ok(self.ask(None).await?.1) })
    }
}

fn connect(path: &Path) -> Result<Connection, Box<dyn Error>> {
    // An absolute path is never one of the names that SQLite takes for a database in memory.
    let path = std::path::absolute(path)?;
    let mut create = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut create, 0o600);
    match create.write(true).create_new(true).open(&path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        created => drop(created),
    }

    let mut connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_WAIT)?;
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let identity = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                    FROM pragma_application_id, pragma_user_version";
    match setup.query_row(identity, [], |row| <(u32, u32, u32)>::try_from(row))? {
        (0, 0, 0) => setup.execute_batch(&format!(
            "{SCHEMA} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
        ))?,
        (APPLICATION_ID, VERSION, _) => {}
        (APPLICATION_ID, newer @ 1.., _) => return Err(FormatError::Newer(newer).into()),
        _ => return Err("it is another database; give the ledger a file of its own".into()),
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
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -65536;",
    )?;
    Ok(connection)
}

fn serve(mut connection: Connection, mut queue: mpsc::Receiver<Job>) {
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, BATCH) > 0 {
        // Whoever timed out in the queue has been told 503 already.
        jobs.retain(|job| !job.reply.is_closed());
        match commit(&mut connection, &jobs).map_err(Arc::new) {
            Ok((results, held)) => jobs.drain(..).zip(results).for_each(|(job, swapped)| {
                _ = job.reply.send(Ok((swapped, held)));
            }),
            Err(error) => jobs.drain(..).for_each(|job| {
                _ = job.reply.send(Err(StoreError::new(error.clone())));
            }),
        }
    }
}

fn commit(connection: &mut Connection, jobs: &[Job]) -> rusqlite::Result<(Vec<Swapped>, u64)> {
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    let run = || {
        let one = |job: &Job| job.swap.as_ref().map_or(Ok(Swapped::Done), |s| apply(connection, s));
        let done = (jobs.iter().map(one).collect::<Result<_, _>>()?, held(connection)?);
        connection.prepare_cached("COMMIT")?.execute([]).map(|_| done)
    };
    run().inspect_err(|_| _ = connection.execute_batch("ROLLBACK"))
}

fn apply(connection: &Connection, swap: &Swap) -> rusqlite::Result<Swapped> {
    let (slot, now) = (swap.slot.as_bytes(), swap.now.as_millis());
    let found = connection
        .prepare_cached("SELECT record FROM records WHERE slot = ? AND expires > ?")?
        .query_row(params![slot, now], |row| row.get::<_, Vec<u8>>(0).map(Bytes::from))
        .optional()?;
    if found != swap.expected {
        return Ok(Swapped::Found(found));
    }
    let Some((record, retention)) = &swap.new else {
        connection.prepare_cached("DELETE FROM records WHERE slot = ?")?.execute([slot])?;
        return Ok(Swapped::Done);
    };
    if found.is_none() {
        let expired = connection
            .prepare_cached("SELECT rowid FROM records WHERE expires <= ? ORDER BY expires")?
            .query_map([now], |row| row.get(0))?
            .take(RECLAIM_PER_WRITE)
            .collect::<Result<Vec<i64>, _>>()?;
        for row in expired {
            connection.prepare_cached("DELETE FROM records WHERE rowid = ?")?.execute([row])?;
        }
        if held(connection)? >= swap.max_keys {
            return Ok(Swapped::Full);
        }
    }
    let put = "INSERT INTO records VALUES (?1, ?2, ?3)
               ON CONFLICT (slot) DO UPDATE SET expires = ?2, record = ?3";
    let expires = after(swap.now, *retention).as_millis();
    connection.prepare_cached(put)?.execute(params![slot, expires, &record[..]])?;
    Ok(Swapped::Done)
}

fn held(connection: &Connection) -> rusqlite::Result<u64> {
    let mut count = connection.prepare_cached("SELECT held FROM tally")?;
    count.query_row([], |row| row.get(0)).map(i64::unsigned_abs)
}

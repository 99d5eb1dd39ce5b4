//! The thread that owns the connection, and takes it through a full disk or a loss of its files.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::slice;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode};

use super::disk::Disk;
use super::files::{Files, Loss};
use super::schema::connect;
use super::transaction::{Effort, Transaction, held, list, tally, used};
use crate::store::queue::{Inbox, Job, deliver};
use crate::store::witness::Witness;
use crate::store::{StoreError, Swap, Swapped};

pub(super) struct Worker {
    path: PathBuf,
    /// None from when it notices a loss until that is accepted.
    connection: Option<Connection>,
    files: Files,
    disk: Disk,
    witness: Witness,
    loss: Option<Loss>,
}

impl Worker {
    pub(super) fn open(path: &Path) -> Result<Self, StoreError> {
        let open = || -> Result<_, Box<dyn Error>> {
            let path = std::path::absolute(path)?;
            let (connection, mut witness) = (connect(&path)?, Witness::default());
            witness.saw(tally(&connection)?.0);
            let files = Files::watch(&path)?;
            let disk = Disk::watch(&files.real, &connection)?;
            Ok(Self { path, connection: Some(connection), files, disk, witness, loss: None })
        };
        open().map_err(|cause| StoreError::new(format!("cannot open {}: {cause}", path.display())))
    }

    pub(super) fn capacity(&self) -> Option<u64> {
        self.disk.size
    }

    pub(super) fn serve(mut self, mut inbox: Inbox) {
        while let Some(job) = inbox.blocking_next() {
            match job {
                Job::Swaps(swaps, answers) => deliver(answers, self.swap_all(&swaps)),
                Job::Held(answer) => _ = answer.send(self.with(held)),
                Job::Used(account, answer) => {
                    _ = answer.send(self.with(|it| used(it, account)).map(Some));
                }
                Job::List(after, answer) => {
                    _ = answer.send(
                        self.check().and_then(|()| self.with(|it| list(it, &after))).map(Some),
                    );
                }
                Job::AcceptLoss(answer) => _ = answer.send(self.accept_loss()),
            }
        }
    }

    fn with<T>(
        &self,
        run: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        run(self.connection.as_ref().ok_or_else(closed)?).map_err(StoreError::new)
    }

    fn swap_all(&mut self, swaps: &[Swap]) -> Result<Vec<Result<Swapped, StoreError>>, StoreError> {
        self.check()?;
        if let Some(results) = self.commit(swaps, Effort::Usual)? {
            return Ok(results.into_iter().map(Ok).collect());
        }
        // The log may have the room that is lacking, and small steps need less of it.
        _ = self.with(|it| it.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"));
        let alone = |swap| {
            Ok(self.commit(slice::from_ref(swap), Effort::Least)?.and_then(|mut one| one.pop()))
        };
        Ok(swaps.iter().map(alone).map(|one| one.map(|one| one.unwrap_or(Swapped::Full))).collect())
    }

    /// None if the disk is full.
    fn commit(
        &mut self,
        swaps: &[Swap],
        effort: Effort,
    ) -> Result<Option<Vec<Swapped>>, StoreError> {
        let connection = self.connection.as_ref().ok_or_else(closed)?;
        let run = |max_pages| {
            Transaction { connection, max_pages, effort }.run(swaps, self.witness.expects())
        };
        match self.disk.cap(connection).and_then(run) {
            Ok(Some((mark, results))) => {
                self.witness.saw(mark);
                Ok(Some(results))
            }
            Ok(None) => {
                self.lose(format!("{} has gone back to another state", self.path.display()));
                self.check()?;
                self.commit(swaps, effort)
            }
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull) => Ok(None),
            Err(error) => Err(StoreError::new(error)),
        }
    }

    /// Fails while keys are lost, and follows another process that has accepted that.
    fn check(&mut self) -> Result<(), StoreError> {
        if self.loss.is_none()
            && let Some(how) = self.files.harm().map_err(StoreError::new)?
        {
            let loss = Loss { identity: self.witness.expects().identity, how };
            // While the files are open, no other can have been given their inodes.
            if !self.files.is_accepted(&loss) {
                self.files.set_log_aside().map_err(StoreError::new)?;
            }
            self.lose(loss.how);
        }
        if let Some(marked) = self.files.marked(self.witness.expects().identity) {
            let loss = self.loss.get_or_insert_with(|| marked.clone());
            loss.identity = marked.identity;
            return Err(StoreError::lost(&loss.how));
        }
        let Some(loss) = &self.loss else { return Ok(()) };
        if self.files.is_accepted(loss) {
            return self.reopen();
        }
        if let Err(error) = self.files.mark(loss) {
            tracing::warn!(%error, "other processes could not be told of the loss of keys");
        }
        Err(StoreError::lost(&loss.how))
    }

    fn lose(&mut self, how: String) {
        // On closing, SQLite would copy its log into whatever file has the name by then.
        _ = self.with(|it| it.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true));
        self.connection = None;
        self.loss = Some(Loss { identity: self.witness.expects().identity, how });
    }

    fn accept_loss(&mut self) -> Result<(), StoreError> {
        let checked = self.swap_all(&[]).map(drop);
        let Some(loss) = self.loss.clone() else { return checked };
        self.reopen()?;
        self.loss = Some(loss.clone());
        let succeed = "UPDATE tally SET identity = random() | 1, succeeds = ?";
        self.with(|it| it.execute(succeed, [loss.identity]))?;
        // Other processes look in the database file alone.
        if self.with(|it| it.query_row("PRAGMA wal_checkpoint(FULL)", [], |row| row.get(0)))? {
            return Err(StoreError::new("another process holds a lock on it; try again"));
        }
        self.files.unmark().map_err(StoreError::new)?;
        self.reopen()
    }

    fn reopen(&mut self) -> Result<(), StoreError> {
        *self = Self::open(&self.path)?;
        Ok(())
    }
}

fn closed() -> StoreError {
    StoreError::new("its file was closed after a loss of keys")
}

//! Notices when the files on disk are no longer the ones that are open.
//!
//! SQLite goes on from its descriptors and its cache when its files are deleted or overwritten.
//! What it then accepts is unknown to every other process, and to the next one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, iter};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::schema::{beside, create};

pub(super) struct Files {
    /// The database, with links followed, as SQLite names the files beside it.
    pub(super) real: PathBuf,
    /// The database and its two companions, as they were when they were opened.
    opened: Vec<(PathBuf, Option<Inode>)>,
    /// The database's size and time of change at the last look, and what it then held.
    looked: Option<(u64, SystemTime)>,
    held: Option<Head>,
    marker: PathBuf,
}

type Inode = (u64, u64);

/// The tally in the database file itself, without the log.
#[derive(Clone, Copy)]
struct Head {
    identity: i64,
    fills: i64,
    succeeds: Option<i64>,
}

/// That the ledger with this identity has lost keys, and how.
#[derive(Clone)]
pub(super) struct Loss {
    pub(super) identity: i64,
    pub(super) how: String,
}

impl Files {
    /// Call it once the connection has read something, which opens the log.
    pub(super) fn watch(path: &Path) -> io::Result<Self> {
        let real = fs::canonicalize(path)?;
        let paths = iter::once(path.into()).chain(["-wal", "-shm"].map(|end| beside(&real, end)));
        let opened = paths.map(|path| Ok((path.clone(), inode(&path)?)));
        let opened = opened.collect::<io::Result<_>>()?;
        let mut files =
            Self { opened, looked: None, held: None, marker: beside(&real, "-lost"), real };
        files.overwritten();
        Ok(files)
    }

    /// What has been done to the files, if anything.
    pub(super) fn harm(&mut self) -> io::Result<Option<String>> {
        for (path, opened) in &self.opened {
            match inode(path)? {
                found if found == *opened => {}
                None => return Ok(Some(format!("{} was deleted", path.display()))),
                Some(_) => return Ok(Some(format!("{} was replaced", path.display()))),
            }
        }
        // Twice, since one look can be torn by another process's checkpoint.
        let overwritten = self.overwritten() && self.overwritten();
        Ok(overwritten.then(|| format!("{} was overwritten", self.real.display())))
    }

    /// The file also changes with each checkpoint, but its tally then only goes forward.
    fn overwritten(&mut self) -> bool {
        let look =
            fs::metadata(&self.real).and_then(|file| Ok((file.len(), file.modified()?))).ok();
        if look == self.looked {
            return false;
        }
        match (self.held, self.head()) {
            (Some(old), Ok(new)) if old.identity != new.identity || new.fills < old.fills => true,
            (Some(_), Err(error)) => match error.sqlite_error_code() {
                // Halfway through a checkpoint, the file is shorter than its header says.
                Some(ErrorCode::DatabaseCorrupt) => look < self.looked,
                Some(ErrorCode::NotADatabase | ErrorCode::Unknown) | None => true,
                Some(_) => false,
            },
            (_, new) => {
                (self.looked, self.held) = (look, new.ok());
                false
            }
        }
    }

    /// Through SQLite, because closing a descriptor of our own would release its locks.
    fn head(&self) -> rusqlite::Result<Head> {
        let path = percent_encode(self.real.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let file = Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?;
        let read = "SELECT identity, fills, succeeds FROM tally";
        let (identity, fills, succeeds) = file.query_row(read, [], |row| row.try_into())?;
        Ok(Head { identity, fills, succeeds })
    }

    /// Whether some process has accepted this loss.
    pub(super) fn is_accepted(&self, loss: &Loss) -> bool {
        self.head().is_ok_and(|head| head.succeeds == Some(loss.identity))
    }

    /// The loss that some process has left word of. If its note is cut short, the loss is `own`'s.
    pub(super) fn marked(&self, own: i64) -> Option<Loss> {
        let note = fs::read_to_string(&self.marker).ok()?;
        let (identity, _) = note.split_once('\n').unwrap_or_default();
        let how = format!("{} says that keys were lost", self.marker.display());
        Some(Loss { identity: identity.parse().unwrap_or(own), how })
    }

    /// Leaves word for other processes, and for the next one.
    pub(super) fn mark(&self, loss: &Loss) -> io::Result<()> {
        create(&self.marker)?.write_all(format!("{}\n{}\n", loss.identity, loss.how).as_bytes())
    }

    pub(super) fn unmark(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(&self.marker)).map(drop)
    }

    /// Renames the open database's log, which would corrupt another that has taken its place.
    pub(super) fn set_log_aside(&self) -> io::Result<()> {
        for (path, opened) in &self.opened[1..] {
            if inode(path)? == *opened {
                unless_missing(fs::rename(path, beside(path, ".old")))?;
            }
        }
        Ok(())
    }
}

#[cfg(unix)]
fn inode(path: &Path) -> io::Result<Option<Inode>> {
    use std::os::unix::fs::MetadataExt;
    Ok(unless_missing(fs::metadata(path))?.map(|file| (file.dev(), file.ino())))
}

/// Elsewhere, a file that SQLite has open cannot be deleted or replaced.
#[cfg(not(unix))]
fn inode(path: &Path) -> io::Result<Option<Inode>> {
    Ok(unless_missing(fs::metadata(path))?.map(|_| (0, 0)))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

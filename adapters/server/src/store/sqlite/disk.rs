//! Keeps the database from filling its disk.
//!
//! Deleting a record takes room too: in the log, which can be reused only after it has been copied
//! into the database. So a database that has used the last byte can never free any. Here it stops
//! short of that, and holds a reserve in case another program takes the rest.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::schema::beside;

/// With this much free, no batch can come near the end.
const PLENTY: u64 = 1 << 30;
/// SQLite's default size of a page, and its default length of the log in pages.
const PAGE_BYTES: u64 = 4096;
const LOG_PAGES: u64 = 1000;

pub(super) struct Disk {
    database: PathBuf,
    reserve: PathBuf,
    has_reserve: bool,
    is_capped: bool,
    /// The most that the database could ever hold.
    pub(super) size: Option<u64>,
}

impl Disk {
    pub(super) fn watch(database: &Path, connection: &Connection) -> rusqlite::Result<Self> {
        let size = os::space(database).map(|(size, _)| size.min(os::largest_file()));
        let reserve = beside(database, "-reserve");
        let mut disk =
            Self { database: database.into(), reserve, has_reserve: false, is_capped: false, size };
        let log = (disk.reserve_bytes() / 4 / PAGE_BYTES).clamp(1, LOG_PAGES);
        connection.pragma_update(None, "wal_autocheckpoint", log.cast_signed())?;
        disk.free();
        Ok(disk)
    }

    /// Caps the database at what the disk can take. Returns, if the disk is nearly full, how many
    /// pages may be in use before new keys are refused.
    pub(super) fn cap(&mut self, connection: &Connection) -> rusqlite::Result<Option<u64>> {
        let (free, largest) = (self.free(), os::largest_file());
        if free >= PLENTY && largest == u64::MAX {
            if std::mem::take(&mut self.is_capped) {
                connection.pragma_update(None, "max_page_count", u32::MAX - 1)?;
            }
            return Ok(None);
        }
        // A new page is written twice: to the log, and then to the database.
        let length = fs::metadata(&self.database).map_or(0, |file| file.len());
        let most = length.saturating_add(free / 2).min(largest);
        connection.pragma_update(
            None,
            "max_page_count",
            (most / PAGE_BYTES).max(1).cast_signed(),
        )?;
        self.is_capped = true;
        let for_running_work = self.size.map_or(0, |size| size / 32).min(32 << 20);
        Ok(Some(most.saturating_sub(for_running_work) / PAGE_BYTES))
    }

    /// The free bytes, after giving up the reserve if they are few or taking it if they are many.
    fn free(&mut self) -> u64 {
        let look = || os::space(&self.database).map_or(u64::MAX, |(_, free)| free);
        let (free, reserve) = (look(), self.reserve_bytes());
        if free < reserve {
            _ = fs::remove_file(&self.reserve);
            self.has_reserve = false;
        } else if free > 4 * reserve && !self.has_reserve {
            // Without one, the store still works, and still stops short of the end.
            _ = os::allocate(&self.reserve, reserve);
            self.has_reserve = true;
        } else {
            return free;
        }
        look()
    }

    fn reserve_bytes(&self) -> u64 {
        (self.size.unwrap_or(u64::MAX) / 8).min(4 * LOG_PAGES * PAGE_BYTES)
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::path::Path;

    use rustix::fs::{FallocateFlags, fallocate, statvfs};
    use rustix::process::{Resource, getrlimit};

    /// The file system's size and its free bytes. Some give no size, and no true count either.
    pub(super) fn space(path: &Path) -> Option<(u64, u64)> {
        let disk = statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Some((bytes(disk.f_blocks), bytes(disk.f_bavail)))
    }

    pub(super) fn largest_file() -> u64 {
        getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
    }

    pub(super) fn allocate(path: &Path, bytes: u64) -> std::io::Result<()> {
        Ok(fallocate(super::super::schema::create(path)?, FallocateFlags::empty(), 0, bytes)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::path::Path;

    pub(super) fn space(_: &Path) -> Option<(u64, u64)> {
        None
    }

    pub(super) fn largest_file() -> u64 {
        u64::MAX
    }

    pub(super) fn allocate(_: &Path, _: u64) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

//! The statements that read and change records.

use std::time::SystemTime;

use bytes::Bytes;
use redrive::UnixTime;
use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::ledger::table::RECLAIM_PER_WRITE;
use crate::ledger::{Account, Slot};
use crate::store::witness::{JUMP_MILLIS, Mark};
use crate::store::{PAGE, Page, RECLAIM_WHEN_FULL, Swap, Swapped, Used};
use crate::time::millis;

pub(super) struct Transaction<'a> {
    pub(super) connection: &'a Connection,
    /// If the disk is nearly full, how many pages may be in use when a slot is filled.
    pub(super) max_pages: Option<u64>,
    pub(super) effort: Effort,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Usual,
    /// The disk is full, so nothing is written that can wait.
    Least,
}

impl Transaction<'_> {
    /// Makes the swaps and commits them, unless the ledger is not the one that was `expected`.
    pub(super) fn run(
        &self,
        swaps: &[Swap],
        expected: Mark,
    ) -> Result<Option<(Mark, Vec<Swapped>)>> {
        self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let run = || {
            let done = self.apply_all(swaps, expected)?;
            self.connection.prepare_cached("COMMIT")?.execute([]).map(|_| done)
        };
        run().inspect_err(|_| _ = self.connection.execute_batch("ROLLBACK"))
    }

    fn apply_all(&self, swaps: &[Swap], expected: Mark) -> Result<Option<(Mark, Vec<Swapped>)>> {
        let (last, skew) = tally(self.connection)?;
        if last.identity != expected.identity || last.progress < expected.progress {
            return Ok(None);
        }
        let wall = UnixTime::from(SystemTime::now()).as_millis();
        let vouched = last.time.max(expected.time);
        let time = if wall - skew > vouched + JUMP_MILLIS { vouched } else { wall - skew };
        let mut mark = Mark { time: time.max(last.time), ..last };

        let changes = self.connection.total_changes();
        let results =
            swaps.iter().map(|swap| self.apply(swap, &mut mark)).collect::<Result<_>>()?;
        let is_due = wall - mark.time != skew || mark.time - last.time > JUMP_MILLIS / 2;
        if self.connection.total_changes() != changes || is_due && self.effort == Effort::Usual {
            self.connection
                .prepare_cached("UPDATE tally SET fills = ?, time = ?, skew = ?")?
                .execute([mark.progress, mark.time, wall - mark.time])?;
        }
        Ok(Some((mark, results)))
    }

    fn apply(&self, swap: &Swap, mark: &mut Mark) -> Result<Swapped> {
        let (slot, now) = (swap.slot.as_bytes(), mark.time);
        let prepare = |statement| self.connection.prepare_cached(statement);
        let row: Option<(i64, i64, Vec<u8>)> =
            prepare("SELECT rowid, expires, record FROM records WHERE slot = ?")?
                .query_row([slot], |row| row.try_into())
                .optional()?;
        let id = row.as_ref().map(|(id, ..)| *id);
        let found = row.filter(|(_, expires, _)| now < *expires).map(|(.., bytes)| bytes.into());
        if found != swap.expected {
            return Ok(Swapped::Found(found));
        }
        let expires = |retention| now.saturating_add(millis(retention));
        if let (Some(_), Some((record, retention))) = (&found, &swap.new) {
            prepare("UPDATE records SET expires = ?, record = ? WHERE rowid = ?")?
                .execute(params![expires(*retention), &record[..], id])?;
            return Ok(Swapped::Done);
        }
        if id.is_some() {
            prepare("DELETE FROM records WHERE rowid = ?")?.execute([id])?;
        }
        let Some((record, retention)) = &swap.new else { return Ok(Swapped::Done) };

        self.reclaim(now, RECLAIM_PER_WRITE)?;
        if self.refusal(swap)?.is_some() {
            if self.effort == Effort::Usual {
                self.reclaim(now, RECLAIM_WHEN_FULL)?;
            }
            if let Some(refusal) = self.refusal(swap)? {
                return Ok(refusal);
            }
        }
        let row = params![slot, expires(*retention), &record[..], swap.slot.account().0];
        prepare("INSERT INTO records VALUES (?, ?, ?, ?)")?.execute(row)?;
        mark.progress += 1;
        Ok(Swapped::Done)
    }

    fn reclaim(&self, now: i64, most: usize) -> Result<()> {
        let prepare = |statement| self.connection.prepare_cached(statement);
        let expired = prepare("SELECT rowid FROM records WHERE expires <= ? ORDER BY expires")?
            .query_map([now], |row| row.get(0))?
            .take(most)
            .collect::<Result<Vec<i64>>>()?;
        for row in expired {
            prepare("DELETE FROM records WHERE rowid = ?")?.execute([row])?;
        }
        Ok(())
    }

    fn refusal(&self, swap: &Swap) -> Result<Option<Swapped>> {
        if let Some(max_pages) = self.max_pages {
            let pages = "SELECT page_count - freelist_count
                         FROM pragma_page_count, pragma_freelist_count";
            let mut pages = self.connection.prepare_cached(pages)?;
            if pages.query_row([], |row| row.get::<_, i64>(0))?.unsigned_abs() > max_pages {
                return Ok(Some(Swapped::Full));
            }
        }
        Ok(swap.refusal(held(self.connection)?, used(self.connection, swap.slot.account())?))
    }
}

/// The mark of the last write, and the clock's skew.
pub(super) fn tally(connection: &Connection) -> Result<(Mark, i64)> {
    let mut read = connection.prepare_cached("SELECT identity, fills, time, skew FROM tally")?;
    let (identity, progress, time, skew) = read.query_row([], |row| row.try_into())?;
    Ok((Mark { identity, progress, time }, skew))
}

pub(super) fn held(connection: &Connection) -> Result<u64> {
    let mut count = connection.prepare_cached("SELECT held FROM tally")?;
    count.query_row([], |row| row.get(0)).map(i64::unsigned_abs)
}

pub(super) fn used(connection: &Connection, account: Account) -> Result<Used> {
    let mut read =
        connection.prepare_cached("SELECT keys, bytes FROM accounts WHERE account = ?")?;
    let row: Option<(i64, i64)> = read.query_row([account.0], |row| row.try_into()).optional()?;
    let (keys, bytes) = row.unwrap_or_default();
    Ok(Used { keys: keys.unsigned_abs(), bytes: bytes.unsigned_abs() })
}

pub(super) fn list(connection: &Connection, after: &[u8]) -> Result<Page> {
    let list =
        "SELECT slot, substr(record, 1, ?) FROM records WHERE slot > ? ORDER BY slot LIMIT ?";
    let entry = |row: &rusqlite::Row<'_>| {
        Ok((Slot::from_bytes(row.get(0)?), Bytes::from(row.get::<_, Vec<u8>>(1)?)))
    };
    let mut list = connection.prepare_cached(list)?;
    let slots = list.query_map(params![Page::START as i64, after, PAGE as i64], entry)?;
    slots.collect::<Result<_>>().map(Page::in_order)
}

//! How many keys and bytes each account holds, approximately.
//!
//! Exact counts would put one row in the way of every request. So a server adds up its own changes
//! in memory, and writes them down once a second. It goes by the counts that it read within the
//! last second, plus its changes since. A server that dies takes its last changes with it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::line::{Line, failed};
use crate::ledger::Account;
use crate::store::witness::TICK;
use crate::store::{StoreError, Used};

/// An account, or `None` for all of them.
pub(super) type Holder = Option<Account>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Count {
    pub(super) keys: i64,
    pub(super) bytes: i64,
}

#[derive(Default)]
pub(super) struct Counts(Mutex<Books>);

#[derive(Default)]
struct Books {
    read: HashMap<Holder, Count>,
    read_since: Option<Instant>,
    unwritten: HashMap<Holder, Count>,
}

impl Counts {
    /// What each of `holders` holds.
    pub(super) async fn of(
        &self,
        line: &mut Line,
        holders: impl IntoIterator<Item = Holder>,
    ) -> Result<HashMap<Holder, Used>, StoreError> {
        let (mut counts, mut unread) = (HashMap::new(), Vec::new());
        {
            let mut books = self.books();
            if books.read_since.is_none_or(|since| since.elapsed() > TICK) {
                books.read.clear();
                books.read_since = Some(Instant::now());
            }
            for holder in holders {
                let read = books.read.get(&holder).copied();
                let unwritten = books.unwritten.get(&holder).copied().unwrap_or_default();
                let count = read.unwrap_or_default().plus(unwritten);
                if counts.insert(holder, count).is_none() && read.is_none() {
                    unread.push(holder);
                }
            }
        }
        if !unread.is_empty() {
            let read = read(line, &unread).await?;
            for (holder, stored) in unread.into_iter().zip(read) {
                self.books().read.insert(holder, stored);
                counts.entry(holder).and_modify(|count| *count = count.plus(stored));
            }
        }
        Ok(counts.into_iter().map(|(holder, count)| (holder, count.into())).collect())
    }

    pub(super) fn add(&self, account: Account, change: Count) {
        let unwritten = &mut self.books().unwritten;
        for holder in [Some(account), None] {
            let sum = unwritten.remove(&holder).unwrap_or_default().plus(change);
            if sum != Count::default() {
                unwritten.insert(holder, sum);
            }
        }
    }

    pub(super) fn unwritten(&self) -> Vec<(Account, Count)> {
        let unwritten = &self.books().unwritten;
        unwritten.iter().filter_map(|(holder, change)| Some(((*holder)?, *change))).collect()
    }

    /// These changes are now in the table.
    pub(super) fn written(&self, changes: &[(Account, Count)]) {
        self.books().read_since = None;
        for &(account, Count { keys, bytes }) in changes {
            self.add(account, Count { keys: -keys, bytes: -bytes });
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn read(line: &mut Line, holders: &[Holder]) -> Result<Vec<Count>, StoreError> {
    let names: Vec<&[u8]> =
        holders.iter().map(|holder| holder.as_ref().map_or(&[][..], |it| &it.0)).collect();
    let read = "SELECT coalesce(keys, 0), coalesce(bytes, 0)
                FROM unnest($1) WITH ORDINALITY AS wanted (account, n)
                LEFT JOIN redrive_accounts USING (account) ORDER BY n";
    let rows = line.query(read, &[(&names, Type::BYTEA_ARRAY)]).await?;
    let counts = rows.iter().map(|row| Ok(Count { keys: row.try_get(0)?, bytes: row.try_get(1)? }));
    counts.collect::<Result<_, _>>().map_err(failed)
}

impl Count {
    fn plus(self, other: Self) -> Self {
        Self { keys: self.keys + other.keys, bytes: self.bytes + other.bytes }
    }
}

impl From<Count> for Used {
    fn from(Count { keys, bytes }: Count) -> Self {
        Self { keys: keys.try_into().unwrap_or(0), bytes: bytes.try_into().unwrap_or(0) }
    }
}

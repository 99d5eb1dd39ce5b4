//! One call of `redrive_batch`, with what its caller remembers of the store.

use bytes::Bytes;
use tokio_postgres::types::Type;
use tokio_postgres::{Error, Row};

use super::line::{Line, Parameter, failed};
use crate::ledger::Account;
use crate::store::witness::{Mark, Witness, server_name};
use crate::store::{StoreError, Swap};
use crate::time::millis;

/// The clock is added to a retention, and the sum must fit a `bigint`.
const LONGEST_MILLIS: i64 = 1 << 62;

/// Where the work behind a caller's keys takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    /// Anywhere, so a key that a rollback loses could run twice.
    Elsewhere,
    /// In the transaction that stores its answer, so a rollback undoes both.
    InTransaction,
}

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) work: Work,
    name: i64,
    witness: Witness,
    epoch: i64,
}

pub(super) enum Outcome {
    /// The slot was changed. It had a row with a record of this size, if any.
    Done {
        owner: Account,
        old_size: Option<i32>,
    },
    Found(Option<Bytes>),
    /// It is empty as expected, and was not filled.
    Empty,
    /// Another transaction is changing it.
    Busy,
}

impl Caller {
    pub(super) fn new() -> Result<Self, StoreError> {
        let name = server_name()?;
        Ok(Self { work: Work::Elsewhere, name, witness: Witness::default(), epoch: 0 })
    }

    /// The store's time.
    pub(super) fn now(&self) -> i64 {
        self.witness.expects().time
    }

    /// Makes the swaps in their order. `has_room` says of each whether it may fill an empty slot.
    pub(super) async fn batch(
        &mut self,
        line: &mut Line,
        swaps: &[Swap],
        has_room: &[bool],
    ) -> Result<Vec<Outcome>, StoreError> {
        let seen = self.witness.expects();
        let own_mark = (self.work == Work::Elsewhere).then_some(seen.progress);
        let accounts: Vec<_> = swaps.iter().map(|swap| swap.slot.account().0).collect();
        let values =
            |field: fn(&Swap) -> Option<&[u8]>| swaps.iter().map(field).collect::<Vec<_>>();
        let retention =
            |swap: &Swap| swap.new.as_ref().map(|new| millis(new.1).min(LONGEST_MILLIS));
        let parameters: [Parameter<'_>; 11] = [
            (&self.name, Type::INT8),
            (&seen.identity, Type::INT8),
            (&self.epoch, Type::INT8),
            (&seen.time, Type::INT8),
            (&own_mark, Type::INT8),
            (&values(|swap| Some(swap.slot.as_bytes())), Type::BYTEA_ARRAY),
            (&accounts.iter().map(|account| &account[..]).collect::<Vec<_>>(), Type::BYTEA_ARRAY),
            (&values(|swap| swap.expected.as_deref()), Type::BYTEA_ARRAY),
            (&values(|swap| swap.new.as_ref().map(|new| &new.0[..])), Type::BYTEA_ARRAY),
            (&swaps.iter().map(retention).collect::<Vec<_>>(), Type::INT8_ARRAY),
            (&has_room, Type::BOOL_ARRAY),
        ];
        let call = "SELECT * FROM redrive_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        let row = &line.query(call, &parameters).await?[0];
        if let Some(how) = row.try_get::<_, Option<&str>>("loss").map_err(failed)? {
            return Err(StoreError::lost(how));
        }
        self.take_in(row).map_err(failed)
    }

    fn take_in(&mut self, row: &Row) -> Result<Vec<Outcome>, Error> {
        self.epoch = row.try_get("ledger_epoch")?;
        let progress: Option<i64> = row.try_get("own_mark")?;
        self.witness.saw(Mark {
            identity: row.try_get("ledger_identity")?,
            progress: progress.unwrap_or(self.witness.expects().progress),
            time: row.try_get("now")?,
        });
        let Some(outcomes) = row.try_get::<_, Option<Vec<&str>>>("outcomes")? else {
            return Ok(Vec::new());
        };
        let lives: Vec<Option<&[u8]>> = row.try_get("lives")?;
        let owners: Vec<&[u8]> = row.try_get("owners")?;
        let old_sizes: Vec<Option<i32>> = row.try_get("old_sizes")?;
        let outcome = |(n, outcome): (usize, &&str)| match *outcome {
            "done" => Outcome::Done {
                owner: Account(owners[n].try_into().unwrap_or_default()),
                old_size: old_sizes[n],
            },
            "found" => Outcome::Found(lives[n].map(Bytes::copy_from_slice)),
            "empty" => Outcome::Empty,
            _ => Outcome::Busy,
        };
        Ok(outcomes.iter().enumerate().map(outcome).collect())
    }
}

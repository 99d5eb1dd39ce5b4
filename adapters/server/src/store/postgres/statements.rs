//! What is said to Postgres. No statement is prepared by name, so a pooler can stand in between.

use std::error::Error as _;
use std::sync::Arc;

use bytes::Bytes;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

use crate::ledger::table::RECLAIM_PER_WRITE;
use crate::ledger::{FormatError, Slot};
use crate::store::witness::{JUMP_MILLIS, Mark};
use crate::store::{PAGE, Page, RECLAIM_WHEN_FULL, StoreError, Swap, Swapped};
use crate::time::millis;

const VERSION: i32 = 1;
/// The clock is added to a retention, and the sum must fit a `bigint`.
const LONGEST_MILLIS: i64 = 1 << 62;

pub(super) enum Batch {
    Made(Mark, Vec<Result<Swapped, StoreError>>),
    Lost(String),
}

/// Creates the tables if they are not there, and checks their format.
pub(super) async fn set_up(client: &Client) -> Result<(), StoreError> {
    let set_up = async {
        // A batch must see what the one before it committed while it waited for its turn.
        let level = client.query_typed_one("SHOW default_transaction_isolation", &[]).await?;
        if level.try_get::<_, &str>(0)? != "read committed" {
            client.batch_execute("SET default_transaction_isolation = 'read committed'").await?;
        }
        // Servers that start together take turns.
        client
            .batch_execute("BEGIN; SELECT pg_advisory_xact_lock(x'72647276'::integer, 0)")
            .await?;
        let exists = "SELECT count(*) > 0 FROM pg_class
                      WHERE relname = 'redrive_ledger' AND pg_table_is_visible(oid)";
        if !client.query_typed_one(exists, &[]).await?.try_get::<_, bool>(0)? {
            client.batch_execute(include_str!("schema.sql")).await?;
        }
        client.batch_execute("COMMIT").await?;
        client.query_typed_one("SELECT format FROM redrive_ledger", &[]).await?.try_get::<_, i32>(0)
    };
    match set_up.await.map_err(failed)? {
        VERSION => Ok(()),
        ..=0 => Err(StoreError::new(FormatError::Damaged)),
        newer => Err(StoreError::new(FormatError::Newer(newer.unsigned_abs()))),
    }
}

pub(super) async fn swap_all(
    client: Arc<Client>,
    swaps: &[Swap],
    seen: Mark,
    accept_loss: bool,
) -> Result<Batch, Error> {
    let accounts: Vec<_> = swaps.iter().map(|swap| swap.slot.account().0.to_vec()).collect();
    let values = |field: fn(&Swap) -> Option<&[u8]>| swaps.iter().map(field).collect::<Vec<_>>();
    let numbers = |field: fn(&Swap) -> u64| -> Vec<i64> {
        swaps.iter().map(|swap| field(swap).try_into().unwrap_or(i64::MAX)).collect()
    };
    let retention = |swap: &Swap| swap.new.as_ref().map(|new| millis(new.1).min(LONGEST_MILLIS));
    let parameters: [(&(dyn ToSql + Sync), Type); 14] = [
        (&values(|swap| Some(swap.slot.as_bytes())), Type::BYTEA_ARRAY),
        (&accounts, Type::BYTEA_ARRAY),
        (&values(|swap| swap.expected.as_deref()), Type::BYTEA_ARRAY),
        (&values(|swap| swap.new.as_ref().map(|new| &new.0[..])), Type::BYTEA_ARRAY),
        (&swaps.iter().map(retention).collect::<Vec<_>>(), Type::INT8_ARRAY),
        (&numbers(|swap| swap.max_keys), Type::INT8_ARRAY),
        (&numbers(|swap| swap.max_account_keys), Type::INT8_ARRAY),
        (&numbers(|swap| swap.max_account_bytes), Type::INT8_ARRAY),
        (&seen.identity, Type::INT8),
        (&seen.fills, Type::INT8),
        (&seen.time, Type::INT8),
        (&accept_loss, Type::BOOL),
        (&JUMP_MILLIS, Type::INT8),
        (&vec![RECLAIM_PER_WRITE as i64, RECLAIM_WHEN_FULL as i64], Type::INT8_ARRAY),
    ];
    let call = "SELECT outcomes, founds, mark[1], mark[2], mark[3], loss
                FROM redrive_swap($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
    let row = client.query_typed_one(call, &parameters).await?;
    if let Some(how) = row.try_get(5)? {
        return Ok(Batch::Lost(how));
    }
    let (outcomes, founds): (Vec<i16>, Vec<Option<Vec<u8>>>) = (row.try_get(0)?, row.try_get(1)?);
    let result = |(outcome, found): (_, Option<Vec<u8>>)| match outcome {
        0 => Ok(Swapped::Done),
        1 => Ok(Swapped::Found(found.map(Bytes::from))),
        2 => Ok(Swapped::Full),
        3 => Ok(Swapped::OverQuota),
        _ => Err(StoreError::new("Postgres: a handler's transaction is changing this record")),
    };
    let mark = Mark { identity: row.try_get(2)?, fills: row.try_get(3)?, time: row.try_get(4)? };
    Ok(Batch::Made(mark, outcomes.into_iter().zip(founds).map(result).collect()))
}

pub(super) async fn held(client: Arc<Client>) -> Result<u64, Error> {
    let row = client.query_typed_one("SELECT held FROM redrive_ledger", &[]).await?;
    row.try_get(0).map(i64::unsigned_abs)
}

pub(super) async fn list(client: Arc<Client>, after: Bytes) -> Result<Page, Error> {
    let list = format!(
        "SELECT stored.slot, substring(coalesce(renewed.record, stored.record) FOR {})
         FROM redrive_records AS stored LEFT JOIN redrive_renewals AS renewed
         ON renewed.slot = stored.slot
         AND substring(renewed.record FOR 50) = substring(stored.record FOR 50)
         WHERE stored.slot > $1 ORDER BY stored.slot LIMIT {PAGE}",
        Page::START
    );
    let entry = |row: &Row| {
        let hash = row.try_get::<_, &[u8]>(0)?.try_into().ok();
        let start = Bytes::from(row.try_get::<_, Vec<u8>>(1)?);
        Ok(hash.map(|hash| (Slot::from_bytes(hash), start)))
    };
    let rows = client.query_typed(&list, &[(&&after[..], Type::BYTEA)]).await?;
    let slots = rows.iter().map(entry).filter_map(Result::transpose);
    slots.collect::<Result<_, _>>().map(Page::in_order)
}

/// The error's own text names only its kind. A server's detail is left out, as it can quote a row.
pub(super) fn failed(error: Error) -> StoreError {
    StoreError::new(match (error.as_db_error(), error.source()) {
        (Some(server), _) => format!("Postgres: {}", server.message()),
        (None, Some(cause)) => format!("Postgres: {error}: {cause}"),
        (None, None) => format!("Postgres: {error}"),
    })
}

//! The task that deletes expired records and writes the counts down, out of the requests' way.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_postgres::types::Type;

use super::batch::{Caller, Work};
use super::counts::Counts;
use super::line::{Line, Missing, PATIENCE, Parameter, failed};
use crate::store::StoreError;
use crate::store::witness::TICK;
use crate::time::millis;

/// How many records one transaction deletes.
const CHUNK: i32 = 1000;
/// A first search has to pass every deleted record that an old snapshot keeps.
const LONG_PATIENCE: Duration = Duration::from_secs(60);
/// How often a search is a first one again, since a restore brings deleted records back.
const BEGIN_ANEW: Duration = Duration::from_secs(60 * 60);

pub(super) struct Tidier {
    line: Line,
    caller: Caller,
    counts: Arc<Counts>,
    /// No record expires before this. Later searches begin here, and so stay short.
    since: i64,
}

impl Tidier {
    pub(super) fn new(mut line: Line, mut caller: Caller, counts: Arc<Counts>) -> Self {
        (line.missing, line.patience) = (Missing::Fail, LONG_PATIENCE);
        // It needs only the time, and leaves no mark.
        caller.work = Work::InTransaction;
        Self { line, caller, counts, since: 0 }
    }

    /// Runs until the last worker has dropped its receiver, and once more then.
    pub(super) async fn serve(mut self, workers: watch::Sender<()>) {
        let mut began = Instant::now();
        while !workers.is_closed() {
            _ = timeout(TICK, workers.closed()).await;
            if let Err(error) = self.tidy().await {
                tracing::warn!(%error, "expired idempotency keys could not be deleted");
            }
            if began.elapsed() > BEGIN_ANEW {
                self.since = 0;
                began = Instant::now();
            }
        }
    }

    async fn tidy(&mut self) -> Result<(), StoreError> {
        self.caller.batch(&mut self.line, &[], &[]).await?;
        let now = self.caller.now();
        loop {
            let changes = self.counts.unwritten();
            let accounts: Vec<_> = changes.iter().map(|(account, _)| &account.0[..]).collect();
            let (keys, bytes): (Vec<_>, Vec<_>) =
                changes.iter().map(|(_, change)| (change.keys, change.bytes)).unzip();
            let parameters: [Parameter<'_>; 6] = [
                (&self.since, Type::INT8),
                (&now, Type::INT8),
                (&CHUNK, Type::INT4),
                (&accounts, Type::BYTEA_ARRAY),
                (&keys, Type::INT8_ARRAY),
                (&bytes, Type::INT8_ARRAY),
            ];
            let call = "SELECT * FROM redrive_tidy($1, $2, $3, $4, $5, $6)";
            let row = &self.line.query(call, &parameters).await?[0];
            self.counts.written(&changes);
            let next: Option<i64> = row.try_get("next_expiry").map_err(failed)?;
            // A batch that is still under way may add a record that has expired already.
            self.since = next.unwrap_or(now).min(now - millis(PATIENCE));
            if row.try_get::<_, i64>("deleted").map_err(failed)? < CHUNK.into() {
                return Ok(());
            }
        }
    }
}

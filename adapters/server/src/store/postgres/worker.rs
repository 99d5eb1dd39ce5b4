//! The task that takes requests' swaps to Postgres in batches.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::types::Type;

use super::batch::{Caller, Outcome, Work};
use super::counts::{Count, Counts, Holder};
use super::line::{Line, Missing, failed};
use crate::ledger::Slot;
use crate::ledger::format::{is_open, is_same_run};
use crate::store::queue::{Inbox, Job, Queue, deliver};
use crate::store::witness::TICK;
use crate::store::{PAGE, Page, StoreError, Swap, Swapped, Used};

#[derive(Clone)]
pub(super) struct Worker {
    pub(super) line: Line,
    pub(super) caller: Caller,
    pub(super) counts: Arc<Counts>,
    /// Keeps the tidier running.
    pub(super) _alive: watch::Receiver<()>,
}

/// The cause of a swap's error if it changed nothing, and may be tried again soon.
#[derive(Debug)]
pub(super) struct Busy;

impl Worker {
    pub(super) fn spawn(mut self, work: Work) -> Queue {
        let (queue, inbox) = Queue::new();
        self.caller.work = work;
        tokio::spawn(self.serve(inbox));
        queue
    }

    async fn serve(mut self, mut inbox: Inbox) {
        // A worker that is never asked makes no connection.
        let mut next = inbox.next().await;
        while let Some(job) = next {
            self.take(job).await;
            next = loop {
                match timeout(TICK, inbox.next()).await {
                    Ok(job) => break job,
                    // Only this server can tell the others that its keys are gone.
                    Err(_) => _ = self.check(Missing::Fail).await,
                }
            };
        }
    }

    async fn take(&mut self, job: Job) {
        // New tables are marked as a loss, which also stops a server that starts later. Work that
        // commits with its keys waits instead for a restore to bring both back.
        self.line.missing = match self.caller.work {
            Work::Elsewhere => Missing::Create,
            Work::InTransaction => Missing::Fail,
        };
        match job {
            Job::Swaps(swaps, answers) => {
                // Batches that meet on two slots must meet them in one order, or they deadlock.
                let mut jobs: Vec<_> = swaps.into_iter().zip(answers).collect();
                jobs.sort_by_key(|(swap, _)| swap.slot);
                let (swaps, answers): (Vec<_>, _) = jobs.into_iter().unzip();
                deliver(answers, self.swap_all(&swaps).await);
            }
            Job::Held(answer) => _ = answer.send(self.used(None).await.map(|used| used.keys)),
            Job::Used(account, answer) => _ = answer.send(self.used(Some(account)).await.map(Some)),
            Job::List(after, answer) => _ = answer.send(self.list(&after).await.map(Some)),
            Job::AcceptLoss(answer) => _ = answer.send(self.accept_loss().await),
        }
    }

    async fn check(&mut self, missing: Missing) -> Result<(), StoreError> {
        self.line.missing = missing;
        self.caller.batch(&mut self.line, &[], &[]).await.map(drop)
    }

    async fn swap_all(
        &mut self,
        swaps: &[Swap],
    ) -> Result<Vec<Result<Swapped, StoreError>>, StoreError> {
        let fills = |swap: &&Swap| swap.expected.is_none() && swap.new.is_some();
        let holders = swaps.iter().filter(fills).flat_map(|swap| [Some(swap.slot.account()), None]);
        let used = self.counts.of(&mut self.line, holders).await?;
        let refusal = |swap| {
            let swap = Some(swap).filter(fills)?;
            swap.refusal(used[&None].keys, used[&Some(swap.slot.account())])
        };
        let has_room: Vec<_> = swaps.iter().map(|swap| refusal(swap).is_none()).collect();
        let outcomes = self.caller.batch(&mut self.line, swaps, &has_room).await?;
        let result = |(swap, outcome)| {
            self.count(swap, &outcome);
            match outcome {
                Outcome::Done { .. } => Ok(Swapped::Done),
                Outcome::Found(live) => Ok(Swapped::Found(live)),
                Outcome::Empty => Ok(refusal(swap).unwrap_or(Swapped::Done)),
                Outcome::Busy => Err(StoreError::new(Busy)),
            }
        };
        Ok(swaps.iter().zip(outcomes).map(result).collect())
    }

    fn count(&self, swap: &Swap, outcome: &Outcome) {
        let new = swap.new.as_ref().map(|(bytes, _)| &bytes[..]);
        match (outcome, &swap.expected) {
            (Outcome::Done { owner, old_size }, _) => {
                let keys = i64::from(new.is_some()) - i64::from(old_size.is_some());
                let bytes = new.unwrap_or_default().len() as i64 - i64::from(old_size.unwrap_or(0));
                self.counts.add(*owner, Count { keys, bytes });
            }
            // A run has come to store its verdict, and finds the answer that its handler committed.
            (Outcome::Found(Some(answer)), Some(reserved))
                if is_same_run(reserved, answer)
                    && !is_open(answer)
                    && !new.is_some_and(is_open) =>
            {
                let bytes = answer.len() as i64 - reserved.len() as i64;
                self.counts.add(swap.slot.account(), Count { keys: 0, bytes });
            }
            _ => {}
        }
    }

    async fn used(&mut self, holder: Holder) -> Result<Used, StoreError> {
        Ok(self.counts.of(&mut self.line, [holder]).await?[&holder])
    }

    async fn list(&mut self, after: &[u8]) -> Result<Page, StoreError> {
        let list = format!(
            "SELECT slot, (SELECT substring(record FOR {}) FROM redrive_latest(listed.slot))
             FROM redrive_records AS listed WHERE slot > $1 ORDER BY slot LIMIT {PAGE}",
            Page::START
        );
        let mut slots = Vec::new();
        for row in self.line.query(&list, &[(&after, Type::BYTEA)]).await? {
            let hash: &[u8] = row.try_get(0).map_err(failed)?;
            let start = Bytes::copy_from_slice(row.try_get(1).map_err(failed)?);
            slots.extend(hash.try_into().map(|hash| (Slot::from_bytes(hash), start)));
        }
        Ok(Page::in_order(slots))
    }

    /// A loss that only this server knows of is reported first, or it would be afterwards.
    async fn accept_loss(&mut self) -> Result<(), StoreError> {
        StoreError::unless_loss(self.check(Missing::Create).await)?;
        self.line.query("UPDATE redrive_ledger SET lost = NULL", &[]).await.map(drop)
    }
}

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Postgres: another transaction is changing this record")
    }
}

impl std::error::Error for Busy {}

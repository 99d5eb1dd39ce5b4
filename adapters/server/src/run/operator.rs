//! What the service's owner can ask and tell the ledger.

use std::collections::BTreeMap;

use super::Ledger;
use crate::ledger::format::may_be_in_doubt;
use crate::ledger::{Account, Record, Slot, Ticket, Verdict};
use crate::store::{StoreError, Used};

/// Figures for a dashboard, from [`Ledger::usage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The keys in the store, from all servers, which count toward
    /// [`Rules::max_keys`](crate::ledger::Rules::max_keys).
    pub keys: u64,
    /// This server's runs whose callers have gone, which count toward [`Ledger::max_abandoned`].
    pub abandoned: usize,
    /// This server's verdicts that wait in memory for the store to take them.
    pub unstored: usize,
}

impl Ledger {
    /// Checks that keyed requests can be served. It makes one read, so a readiness probe can call
    /// it.
    ///
    /// # Errors
    /// If the store does not answer or has [lost keys](StoreError::is_loss), or if so many verdicts
    /// wait for it that new keys are refused.
    pub async fn health(&self) -> Result<(), StoreError> {
        self.read(Slot::from_bytes([0; 32])).await?;
        if self.0.backlog.is_full() {
            return Err(StoreError::new("too many verdicts are waiting for it to take them"));
        }
        Ok(())
    }

    /// How near the ledger is to its limits.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn usage(&self) -> Result<Usage, StoreError> {
        let keys = self.ask(self.0.store.held()).await?;
        Ok(Usage { keys, abandoned: self.0.abandoned.total(), unstored: self.0.backlog.len() })
    }

    /// What counts toward the quota of the account with this name.
    ///
    /// # Errors
    /// If the store fails, or a store of your own does not implement
    /// [`used`](crate::store::Store::used).
    pub async fn used_by(&self, account: &str) -> Result<Used, StoreError> {
        let used = self.ask(self.0.store.used(Account::named(account))).await?;
        used.ok_or_else(|| StoreError::new("it does not implement Store::used"))
    }

    /// The slot's record, if its key is live.
    ///
    /// # Errors
    /// If the store fails, or holds bytes that this release cannot read.
    pub async fn inspect(&self, slot: Slot) -> Result<Option<Record>, StoreError> {
        Ok(self.read(slot).await?.map(|seen| seen.record))
    }

    /// Says how the run with `ticket` really ended, once you have looked at what it left behind.
    /// [`Verdict::NotApplied`] lets the next copy run, so be sure that the first no longer can.
    ///
    /// Returns false, and changes nothing, unless that run is [in doubt](Record::in_doubt).
    ///
    /// # Errors
    /// As [`Ledger::inspect`]. The key may then have been resolved or not.
    pub async fn resolve(
        &self,
        slot: Slot,
        ticket: Ticket,
        verdict: Verdict,
    ) -> Result<bool, StoreError> {
        let rule = |found: Option<&_>, now| self.0.rules.resolve(found, ticket, &verdict, now);
        Ok(self.apply(slot, self.read(slot).await?, rule).await?.is_ok())
    }

    /// Every key that is [in doubt](Record::in_doubt), with the ticket of its run, as
    /// [`Ledger::resolve`] takes them. It walks the whole store, a page at a time.
    ///
    /// # Errors
    /// As [`Ledger::inspect`], or if a store of your own does not implement
    /// [`list`](crate::store::Store::list).
    pub async fn in_doubt(&self) -> Result<Vec<(Slot, Ticket)>, StoreError> {
        let (mut doubts, mut from) = (BTreeMap::new(), None);
        loop {
            let page = self.ask(self.0.store.list(from)).await?;
            let page = page.ok_or_else(|| StoreError::new("it does not implement Store::list"))?;
            for (slot, _) in page.slots.into_iter().filter(|(_, start)| may_be_in_doubt(start)) {
                let record = self.inspect(slot).await?;
                let ticket = record.and_then(|record| record.in_doubt((self.0.clock)()));
                doubts.extend(ticket.map(|ticket| (slot, ticket)));
            }
            from = page.next;
            if from.is_none() {
                return Ok(doubts.into_iter().collect());
            }
        }
    }

    /// Lets keyed work go on, on every server, after the store has lost keys. A retry of a request
    /// whose key was lost then runs again, so first restore the data or wait until clients have
    /// given up. If nothing was lost, it does nothing.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn accept_loss(&self) -> Result<(), StoreError> {
        self.ask(self.0.store.accept_loss()).await
    }
}

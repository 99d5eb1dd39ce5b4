//! Gets a rule's decision into the store, through races and outages.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use redrive::UnixTime;
use tokio::time::{sleep, timeout};

use super::Ledger;
use crate::ledger::{Change, Claim, Record, Slot, Verdict};
use crate::store::{StoreError, Swap, Swapped};

/// While this many verdicts wait for the store, requests are refused without asking it. Each one
/// that did ask would add to them, and an outage would eat the server's memory.
const MAX_BACKLOG: usize = 1024;
const BACKLOG_PAUSE: Duration = Duration::from_millis(250);
/// A slot changes a handful of times in its life, so more lost races than this are a store's bug.
const MAX_RACES: usize = 16;

/// A record with the exact bytes that a swap must expect.
#[derive(Clone)]
pub(super) struct Seen {
    pub(super) record: Record,
    bytes: Bytes,
}

impl From<Record> for Seen {
    fn from(record: Record) -> Self {
        Self { bytes: record.encode(), record }
    }
}

impl Seen {
    fn decode(bytes: Bytes) -> Result<Self, StoreError> {
        Ok(Self { record: Record::decode(&bytes).map_err(StoreError::new)?, bytes })
    }
}

impl Ledger {
    pub(super) async fn write(
        &self,
        slot: Slot,
        expected: Option<&Seen>,
        new: Option<&Seen>,
        now: UnixTime,
    ) -> Result<Swapped, StoreError> {
        let rules = &self.0.rules;
        let swap = Swap {
            slot,
            expected: expected.map(|seen| seen.bytes.clone()),
            new: new.map(|seen| (seen.bytes.clone(), rules.retention(&seen.record))),
            now,
            max_keys: rules.max_keys,
        };
        let patience = self.0.store_timeout;
        let late = |_| StoreError::new(format!("no answer within {patience:?}"));
        timeout(patience, self.0.store.swap(swap)).await.map_err(late)?
    }

    pub(super) async fn read(&self, slot: Slot) -> Result<Option<Seen>, StoreError> {
        match self.write(slot, None, None, (self.0.clock)()).await? {
            Swapped::Found(found) => found.map(Seen::decode).transpose(),
            Swapped::Done | Swapped::Full => Ok(None),
        }
    }

    /// Applies `rule` to what the slot is thought to hold, and again if it holds something else.
    /// A right guess costs one round trip. Returns whether the rule changed anything.
    pub(super) async fn apply(
        &self,
        slot: Slot,
        mut guess: Option<Seen>,
        rule: impl Fn(Option<&Record>, UnixTime) -> Change,
    ) -> Result<bool, StoreError> {
        for _ in 0..MAX_RACES {
            let now = (self.0.clock)();
            let new = match rule(guess.as_ref().map(|seen| &seen.record), now) {
                Change::Put(record) => Some(Seen::from(record)),
                Change::Remove if guess.is_none() => return Ok(true),
                Change::Remove => None,
                Change::Keep => return Ok(false),
            };
            guess = match self.write(slot, guess.as_ref(), new.as_ref(), now).await? {
                Swapped::Done => return Ok(true),
                Swapped::Found(found) => found.map(Seen::decode).transpose()?,
                Swapped::Full => return Err(StoreError::new("it is full")),
            };
        }
        Err(StoreError::new("a record changed on every attempt to replace it"))
    }

    /// Renews three times in each lease, so that one failed renewal does no harm.
    pub(super) async fn keep_alive(&self, slot: Slot, claim: Claim, mine: &Seen) -> Infallible {
        let rules = &self.0.rules;
        loop {
            sleep(rules.lease / 3).await;
            let rule = |found: Option<&_>, now| rules.renew(found, claim, now);
            if let Err(error) = self.apply(slot, Some(mine.clone()), rule).await {
                tracing::warn!(%slot, %error, "the lease of running work could not be renewed");
            }
        }
    }

    pub(super) async fn finish(&self, slot: Slot, claim: Claim, mine: Seen, verdict: Verdict) {
        match self.try_finish(slot, claim, &mine, &verdict).await {
            Ok(true) => {}
            Ok(false) => {
                let ticket = claim.ticket;
                tracing::warn!(%slot, %ticket, "keyed work ended after its key was resolved");
            }
            Err(error) => {
                tracing::error!(%slot, %error, "a verdict will be stored when the store is back");
                self.finish_later(slot, claim, mine, verdict);
            }
        }
    }

    /// Keeps trying for as long as the key would live.
    pub(super) fn finish_later(&self, slot: Slot, claim: Claim, mine: Seen, verdict: Verdict) {
        let (ledger, counted) =
            (self.clone(), (self.0.tasks.subscribe(), self.0.backlog.subscribe()));
        tokio::spawn(timeout(self.0.rules.retention(&mine.record), async move {
            let _counted = counted;
            while ledger.try_finish(slot, claim, &mine, &verdict).await.is_err() {
                sleep(BACKLOG_PAUSE).await;
            }
        }));
    }

    pub(super) fn is_behind(&self) -> bool {
        self.0.backlog.receiver_count() >= MAX_BACKLOG
    }

    async fn try_finish(
        &self,
        slot: Slot,
        claim: Claim,
        mine: &Seen,
        verdict: &Verdict,
    ) -> Result<bool, StoreError> {
        let rule = |found: Option<&_>, _| self.0.rules.finish(found, claim, verdict);
        self.apply(slot, Some(mine.clone()), rule).await
    }
}

//! Gets a rule's decision into the store, through races.

use std::fmt;

use bytes::Bytes;
use redrive::UnixTime;
use tokio::time::timeout;

use super::Ledger;
use crate::ledger::{Change, Claim, Record, Refusal, Slot, State, Verdict};
use crate::store::{Reply, StoreError, Swap, Swapped};
use crate::time::after;

/// A slot changes a handful of times in its life, so more lost races than this are a store's bug.
pub(super) const MAX_RACES: usize = 16;

/// A record with the exact bytes that a swap must expect.
#[derive(Clone)]
pub(super) struct Seen {
    pub(super) record: Record,
    bytes: Bytes,
}

/// The record with which a run took its slot.
pub(super) struct Reservation {
    pub(super) slot: Slot,
    pub(super) seen: Seen,
}

/// When a run's record came to its end.
pub(super) enum Finished {
    /// With this verdict.
    Now,
    /// Before this verdict, as when the work committed its own.
    Already,
    /// Never, since the key has gone to another run.
    Overtaken,
}

impl From<Record> for Seen {
    fn from(record: Record) -> Self {
        Self { bytes: record.encode(), record }
    }
}

impl Seen {
    pub(super) fn decode(bytes: Bytes) -> Result<Self, StoreError> {
        Ok(Self { record: Record::decode(&bytes).map_err(StoreError::new)?, bytes })
    }
}

impl Reservation {
    pub(super) fn claim(&self) -> Claim {
        self.seen.record.claim
    }
}

impl Ledger {
    pub(super) async fn ask<T>(&self, reply: Reply<'_, T>) -> Result<T, StoreError> {
        let patience = self.0.store_timeout;
        let late = |_| StoreError::new(format!("no answer within {patience:?}"));
        timeout(patience, reply).await.map_err(late)?
    }

    pub(super) fn swap(&self, slot: Slot, expected: Option<&Seen>, new: Option<&Seen>) -> Swap {
        let (wall, then) = self.0.epoch;
        Swap {
            expected: expected.map(|seen| seen.bytes.clone()),
            new: new.map(|seen| (seen.bytes.clone(), self.0.rules.retention(&seen.record))),
            ..Swap::read(slot, after(wall, then.elapsed()))
        }
    }

    pub(super) async fn read(&self, slot: Slot) -> Result<Option<Seen>, StoreError> {
        match self.ask(self.0.store.swap(self.swap(slot, None, None))).await? {
            Swapped::Found(found) => found.map(Seen::decode).transpose(),
            Swapped::Done => Ok(None),
            Swapped::Full | Swapped::OverQuota => Err(StoreError::new("it is full")),
        }
    }

    /// Marks a running record of a transactional ledger as one that a crash leaves undone.
    pub(super) fn in_its_mode(&self, record: Record) -> Record {
        match record.state {
            State::Running { lease_ends } if self.0.transactional => {
                Record { state: State::Uncommitted { lease_ends }, ..record }
            }
            _ => record,
        }
    }

    /// Applies `rule` to what the slot is thought to hold, and again if it holds something else.
    /// A right guess costs one round trip. If the rule changes nothing, the inner error has the
    /// claim that it left in place.
    pub(super) async fn apply(
        &self,
        slot: Slot,
        mut guess: Option<Seen>,
        rule: impl Fn(Option<&Record>, UnixTime) -> Change,
    ) -> Result<Result<(), Option<Claim>>, StoreError> {
        for _ in 0..MAX_RACES {
            let new = match rule(guess.as_ref().map(|seen| &seen.record), (self.0.clock)()) {
                Change::Put(record) => Some(Seen::from(record)),
                Change::Remove if guess.is_none() => return Ok(Ok(())),
                Change::Remove => None,
                Change::Keep => return Ok(Err(guess.map(|seen| seen.record.claim))),
            };
            let swap = self.swap(slot, guess.as_ref(), new.as_ref());
            guess = match self.ask(self.0.store.swap(swap)).await? {
                Swapped::Done => return Ok(Ok(())),
                Swapped::Found(found) => found.map(Seen::decode).transpose()?,
                Swapped::Full | Swapped::OverQuota => return Err(StoreError::new("it is full")),
            };
        }
        Err(StoreError::new("a record changed on every attempt to replace it"))
    }

    /// Stores a run's verdict. Repeating it is harmless.
    pub(super) async fn finish(
        &self,
        reservation: &Reservation,
        verdict: &Verdict,
    ) -> Result<Finished, StoreError> {
        let (slot, claim) = (reservation.slot, reservation.claim());
        let rule = |found: Option<&_>, _| self.0.rules.finish(found, claim, verdict);
        Ok(match self.apply(slot, Some(reservation.seen.clone()), rule).await? {
            Ok(()) => Finished::Now,
            Err(kept) if kept == Some(claim) => Finished::Already,
            Err(_) => {
                if *verdict != Verdict::NotApplied {
                    let ticket = claim.ticket;
                    tracing::warn!(%slot, %ticket, "keyed work ended after its key went to another run");
                }
                Finished::Overtaken
            }
        })
    }
}

pub(super) fn failed(slot: Slot, error: &StoreError) -> Refusal {
    let refusal = unavailable(slot, error);
    if error.is_loss() { Refusal::Lost } else { refusal }
}

pub(super) fn unavailable(slot: Slot, error: &dyn fmt::Display) -> Refusal {
    tracing::error!(%slot, %error, "an idempotency key could not be reserved");
    Refusal::Unavailable
}

//! Work that commits its record in its own Postgres transaction.

use std::sync::Arc;
use std::time::Duration;

use super::Ledger;
use crate::ledger::{Change, Claim, Rules, Slot, Stored, Verdict};
use crate::store::PostgresStore;

/// Shorter than a copy's wait, so that the first retry after a crash gets through.
const LEASE: Duration = Duration::from_secs(9);

/// Lets one run store its answer in the transaction that does its work, with any Postgres driver.
///
/// The layer puts it into the request's extensions. Execute [`Commit::SQL`] with
/// [`Commit::parameter`] just before the transaction commits. The statement fails, and so undoes
/// the transaction, if the run no longer holds its key.
#[derive(Clone, Copy, Debug)]
pub struct Commit {
    slot: Slot,
    claim: Claim,
    rules: Rules,
}

impl Commit {
    /// The statement, which takes one `bytea`.
    pub const SQL: &str = "SELECT redrive_commit($1)";

    /// The statement's parameter. Every copy of the request will get `answer`.
    pub fn parameter(&self, answer: &Stored) -> Vec<u8> {
        match self.rules.finish(None, self.claim, &Verdict::Answered(answer.clone())) {
            Change::Put(record) => [self.slot.as_bytes(), &record.encode()[..]].concat(),
            Change::Remove | Change::Keep => unreachable!("an answer always fills an empty slot"),
        }
    }
}

impl Ledger {
    /// A ledger on which no crash or restore leaves a key in doubt, for work whose every effect is
    /// in one transaction that includes its [`Commit`]. Work that fails or dies without that commit
    /// is taken to have done nothing, and the next copy runs. A success without it is a bug, which
    /// is logged and puts the key in doubt. The lease is 9 seconds, unless [`Ledger::rules`] sets
    /// another.
    pub fn transactional(store: PostgresStore) -> Self {
        let mut ledger =
            Self::new(store.for_transactions()).rules(Rules { lease: LEASE, ..Rules::DEFAULT });
        Arc::make_mut(&mut ledger.0).transactional = true;
        ledger
    }

    /// The [`Commit`] for work under [`Ledger::run`], whose claim is the fingerprint that it was
    /// run with and the ticket that it was given.
    pub fn commit(&self, slot: Slot, claim: Claim) -> Commit {
        Commit { slot, claim, rules: self.0.rules }
    }
}

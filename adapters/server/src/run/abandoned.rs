//! Counts each account's runs that have outlived their callers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::ledger::Account;

#[derive(Default)]
pub(super) struct Abandoned(Mutex<HashMap<Account, usize>>);

/// Counts a task as abandoned from when this is dropped until the task ends.
pub(super) struct Caller<'a> {
    abandoned: &'a Arc<Abandoned>,
    account: Account,
    /// The task holds this too, so whichever goes last takes the count back.
    pub(super) gone: Arc<OnceLock<Counted>>,
}

pub(super) struct Counted(Arc<Abandoned>, Account);

impl Abandoned {
    pub(super) fn caller(self: &Arc<Self>, account: Account) -> Caller<'_> {
        Caller { abandoned: self, account, gone: Arc::default() }
    }

    /// Whether the account has an even share of `most` among the accounts that have any.
    pub(super) fn has_its_share(&self, account: Account, most: usize) -> bool {
        let runs = self.runs();
        runs.get(&account).is_some_and(|own| own * runs.len() >= most)
    }

    pub(super) fn total(&self) -> usize {
        self.runs().values().sum()
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<Account, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if Arc::strong_count(&self.gone) > 1 {
            *self.abandoned.runs().entry(self.account).or_default() += 1;
            _ = self.gone.set(Counted(self.abandoned.clone(), self.account));
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut runs = self.0.runs();
        match runs.get_mut(&self.1) {
            Some(own @ 2..) => *own -= 1,
            _ => _ = runs.remove(&self.1),
        }
    }
}

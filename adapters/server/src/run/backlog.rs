//! Verdicts that the store failed to take, kept in memory until it does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redrive::{Action, Call, Effect, Outcome, Policy, Safety, Tick};
use tokio::time::{sleep, timeout};

use super::Ledger;
use super::write::Reservation;
use crate::ledger::{Ticket, Verdict};

/// While this many verdicts or bytes wait, new keys are refused. Each would add to them, and an
/// outage would eat the server's memory.
const MAX_VERDICTS: usize = 1024;
const MAX_BYTES: usize = 64 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const BACKOFF: Policy = Policy::DEFAULT.retries(u32::MAX).max_delay(LONGEST_PAUSE).no_deadline();

#[derive(Default)]
pub(super) struct Backlog {
    waiting: Mutex<Waiting>,
    /// Held through each attempt and the pause after it. So a failing store gets one verdict at a
    /// time, however many wait.
    turn: tokio::sync::Mutex<Option<Pauses>>,
}

#[derive(Default)]
struct Waiting {
    verdicts: HashMap<Ticket, Arc<(Reservation, Verdict)>>,
    bytes: usize,
}

/// The pauses of one outage, as a call that fails again and again.
struct Pauses(Call, Tick);

impl Ledger {
    /// Keeps trying for as long as the key would live.
    pub(super) fn finish_later(&self, reservation: Reservation, verdict: Verdict) {
        let ticket = reservation.claim().ticket;
        let lifetime = self.0.rules.retention(&reservation.seen.record);
        let mut waiting = self.0.backlog.waiting();
        waiting.bytes += size(&verdict);
        waiting.verdicts.insert(ticket, Arc::new((reservation, verdict)));
        let (ledger, task) = (self.clone(), self.0.tasks.subscribe());
        tokio::spawn(async move {
            _ = timeout(lifetime, ledger.keep_trying(ticket)).await;
            ledger.0.backlog.forget(ticket);
            drop(task);
        });
    }

    /// Stores this run's verdict if it waits here, and says whether it did. A copy that meets the
    /// run's reservation need not sit out the backoff.
    pub(super) async fn finish_now(&self, ticket: Ticket) -> bool {
        let waiting = self.0.backlog.waiting().verdicts.get(&ticket).cloned();
        let Some((reservation, verdict)) = waiting.as_deref() else { return false };
        self.finish(reservation, verdict).await.inspect(|_| self.0.backlog.forget(ticket)).is_ok()
    }

    async fn keep_trying(&self, ticket: Ticket) {
        let backlog = &self.0.backlog;
        loop {
            let mut pauses = backlog.turn.lock().await;
            self.finish_now(ticket).await;
            if !backlog.waiting().verdicts.contains_key(&ticket) {
                *pauses = None;
                return;
            }
            sleep(pauses.get_or_insert_with(|| Pauses::new(ticket)).next()).await;
        }
    }
}

impl Backlog {
    pub(super) fn is_full(&self) -> bool {
        let waiting = self.waiting();
        waiting.verdicts.len() >= MAX_VERDICTS || waiting.bytes >= MAX_BYTES
    }

    pub(super) fn len(&self) -> usize {
        self.waiting().verdicts.len()
    }

    fn forget(&self, ticket: Ticket) {
        let mut waiting = self.waiting();
        waiting.bytes -= waiting.verdicts.remove(&ticket).map_or(0, |entry| size(&entry.1));
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pauses {
    fn new(Ticket([a, b, c, d, ..]): Ticket) -> Self {
        Self(Call::new(&BACKOFF, Safety::Read, u32::from_le_bytes([a, b, c, d])), Tick(0))
    }

    fn next(&mut self) -> Duration {
        let Self(call, now) = self;
        _ = call.poll(*now);
        match call.report(call.attempts(), Outcome::transient(Effect::NotApplied), *now) {
            Action::Sleep(pause) => {
                *now = now.after(pause);
                pause.into()
            }
            _ => LONGEST_PAUSE,
        }
    }
}

fn size(verdict: &Verdict) -> usize {
    match verdict {
        Verdict::Answered(answer) | Verdict::Unknown(Some(answer)) => answer.body.len(),
        _ => 0,
    }
}

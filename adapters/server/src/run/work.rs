//! The task in which one request is admitted, run and recorded.

use std::convert::Infallible;
use std::future::ready;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use http::StatusCode;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::write::{Finished, Reservation, unavailable};
use super::{Ledger, Run};
use crate::ledger::{Change, Claim, Fingerprint, Refusal, Slot, Ticket, Verdict};

tokio::task_local! {
    /// Set within work, whose own items must not be refused for overload halfway through.
    static ADMITTED: ();
}

impl Ledger {
    /// Reserves `slot`, runs `work`, and stores its verdict; or answers for an earlier copy, after
    /// [waiting](Ledger::copy_wait) for one that still runs.
    ///
    /// The work runs in a task of its own, so it ends and is recorded even if this future is
    /// dropped. If the store fails by then, the result is still returned, and is stored once the
    /// store is back.
    ///
    /// # Errors
    /// The reason why the work was not run. If it panics or [times out](Ledger::work_timeout):
    /// [`Refusal::Unknown`], or on a transactional ledger [`Refusal::Interrupted`]. Work there
    /// that answers with a success and has not committed it gets [`Refusal::Unknown`].
    pub async fn run<T, F>(
        &self,
        slot: Slot,
        fingerprint: Fingerprint,
        work: impl FnOnce(Ticket) -> F + Send + 'static,
    ) -> Result<Run<T>, Refusal>
    where
        F: Future<Output = (Verdict, T)> + Send + 'static,
        T: Send + 'static,
    {
        self.run_either(slot, fingerprint, ready(None), |claim| work(claim.ticket)).await
    }

    /// [`Ledger::run`] for a request that may be on record under another fingerprint, which is
    /// worked out only if the first one conflicts.
    pub(crate) async fn run_either<T, F>(
        &self,
        slot: Slot,
        fingerprint: Fingerprint,
        other: impl Future<Output = Option<Fingerprint>> + Send + 'static,
        work: impl FnOnce(Claim) -> F + Send + 'static,
    ) -> Result<Run<T>, Refusal>
    where
        F: Future<Output = (Verdict, T)> + Send + 'static,
        T: Send + 'static,
    {
        let ticket = self.0.tickets.issue().map_err(|error| unavailable(slot, &error))?;
        let claim = Claim { fingerprint, ticket };
        let limit = ADMITTED.try_with(|()| usize::MAX).unwrap_or(self.0.max_abandoned);
        let (mut reply, result) = oneshot::channel();
        let caller = self.0.abandoned.caller(slot.account());
        let (ledger, held) = (self.clone(), (self.0.tasks.subscribe(), caller.gone.clone()));
        let task = async move {
            let result = match ledger.admit(slot, claim, other, limit, reply.closed()).await {
                Ok(Run::First(reservation)) => ledger.perform(reservation, work).await,
                Ok(Run::Replayed(answer)) => Ok(Run::Replayed(answer)),
                Err(refusal) => Err(refusal),
            };
            drop(held);
            _ = reply.send(result);
        };
        tokio::spawn(task.in_current_span());
        result.await.unwrap_or(Err(self.interrupted(ticket)))
    }

    /// What the caller of work that broke off is told.
    pub(crate) fn interrupted(&self, ticket: Ticket) -> Refusal {
        if self.0.transactional { Refusal::Interrupted } else { Refusal::Unknown(ticket, None) }
    }

    async fn perform<T, F: Future<Output = (Verdict, T)>>(
        &self,
        reservation: Reservation,
        work: impl FnOnce(Claim) -> F,
    ) -> Result<Run<T>, Refusal> {
        let (slot, claim) = (reservation.slot, reservation.claim());
        let work = AssertUnwindSafe(ADMITTED.scope((), async { work(claim).await }));
        let ended = tokio::select! {
            biased;
            ended = work.catch_unwind() => ended.ok(),
            _ = async { timeout(self.0.work_timeout, self.keep_alive(&reservation)).await } => {
                tracing::error!(%slot, limit = ?self.0.work_timeout, "keyed work ran out of time");
                None
            }
        };
        let (verdict, result) = match ended {
            Some((verdict, value)) => (verdict, Ok(Run::First(value))),
            None => (Verdict::Unknown(None), Err(self.interrupted(claim.ticket))),
        };
        if self.0.transactional && claims_success(&verdict) {
            return self.confirm(reservation).await.and(result);
        }
        let verdict = match verdict {
            // A commit has replaced the reservation, and this verdict changes nothing. Or the
            // verdict removes it, and no commit can follow.
            Verdict::Unknown(_) if self.0.transactional => Verdict::NotApplied,
            Verdict::Unknown(_) => {
                let ticket = claim.ticket;
                tracing::warn!(%slot, %ticket, "keyed work failed and may have been applied");
                verdict
            }
            _ => verdict,
        };
        if let Err(error) = self.finish(&reservation, &verdict).await {
            tracing::error!(%slot, %error, "a verdict will be stored when the store is back");
            self.finish_later(reservation, verdict);
        }
        result
    }

    /// Checks that work which reports a success has committed its answer. If it has not, it may
    /// have committed the rest, so its key is put in doubt and not freed.
    async fn confirm(&self, reservation: Reservation) -> Result<(), Refusal> {
        let (slot, ticket) = (reservation.slot, reservation.claim().ticket);
        match self.finish(&reservation, &Verdict::Unknown(None)).await {
            Ok(Finished::Already) => Ok(()),
            Ok(Finished::Now | Finished::Overtaken) => {
                tracing::error!(
                    %slot, %ticket,
                    "transactional work answered with a success, but no transaction with its \
                     Commit::SQL has committed"
                );
                Err(Refusal::Unknown(ticket, None))
            }
            Err(error) => {
                tracing::error!(%slot, %error, "the commit of keyed work could not be confirmed");
                // As after a crash. A failover may undo the commit, and the next copy must then run.
                self.finish_later(reservation, Verdict::NotApplied);
                Err(Refusal::Interrupted)
            }
        }
    }

    /// Renews three times in each lease, so that one failed renewal does no harm.
    async fn keep_alive(&self, reservation: &Reservation) -> Infallible {
        let (rules, slot) = (&self.0.rules, reservation.slot);
        let rule = |found: Option<&_>, now| match rules.renew(found, reservation.claim(), now) {
            Change::Put(record) => Change::Put(self.in_its_mode(record)),
            other => other,
        };
        loop {
            sleep(rules.lease / 3).await;
            if let Err(error) = self.apply(slot, Some(reservation.seen.clone()), rule).await {
                tracing::warn!(%slot, %error, "the lease of running work could not be renewed");
            }
        }
    }
}

/// A 303 is how a form's handler says that the work is done.
fn claims_success(verdict: &Verdict) -> bool {
    let status = match verdict {
        Verdict::Answered(answer) => answer.status,
        Verdict::NotStored(status) => *status,
        Verdict::Unknown(_) | Verdict::NotApplied => return false,
    };
    status.is_success() || status == StatusCode::SEE_OTHER
}

//! Finds out whether a request runs, is replayed or is refused.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::write::{MAX_RACES, Reservation, Seen, failed, unavailable};
use super::{Ledger, Run};
use crate::ledger::{Admission, Claim, Fingerprint, Refusal, Slot, Verdict};
use crate::store::{Swap, Swapped};

/// The first may run on another server, so a copy that waits asks the store. Its pauses are a
/// quarter of the time that it has waited, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(250));
const ACCOUNT_BYTES: u64 = 64 << 30;

impl Ledger {
    /// Tries to reserve the slot until that has an answer that waiting would not change.
    pub(super) async fn admit(
        &self,
        slot: Slot,
        mut claim: Claim,
        other: impl Future<Output = Option<Fingerprint>>,
        max_abandoned: usize,
        caller_gone: impl Future<Output = ()>,
    ) -> Result<Run<Reservation>, Refusal> {
        let (mut other, mut resolver) = (Some(other), self.0.resolver.as_ref());
        let (arrived, mut caller_gone) = (Instant::now(), pin!(caller_gone));
        loop {
            let refusal = match self.reserve(slot, claim, max_abandoned).await {
                Err(refusal) => refusal,
                admitted => return admitted,
            };
            match refusal {
                Refusal::Conflict => {
                    let other = other.take().ok_or(Refusal::Conflict)?;
                    claim.fingerprint = other.await.ok_or(Refusal::Conflict)?;
                }
                Refusal::Running if arrived.elapsed() < self.0.copy_wait => {
                    let waited = arrived.elapsed();
                    let pause = (waited / 4).clamp(PAUSES.0, PAUSES.1);
                    tokio::select! {
                        biased;
                        () = &mut caller_gone => return Err(refusal),
                        () = sleep(pause.min(self.0.copy_wait.saturating_sub(waited))) => {}
                    }
                }
                Refusal::Abandoned(ticket) | Refusal::Unknown(ticket, _) => {
                    if matches!(refusal, Refusal::Abandoned(_)) {
                        tracing::warn!(%slot, %ticket, "keyed work was abandoned midway");
                    }
                    let Some(look_up) = resolver.take() else { return Err(refusal) };
                    let verdict = tokio::select! {
                        biased;
                        verdict = look_up(ticket) => verdict.ok_or(refusal)?,
                        () = &mut caller_gone => return Err(refusal),
                    };
                    self.resolve(slot, ticket, verdict).await.map_err(|why| failed(slot, &why))?;
                }
                _ => return Err(refusal),
            }
        }
    }

    async fn reserve(
        &self,
        slot: Slot,
        claim: Claim,
        max_abandoned: usize,
    ) -> Result<Run<Reservation>, Refusal> {
        let read = async || self.read(slot).await.map_err(|error| failed(slot, &error));
        // A server that takes no new key still replays the old ones.
        let shed = self.shed(slot, max_abandoned);
        let mut found = if shed.is_some() { read().await? } else { None };
        for _ in 0..MAX_RACES {
            if let Some(Seen { record, .. }) = &found
                && record.state.is_open()
                && self.finish_now(record.claim.ticket).await
            {
                found = read().await?;
            }
            let record = found.as_ref().map(|seen| &seen.record);
            let seen = match self.0.rules.reserve(record, claim, (self.0.clock)()) {
                Admission::Run(record) => Seen::from(self.in_its_mode(record)),
                Admission::Replay(answer) => return Ok(Run::Replayed(answer)),
                Admission::Refuse(refusal) => return Err(refusal),
            };
            if let Some(refusal) = shed {
                tracing::warn!(%slot, ?refusal, "a new key was refused until earlier work is done");
                return Err(refusal);
            }
            let swap = self.limited(self.swap(slot, found.as_ref(), Some(&seen)));
            found = match self.ask(self.0.store.swap(swap)).await {
                Ok(Swapped::Done) => return Ok(Run::First(Reservation { slot, seen })),
                Ok(Swapped::Found(bytes)) => {
                    bytes.map(Seen::decode).transpose().map_err(|error| failed(slot, &error))?
                }
                Ok(Swapped::Full) => {
                    tracing::error!("the store of idempotency keys is full");
                    return Err(Refusal::Full);
                }
                Ok(Swapped::OverQuota) => {
                    let account = slot.account();
                    tracing::warn!(%account, "an account has used up its quota of keys or bytes");
                    return Err(Refusal::OverQuota);
                }
                Err(error) => {
                    // Perhaps only the reply was lost. Left there, the reservation would pass
                    // for a crash and block a request that never ran.
                    if !error.is_loss() {
                        self.finish_later(Reservation { slot, seen }, Verdict::NotApplied);
                    }
                    return Err(failed(slot, &error));
                }
            };
        }
        Err(unavailable(slot, &"the slot changed on every attempt to reserve it"))
    }

    fn shed(&self, slot: Slot, max_abandoned: usize) -> Option<Refusal> {
        if self.0.backlog.is_full() {
            return Some(Refusal::Unavailable);
        }
        self.0.abandoned.has_its_share(slot.account(), max_abandoned).then_some(Refusal::Overloaded)
    }

    /// Only a reservation is held to the limits: work that has begun must be recorded.
    fn limited(&self, swap: Swap) -> Swap {
        let rules = &self.0.rules;
        let others = rules.max_keys.div_ceil(10).min(rules.max_keys / 2);
        let bytes = || ACCOUNT_BYTES.min(self.0.store.capacity().unwrap_or(u64::MAX).div_ceil(2));
        Swap {
            max_keys: rules.max_keys,
            max_account_keys: rules.max_account_keys.unwrap_or(rules.max_keys - others),
            max_account_bytes: rules.max_account_bytes.unwrap_or_else(bytes),
            ..swap
        }
    }
}

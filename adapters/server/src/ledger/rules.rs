//! Every transition of a record.

use std::fmt;
use std::time::Duration;

use http::StatusCode;
use redrive::UnixTime;

use super::{Claim, Record, State, Stored, Ticket, Verdict};
use crate::time::after;

/// The ledger's limits, and its transitions.
///
/// In every transition, `found` is the live record in the slot, and the result may be written
/// only if the slot still holds `found`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// How long a record is kept after its last change. Default: 24 hours.
    pub key_lifetime: Duration,
    /// How long after its last sign of life running work is taken for dead. Default: 30 seconds.
    pub lease: Duration,
    /// The most bytes of headers and body that are kept of one answer. Default: 1 MiB.
    pub max_response: usize,
    /// The most live keys in the store. Default: 1,000,000,000.
    pub max_keys: u64,
    /// The most live keys of one account. Default: `None`, which leaves a tenth of `max_keys`
    /// to the others.
    pub max_account_keys: Option<u64>,
    /// An account whose records take this many bytes gets no new key. Default: `None`, which is
    /// 64 GiB, or half of SQLite's disk or of Redis's `maxmemory` if that is less.
    pub max_account_bytes: Option<u64>,
}

/// What a request that carries a key may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Run, once this record is in the store.
    Run(Record),
    /// Answer with this.
    Replay(Stored),
    /// Nothing.
    Refuse(Refusal),
}

/// What must happen to a slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Store this for [`Rules::retention`].
    Put(Record),
    /// Empty it.
    Remove,
    /// Nothing: the step has been overtaken.
    Keep,
}

/// Why work was neither run nor replayed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The key belongs to another request.
    Conflict,
    /// An earlier copy is still running.
    Running,
    /// An earlier copy's process went silent: it crashed, or has lost the store and may yet finish.
    Abandoned(Ticket),
    /// An earlier copy failed, perhaps after it took effect, with this answer if there was one.
    Unknown(Ticket, Option<Box<Stored>>),
    /// An earlier copy ended with this status, and its answer could not be kept.
    NotStored(StatusCode),
    /// The store holds as many live keys as it may.
    Full,
    /// The account holds as many keys or bytes as it may.
    OverQuota,
    /// Too much of the account's work is still running for callers that have gone.
    Overloaded,
    /// The store failed or did not answer in time.
    Unavailable,
    /// The store has lost keys, and its operator has not yet accepted that.
    Lost,
    /// Work that commits with its record panicked or ran out of time, or its commit could not be
    /// confirmed. Another copy is safe: it is replayed if the transaction had committed.
    Interrupted,
}

impl Rules {
    /// The defaults that the fields state.
    pub const DEFAULT: Self = Self {
        key_lifetime: Duration::from_secs(24 * 60 * 60),
        lease: Duration::from_secs(30),
        max_response: 1 << 20,
        max_keys: 1_000_000_000,
        max_account_keys: None,
        max_account_bytes: None,
    };

    /// How long the store keeps `record`. Running work always outlasts its lease, so renewals
    /// keep the key of a handler that runs for longer than keys live.
    pub fn retention(&self, record: &Record) -> Duration {
        let lease = if record.state.is_open() { self.lease } else { Duration::ZERO };
        self.key_lifetime.saturating_add(lease)
    }

    /// A request arrives. It runs only if the slot is empty, or its work is known to be undone.
    pub fn reserve(&self, found: Option<&Record>, claim: Claim, now: UnixTime) -> Admission {
        let Some(Record { claim: first, state }) = found else {
            return Admission::Run(self.running(claim, now));
        };
        Admission::Refuse(match state {
            State::Uncommitted { lease_ends } if *lease_ends <= now => {
                return Admission::Run(self.running(claim, now));
            }
            _ if first.fingerprint != claim.fingerprint => Refusal::Conflict,
            State::Answered(answer) => return Admission::Replay(answer.clone()),
            State::Running { lease_ends } if now < *lease_ends => Refusal::Running,
            State::Uncommitted { .. } => Refusal::Running,
            State::Running { .. } => Refusal::Abandoned(first.ticket),
            State::Unknown(answer) => Refusal::Unknown(first.ticket, answer.clone().map(Box::new)),
            State::NotStored(status) => Refusal::NotStored(*status),
        })
    }

    /// The work of `claim` is still running.
    pub fn renew(&self, found: Option<&Record>, claim: Claim, now: UnixTime) -> Change {
        if may_write(found, claim) { Change::Put(self.running(claim, now)) } else { Change::Keep }
    }

    /// The work of `claim` has ended. Repeating this step is harmless.
    pub fn finish(&self, found: Option<&Record>, claim: Claim, verdict: &Verdict) -> Change {
        if may_write(found, claim) { self.settle(claim, verdict) } else { Change::Keep }
    }

    /// The owner has found out how the run with `ticket` ended. Only a run that is in doubt can
    /// be resolved: one that has finished in the meantime keeps its own answer.
    pub fn resolve(
        &self,
        found: Option<&Record>,
        ticket: Ticket,
        verdict: &Verdict,
        now: UnixTime,
    ) -> Change {
        match found {
            Some(record) if record.in_doubt(now) == Some(ticket) => {
                self.settle(record.claim, verdict)
            }
            _ => Change::Keep,
        }
    }

    fn running(&self, claim: Claim, now: UnixTime) -> Record {
        Record { claim, state: State::Running { lease_ends: after(now, self.lease) } }
    }

    fn settle(&self, claim: Claim, verdict: &Verdict) -> Change {
        let keep = |answer: &Stored| answer.keepable(self.max_response);
        let state = match verdict {
            Verdict::NotApplied => return Change::Remove,
            Verdict::Answered(answer) => {
                keep(answer).map_or(State::NotStored(answer.status), State::Answered)
            }
            Verdict::NotStored(status) => State::NotStored(*status),
            Verdict::Unknown(answer) => State::Unknown(answer.as_ref().and_then(keep)),
        };
        Change::Put(Record { claim, state })
    }
}

/// The fence: a run changes only its own open reservation. It may also fill an empty slot, since
/// a store that lost the record must not let the work run again.
fn may_write(found: Option<&Record>, claim: Claim) -> bool {
    found.is_none_or(|found| found.claim == claim && found.state.is_open())
}

impl Record {
    /// The run's ticket, if only the owner can now say whether the work took effect.
    pub fn in_doubt(&self, now: UnixTime) -> Option<Ticket> {
        match self.state {
            State::Running { lease_ends } if lease_ends <= now => Some(self.claim.ticket),
            State::Unknown(_) => Some(self.claim.ticket),
            _ => None,
        }
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => f.write_str(
                "this idempotency key was used for a different request; use a new key for a new request",
            ),
            Self::Running => {
                f.write_str("a request with this idempotency key is still running; try again")
            }
            Self::Abandoned(ticket) | Self::Unknown(ticket, _) => write!(
                f,
                "the first request with this idempotency key was interrupted and may have been \
                 applied; it is not run again until the service's owner resolves ticket {ticket}"
            ),
            Self::NotStored(status) => write!(
                f,
                "the first request with this idempotency key ended with status {}, but its \
                 response was too large or too slow to keep; it is not run again",
                status.as_u16()
            ),
            Self::Full => {
                f.write_str("the store of idempotency keys is full; this copy was not run, try again")
            }
            Self::OverQuota => f.write_str(
                "this account has used up its share of the store of idempotency keys; this copy \
                 was not run, try again when older keys have expired",
            ),
            Self::Overloaded => f.write_str(
                "the server is busy with this account's requests whose callers have gone; this \
                 copy was not run, try again",
            ),
            Self::Lost => f.write_str(
                "the store of idempotency keys has lost data, and waits for the service's owner; \
                 this copy was not run, try again later with the same key",
            ),
            Self::Interrupted => {
                f.write_str("this request was interrupted; send it again with the same key")
            }
            Self::Unavailable => f.write_str(
                "the store of idempotency keys is unavailable; this copy was not run, try again",
            ),
        }
    }
}

impl std::error::Error for Refusal {}

//! What the ledger remembers of a key.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use redrive::UnixTime;

use super::Claim;

/// What a slot holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The request that reserved it.
    pub claim: Claim,
    /// How far its work has come.
    pub state: State,
}

/// How far the work behind a key has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It began. Its process renews the lease for as long as it runs.
    Running {
        /// From then on, the process is taken for dead.
        lease_ends: UnixTime,
    },
    /// It began, and takes effect only in a transaction that also replaces this record. So while
    /// the record is here, it has not.
    Uncommitted {
        /// From then on, the key is free, and the next copy's reservation stops the transaction.
        lease_ends: UnixTime,
    },
    /// It ended with this answer.
    Answered(Stored),
    /// It ended with this status, and an answer too large or too slow to keep.
    NotStored(StatusCode),
    /// It failed, perhaps after it took effect, with this answer if there was one.
    Unknown(Option<Stored>),
}

impl State {
    /// Whether the work has yet to end.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self, Self::Running { .. } | Self::Uncommitted { .. })
    }
}

/// How a piece of work ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With a final answer, good or bad, which every copy gets.
    Answered(Stored),
    /// With this status and an answer that cannot be kept. Copies are refused.
    NotStored(StatusCode),
    /// Nobody can say whether it took effect. Copies get this answer, or are refused, until the
    /// owner resolves the key.
    Unknown(Option<Stored>),
    /// It changed nothing. The key is free again.
    NotApplied,
}

/// An answer as it is replayed.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    /// The status.
    pub status: StatusCode,
    /// The headers. The ledger drops `Set-Cookie` and those that describe one connection.
    pub headers: HeaderMap,
    /// The whole body.
    pub body: Bytes,
    /// The trailers, under the same rule as the headers.
    pub trailers: HeaderMap,
}

impl Stored {
    /// An answer with no headers.
    pub fn new(status: StatusCode, body: impl Into<Bytes>) -> Self {
        Self { status, headers: HeaderMap::new(), body: body.into(), trailers: HeaderMap::new() }
    }

    /// What may be kept of it, unless that is over `limit` bytes.
    pub(super) fn keepable(&self, limit: usize) -> Option<Self> {
        let mut kept = self.clone();
        let mut size = kept.body.len();
        for fields in [&mut kept.headers, &mut kept.trailers] {
            for name in [header::SET_COOKIE, header::CONNECTION, header::TRANSFER_ENCODING] {
                fields.remove(name);
            }
            fields.remove("keep-alive");
            size +=
                fields.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>();
        }
        (size <= limit).then_some(kept)
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored")
            .field("status", &self.status)
            .field("body_len", &self.body.len())
            .finish_non_exhaustive()
    }
}

//! The three names that the ledger knows: of a key, of a request, and of one run.

use std::fmt;

use http::{Method, Uri};
use redrive::Key;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// One account's key, as a SHA-256 hash: a store never sees the account or the key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot([u8; 32]);

/// A SHA-256 hash of what was asked for, which tells a copy from a reused key.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint([u8; 32]);

/// Names one reservation, and so one run of the work. It must be random.
///
/// Save it in the transaction that does the work. After a crash, it then tells you whether the
/// work happened.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket(pub [u8; 16]);

/// One request's bid for a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The same for every copy of the request.
    pub fingerprint: Fingerprint,
    /// Different for every copy.
    pub ticket: Ticket,
}

impl Slot {
    /// The slot of a request's `Idempotency-Key`. `scope` is the caller's stable account.
    pub fn request(scope: &str, key: &Key) -> Self {
        Self(hash(&[b"request", scope.as_bytes(), key.as_bytes()]))
    }

    /// The slot of one item's key, such as a message's in a batch. It never equals a request's
    /// slot, so an item may have the key of the request that carries it.
    pub fn item(scope: &str, key: &Key) -> Self {
        Self(hash(&[b"item", scope.as_bytes(), key.as_bytes()]))
    }

    /// The hash, for use as a store's key.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Fingerprint {
    /// The fingerprint of these fields. Moving a byte from one to the next changes it.
    pub fn of(fields: &[&[u8]]) -> Self {
        Self(hash(fields))
    }

    /// The fingerprint of a request's method, path, query and body. Headers are left out, since
    /// tokens, dates and signatures change between attempts.
    pub fn request(method: &Method, uri: &Uri, body: &[u8]) -> Self {
        let query = uri.query().unwrap_or_default();
        Self::of(&[method.as_str().as_bytes(), uri.path().as_bytes(), query.as_bytes(), body])
    }
}

/// Each field goes in behind its length, or account `ab` with key `c` would be `a` with `bc`.
fn hash(fields: &[&[u8]]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.len() as u64).to_be_bytes());
        hash.update(field);
    }
    hash.finalize().into()
}

macro_rules! shown_in_hex {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    )*};
}
shown_in_hex!(Slot, Fingerprint, Ticket);

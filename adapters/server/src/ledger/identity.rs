//! The names that the ledger knows: of an account, of a key, of a request, and of one run.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use http::{Method, Uri};
use redrive::Key;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// One account's key, as a SHA-256 hash: a store never sees the account or the key.
#[derive(Clone, Copy)]
pub struct Slot([u8; 32], Account);

/// A hash of an account's name, under which a store counts the account's keys and bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account(pub [u8; 8]);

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
        Self(hash(&[b"request", scope.as_bytes(), key.as_bytes()]), Account::named(scope))
    }

    /// The slot of one item's key, such as a message's in a batch. It never equals a request's
    /// slot, so an item may have the key of the request that carries it.
    pub fn item(scope: &str, key: &Key) -> Self {
        Self(hash(&[b"item", scope.as_bytes(), key.as_bytes()]), Account::named(scope))
    }

    /// The hash, for use as a store's key.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The slot with this hash, as a store lists it. Its account is all zeros.
    pub fn from_bytes(hash: [u8; 32]) -> Self {
        Self(hash, Account([0; 8]))
    }

    /// Whose quota a new key in this slot counts toward. Slots are compared without it.
    pub fn account(&self) -> Account {
        self.1
    }
}

impl PartialEq for Slot {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Slot {}

impl PartialOrd for Slot {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Slot {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl Hash for Slot {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Account {
    /// The account with this name.
    pub fn named(scope: &str) -> Self {
        let hash = hash(&[b"account", scope.as_bytes()]);
        Self(std::array::from_fn(|at| hash[at]))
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
        Self(before_body(method, uri, body.len() as u64).chain_update(body).finalize().into())
    }

    /// [`Fingerprint::request`] for a body of `len` bytes that is not in memory.
    #[cfg(feature = "layer")]
    pub(crate) fn read(
        method: &Method,
        uri: &Uri,
        len: u64,
        mut body: impl std::io::BufRead,
    ) -> std::io::Result<Self> {
        let mut hash = before_body(method, uri, len);
        while let piece @ [_, ..] = body.fill_buf()? {
            let len = piece.len();
            hash.update(piece);
            body.consume(len);
        }
        Ok(Self(hash.finalize().into()))
    }

    /// The hash, for use as a field of another fingerprint.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

fn before_body(method: &Method, uri: &Uri, len: u64) -> Sha256 {
    let fields = [method.as_str(), uri.path(), uri.query().unwrap_or_default()];
    absorb(&fields.map(str::as_bytes)).chain_update(len.to_be_bytes())
}

fn hash(fields: &[&[u8]]) -> [u8; 32] {
    absorb(fields).finalize().into()
}

/// Each field goes in behind its length, or account `ab` with key `c` would be `a` with `bc`.
fn absorb(fields: &[&[u8]]) -> Sha256 {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.len() as u64).to_be_bytes());
        hash.update(field);
    }
    hash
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
shown_in_hex!(Account, Slot, Fingerprint, Ticket);

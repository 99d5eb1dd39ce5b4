//! A record's bytes in every store: a version byte, then postcard.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use redrive::UnixTime;
use serde::{Deserialize, Serialize};

use super::{Claim, Record, State, Stored};

const VERSION: u8 = 1;
/// Where a record has its state's number: after the version and the claim.
#[cfg(feature = "layer")]
const STATE: usize = 1 + size_of::<Claim>();

/// Why stored bytes could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatError {
    /// A later release wrote them, in the format with this number.
    Newer(u32),
    /// They are cut short or altered.
    Damaged,
}

// The order of variants and fields below is the format. Postgres's schema reads it too.

#[derive(Serialize, Deserialize)]
enum WireState {
    Running(u64),
    Answered(WireAnswer),
    NotStored(u16),
    Unknown(Option<WireAnswer>),
    Uncommitted(u64),
}

/// Whether a record that begins with these bytes is `Running` or `Unknown`, or cannot be read.
#[cfg(feature = "layer")]
pub(crate) fn may_be_in_doubt(start: &[u8]) -> bool {
    !matches!(start.get(STATE), Some(1 | 2 | 4))
}

/// Whether these bytes are a record that is `Running` or `Uncommitted`.
#[cfg(feature = "postgres")]
pub(crate) fn is_open(record: &[u8]) -> bool {
    matches!(record.get(STATE), Some(0 | 4))
}

#[cfg(feature = "postgres")]
pub(crate) fn is_same_run(one: &[u8], other: &[u8]) -> bool {
    one.get(..STATE).is_some_and(|claim| other.starts_with(claim))
}

#[derive(Serialize, Deserialize)]
struct WireAnswer {
    status: u16,
    headers: Vec<(String, Bytes)>,
    body: Bytes,
    trailers: Vec<(String, Bytes)>,
}

impl Record {
    /// The bytes that a store keeps.
    pub fn encode(&self) -> Bytes {
        let state = match &self.state {
            State::Running { lease_ends } => {
                WireState::Running(lease_ends.as_millis().cast_unsigned())
            }
            State::Uncommitted { lease_ends } => {
                WireState::Uncommitted(lease_ends.as_millis().cast_unsigned())
            }
            State::Answered(answer) => WireState::Answered(answer.into()),
            State::NotStored(status) => WireState::NotStored(status.as_u16()),
            State::Unknown(answer) => WireState::Unknown(answer.as_ref().map(Into::into)),
        };
        let bytes = postcard::to_allocvec(&(VERSION, self.claim, state));
        // Without spare capacity, which the memory store would hold for a day.
        bytes.expect("every sequence has a known length").into_boxed_slice().into()
    }

    /// The reverse of [`Record::encode`].
    ///
    /// # Errors
    /// If the bytes are damaged or in a newer format.
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        match bytes {
            [VERSION, rest @ ..] => decode(rest).ok_or(FormatError::Damaged),
            [] | [0, ..] => Err(FormatError::Damaged),
            [newer, ..] => Err(FormatError::Newer(u32::from(*newer))),
        }
    }
}

fn decode(bytes: &[u8]) -> Option<Record> {
    let ((claim, state), rest): ((Claim, WireState), _) = postcard::take_from_bytes(bytes).ok()?;
    let state = match state {
        WireState::Running(ms) => {
            State::Running { lease_ends: UnixTime::from_millis(ms.cast_signed()) }
        }
        WireState::Uncommitted(ms) => {
            State::Uncommitted { lease_ends: UnixTime::from_millis(ms.cast_signed()) }
        }
        WireState::Answered(answer) => State::Answered(answer.check()?),
        WireState::NotStored(status) => State::NotStored(StatusCode::from_u16(status).ok()?),
        WireState::Unknown(None) => State::Unknown(None),
        WireState::Unknown(Some(answer)) => State::Unknown(Some(answer.check()?)),
    };
    rest.is_empty().then_some(Record { claim, state })
}

impl From<&Stored> for WireAnswer {
    fn from(answer: &Stored) -> Self {
        let list = |fields: &HeaderMap| {
            let own = |value: &HeaderValue| Bytes::copy_from_slice(value.as_bytes());
            fields.iter().map(|(name, value)| (name.as_str().to_owned(), own(value))).collect()
        };
        Self {
            status: answer.status.as_u16(),
            headers: list(&answer.headers),
            body: answer.body.clone(),
            trailers: list(&answer.trailers),
        }
    }
}

impl WireAnswer {
    fn check(self) -> Option<Stored> {
        let map = |list: Vec<(String, Bytes)>| {
            let mut fields = HeaderMap::new();
            for (name, value) in list {
                let name = HeaderName::try_from(name).ok()?;
                fields.try_append(name, HeaderValue::from_maybe_shared(value).ok()?).ok()?;
            }
            Some(fields)
        };
        Some(Stored {
            status: StatusCode::from_u16(self.status).ok()?,
            headers: map(self.headers)?,
            body: self.body,
            trailers: map(self.trailers)?,
        })
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Newer(version) => write!(
                f,
                "the stored data is in format {version}, newer than this release reads; \
                 upgrade redrive-server"
            ),
            Self::Damaged => f.write_str("the stored data is damaged"),
        }
    }
}

impl std::error::Error for FormatError {}

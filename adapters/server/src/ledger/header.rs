//! Reads the `Idempotency-Key` header.

use std::fmt;

use http::HeaderMap;
use redrive::{Key, KeyError};

/// Why an `Idempotency-Key` header holds no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeaderError {
    /// Its text is no valid key, or two values differ.
    Key(KeyError),
    /// It opens a quote and does not close it.
    UnclosedQuote,
    /// Something follows the closing quote.
    AfterQuote,
    /// A backslash in quotes comes before neither a quote nor a backslash.
    Escape,
}

impl From<KeyError> for HeaderError {
    fn from(error: KeyError) -> Self {
        Self::Key(error)
    }
}

impl fmt::Display for HeaderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key(error) => return error.fmt(f),
            Self::UnclosedQuote => "the idempotency key opens a quote and does not close it",
            Self::AfterQuote => "the idempotency key goes on after its closing quote",
            Self::Escape => "in a quoted idempotency key, a backslash escapes only \" or \\",
        })
    }
}

impl std::error::Error for HeaderError {}

/// The request's key, if it has one. `"abc"`, as the IETF draft writes it, equals `abc`.
///
/// # Errors
/// If a value is no valid [`Key`], its quotes are unbalanced, or two values differ.
pub fn key_of(headers: &HeaderMap) -> Result<Option<Key>, HeaderError> {
    let mut first = None;
    for value in headers.get_all(Key::HEADER) {
        let key = match value.as_bytes().trim_ascii() {
            [b'"', quoted @ ..] => unquote(quoted)?,
            bare => Key::new(bare)?,
        };
        if *first.get_or_insert_with(|| key.clone()) != key {
            return Err(KeyError::Ambiguous.into());
        }
    }
    Ok(first)
}

/// RFC 8941, section 4.2.5, from after the opening quote.
fn unquote(mut rest: &[u8]) -> Result<Key, HeaderError> {
    let mut text = Vec::new();
    loop {
        if text.len() > Key::MAX_LEN {
            return Err(KeyError::TooLong.into());
        }
        rest = match rest {
            [b'"'] => return Ok(Key::new(text)?),
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => {
                text.push(*byte);
                rest
            }
            [] => return Err(HeaderError::UnclosedQuote),
            [b'"', ..] => return Err(HeaderError::AfterQuote),
            [b'\\', ..] => return Err(HeaderError::Escape),
            [byte, rest @ ..] => {
                text.push(*byte);
                rest
            }
        };
    }
}

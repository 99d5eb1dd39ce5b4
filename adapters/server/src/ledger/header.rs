//! Reads the `Idempotency-Key` header.

use http::HeaderMap;
use redrive::{Key, KeyError};

/// The request's key, if it has one. `"abc"`, as the IETF draft writes it, equals `abc`.
///
/// # Errors
/// If a value is no valid [`Key`], its quotes are unbalanced, or two values differ.
pub fn key_of(headers: &HeaderMap) -> Result<Option<Key>, KeyError> {
    let mut first = None;
    for value in headers.get_all(Key::HEADER) {
        let key = match value.as_bytes().trim_ascii() {
            [b'"', quoted @ ..] => unquote(quoted)?,
            bare => Key::new(bare)?,
        };
        if *first.get_or_insert_with(|| key.clone()) != key {
            return Err(KeyError::Ambiguous);
        }
    }
    Ok(first)
}

/// RFC 8941, section 4.2.5, from after the opening quote.
fn unquote(mut rest: &[u8]) -> Result<Key, KeyError> {
    let mut text = Vec::new();
    loop {
        let at = u8::try_from(text.len()).map_err(|_| KeyError::TooLong)?;
        rest = match rest {
            [b'"'] => return Key::new(text),
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => {
                text.push(*byte);
                rest
            }
            [] | [b'"' | b'\\', ..] => return Err(KeyError::Character { at }),
            [byte, rest @ ..] => {
                text.push(*byte);
                rest
            }
        };
    }
}

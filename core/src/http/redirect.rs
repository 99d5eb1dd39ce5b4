//! Which redirects a driver follows, and what it takes along.
//!
//! A write's 301, 302 or 303 goes back to the caller. Following it would hide whether the write was
//! applied behind a later hop's status. So does its 307 or 308 to another origin, which would take
//! its body and key to a server that the caller never named.

use super::text::contains;
use crate::call::safety::Safety;

/// Who follows redirects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Redirects {
    /// The transport may, unseen. A failure may then be a later hop's, so the effect of every
    /// failed write is unknown.
    Hidden,
    /// The exchange does, because the transport sends each request once, to one place.
    Followed {
        /// How many in one attempt. With none, a redirect is the call's response.
        most: u32,
    },
}

/// Where a response's `Location` leads, from the URL that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Location {
    /// To the same scheme, host and port.
    SameOrigin,
    /// Anywhere else.
    OtherOrigin,
}

/// Whether a call follows a redirect to any origin, as a plain read does.
pub fn is_plain_read(safety: Safety, method: &str) -> bool {
    safety == Safety::Read && matches!(method, "GET" | "HEAD")
}

pub(super) fn follows(is_plain_read: bool, status: u16, same_origin: bool) -> bool {
    match status {
        301..=303 => is_plain_read,
        307 | 308 => is_plain_read || same_origin,
        _ => false,
    }
}

/// Whether a read's body goes along to another origin after a redirect with this status.
pub(super) fn keeps_body(status: u16) -> bool {
    matches!(status, 307 | 308)
}

/// Whether a header's name looks as if its value were a secret.
///
/// This is a guess, for headers that a driver cannot simply leave out. Where it can, it should ask
/// [`crosses_origins`], which does not guess.
pub fn may_be_credential(name: &str) -> bool {
    const WORDS: [&str; 15] = [
        "assertion",
        "auth",
        "bearer",
        "cookie",
        "credential",
        "csrf",
        "hmac",
        "jwt",
        "key",
        "pass",
        "secret",
        "session",
        "sign",
        "token",
        "xsrf",
    ];
    WORDS.iter().any(|word| contains(name.as_bytes(), word))
}

/// Whether a request header goes along to another origin.
///
/// Any header can hold a credential, so only those that shape the response do.
pub fn crosses_origins(name: &str) -> bool {
    const HARMLESS: [&str; 11] = [
        "accept",
        "accept-encoding",
        "accept-language",
        "cache-control",
        "if-match",
        "if-modified-since",
        "if-none-match",
        "if-range",
        "if-unmodified-since",
        "range",
        "user-agent",
    ];
    HARMLESS.iter().any(|harmless| name.eq_ignore_ascii_case(harmless))
}

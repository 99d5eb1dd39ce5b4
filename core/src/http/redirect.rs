//! Which redirects a driver follows, and what it takes along.
//!
//! A write's redirect goes back to the caller. Following it would hide whether the write was
//! applied behind a later hop's status, and would carry its key to a server that never saw it.

use crate::Safety;

/// Whether a response with this status, and a `Location`, is followed within the attempt.
pub fn is_followed(safety: Safety, method: &str, status: u16) -> bool {
    safety == Safety::Read
        && matches!(method, "GET" | "HEAD")
        && matches!(status, 301..=303 | 307 | 308)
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

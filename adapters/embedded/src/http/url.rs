//! An HTTP URL. Its parts are found on demand.

use core::fmt;
use core::ops::Range;

use super::head::number;

/// Whether a connection is to be protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Scheme {
    /// Plain text.
    Http,
    /// TLS, to a server that has proved who it is.
    Https,
}

/// Where a request goes: the URL that it was given, or one that a redirect led to.
#[derive(Clone, Copy)]
pub struct Url<'a>(pub(super) &'a str);

/// The text before the first of `ends`, or all of it.
pub(super) fn before<'a>(text: &'a str, ends: &[u8]) -> &'a str {
    let length = text.bytes().position(|byte| ends.contains(&byte)).unwrap_or(text.len());
    text.get(..length).unwrap_or_default()
}

fn after(text: &str, length: usize) -> &str {
    text.get(length..).unwrap_or_default()
}

impl<'a> Url<'a> {
    /// `http` or `https`.
    pub fn scheme(self) -> Scheme {
        if self.prefix().eq_ignore_ascii_case("https:") { Scheme::Https } else { Scheme::Http }
    }

    /// The server's name or address. An IPv6 address comes without its brackets.
    pub fn host(self) -> &'a str {
        self.host_and_port(self.scheme()).unwrap_or_default().0
    }

    /// The port, which is 80 or 443 if the URL names none.
    pub fn port(self) -> u16 {
        self.host_and_port(self.scheme()).unwrap_or_default().1
    }

    pub(super) fn is_valid(self) -> bool {
        let is_http = self.scheme() == Scheme::Https || self.prefix().eq_ignore_ascii_case("http:");
        is_http && self.host_and_port(self.scheme()).is_some() && is_visible(self.0)
    }

    /// The scheme and its colon.
    pub(super) fn prefix(self) -> &'a str {
        before(self.0, b"/")
    }

    pub(super) fn authority(self) -> &'a str {
        let rest = after(self.0, self.prefix().len());
        if rest.as_bytes().starts_with(b"//") { before(after(rest, 2), b"/?#") } else { "" }
    }

    /// All that comes before the path.
    pub(super) fn origin(self) -> &'a str {
        self.0.get(..self.prefix().len() + 2 + self.authority().len()).unwrap_or_default()
    }

    /// The path, which may be empty, and the query.
    pub(super) fn target(self) -> &'a str {
        before(after(self.0, self.origin().len()), b"#")
    }

    pub(super) fn path(self) -> Range<usize> {
        let start = self.origin().len();
        start..start + before(self.target(), b"?").len()
    }

    pub(super) fn host_and_port(self, scheme: Scheme) -> Option<(&'a str, u16)> {
        let authority = self.authority();
        let (host, brackets) = match authority.as_bytes() {
            [b'[', ..] => (before(after(authority, 1), b"]"), 2),
            _ => (before(authority, b":"), 0),
        };
        let port = match authority.as_bytes().get(host.len() + brackets..)? {
            [] if scheme == Scheme::Https => 443,
            [] => 80,
            [b':', digits @ ..] => number(digits)?.try_into().ok()?,
            _ => return None,
        };
        // A user's name is not sent, and could make one host pass for another.
        (!host.is_empty() && before(host, b"@\\").len() == host.len()).then_some((host, port))
    }
}

pub(super) fn is_visible(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

// A query may hold a secret.
impl fmt::Debug for Url<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Url({})", self.origin())
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Url<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Url({=str})", self.origin());
    }
}

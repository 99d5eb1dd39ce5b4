//! An HTTP URL, and where a `Location` leads from it. The parts are found on demand.

use core::fmt;
use core::ops::Range;

use redrive::Location;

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
fn before<'a>(text: &'a str, ends: &[u8]) -> &'a str {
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
    fn prefix(self) -> &'a str {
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

    fn path(self) -> Range<usize> {
        let start = self.origin().len();
        start..start + before(self.target(), b"?").len()
    }

    fn host_and_port(self, scheme: Scheme) -> Option<(&'a str, u16)> {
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

    /// Where `location` leads, if that is a URL of one of these `schemes`. Nothing leads from
    /// `https` to `http`, where anyone could answer.
    pub(super) fn leads_to(self, location: &[u8], schemes: &[Scheme]) -> Option<Location> {
        let to = Url(core::str::from_utf8(location).ok().filter(|text| is_visible(text))?);
        let scheme = match location {
            [] | [b'#', ..] => return None,
            [b'/', b'/', ..] => self.scheme(),
            _ if has_scheme(to.0) => to.is_valid().then(|| to.scheme())?,
            _ => return Some(Location::SameOrigin),
        };
        let (host, port) = to.host_and_port(scheme)?;
        if scheme == self.scheme() && port == self.port() && host.eq_ignore_ascii_case(self.host())
        {
            return Some(Location::SameOrigin);
        }
        let is_downgrade = (self.scheme(), scheme) == (Scheme::Https, Scheme::Http);
        (schemes.contains(&scheme) && !is_downgrade).then_some(Location::OtherOrigin)
    }

    /// How much of this URL goes before `reference`, and what goes between. RFC 3986 §5.2.2.
    fn kept_before(self, reference: &str) -> (usize, &'static [u8]) {
        let path = self.path();
        match reference.as_bytes() {
            _ if has_scheme(reference) => (0, b""),
            [b'/', b'/', ..] => (self.prefix().len(), b""),
            [b'/', ..] => (path.start, b""),
            [b'?', ..] => (path.end, b""),
            _ => (last_slash(self.0.as_bytes(), path), b"/"),
        }
    }
}

fn is_visible(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn has_scheme(reference: &str) -> bool {
    reference.as_bytes().get(before(reference, b":/?#").len()) == Some(&b':')
}

/// Where the last segment of `path` begins.
fn last_slash(text: &[u8], path: Range<usize>) -> usize {
    path.clone().rfind(|&at| text.get(at) == Some(&b'/')).unwrap_or(path.start)
}

/// The URL that redirects have led to. It lies at the start of the caller's buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Redirected {
    length: usize,
}

impl Redirected {
    pub(super) const NOT: Self = Self { length: 0 };

    /// The URL that a request to `first` now goes to, and the rest of the buffer.
    pub(super) fn split<'b>(self, first: Url<'b>, buffer: &'b mut [u8]) -> (Url<'b>, &'b mut [u8]) {
        let (own, room) = buffer.split_at_mut_checked(self.length).unwrap_or_default();
        (if self == Self::NOT { first } else { Url(as_text(own)) }, room)
    }

    /// The rest of the buffer.
    pub(super) fn room(self, buffer: &[u8]) -> &[u8] {
        buffer.get(self.length..).unwrap_or_default()
    }

    /// Resolves the `location` in the rest of the buffer. Gives `None` if the result does not fit.
    pub(super) fn follow(
        self,
        first: Url<'_>,
        buffer: &mut [u8],
        location: Range<usize>,
    ) -> Option<Self> {
        let (base, room) = self.split(first, buffer);
        let (kept, slash) = base.kept_before(as_text(room.get(location.clone())?));
        let start = kept + slash.len();
        let length = Some(start + location.len()).filter(|&length| length <= buffer.len())?;
        buffer.copy_within(self.length + location.start..self.length + location.end, start);
        buffer.get_mut(kept..start)?.copy_from_slice(slash);
        if self == Self::NOT {
            buffer.get_mut(..kept)?.copy_from_slice(first.0.as_bytes().get(..kept)?);
        }
        Some(Self { length: remove_dot_segments(buffer.get_mut(..length)?)? })
    }
}

fn as_text(bytes: &[u8]) -> &str {
    core::str::from_utf8(bytes).unwrap_or_default()
}

/// Gives the URL's new length. RFC 3986 §5.2.4.
fn remove_dot_segments(url: &mut [u8]) -> Option<usize> {
    let path = Url(as_text(url)).path();
    let (mut from, mut to) = (path.start, path.start);
    while from < path.end {
        let next = (from + 1..path.end).find(|&at| url.get(at) == Some(&b'/')).unwrap_or(path.end);
        let segment = url.get(from..next)?;
        let is_dots = matches!(segment, b"/." | b"/..");
        if segment == b"/.." {
            to = last_slash(url, path.start..to);
        }
        // Dots that end the path leave their slash.
        let length = if is_dots { usize::from(next == path.end) } else { next - from };
        url.copy_within(from..from + length, to);
        (from, to) = (next, to + length);
    }
    url.copy_within(path.end.., to);
    Some(to + url.len() - path.end)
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

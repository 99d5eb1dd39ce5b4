//! Where a `Location` leads, and its URL, which is resolved within the caller's buffer.

use core::ops::Range;

use redrive::Location;

use super::url::{Scheme, Url, before, is_visible};

impl Url<'_> {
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

//! What goes on the wire: checked once, and written through the caller's buffer for each attempt.

use core::fmt;

use redrive::{Headers, Key, KeyError, Policy, Safety};
use reqwless::request::Method;

use super::head::take_until;
use super::problem::Problem;
use crate::key::KeySource;

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub(super) method: Method,
    pub(super) url: &'a str,
    pub(super) headers: &'a [(&'a str, &'a str)],
    pub(super) body: &'a [u8],
}

/// The parts of a URL. They are checked by [`Message::check`].
struct Target<'a> {
    scheme: &'a [u8],
    authority: &'a [u8],
    /// With the query, and without the fragment.
    path: &'a str,
}

/// A request's headers, and a key from elsewhere as one more.
struct WithKey<'a>(&'a [(&'a str, &'a str)], Option<&'a [u8]>);

impl Headers for WithKey<'_> {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let (mut headers, mut key) = (self.0.pairs(), self.1);
        core::iter::from_fn(move || {
            headers.next().or_else(|| Some((Key::HEADER.as_bytes(), key.take()?)))
        })
    }
}

impl<'a> Message<'a> {
    pub(super) fn with_body(self, body: &'a [u8]) -> Self {
        Self { body, ..self }
    }

    pub(super) fn header(&self, name: &str) -> Option<&'a [u8]> {
        let is_named = |own: &str| own.as_bytes().eq_ignore_ascii_case(name.as_bytes());
        self.headers.iter().find(|(own, _)| is_named(own)).map(|(_, value)| value.as_bytes())
    }

    pub(super) fn safety(
        &self,
        policy: &Policy,
        stated: Option<Safety>,
        key: Option<&[u8]>,
    ) -> Result<Safety, KeyError> {
        let (path, headers) = (self.target().path, WithKey(self.headers, key));
        Ok(policy.plan(self.method.as_str(), path, &headers, stated)?.safety)
    }

    pub(super) fn is_https(&self) -> bool {
        self.target().scheme.eq_ignore_ascii_case(b"https:")
    }

    /// A line break anywhere in the head would start a new header.
    pub(super) fn check(&self) -> Result<(), Problem> {
        let in_token =
            |byte: u8| byte.is_ascii_graphic() && !b"\"(),/:;<=>?@[\\]{}".contains(&byte);
        let in_value = |byte: u8| byte == b'\t' || !byte.is_ascii_control();
        for (index, (name, value)) in self.headers.iter().enumerate() {
            if name.is_empty() || !name.bytes().all(in_token) || !value.bytes().all(in_value) {
                return Err(Problem::InvalidHeader(index));
            }
        }
        let Target { scheme, authority, .. } = self.target();
        // reqwless would look these up as part of the host's name.
        let is_host = !authority.is_empty() && !authority.iter().any(|byte| b"?#@".contains(byte));
        let is_http = self.is_https() || scheme.eq_ignore_ascii_case(b"http:");
        let is_valid = is_http && is_host && self.url.bytes().all(|byte| byte.is_ascii_graphic());
        if is_valid { Ok(()) } else { Err(Problem::InvalidUrl) }
    }

    fn target(&self) -> Target<'a> {
        let mut rest = self.url.as_bytes();
        let [scheme, between, authority] = [(); 3].map(|()| take_until(&mut rest, b'/'));
        let start = scheme.len() + "//".len() + authority.len();
        let path = self.url.get(start..start + "/".len() + take_until(&mut rest, b'#').len());
        let authority = if between.is_empty() { authority } else { &[] };
        Target { scheme, authority, path: path.unwrap_or("/") }
    }

    /// The path and query of `location`, if it is a whole path, or a URL with this request's origin.
    pub(super) fn path_within_origin<'l>(&self, mut location: &'l [u8]) -> Option<&'l [u8]> {
        let Target { scheme, authority, .. } = self.target();
        let origin = self.url.as_bytes().get(..scheme.len() + "//".len() + authority.len())?;
        let location = take_until(&mut location, b'#');
        let path = match location.split_at_checked(origin.len()) {
            Some((own, path)) if own.eq_ignore_ascii_case(origin) => path,
            _ if location.starts_with(b"//") => return None,
            _ => location,
        };
        (path.starts_with(b"/") && path.iter().all(u8::is_ascii_graphic)).then_some(path)
    }

    /// The path and query of the URL, unless it was `redirected` to another.
    pub(super) fn path<'p>(&'p self, redirected: &'p [u8]) -> &'p [u8] {
        if redirected.is_empty() { self.target().path.as_bytes() } else { redirected }
    }

    /// Writes the whole request, to the path `redirected` unless that is empty, with any
    /// headers that `more` adds.
    pub(super) fn write(
        &self,
        redirected: &[u8],
        key: &KeySource<'_>,
        more: impl Fn(&mut Window<'_>),
        to: &mut Window<'_>,
    ) {
        const OWN: [&str; 5] =
            ["host", "connection", "content-length", "transfer-encoding", Key::HEADER];
        let (authority, path) = (self.target().authority, self.path(redirected));
        for part in [self.method.as_str().as_bytes(), b" ", path, b" HTTP/1.1"] {
            to.put(part);
        }
        to.header("Host", self.header("host").unwrap_or(authority));
        for (name, value) in self.headers {
            if !OWN.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(name.as_bytes())) {
                to.header(name, value.as_bytes());
            }
        }
        match *key {
            KeySource::None => {}
            KeySource::Given(text) => to.header(Key::HEADER, text),
            KeySource::Entropy(bytes) => {
                to.header(Key::HEADER, Key::from_entropy(bytes).as_bytes())
            }
        }
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        if expects_body || !self.body.is_empty() {
            to.header("content-length", &[]);
            to.number(self.body.len());
        }
        more(to);
        to.put(b"\r\n\r\n");
        to.put(self.body);
    }
}

/// Keeps the part of a request that follows what has been sent, as far as it has room. The
/// request is written anew for each part, so a head of any length needs no RAM of its own.
pub(super) struct Window<'a> {
    pub(super) skip: usize,
    pub(super) room: &'a mut [u8],
    pub(super) filled: usize,
}

impl Window<'_> {
    pub(super) fn put(&mut self, bytes: &[u8]) {
        let unsent = bytes.get(self.skip..).unwrap_or_default();
        self.skip = self.skip.saturating_sub(bytes.len());
        for &byte in unsent {
            let Some(place) = self.room.get_mut(self.filled) else { return };
            *place = byte;
            self.filled += 1;
        }
    }

    /// Ends the line before, and leaves this one open.
    pub(super) fn header(&mut self, name: &str, value: &[u8]) {
        for part in [b"\r\n", name.as_bytes(), b": ", value] {
            self.put(part);
        }
    }

    fn number(&mut self, number: usize) {
        if number >= 10 {
            self.number(number / 10);
        }
        self.put(&[b'0' + (number % 10) as u8]);
    }
}

impl fmt::Write for Window<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes());
        Ok(())
    }
}

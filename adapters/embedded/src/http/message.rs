//! What goes on the wire: checked once, and written through the caller's buffer for each attempt.

use redrive::redirect::crosses_origins;
use redrive::{Headers, Hop, Key, KeyError, Policy, Safety};

use super::problem::Problem;
use super::url::{Scheme, Url};
use super::window::Window;
use crate::key::KeySource;

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub(super) method: &'a str,
    pub(super) url: Url<'a>,
    pub(super) headers: &'a [(&'a str, &'a str)],
    pub(super) body: &'a [u8],
}

/// What differs between the requests of one call, or is not known before it starts.
pub(super) struct HopValues<'a, H> {
    pub(super) url: Url<'a>,
    pub(super) hop: Hop,
    pub(super) key: &'a KeySource<'a>,
    /// The attempt's own.
    pub(super) headers: &'a H,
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
        self.headers.pairs().find(|(own, _)| is_any(own, &[name])).map(|(_, value)| value)
    }

    pub(super) fn safety(
        &self,
        policy: &Policy,
        stated: Option<Safety>,
        key: Option<&[u8]>,
    ) -> Result<Safety, KeyError> {
        let path = Some(self.url.target()).filter(|path| !path.is_empty()).unwrap_or("/");
        Ok(policy.plan(self.method, path, &WithKey(self.headers, key), stated)?.safety)
    }

    /// Whether a client for these `schemes` can send it.
    pub(super) fn check(&self, schemes: &[Scheme]) -> Result<(), Problem> {
        if let Some(index) = self.headers.pairs().position(|header| !is_valid(header)) {
            Err(Problem::InvalidHeader(index))
        } else if !is_token(self.method.as_bytes()) {
            Err(Problem::InvalidMethod)
        } else if !self.url.is_valid() {
            Err(Problem::InvalidUrl)
        } else if !schemes.contains(&self.url.scheme()) {
            Err(Problem::Unsupported(self.url.scheme()))
        } else {
            Ok(())
        }
    }

    /// Writes the whole request, with any headers that `more` adds.
    pub(super) fn write(
        &self,
        values: &HopValues<'_, impl Headers>,
        more: impl Fn(&mut Window<'_>),
        to: &mut Window<'_>,
    ) {
        const OWN: [&str; 5] =
            ["host", "connection", "content-length", "transfer-encoding", Key::HEADER];
        let HopValues { url, hop, key, headers } = *values;
        let is_trusted = !matches!(hop, Hop::OtherOrigin { .. });
        let target = url.target().as_bytes();
        let path = target.strip_prefix(b"/").unwrap_or(target);
        for part in [self.method.as_bytes(), b" /", path, b" HTTP/1.1"] {
            to.put(part);
        }
        let host = self.header("host").filter(|_| is_trusted);
        to.header(b"Host", host.unwrap_or(url.authority().as_bytes()));
        let is_replaced = |name: &[u8]| headers.any_name(|own| own.eq_ignore_ascii_case(name));
        let fixed = self.headers.pairs().filter(|(name, _)| !is_replaced(name));
        for (name, value) in fixed.chain(headers.pairs()) {
            let may_go = is_trusted || core::str::from_utf8(name).is_ok_and(crosses_origins);
            if may_go && !is_any(name, &OWN) {
                to.header(name, value);
            }
        }
        match *key {
            KeySource::Given(text) if is_trusted => to.header(Key::HEADER.as_bytes(), text),
            KeySource::Entropy(bytes) if is_trusted => {
                to.header(Key::HEADER.as_bytes(), Key::from_entropy(bytes).as_bytes())
            }
            _ => {}
        }
        let body = if hop == (Hop::OtherOrigin { keeps_body: false }) { &[] } else { self.body };
        if matches!(self.method, "POST" | "PUT" | "PATCH") || !body.is_empty() {
            to.header(b"content-length", &[]);
            to.number(body.len());
        }
        more(to);
        to.put(b"\r\n\r\n");
        to.put(body);
    }
}

/// Whether an attempt can send these headers of its own. The call's safety was found without them,
/// so they must not change what the request means.
pub(super) fn check_attempt(headers: &impl Headers) -> Result<(), Problem> {
    headers.pairs().enumerate().try_for_each(|(index, header @ (name, _))| {
        let is_condition = name.get(..3).is_some_and(|start| is_any(start, &["if-"]));
        let is_fixed = is_condition || is_any(name, &["host", "if", "range", Key::HEADER]);
        if is_fixed || !is_valid(header) { Err(Problem::AttemptHeader(index)) } else { Ok(()) }
    })
}

fn is_any(name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name))
}

/// A line break anywhere in the head would start a new header.
fn is_valid((name, value): (&[u8], &[u8])) -> bool {
    is_token(name) && value.iter().all(|&byte| byte == b'\t' || !byte.is_ascii_control())
}

fn is_token(text: &[u8]) -> bool {
    let in_token = |byte: &u8| byte.is_ascii_graphic() && !b"\"(),/:;<=>?@[\\]{}".contains(byte);
    !text.is_empty() && text.iter().all(in_token)
}

//! What a test has said about its server.

use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use redrive::{Key, Safety};
use redrive_server::ledger::{HeaderError, key_of};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) honours_keys: bool,
    /// `None` is the ledger's default, which no drawn fault outlasts.
    pub(super) key_lifetime: Option<Duration>,
    pub(super) key: KeySource,
    pub(super) safety: SafetySource,
    pub(super) max_requests: usize,
}

#[derive(Clone, Debug)]
pub(super) enum KeySource {
    Header(HeaderName),
    Request(fn(&Request<Bytes>) -> Option<String>),
}

#[derive(Clone, Debug)]
pub(super) enum SafetySource {
    MethodAndPath(fn(&Method, &str) -> Safety),
    Request(fn(&Request<Bytes>) -> Safety),
}

/// What the server takes a request for.
pub(super) struct Meaning {
    pub(super) key: Result<Option<Key>, HeaderError>,
    pub(super) safety: Safety,
}

impl Settings {
    pub(super) fn new() -> Self {
        Self {
            honours_keys: true,
            key_lifetime: None,
            key: KeySource::Header(HeaderName::from_static(Key::HEADER)),
            safety: SafetySource::MethodAndPath(by_method),
            max_requests: 10,
        }
    }

    /// `None` if that depends on a body which has not come whole.
    pub(super) fn meaning(&self, head: &Parts, body: Option<&Bytes>) -> Option<Meaning> {
        let request = || body.map(|body| Request::from_parts(head.clone(), body.clone()));
        let key = match &self.key {
            KeySource::Header(name) => key_under(name, &head.headers),
            KeySource::Request(find) => {
                find(&request()?).map(Key::new).transpose().map_err(HeaderError::from)
            }
        };
        let safety = match self.safety {
            SafetySource::MethodAndPath(judge) => judge(&head.method, head.uri.path()),
            SafetySource::Request(judge) => judge(&request()?),
        };
        Some(Meaning { key, safety })
    }
}

/// RFC 9110, section 9.2.
fn by_method(method: &Method, _: &str) -> Safety {
    match (method.is_safe(), method.is_idempotent()) {
        (true, _) => Safety::Read,
        (_, true) => Safety::Repeatable,
        _ => Safety::Once,
    }
}

fn key_under(name: &HeaderName, headers: &HeaderMap) -> Result<Option<Key>, HeaderError> {
    let usual = |value: &HeaderValue| (HeaderName::from_static(Key::HEADER), value.clone());
    key_of(&headers.get_all(name).iter().map(usual).collect())
}

//! What an HTTP client must do to be driven.

use std::error::Error;
use std::io;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use http::response::Parts;
use http::{Extensions, HeaderMap, Method, StatusCode};
use redrive::{Effect, Outcome};

use super::{Limit, causes};
use crate::{BoxError, Fault};

/// A client's request type. `http::Request` is one.
pub trait Outgoing {
    /// Its method.
    fn method(&self) -> &Method;
    /// What tells its origin from others: its scheme, its host and its port. The port may be part
    /// of the host instead, where that is cheaper.
    fn origin(&self) -> (&str, &str, u16);
    /// Its path, without the query.
    fn path(&self) -> &str;
    /// Its whole URL.
    fn url(&self) -> String;
    /// Sends it elsewhere.
    ///
    /// # Errors
    /// If the client does not accept `url`.
    fn set_url(&mut self, url: &str) -> Result<(), BoxError>;
    /// Its headers.
    fn headers(&self) -> &HeaderMap;
    /// Its headers, to be changed.
    fn headers_mut(&mut self) -> &mut HeaderMap;
}

/// A client's response type.
pub trait Incoming {
    /// Its status.
    fn status(&self) -> StatusCode;
    /// Its headers.
    fn headers(&self) -> &HeaderMap;
    /// Its extensions.
    fn extensions_mut(&mut self) -> &mut Extensions;
    /// The length of its body, if that is known before it is read.
    fn length(&self) -> Option<u64>;
    /// Appends its body to `into`, until the body ends or `into` holds more than `most` bytes.
    fn read(
        &mut self,
        into: &mut Vec<u8>,
        most: usize,
        limit: &Limit,
    ) -> impl Future<Output = Result<(), BoxError>>;
    /// Drops what is left of its body.
    fn into_head(self) -> Parts;
}

/// Sends the requests of one call. It translates and decides nothing.
pub trait Transport {
    /// The client's request type.
    type Request: Outgoing;
    /// The client's response type.
    type Response: Incoming;
    /// What is opened anew for each attempt's body.
    type Body;

    /// Whether the body can be sent more than once.
    fn is_replayable(&self) -> bool;

    /// Opens one attempt's body. An error rejects the call.
    fn open(&self, original: &Self::Request) -> impl Future<Output = Result<Self::Body, BoxError>>;

    /// A copy of `original` for one attempt, with that body.
    fn copy(&self, original: &Self::Request, body: Self::Body) -> Self::Request;

    /// Keeps the client from adding credentials of its own to a request that a redirect has sent to
    /// another origin.
    fn withhold_credentials(&self, _request: &mut Self::Request) {}

    /// The body of `original`, if it is in memory. It is asked for only if a hook wants it.
    fn bytes(&self, original: &Self::Request) -> Option<Bytes>;

    /// Whether a request can be sent. If so, [`Transport::send`] follows within the same poll.
    fn poll_ready(&self, _cx: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    /// Sends a request and waits for the head of its response.
    fn send(
        &self,
        request: Self::Request,
        limit: &Limit,
    ) -> impl Future<Output = Result<Self::Response, Fault>>;

    /// When a long upload last advanced.
    fn progress(&self) -> Option<Instant>;
}

/// The outcome of an error that provably came before the request's first byte.
///
/// rustls reports a bad certificate, and a peer that speaks no TLS, as `InvalidData`. Later in a
/// request the same kind is only a corrupt record, so this must not be used there.
pub fn failed_to_connect(error: &(dyn Error + 'static)) -> Outcome {
    let refused_peer = causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|io| io.kind() == io::ErrorKind::InvalidData);
    if refused_peer {
        Outcome::permanent(Effect::NotApplied)
    } else {
        Outcome::transient(Effect::NotApplied)
    }
}

impl<B> Outgoing for http::Request<B> {
    fn method(&self) -> &Method {
        self.method()
    }

    fn origin(&self) -> (&str, &str, u16) {
        let authority = self.uri().authority().map_or("", |authority| authority.as_str());
        (self.uri().scheme_str().unwrap_or_default(), authority, 0)
    }

    fn path(&self) -> &str {
        self.uri().path()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn url(&self) -> String {
        self.uri().to_string()
    }

    fn set_url(&mut self, url: &str) -> Result<(), BoxError> {
        *self.uri_mut() = url.parse()?;
        Ok(())
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }
}

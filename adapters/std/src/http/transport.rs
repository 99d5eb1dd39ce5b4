//! What an HTTP client must do to be driven.

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use http_body::Body;

use super::fault::Fault;
use super::limit::Limit;
use crate::BoxError;

/// Sends the requests of one call, and holds their body. It translates and decides nothing.
pub trait Transport {
    /// A response's body. [`Reader`](crate::adapter::Reader) makes one of a blocking reader.
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Unpin;

    /// Sends a request with this head, and waits for the head of its response.
    fn send(
        &self,
        head: Parts,
        limit: &Limit,
    ) -> impl Future<Output = Result<Response<Self::Body>, Fault>>;

    /// The request's body, if it is in memory. It is asked for only if a hook wants it.
    fn bytes(&self) -> Option<Bytes>;

    /// The call is about to wait, and must hold nothing that others need, such as a permit.
    fn pause(&self) {}

    /// Tells a body that blocks how long its next read may take.
    fn bound(_body: &mut Self::Body, _limit: &Limit) {}
}

/// In a request's extensions: a redirect has sent it to another origin. Nothing may add a
/// credential to it, so it must pass no middleware.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Foreign {
    /// Whether a body goes along. It does not after a 301, 302 or 303.
    pub keeps_body: bool,
}

/// In a response's extensions: the path that it came from. A transport that may follow redirects by
/// itself adds it, so that a download is not resumed from another file.
#[derive(Clone)]
pub struct FinalPath(pub String);

impl std::fmt::Debug for FinalPath {
    // A path can hold a secret.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("FinalPath")
    }
}

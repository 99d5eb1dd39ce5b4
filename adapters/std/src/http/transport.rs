//! What an HTTP client must do to be driven.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Response;
use http_body::Body;

use super::fault::Fault;
use super::head::Head;
use super::limit::Limit;
use super::upload::Upload;
use crate::BoxError;

/// Sends the requests of one call, and holds their body. It translates and decides nothing.
pub trait Transport {
    /// A request's head, such as `http::request::Parts`.
    type Head: Head;
    /// A response's body. [`Reader`](crate::adapter::Reader) makes one of a blocking reader.
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Unpin;

    /// Sends a request with this head, and waits for the head of its response.
    fn send(
        &self,
        head: Self::Head,
        limit: &Limit,
    ) -> impl Future<Output = Result<Response<Self::Body>, Fault>>;

    /// The request's body, if it is in memory. It is asked for only if a hook wants it.
    fn bytes<'a>(&'a self, head: &'a Self::Head) -> Option<impl AsRef<[u8]>>;

    /// Whether the request's body can be sent again.
    fn is_replayable(&self) -> bool {
        true
    }

    /// What watches the request's body, if that is long or rebuilt.
    fn upload(&self) -> Option<&Arc<Upload>> {
        None
    }

    /// Whether a request can go to [another origin](redrive::Hop::OtherOrigin) with nothing added
    /// to it. If not, a redirect that leads there is returned instead of followed.
    fn crosses_origins(&self) -> bool {
        false
    }

    /// Whether the response of a call that gave up is an error. If not, it is returned.
    fn status_is_error(&self) -> bool {
        false
    }

    /// Waits for a permit to send. That time does not count against the attempt's timeout.
    fn poll_ready(&self, _cx: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    /// The call is about to wait, and must give back any permit.
    fn pause(&self) {}

    /// The path that a response came from, for a client that may follow redirects by itself.
    fn final_path(_body: &Self::Body) -> Option<&str> {
        None
    }

    /// Whether a response is known to have come from the URL that its request was sent to.
    fn is_from_own_url(_body: &Self::Body) -> bool {
        false
    }

    /// Tells a body that blocks how long its next read may take.
    fn bound(_body: &mut Self::Body, _limit: Limit) {}
}

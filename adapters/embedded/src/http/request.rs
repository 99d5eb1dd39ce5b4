//! A request, and what the caller says about its call.

use core::fmt;
use core::future::{Pending, Ready, ready};

use redrive::Headers;

use super::message::Message;
use super::method::Method;
use super::problem::Problem;
use super::url::Url;
use crate::attempt::Attempt;
use crate::options::Options;

type NoHook = fn(&Attempt<'_>) -> Ready<Result<(), ()>>;

/// An HTTP request for [`Retry::send`](crate::Retry::send).
///
/// `X` is the future that cancels it, and `H` is the hook before each attempt.
#[must_use]
pub struct Request<'a, X = Pending<()>, H = NoHook> {
    pub(super) message: Message<'a>,
    pub(super) options: Options<'a, Problem, X>,
    pub(super) hook: H,
}

impl<'a> Request<'a> {
    /// A request with no headers and no body, as in `Request::new("PUT", url)`.
    pub fn new(method: impl Into<Method<'a>>, url: &'a str) -> Self {
        let message = Message { method: method.into().0, url: Url(url), headers: &[], body: &[] };
        Self { message, options: Options::inferred(), hook: |_| ready(Ok(())) }
    }

    /// A GET.
    pub fn get(url: &'a str) -> Self {
        Self::new("GET", url)
    }

    /// A POST.
    pub fn post(url: &'a str, body: &'a [u8]) -> Self {
        Self::new("POST", url).body(body)
    }
}

impl<'a, X, H> Request<'a, X, H> {
    /// Sets the headers. `Content-Length`, `Transfer-Encoding` and `Connection` are left out,
    /// because the body and the driver decide them.
    pub fn headers(mut self, headers: &'a [(&'a str, &'a str)]) -> Self {
        self.message.headers = headers;
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: &'a [u8]) -> Self {
        self.message.body = body;
        self
    }

    /// Sets the call's [`Safety`](crate::Safety), or its [`Options`]. `Safety::Keyed` says that the server
    /// honours keys.
    pub fn options<N>(self, options: impl Into<Options<'a, Problem, N>>) -> Request<'a, N, H> {
        Request { message: self.message, options: options.into(), hook: self.hook }
    }

    /// Runs before each attempt connects, for example to store [`Attempt::checkpoint`]. If it
    /// fails, nothing is sent and the call ends as rejected. No timeout or cancellation cuts it.
    ///
    /// It gives `()`, or the attempt's own headers, such as a signature or a fresh token. They
    /// replace the request's headers of the same names. They cannot be `Host`, `Range`, a key or a
    /// precondition, which must be the same in every attempt.
    ///
    /// ```
    /// use redrive_embedded::http::Request;
    /// # async fn sign(body: &[u8]) -> Result<[u8; 64], ()> { Ok([b'a'; 64]) }
    ///
    /// let request = Request::post("http://hub.local/readings", b"21.5")
    ///     .before_attempt(async |attempt| sign(attempt.body()).await.map(|hex| [("x-signature", hex)]));
    /// ```
    pub fn before_attempt<N, A: Headers, E>(self, hook: N) -> Request<'a, X, N>
    where
        N: AsyncFnMut(&Attempt<'_>) -> Result<A, E>,
    {
        Request { message: self.message, options: self.options, hook }
    }
}

impl<X, H> fmt::Debug for Request<'_, X, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.message.method).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<X, H> defmt::Format for Request<'_, X, H> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Request {{ method: {=str}, .. }}", self.message.method);
    }
}

//! A request, and what the caller says about its call.

use core::fmt;
use core::future::{Pending, Ready, ready};

use reqwless::request::Method;

use super::message::Message;
use super::problem::Problem;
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
    /// A request with no headers and no body.
    pub fn new(method: Method, url: &'a str) -> Self {
        let message = Message { method, url, headers: &[], body: &[] };
        Self { message, options: Options::inferred(), hook: |_| ready(Ok(())) }
    }

    /// A GET.
    pub fn get(url: &'a str) -> Self {
        Self::new(Method::GET, url)
    }

    /// A POST.
    pub fn post(url: &'a str, body: &'a [u8]) -> Self {
        Self::new(Method::POST, url).body(body)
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
    pub fn before_attempt<N, E>(self, hook: N) -> Request<'a, X, N>
    where
        N: AsyncFnMut(&Attempt<'_>) -> Result<(), E>,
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
        defmt::write!(f, "Request {{ method: {=str}, .. }}", self.message.method.as_str());
    }
}

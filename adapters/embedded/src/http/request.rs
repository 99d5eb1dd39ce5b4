//! A request, checked once and written for each attempt.

use core::fmt;
use core::future::{Pending, Ready, ready};

use embedded_io_async::Write;
use redrive::{Headers, Key, KeyError, Policy, Safety};
use reqwless::request::{Method, RequestBuilder};

use super::Problem;
use crate::{Attempt, Options};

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

/// What goes on the wire.
pub(super) struct Message<'a> {
    pub(super) method: Method,
    pub(super) url: &'a str,
    headers: &'a [(&'a str, &'a str)],
    pub(super) body: &'a [u8],
}

impl<'a> Request<'a> {
    /// The most headers that a request may be given.
    pub const MAX_HEADERS: usize = 16;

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

    /// Sets the call's [`Safety`], or its [`Options`]. [`Safety::Keyed`] says that the server
    /// honours keys.
    pub fn options<N>(self, options: impl Into<Options<'a, Problem, N>>) -> Request<'a, N, H> {
        Request { message: self.message, options: options.into(), hook: self.hook }
    }

    /// Runs before each attempt connects, for example to store [`Attempt::snapshot`]. If it
    /// fails, nothing is sent and the call ends as rejected.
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

/// The parts of a URL that the request's head holds.
pub(super) struct Target<'a> {
    pub(super) is_https: bool,
    authority: &'a str,
    path: &'a str,
}

/// A request's headers, and the key from its options as one more.
struct WithKey<'a>(&'a [(&'a str, &'a str)], Option<&'a Key>);

impl Headers for WithKey<'_> {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.pairs().chain(self.1.map(|key| (Key::HEADER.as_bytes(), key.as_bytes())))
    }
}

impl<'a> Message<'a> {
    pub(super) fn header(&self, name: &str) -> Option<&'a str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, value)| value)
    }

    pub(super) fn safety(
        &self,
        policy: &Policy,
        stated: Option<Safety>,
        key: Option<&Key>,
    ) -> Result<Safety, KeyError> {
        let path = self.target().map_or("/", |target| target.path);
        Ok(policy.plan(self.method.as_str(), path, &WithKey(self.headers, key), stated)?.safety)
    }

    /// reqwless writes what it is given, so a line break in any of it would start a new header.
    pub(super) fn check(&self) -> Result<Target<'a>, Problem> {
        if self.headers.len() > Request::MAX_HEADERS {
            return Err(Problem::TooManyHeaders);
        }
        let in_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        let in_value = |byte: u8| byte == b'\t' || !byte.is_ascii_control();
        let invalid = self.headers.iter().position(|(name, value)| {
            name.is_empty() || !name.bytes().all(in_token) || !value.bytes().all(in_value)
        });
        match invalid {
            Some(index) => Err(Problem::InvalidHeader(index)),
            None => self.target().ok_or(Problem::InvalidUrl),
        }
    }

    fn target(&self) -> Option<Target<'a>> {
        let (scheme, rest) = self.url.split_once("://")?;
        let (authority, path) =
            rest.find('/').map_or(Some((rest, "/")), |at| rest.split_at_checked(at))?;
        let path = path.split('#').next()?;
        // reqwless would look these up as part of the host's name.
        let is_host =
            !authority.is_empty() && !authority.bytes().any(|byte| b"?#@".contains(&byte));
        let is_valid = is_host && self.url.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Target { is_https: scheme.eq_ignore_ascii_case("https"), authority, path })
    }

    pub(super) async fn write_head(
        &self,
        target: &Target<'_>,
        key: Option<&Key>,
        connection: &mut impl Write,
    ) -> Result<(), reqwless::Error> {
        const OWN: [&str; 5] =
            ["host", "connection", "content-length", "transfer-encoding", Key::HEADER];
        let mut digits = itoa::Buffer::new();
        let has_length = !self.body.is_empty()
            || matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        let mut headers = [("", ""); Request::MAX_HEADERS + 3];
        let count = (self.headers.iter().copied())
            .filter(|(name, _)| !OWN.iter().any(|own| own.eq_ignore_ascii_case(name)))
            .chain(key.map(|key| (Key::HEADER, key.as_str())))
            .chain(has_length.then(|| ("content-length", digits.format(self.body.len()))))
            .chain([("connection", "close")])
            .zip(&mut headers)
            .map(|(header, slot)| *slot = header)
            .count();
        let head = reqwless::request::Request::new(self.method, target.path)
            // reqwless would leave the port out.
            .host(self.header("host").unwrap_or(target.authority))
            .headers(headers.get(..count).unwrap_or_default())
            .build();
        head.write_header(connection).await
    }
}

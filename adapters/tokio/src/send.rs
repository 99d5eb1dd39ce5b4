//! A driver's HTTP calls, over any function from a request to a response.

use std::marker::PhantomData;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body as HttpBody;
use redrive_std::adapter::{Delivered, Fault, Limit, Tokens, Transport, send};
use redrive_std::{BoxError, Error, Freshness, Reading, Token};

use crate::boxed_body::Boxed;
use crate::response::frames;
use crate::timer::Tokio;
use crate::transport::{Sender, SenderTransport};
use crate::{Driver, ResponseBody};

impl Driver {
    /// Says that the transport sends each request once and follows no redirect, as hyper's client
    /// does. redrive then follows up to 10 redirects within an origin, and can prove that a write
    /// was never applied, so that one with no key is retried after a refused connection.
    ///
    /// Without this, a failure may be a later hop's, and every failed write's effect is unknown.
    pub fn direct(self) -> Self {
        self.direct_with_redirects(10)
    }

    /// As [`Driver::direct`], following at most this many redirects.
    pub fn direct_with_redirects(mut self, most: u32) -> Self {
        self.0.redirects = Some(most);
        self
    }

    /// Sets `Authorization` from `source` before each attempt, and asks it once for a refreshed
    /// token after a 401. If it fails, it is asked again for the next attempt.
    pub fn tokens<F>(mut self, source: impl Fn(Freshness) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, BoxError>> + Send + 'static,
    {
        self.0.tokens = Some(Tokens::new(source));
        self
    }

    /// Makes an HTTP call through `send`, and reads the whole response as part of each attempt.
    ///
    /// The request's extensions hold the settings of this call: see [`Options`](crate::Options).
    /// Its body is cloned for each attempt; use [`Body`](crate::Body) for a file or a stream.
    ///
    /// ```no_run
    /// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    /// use redrive_tokio::{Body, Driver};
    ///
    /// # async fn run() -> Result<(), redrive_tokio::BoxError> {
    /// let hyper = Client::builder(TokioExecutor::new()).build_http();
    /// let driver = Driver::default().direct();
    /// let request = http::Request::get("http://localhost:8080/status").body(Body::default())?;
    /// let response = driver.send(request, |request| hyper.request(request)).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub async fn send<B, R, E, F>(
        &self,
        request: Request<B>,
        send: impl FnMut(Request<B>) -> F,
    ) -> Result<Response<Bytes>, Error>
    where
        B: HttpBody + Clone + 'static,
        R: HttpBody<Error: Into<BoxError>>,
        E: Into<BoxError>,
        F: Future<Output = Result<Response<R>, E>>,
    {
        Ok(self.call(request, Function(send), Reading::Buffered).await?.into_buffered())
    }

    /// As [`Driver::send`], but the call ends at the head of a successful response. The body
    /// cannot keep `send`, so it is not resumed if it breaks; the tower layer's is.
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub async fn stream<B, R, E, F>(
        &self,
        request: Request<B>,
        send: impl FnMut(Request<B>) -> F,
    ) -> Result<Response<ResponseBody<R>>, Error>
    where
        B: HttpBody + Clone + 'static,
        R: HttpBody<Error: Into<BoxError>> + Send + 'static,
        E: Into<BoxError>,
        F: Future<Output = Result<Response<R>, E>>,
    {
        let response = self.call(request, Function(send), Reading::Streamed).await?.into_parts();
        Ok(response.map(|body| {
            ResponseBody::rejoin(body, |mut rest| {
                rest.stop_resuming();
                Box::pin(frames(rest, NoTransport(PhantomData)))
            })
        }))
    }

    async fn call<B: HttpBody + Clone + 'static, S: Sender<B>>(
        &self,
        request: Request<B>,
        sender: S,
        reading: Reading,
    ) -> Result<Delivered<Parts, Boxed<S::Body>>, Error> {
        let (mut head, body) = request.into_parts();
        let options = self.0.options(&mut head.extensions, None);
        send::<Tokio, _>(&self.0, head, options, reading, &SenderTransport::new(sender, body)).await
    }
}

/// Stands in for the function, which a body cannot keep.
struct NoTransport<R>(PhantomData<fn() -> R>);

impl<R: HttpBody<Error: Into<BoxError>>> Transport for NoTransport<R> {
    type Head = Parts;
    type Body = Boxed<R>;

    async fn send(&self, _: Parts, _: &Limit) -> Result<Response<Boxed<R>>, Fault> {
        Err(Fault::rejected("the call has ended"))
    }

    fn bytes<'a>(&'a self, _: &'a Parts) -> Option<impl AsRef<[u8]>> {
        None::<Bytes>
    }
}

struct Function<F>(F);

impl<B, R, E, Fut, F> Sender<B> for Function<F>
where
    R: HttpBody<Error: Into<BoxError>>,
    E: Into<BoxError>,
    Fut: Future<Output = Result<Response<R>, E>>,
    F: FnMut(Request<B>) -> Fut,
{
    type Body = R;
    type Error = E;
    type Future = Fut;

    const STATUS_IS_ERROR: bool = true;

    fn send(&mut self, request: Request<B>) -> Fut {
        self.0(request)
    }
}

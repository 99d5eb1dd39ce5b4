//! HTTP calls over any function or service from `http::Request` to `http::Response`.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use redrive_std::adapter::{
    Exchanged, Incoming, Limit, Setup, Timer, Tokens, Transport, Upload, exchange,
};
use redrive_std::{BoxError, Effect, Error, Fault, Freshness, Outcome, Reading, Token};

use crate::body::in_memory;
use crate::errors::classify;
use crate::response::Arrived;
use crate::timer::Tokio;
use crate::{Body, Driver, ResponseBody};

/// A long body of a type that cannot show its progress is allowed the time it takes at this rate.
const PRESUMED_BYTES_PER_MS: u64 = 32;

/// What a function and a tower service have in common.
pub(crate) trait Sender<B> {
    type Body: HttpBody<Error: Into<BoxError>>;
    type Error: Into<BoxError>;
    type Future: Future<Output = Result<Response<Self::Body>, Self::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>>;
    fn send(&mut self, request: Request<B>) -> Self::Future;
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

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn send(&mut self, request: Request<B>) -> Fut {
        self.0(request)
    }
}

struct Over<S, B> {
    /// Locked only within a poll. A hedged attempt's two copies share it.
    sender: Mutex<S>,
    length: Option<u64>,
    replayable: bool,
    upload: Option<Arc<Upload>>,
    body: std::marker::PhantomData<fn(B)>,
}

fn as_ours(body: &dyn Any) -> Option<&Body> {
    body.downcast_ref()
}

impl<S, B> Over<S, B> {
    fn sender(&self) -> MutexGuard<'_, S> {
        self.sender.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Sender<B>, B: HttpBody + Clone + 'static> Transport for Over<S, B> {
    type Request = Request<B>;
    type Response = Arrived<S::Body>;
    type Body = Option<Box<Body>>;

    fn is_replayable(&self) -> bool {
        self.replayable
    }

    async fn open(&self, original: &Request<B>) -> Result<Self::Body, BoxError> {
        match (as_ours(original.body()), &self.upload) {
            (Some(body), Some(upload)) => Ok(Some(Box::new(Box::pin(body.open(upload)).await?))),
            (None, _) if original.body().size_hint().exact() != self.length => {
                Err("the request body shares its bytes with its clones: use `Body`".into())
            }
            _ => Ok(None),
        }
    }

    fn copy(&self, original: &Request<B>, opened: Self::Body) -> Request<B> {
        let mut copy = original.clone();
        let body: &mut dyn Any = copy.body_mut();
        if let (Some(opened), Some(body)) = (opened, body.downcast_mut()) {
            *body = *opened;
        }
        copy
    }

    fn bytes(&self, original: &Request<B>) -> Option<Bytes> {
        match as_ours(original.body()) {
            Some(body) => body.bytes().cloned(),
            None => in_memory(original.body().clone()),
        }
    }

    fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        // tower's contract: a service whose `poll_ready` failed must not be used again.
        let broken = |error: S::Error| Fault::new(Outcome::permanent(Effect::NotApplied), error);
        self.sender().poll_ready(cx).map_err(broken)
    }

    fn send(
        &self,
        request: Request<B>,
        _: &Limit,
    ) -> impl Future<Output = Result<Self::Response, Fault>> {
        if let (Some(upload), Some(length), None) =
            (&self.upload, self.length, as_ours(request.body()))
        {
            upload
                .advanced(0, Tokio::now() + Duration::from_millis(length / PRESUMED_BYTES_PER_MS));
        }
        let sending = self.sender().send(request);
        async {
            sending
                .await
                .map(Arrived::new)
                .map_err(|error| Fault::recognize(error.into(), classify))
        }
    }

    fn progress(&self) -> Option<Instant> {
        Some(self.upload.as_ref()?.progress()?.min(Tokio::now()))
    }
}

pub(crate) async fn call<S: Sender<B>, B: HttpBody + Clone + 'static>(
    setup: &Setup,
    sender: S,
    request: &mut Request<B>,
    reading: Reading,
) -> Exchanged<Arrived<S::Body>> {
    let length = request.body().size_hint().exact();
    let (replayable, watched) = match as_ours(request.body()) {
        Some(body) => (body.is_replayable(), body.needs_watching()),
        // A clone of a body of unknown length may share a stream that is used up.
        None => (length.is_some(), length >= Some(Upload::LONG as u64)),
    };
    let (sender, upload) = (Mutex::new(sender), watched.then(Arc::default));
    let transport = Over { sender, length, replayable, upload, body: std::marker::PhantomData };
    let mut options = request.extensions().into();
    exchange::<Tokio, _>(setup, &transport, request, &mut options, reading).await
}

impl Driver {
    /// Says that the transport sends each request once and follows no redirect, as hyper's client
    /// does. redrive then follows up to 10 redirects of a read, and can prove that a write was
    /// never applied, so that one with no key is retried after a refused connection or a 429.
    ///
    /// Without this, a failure may be a later hop's, and every failed write's effect is unknown.
    pub fn direct(self) -> Self {
        self.direct_with_redirects(10)
    }

    /// As [`Driver::direct`], following at most this many redirects of a read.
    pub fn direct_with_redirects(mut self, most: u32) -> Self {
        self.0.redirects = Some(most);
        self
    }

    /// Sets `Authorization` from `source` before each attempt, and asks it once for a refreshed
    /// token after a 401. If it fails, the call ends as rejected.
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
    /// Its body is cloned for each attempt; use [`Body`] for a file or a stream.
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
        mut request: Request<B>,
        send: impl FnMut(Request<B>) -> F,
    ) -> Result<Response<Bytes>, Error>
    where
        B: HttpBody + Clone + 'static,
        R: HttpBody<Error: Into<BoxError>>,
        E: Into<BoxError>,
        F: Future<Output = Result<Response<R>, E>>,
    {
        request.extensions_mut().remove::<Reading>();
        let exchanged = call(&self.0, Function(send), &mut request, Reading::Buffered).await;
        let received = exchanged.into_success()?;
        Ok(Response::from_parts(received.response.into_head(), received.body.into()))
    }

    /// As [`Driver::send`], but the call ends at the head of a successful response. No timeout,
    /// limit or retry applies to its body.
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub async fn stream<B, R, E, F>(
        &self,
        mut request: Request<B>,
        send: impl FnMut(Request<B>) -> F,
    ) -> Result<Response<ResponseBody<R>>, Error>
    where
        B: HttpBody + Clone + 'static,
        R: HttpBody<Error: Into<BoxError>>,
        E: Into<BoxError>,
        F: Future<Output = Result<Response<R>, E>>,
    {
        let exchanged = call(&self.0, Function(send), &mut request, Reading::Streamed).await;
        exchanged.into_success().map(Arrived::rejoin)
    }
}

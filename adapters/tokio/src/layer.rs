//! Retries as a tower `Layer`.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use redrive_std::adapter::{Fault, First, Outline, Received, Rest, Setup};
use redrive_std::{BoxError, Reading};
use tower_layer::Layer;
use tower_service::Service;

use crate::piped::Piped;
use crate::timer::Tokio;
use crate::transport::{Over, Sender, arrived, is_short};
use crate::{Driver, ResponseBody};

/// Retries any service over `http::Request` whose body can be cloned. For other bodies, see
/// [`Body`](crate::Body).
///
/// A final response is `Ok`, whatever its status, with a [`Report`](crate::Report) in its
/// extensions. A call that ends with no usable response fails with an [`Error`](crate::Error) in a
/// box. Request extensions hold the settings of one call: see [`Options`](crate::Options).
///
/// ```no_run
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use redrive_tokio::{Body, Driver, RetryLayer};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # async fn run() -> Result<(), redrive_tokio::BoxError> {
/// let client = ServiceBuilder::new()
///     .layer(RetryLayer::new(Driver::default().direct()))
///     .service(Client::builder(TokioExecutor::new()).build_http());
/// let request = http::Request::get("http://localhost:8080/status").body(Body::default())?;
/// let response = client.oneshot(request).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RetryLayer(Arc<Setup>);

impl RetryLayer {
    /// Retries by `driver`, which may be just a [`Policy`](crate::Policy). The services that it
    /// makes share their budgets.
    pub fn new(driver: impl Into<Driver>) -> Self {
        Self(Arc::new(driver.into().into()))
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new(Driver::default())
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> RetryService<S> {
        RetryService { setup: Arc::clone(&self.0), inner }
    }
}

/// The service that a [`RetryLayer`] makes.
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    setup: Arc<Setup>,
    inner: S,
}

struct Inner<S>(S);

impl<S, B, R> Sender<B> for Inner<S>
where
    S: Service<Request<B>, Response = Response<R>, Error: Into<BoxError>> + Clone,
    R: Body<Error: Into<BoxError>>,
{
    type Body = R;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn send(&mut self, request: Request<B>) -> S::Future {
        self.0.call(request)
    }

    fn pause(&mut self) {
        self.0 = self.0.clone();
    }
}

impl<S, B, R> Service<Request<B>> for RetryService<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Body + Clone + Send + Sync + 'static,
    R: Body + Send + 'static,
    R::Error: Into<BoxError>,
{
    type Response = Response<ResponseBody<R>>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        // The call takes the service that is ready, and with it any permit that it holds.
        let clone = self.inner.clone();
        let (mut ready, setup) =
            (std::mem::replace(&mut self.inner, clone), Arc::clone(&self.setup));
        Box::pin(async move {
            let mut first = None;
            let length = request.body().size_hint().exact();
            let is_due = is_short(request.body()) && start(&mut first, &setup, &mut request);
            let head = match (&mut first, is_due) {
                (Some(first), true) => {
                    let head = first.head::<Tokio, _>(pin!(ready.call(request.clone()))).await;
                    match head {
                        Some(Ok(response)) => match at_once(first, response) {
                            Ok(response) => return Ok(response),
                            Err(received) => Some(Ok(*received)),
                        },
                        failed => failed.map(|failed| arrived(failed).map(Received::new)),
                    }
                }
                _ => None,
            };
            Box::pin(in_general(&setup, ready, (request, length), first, head)).await
        })
    }
}

#[inline]
fn start<'a, B>(first: &mut Option<First<'a>>, setup: &'a Setup, request: &mut Request<B>) -> bool {
    let (mut headers, uri) = (std::mem::take(request.headers_mut()), request.uri());
    let outline = Outline {
        method: request.method(),
        origin: (
            uri.scheme_str().unwrap_or_default(),
            uri.authority().map_or("", |at| at.as_str()),
        ),
        path: uri.path_and_query().map_or("/", |path| path.as_str()),
        headers: &mut headers,
        settings: request.extensions(),
    };
    let is_due = First::start::<Tokio>(first, setup, outline);
    *request.headers_mut() = headers;
    is_due
}

/// Ends the call, if this is a small success whose body has arrived with it.
#[inline]
fn at_once<R: Body<Error: Into<BoxError>>>(
    first: &mut First<'_>,
    response: Response<R>,
) -> Result<Response<ResponseBody<R>>, Box<Received<Piped<R>>>> {
    let (mut head, unread) = response.into_parts();
    let outcome = first.accepts(head.status, &head.headers, unread.size_hint().exact());
    let (mut unread, mut body, mut rest) = (Piped(Box::pin(unread)), Bytes::new(), Rest::Unread);
    if let Some(outcome) = outcome {
        match Pin::new(&mut unread).poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                Ok(data) => body = data,
                Err(frame) => rest = Rest::Ended(frame.into_trailers().ok().map(Box::new)),
            },
            Poll::Ready(Some(Err(error))) => rest = Rest::Broken(error),
            Poll::Ready(None) => rest = Rest::Ended(None),
            Poll::Pending => {}
        }
        if matches!(rest, Rest::Ended(None))
            || (matches!(rest, Rest::Unread) && unread.is_end_stream())
        {
            first.finish::<Tokio>(outcome, &mut head.extensions);
            return Ok(Response::from_parts(head, ResponseBody::whole(body)));
        }
    }
    Err(Box::new(Received { response: Response::from_parts(head, unread), body, rest }))
}

async fn in_general<S, B, R>(
    setup: &Setup,
    service: S,
    (request, length): (Request<B>, Option<u64>),
    first: Option<First<'_>>,
    head: Option<Result<Received<Piped<R>>, Fault>>,
) -> Result<Response<ResponseBody<R>>, BoxError>
where
    S: Service<Request<B>, Response = Response<R>, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
    B: Body + Clone + Send + Sync + 'static,
    R: Body<Error: Into<BoxError>> + Send + 'static,
{
    let (mut exchange, over) =
        Over::call(setup, Inner(service), request, length, Reading::BufferedIfSmall);
    let (received, streaming) = exchange.take_over::<Tokio, _>(&over, first, head).await?;
    let mut response = ResponseBody::rejoin(received, streaming);
    response.body_mut().resume_with(
        || over,
        |streaming, over, error| Box::pin(streaming.resume::<Tokio, _>(over, error)),
    );
    Ok(response)
}

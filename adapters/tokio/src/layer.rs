//! Retries as a tower `Layer`.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use redrive_std::adapter::{Setup, send};
use redrive_std::{BoxError, Reading};
use tower_layer::Layer;
use tower_service::Service;

use crate::response::frames;
use crate::timer::Tokio;
use crate::transport::{Sender, SenderTransport};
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

    const STATUS_IS_ERROR: bool = false;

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

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The call takes the service that is ready, and with it any permit that it holds.
        let clone = self.inner.clone();
        let (ready, setup) = (std::mem::replace(&mut self.inner, clone), Arc::clone(&self.setup));
        let (mut head, body) = request.into_parts();
        let (options, transport) =
            (setup.options(&mut head.extensions, None), SenderTransport::new(Inner(ready), body));
        Box::pin(async move {
            let delivered =
                send::<Tokio, _>(&setup, head, options, Reading::BufferedIfSmall, &transport)
                    .await?;
            Ok(delivered
                .into_parts()
                .map(|body| ResponseBody::rejoin(body, |rest| Box::pin(frames(rest, transport)))))
        })
    }
}

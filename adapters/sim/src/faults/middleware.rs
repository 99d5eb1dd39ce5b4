//! The server as the end of a reqwest-middleware stack.

use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Extensions;
use redrive_std::BoxError;
use reqwest::{Body, Client, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Middleware, Next};
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::FaultyServer;

/// Answers in place of the client, whose own settings therefore play no part. A request's timeout
/// does.
///
/// Failures are reqwest's own errors. A refused connection `is_connect`. One that broke
/// `is_timeout`, which is the only error of a request that may have been sent that reqwest can be
/// brought to make without a socket.
#[async_trait::async_trait]
impl Middleware for FaultyServer {
    async fn handle(
        &self,
        request: Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> Result<Response, Error> {
        let (url, limit) = (request.url().clone(), request.timeout().copied());
        let sending = self.send(http::Request::<Body>::try_from(request)?);
        let failed = match timeout(limit.unwrap_or(Duration::MAX), sending).await {
            Ok(Ok(response)) => {
                let (head, body) = response.into_parts();
                let response = http::Response::builder().status(head.status).url(url);
                let mut response = response.body(Body::wrap(body)).map_err(Error::middleware)?;
                *response.headers_mut() = head.headers;
                return Ok(response.into());
            }
            Ok(Err(error)) => match error.kind() {
                io::ErrorKind::ConnectionRefused => UNPLUGGED.get(NOWHERE),
                io::ErrorKind::ConnectionReset => UNPLUGGED.get(NOWHERE).timeout(Duration::ZERO),
                _ => return Err(Error::middleware(error)),
            },
            Err(_) => UNPLUGGED.get(NOWHERE).timeout(Duration::ZERO),
        };
        Err(failed.send().await.expect_err("it has no connector").with_url(url).into())
    }
}

const NOWHERE: &str = "http://unplugged.invalid/";

/// Retry code tells failures apart by reqwest's error, which only a client can make.
static UNPLUGGED: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder().no_proxy().connector_layer(tower_layer::layer_fn(Refuse));
    builder.build().expect("the test has built a client of its own")
});

/// Stands in for the connector, which it never calls.
#[derive(Clone)]
struct Refuse<S>(S);

impl<S: Service<R>, R> Service<R> for Refuse<S> {
    type Response = S::Response;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<S::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: R) -> Self::Future {
        Box::pin(async {
            // Long enough for a timeout of zero to come first.
            sleep(Duration::from_millis(2)).await;
            Err(io::Error::from(io::ErrorKind::ConnectionRefused).into())
        })
    }
}

//! The server as a tower `Service`, and a `Service` as its handler.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use redrive_std::BoxError;
use tower_service::Service;

use super::keys::error;
use super::{FaultyBody, FaultyServer};

impl<B> Service<Request<B>> for FaultyServer
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<FaultyBody>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        Box::pin(self.send(request))
    }
}

impl FaultyServer {
    /// As [`FaultyServer::handler`], with a service such as an axum `Router`. Its error is a 500.
    pub fn service<S, B>(&self, service: S)
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: Body<Data: Send> + Send,
    {
        self.handler(move |request| {
            let mut service = service.clone();
            let served = async move {
                poll_fn(|context| service.poll_ready(context)).await.ok()?;
                let (head, body) = service.call(request.map(Full::new)).await.ok()?.into_parts();
                Some(Response::from_parts(head, body.collect().await.ok()?.to_bytes()))
            };
            let failed = || error(StatusCode::INTERNAL_SERVER_ERROR, "service_failed", None);
            async move { served.await.unwrap_or_else(failed) }
        });
    }
}

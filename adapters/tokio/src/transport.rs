//! One call's requests, through a function or a service over `http::Request`.

use std::any::Any;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use http_body::Body as HttpBody;
use redrive_std::adapter::{Fault, Limit, Transport, Upload};
use redrive_std::{BoxError, Effect, Outcome};

use crate::body::{Body, in_memory};
use crate::boxed_body::Boxed;
use crate::errors::{RetryConnection, classify};

/// What a function and a tower service have in common.
pub(crate) trait Sender<B> {
    type Body: HttpBody<Error: Into<BoxError>>;
    type Future: Future<Output = Result<Response<Self::Body>, Self::Error>>;
    type Error: Into<BoxError>;

    const STATUS_IS_ERROR: bool;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn send(&mut self, request: Request<B>) -> Self::Future;

    /// Gives up whatever `poll_ready` has reserved.
    fn pause(&mut self) {}
}

pub(crate) struct SenderTransport<S, B> {
    /// Locked only within a poll. A hedged attempt's two copies share it.
    sender: Mutex<S>,
    body: B,
    /// The body's before any attempt, which may use up a source that its clones share.
    length: Option<u64>,
    upload: Option<Arc<Upload>>,
}

/// Whether a request's body is in memory, and too short for its progress to matter.
#[inline]
fn is_short(body: &(impl HttpBody + 'static)) -> bool {
    as_ours(body).is_none_or(|ours| ours.bytes().is_some())
        && body.size_hint().exact().is_some_and(|length| length < Upload::LONG as u64)
}

#[inline]
fn as_ours(body: &dyn Any) -> Option<&Body> {
    body.downcast_ref()
}

impl<S, B: HttpBody + Clone + 'static> SenderTransport<S, B> {
    #[inline]
    pub(crate) fn new(sender: S, body: B) -> Self {
        let (length, upload) = (body.size_hint().exact(), (!is_short(&body)).then(Arc::default));
        Self { sender: Mutex::new(sender), body, length, upload }
    }

    #[inline]
    fn sender(&self) -> MutexGuard<'_, S> {
        self.sender.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One attempt's body, where that is long or may change.
    async fn open(&self, upload: &Arc<Upload>) -> Result<B, BoxError> {
        let opened = match as_ours(&self.body) {
            Some(ours) => Some(ours.open(upload).await?),
            None => None,
        };
        let mut body = self.body.clone();
        if let (Some(opened), Some(ours)) = (opened, (&mut body as &mut dyn Any).downcast_mut()) {
            *ours = opened;
        }
        Ok(body)
    }
}

impl<S: Sender<B>, B: HttpBody + Clone + 'static> Transport for SenderTransport<S, B> {
    type Head = Parts;
    type Body = Boxed<S::Body>;

    async fn send(&self, head: Parts, limit: &Limit) -> Result<Response<Self::Body>, Fault> {
        if as_ours(&self.body).is_none() && self.body.size_hint().exact() != self.length {
            return Err(Fault::rejected(
                "the request body shares its bytes with its clones: use `Body`",
            ));
        }
        let body = match &self.upload {
            Some(upload) => Box::pin(self.open(upload)).await.map_err(Fault::rejected)?,
            None => self.body.clone(),
        };
        // A hedged attempt's other copy may have used the permit.
        poll_fn(|cx| self.poll_ready(cx)).await?;
        let mut request = Request::from_parts(head, body);
        let connection = (limit.attempt() > 1).then(|| RetryConnection::watch(&mut request));
        let sending = self.sender().send(request);
        let result = sending.await;
        if let Some(connection) = connection {
            connection.release();
        }
        let response = result.map_err(|error| Fault::recognize(error.into(), classify))?;
        Ok(response.map(|body| Boxed(Box::pin(body))))
    }

    fn is_replayable(&self) -> bool {
        // A clone of another type's body of unknown length may share a stream that is used up.
        as_ours(&self.body).map_or(self.length.is_some(), Body::is_replayable)
    }

    fn upload(&self) -> Option<&Arc<Upload>> {
        self.upload.as_ref()
    }

    fn status_is_error(&self) -> bool {
        S::STATUS_IS_ERROR
    }

    fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        // tower's contract: a service whose `poll_ready` failed must not be used again.
        let broken = |error| Fault::new(Outcome::permanent(Effect::NotApplied), error);
        self.sender().poll_ready(cx).map_err(broken)
    }

    fn pause(&self) {
        self.sender().pause();
    }

    fn bytes<'a>(&'a self, _: &'a Parts) -> Option<impl AsRef<[u8]>> {
        as_ours(&self.body)
            .map_or_else(|| in_memory(self.body.clone()), |body| body.bytes().cloned())
    }
}

//! One call's requests, through a function or a service over `http::Request`.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body as HttpBody;
use redrive_std::adapter::{Exchange, Fault, Limit, Setup, Transport, Upload};
use redrive_std::{BoxError, Effect, Outcome, Reading};

use crate::body::{Body, in_memory};
use crate::errors::{Suspect, classify};
use crate::piped::Piped;
use crate::timer::Tokio;

/// What a function and a tower service have in common.
pub(crate) trait Sender<B> {
    type Body: HttpBody<Error: Into<BoxError>>;
    type Future: Future<Output = Result<Response<Self::Body>, Self::Error>>;
    type Error: Into<BoxError>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn send(&mut self, request: Request<B>) -> Self::Future;

    /// Gives up whatever `poll_ready` has reserved.
    fn pause(&mut self) {}
}

pub(crate) struct Over<S, B> {
    /// Locked only within a poll. A hedged attempt's two copies share it.
    sender: Mutex<S>,
    body: B,
    length: Option<u64>,
    upload: Option<Arc<Upload>>,
}

/// A request's result in a transport's terms.
pub(crate) fn arrived<R>(
    result: Result<Response<R>, impl Into<BoxError>>,
) -> Result<Response<Piped<R>>, Fault> {
    let response = result.map_err(|error| Fault::recognize(error.into(), classify))?;
    Ok(response.map(|body| Piped(Box::pin(body))))
}

/// Whether a request's body is in memory, and too short for its progress to matter.
#[inline]
pub(crate) fn is_short(body: &(impl HttpBody + 'static)) -> bool {
    as_ours(body).is_none_or(|ours| ours.bytes().is_some())
        && body.size_hint().exact().is_some_and(|length| length < Upload::LONG as u64)
}

#[inline]
fn as_ours(body: &dyn Any) -> Option<&Body> {
    body.downcast_ref()
}

impl<S, B: HttpBody + Clone + 'static> Over<S, B> {
    /// The call that sends `request` through `sender`, and its transport. `length` is the
    /// body's before any attempt, which may have used up a source that its clones share.
    #[inline]
    pub(crate) fn call(
        setup: &Setup,
        sender: S,
        request: Request<B>,
        length: Option<u64>,
        reading: Reading,
    ) -> (Exchange<'_>, Self) {
        let (head, body) = request.into_parts();
        // A clone of another type's body of unknown length may share a stream that is used up.
        let replayable = as_ours(&body).map_or(length.is_some(), Body::is_replayable);
        let watched = !is_short(&body);
        let (mut exchange, upload) =
            (Exchange::new(setup, head, None, reading), watched.then(Arc::default));
        exchange.body(replayable, upload.clone());
        (exchange, Self { sender: Mutex::new(sender), body, length, upload })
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

impl<S: Sender<B>, B: HttpBody + Clone + 'static> Transport for Over<S, B> {
    type Body = Piped<S::Body>;

    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    fn send(
        &self,
        head: Parts,
        limit: &Limit,
    ) -> impl Future<Output = Result<Response<Self::Body>, Fault>> {
        async move {
            if as_ours(&self.body).is_none() && self.body.size_hint().exact() != self.length {
                return Err(Fault::rejected(
                    "the request body shares its bytes with its clones: use `Body`",
                ));
            }
            let body = match &self.upload {
                Some(upload) => Box::pin(self.open(upload)).await.map_err(Fault::rejected)?,
                None => self.body.clone(),
            };
            let mut request = Some(Request::from_parts(head, body));
            let suspect = request.as_mut().filter(|_| limit.attempt() > 1).map(Suspect::watch);
            // tower's contract: a service whose `poll_ready` failed must not be used again.
            let broken =
                |error: S::Error| Fault::new(Outcome::permanent(Effect::NotApplied), error);
            let sending = limit.queue::<Tokio, _>(|cx| {
                let mut sender = self.sender();
                sender
                    .poll_ready(cx)
                    .map_err(broken)
                    .map_ok(|()| sender.send(request.take().expect("it is sent once")))
            });
            let sending = sending.await?;
            let result = sending.await;
            suspect.into_iter().for_each(Suspect::acquit);
            arrived(result)
        }
    }

    fn pause(&self) {
        self.sender().pause();
    }

    fn bytes(&self) -> Option<Bytes> {
        as_ours(&self.body)
            .map_or_else(|| in_memory(self.body.clone()), |body| body.bytes().cloned())
    }
}

//! One call's requests, through a function or a service over `http::Request`.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use redrive_std::adapter::{Exchanged, Limit, Setup, Timer, Transport, Upload, exchange};
use redrive_std::{BoxError, Effect, Fault, Outcome, Reading};

use crate::Body;
use crate::body::in_memory;
use crate::errors::classify;
use crate::response::Arrived;
use crate::timer::Tokio;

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

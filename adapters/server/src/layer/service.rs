//! One request's way through the layer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use http_body::Body as HttpBody;
use tower_service::Service;

use super::answer::{error, refuse, replay, untaken};
use super::body::{Body, BoxError, Unread};
use super::{IdempotencyLayer, Keyless, NotApplied, Settings};
use crate::Run;
use crate::ledger::{Claim, Slot, Stored, Ticket, Verdict, key_of};

/// The service that [`IdempotencyLayer`] makes.
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    pub(super) inner: S,
    pub(super) layer: IdempotencyLayer,
}

/// A request extension: the slots that the layers further out have reserved for it.
#[derive(Clone, Default)]
struct Reserved(Vec<Slot>);

impl<S, In, Out> Service<Request<In>> for Idempotency<S>
where
    S: Service<Request<Body>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    In: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.map(Body::streamed).into_parts();
        match self.layer.0.slot(&head) {
            Ok(None) => {
                let response = self.inner.call(Request::from_parts(head, body));
                Box::pin(response.map_ok(|response| response.map(Body::streamed)))
            }
            Ok(Some(slot)) => {
                // It is this instance that was polled ready, and not its clone.
                let clone = self.inner.clone();
                let ready = std::mem::replace(&mut self.inner, clone);
                Box::pin(serve(self.layer.0.clone(), ready, slot, head, body))
            }
            Err(refusal) => Box::pin(std::future::ready(Ok(*refusal))),
        }
    }
}

impl Settings {
    /// The request's slot, or none if it passes through.
    fn slot(&self, head: &Parts) -> Result<Option<Slot>, Box<Response<Body>>> {
        if head.method.is_safe() {
            return Ok(None);
        }
        let key = match key_of(&head.headers) {
            Ok(Some(key)) => key,
            Ok(None) if self.keyless == Keyless::Pass => return Ok(None),
            Ok(None) => {
                let why = "this request needs an Idempotency-Key header";
                return Err(error(StatusCode::BAD_REQUEST, "idempotency_key_missing", &why).into());
            }
            Err(why) => {
                return Err(error(StatusCode::BAD_REQUEST, "idempotency_key_invalid", &why).into());
            }
        };
        match (self.scope)(head) {
            Some(scope) if !scope.is_empty() => {
                // A second reservation would meet the first, and its 409 would be stored.
                let outer = head.extensions.get::<Reserved>().map_or(&[][..], |outer| &outer.0);
                Ok(Some(Slot::request(&scope, &key)).filter(|slot| !outer.contains(slot)))
            }
            _ => {
                let why = "a request with an Idempotency-Key needs an authenticated account";
                Err(error(StatusCode::UNAUTHORIZED, "unauthorized", &why).into())
            }
        }
    }

    /// Reads the handler's response, and says what it means for the key.
    async fn judge(&self, response: Response<Body>, ticket: Ticket) -> (Verdict, Response<Body>) {
        let (head, mut body) = response.into_parts();
        let status = head.status;
        // A client follows a 401 or 403 with new credentials and the same key.
        let turned_away = matches!(status.as_u16(), 401 | 403 | 429);
        if turned_away || head.extensions.get::<NotApplied>().is_some() {
            return (Verdict::NotApplied, Response::from_parts(head, body));
        }
        let out_of_time = async { tokio::time::sleep(self.response_timeout).await };
        let answer = match body.read(self.ledger.max_response(), out_of_time).await {
            Ok(()) => Some(Stored {
                status,
                headers: head.headers.clone(),
                body: body.data.clone(),
                trailers: body.trailers.clone(),
            }),
            Err(Unread::TooLarge | Unread::TooSlow) => None,
            // The stream may be the work itself, so its head proves nothing.
            Err(Unread::Broken(_)) => {
                let refusal = refuse(self.ledger.interrupted(ticket), self.style);
                return (Verdict::Unknown(None), refusal);
            }
        };
        // A timeout inside this layer answers 408 or 499 after the work began.
        let verdict = if status.as_u16() >= 500 || matches!(status.as_u16(), 408 | 499) {
            Verdict::Unknown(answer)
        } else {
            answer.map_or(Verdict::NotStored(status), Verdict::Answered)
        };
        (verdict, Response::from_parts(head, body))
    }
}

async fn serve<S, Out>(
    settings: Arc<Settings>,
    mut inner: S,
    slot: Slot,
    mut head: Parts,
    body: Body,
) -> Result<Response<Body>, S::Error>
where
    S: Service<Request<Body>, Response = Response<Out>> + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let limit = settings.spool.max_request;
    let upload = match settings.spool.take(body).await {
        Ok(upload) => Arc::new(upload),
        Err(why) => return Ok(untaken(why, limit)),
    };
    let asked = settings.reader.asked(&head, upload.clone());
    let fingerprint = match asked.clone().fingerprint().await {
        Ok(fingerprint) => fingerprint,
        Err(error) => return Ok(untaken(error.into(), limit)),
    };
    let judge = settings.clone();
    let work = move |claim: Claim| async move {
        head.extensions.insert(claim.ticket);
        #[cfg(feature = "postgres")]
        head.extensions.insert(judge.ledger.commit(slot, claim));
        head.extensions.get_or_insert_default::<Reserved>().0.push(slot);
        let response = match inner.call(Request::from_parts(head, upload.into_body())).await {
            Ok(response) => response.map(Body::streamed),
            Err(error) => return (Verdict::Unknown(None), Err(error)),
        };
        let (verdict, response) = judge.judge(response, claim.ticket).await;
        (verdict, Ok(response))
    };
    match settings.ledger.run_either(slot, fingerprint, asked.literal(), work).await {
        Ok(Run::First(response)) => response,
        Ok(Run::Replayed(answer)) => Ok(replay(answer)),
        Err(refusal) => Ok(refuse(refusal, settings.style)),
    }
}

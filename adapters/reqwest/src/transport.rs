//! One call's requests, between the `http` crate's types and reqwest's.

use std::mem::{swap, take};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::request::Parts;
use http::{Extensions, Method, Uri};
use redrive_std::adapter::{
    Exchange, Fault, First, Foreign, Limit, Outline, Received, Rest, Setup, Transport,
};
use redrive_std::{Error, Reading, Safety};
use redrive_tokio::ResponseBody;
use redrive_tokio::adapter::{Piped, Tokio, in_memory};
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use url::Position;

use crate::leg::{Leg, arrived, send_foreign};
use crate::payload::{Payload, is_short};

/// Starts `request` on the short path, if it can take that. If it may go out now, this gives the
/// copy to send, and what [`Leg::send`] is told of it.
#[inline]
pub(crate) fn start<'a>(
    first: &mut Option<First<'a>>,
    setup: &'a Setup,
    request: &mut Request,
    settings: &Extensions,
) -> Option<(Request, Option<u32>)> {
    (request.timeout().is_none() && request.body().is_none_or(is_short)).then_some(())?;
    let (mut headers, url) = (take(request.headers_mut()), request.url());
    let (origin, path) =
        ((url.scheme(), url.authority()), &url[Position::BeforePath..Position::AfterQuery]);
    let outline =
        Outline { method: request.method(), origin, path, headers: &mut headers, settings };
    let is_due = First::start::<Tokio>(first, setup, outline);
    *request.headers_mut() = headers;
    is_due.then_some(())?;
    Some((copy(request), read(request.method(), first.as_ref()?.safety(), 1)))
}

/// What came of the short path's request, and what was read of its body.
pub(crate) type Begun = Result<Box<(Response, Bytes, Rest)>, Fault>;

/// Ends the call, if `response` is a small success whose body has arrived with it.
#[inline]
pub(crate) fn at_once(first: &mut First<'_>, mut response: Response) -> Result<Response, Begun> {
    let unread = |response, body, rest| Err(Ok(Box::new((response, body, rest))));
    let length = response.content_length();
    let Some(outcome) = first.accepts(response.status(), response.headers(), length) else {
        return unread(response, Bytes::new(), Rest::Unread);
    };
    if length != Some(0) {
        let polled = pin!(response.chunk()).poll(&mut Context::from_waker(Waker::noop()));
        response = match polled {
            Poll::Ready(Ok(Some(body))) if Some(body.len() as u64) == length => {
                with_body(response, body)
            }
            Poll::Ready(Ok(part)) => {
                return unread(response, part.unwrap_or_default(), Rest::Unread);
            }
            Poll::Ready(Err(error)) => {
                return unread(response, Bytes::new(), Rest::Broken(error.without_url().into()));
            }
            Poll::Pending => return unread(response, Bytes::new(), Rest::Unread),
        };
    }
    first.finish::<Tokio>(outcome, response.extensions_mut());
    Ok(response)
}

#[inline]
fn with_body(mut response: Response, body: Bytes) -> Response {
    let mut builder =
        http::Response::builder().status(response.status()).version(response.version());
    builder.headers_mut().into_iter().for_each(|theirs| swap(theirs, response.headers_mut()));
    builder.extensions_mut().into_iter().for_each(|theirs| swap(theirs, response.extensions_mut()));
    builder.url(response.url().clone()).body(body).expect("its parts are a response's").into()
}

/// Makes a call that the short path did not take, or did not end, by `leg`. `owned` gives a leg
/// that a download can keep, to resume by.
pub(crate) async fn in_general<L: Leg, O: Leg + Send + 'static>(
    (setup, mut request, settings): (&Setup, Request, &Extensions),
    (leg, owned): (L, impl FnOnce(L) -> Option<O>),
    (first, begun): (Option<First<'_>>, Option<Begun>),
) -> Result<Response, Error> {
    let begun = begun.map(|begun| {
        begun.map(|received| {
            let (response, body, rest) = *received;
            Received { response: arrived(response), body, rest }
        })
    });
    let uri = Uri::try_from(request.url().as_str()).map_err(Error::rejected)?;
    let (mut head, ()) = http::Request::new(()).into_parts();
    (head.method, head.uri, head.headers) =
        (request.method().clone(), uri.clone(), take(request.headers_mut()));
    let payload = Payload::take(&mut request, settings.get().cloned());
    let mut exchange = Exchange::new(setup, head, Some(settings), Reading::BufferedIfSmall);
    exchange.body(payload.is_replayable(), payload.upload());
    request.timeout().into_iter().for_each(|&timeout| exchange.transport_timeout(timeout));
    if leg.bare().is_some() {
        exchange.crosses_origins();
    }
    let over = Over { shell: Shell { request, uri, payload }, leg };
    let (Received { response, body, rest }, streaming) =
        exchange.take_over::<Tokio, _>(&over, first, begun).await?;
    if let Rest::Ended(None) = rest {
        return Ok(response.map(|_| body).into());
    }
    let response = response.map(|body| Piped(Box::pin(body)));
    let mut response = ResponseBody::rejoin(Received { response, body, rest }, streaming);
    let Over { shell, leg } = over;
    if let Some(leg) = owned(leg) {
        let over = || Over { shell, leg };
        response.body_mut().resume_with(over, |streaming, over, error| {
            Box::pin(async {
                Ok(Piped(Box::pin(streaming.resume::<Tokio, _>(over, error).await?)))
            })
        });
    }
    Ok(response.map(Body::wrap).into())
}

/// The attempt's number, if reqwest may follow its request to another origin.
#[inline]
fn read(method: &Method, safety: Safety, attempt: u32) -> Option<u32> {
    redrive::redirect::is_followed(safety, method.as_str(), 302, false).then_some(attempt)
}

#[inline]
fn copy(request: &Request) -> Request {
    request.try_clone().expect("it has no stream")
}

/// A request without its headers, which the exchange has.
struct Shell {
    request: Request,
    uri: Uri,
    payload: Payload,
}

struct Over<L> {
    shell: Shell,
    leg: L,
}

impl<L: Leg> Transport for Over<L> {
    type Body = Body;

    async fn send(&self, head: Parts, limit: &Limit) -> Result<http::Response<Body>, Fault> {
        let (leg, mut request) = (&self.leg, copy(&self.shell.request));
        *request.headers_mut() = head.headers;
        if head.uri != self.shell.uri {
            *request.url_mut() = head.uri.to_string().parse().map_err(Fault::rejected)?;
        }
        let foreign = head.extensions.get::<Foreign>();
        if foreign.is_some_and(|hop| !hop.keeps_body) {
            *request.body_mut() = None;
        } else if !matches!(self.shell.payload, Payload::Inline) {
            Box::pin(self.shell.payload.open(&mut request)).await.map_err(Fault::rejected)?;
        }
        if let Some(bare) = leg.bare().filter(|_| foreign.is_some()) {
            return Box::pin(send_foreign(bare, request)).await;
        }
        let read = read(&head.method, limit.safety(), limit.attempt());
        leg.send(request, read).await.map(arrived)
    }

    fn bytes(&self) -> Option<Bytes> {
        match &self.shell.payload {
            Payload::Inline => {
                copy(&self.shell.request).body_mut().take().map_or(Some(Bytes::new()), in_memory)
            }
            Payload::Watched(body, _) => body.bytes().cloned(),
            Payload::Rebuilt(..) => None,
        }
    }
}

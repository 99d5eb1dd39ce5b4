//! One call's requests through `fetch`.

use std::cell::RefCell;
use std::convert::Infallible;
use std::mem::take;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Extensions, Uri};
use http_body::Frame;
use redrive_std::adapter::{Exchange, Fault, Limit, Setup, Transport};
use redrive_std::{Download, Effect, Error, Outcome, Reading, Report};
use redrive_tokio::adapter::Tokio;
use reqwest::{Request, Response};

/// Makes a call whose requests go through `send`.
pub(super) async fn call(
    setup: &Setup,
    mut request: Request,
    settings: &Extensions,
    send: impl AsyncFn(Request) -> Result<Response, Fault>,
) -> Result<(Response, Report), Error> {
    if settings.get::<Download>().is_some() {
        return Err(Error::rejected("a download cannot be resumed through `fetch`"));
    }
    let mut setup = setup.clone();
    setup.redirects = None;
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.uri = Uri::try_from(request.url().as_str()).map_err(Error::rejected)?;
    (head.method, head.headers) = (request.method().clone(), take(request.headers_mut()));
    let uri = head.uri.clone();
    let mut exchange = Exchange::new(&setup, head, Some(settings), Reading::Streamed);
    exchange.body(request.try_clone().is_some(), None);
    if let Some(&timeout) = request.timeout() {
        exchange.transport_timeout(timeout);
    }
    let over = Over { request: RefCell::new(Some(request)), uri, send };
    let (mut head, Unread(response)) =
        exchange.run::<Tokio, _>(&over).await?.0.response.into_parts();
    Ok((response, head.extensions.remove().expect("a final response has a report")))
}

/// reqwest puts the URL, query and all, in its errors' messages, so that is taken out.
pub(super) fn fault(error: reqwest::Error) -> Fault {
    // Here a builder's error always comes before `fetch` is called.
    let outcome = if error.is_builder() {
        Outcome::permanent(Effect::NotApplied)
    } else {
        Outcome::UNCLASSIFIED
    };
    Fault::new(outcome, error.without_url())
}

struct Over<S> {
    /// Without its headers. A form cannot be cloned, so its one attempt takes it.
    request: RefCell<Option<Request>>,
    uri: Uri,
    send: S,
}

/// A response in the place of its own body, which looks empty to the rules.
struct Unread(Response);

impl http_body::Body for Unread {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(None)
    }
}

impl<S: AsyncFn(Request) -> Result<Response, Fault>> Transport for Over<S> {
    type Body = Unread;

    async fn send(&self, head: Parts, _: &Limit) -> Result<http::Response<Unread>, Fault> {
        let copy = self.request.borrow().as_ref().and_then(Request::try_clone);
        let request = copy.or_else(|| self.request.take());
        let mut request = request.ok_or_else(|| Fault::rejected("the form was already sent"))?;
        *request.headers_mut() = head.headers;
        if head.uri != self.uri {
            *request.url_mut() = head.uri.to_string().parse().map_err(Fault::rejected)?;
        }
        let theirs = (self.send)(request).await?;
        let (status, headers) = (theirs.status(), theirs.headers().clone());
        let mut response = http::Response::new(Unread(theirs));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn bytes(&self) -> Option<Bytes> {
        match self.request.borrow().as_ref()?.body() {
            Some(body) => body.as_bytes().map(Bytes::copy_from_slice),
            None => Some(Bytes::new()),
        }
    }
}

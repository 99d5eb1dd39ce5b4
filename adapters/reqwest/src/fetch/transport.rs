//! One call's requests through `fetch`.

use std::cell::RefCell;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Extensions;
use http_body::Frame;
use redrive_std::adapter::{Fault, Limit, Setup, Transport, send};
use redrive_std::{Download, Effect, Error, Outcome, Reading, Report};
use redrive_tokio::adapter::Tokio;
use reqwest::{Request, Response, Url};

use crate::head::Original;

/// Makes a call whose requests go through `fetch`.
pub(super) async fn call(
    setup: &Setup,
    mut request: Request,
    settings: &Extensions,
    fetch: impl AsyncFn(Request) -> Result<Response, Fault>,
) -> Result<(Response, Report), Error> {
    if settings.get::<Download>().is_some() {
        return Err(Error::rejected("a download cannot be resumed through `fetch`"));
    }
    let mut setup = setup.clone();
    setup.redirects = None;
    let options = setup.options(&mut settings.clone(), request.timeout().copied());
    let form = request.try_clone().is_none().then(|| RefCell::new(request.body_mut().take()));
    let transport = FetchTransport { form, fetch };
    let mut delivered =
        send::<Tokio, _>(&setup, Original(request), options, Reading::Streamed, &transport).await?;
    let response = delivered.body_mut().0.take().expect("it is taken once");
    Ok((
        response,
        delivered.into_buffered().extensions_mut().remove().expect("a final response has a report"),
    ))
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

struct FetchTransport<S> {
    /// A form cannot be cloned, so its one attempt takes it.
    form: Option<RefCell<Option<reqwest::Body>>>,
    fetch: S,
}

/// A response in the place of its own body, which looks empty to the rules, and where its request
/// was sent.
struct Unread(Option<Response>, Url);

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

impl<S: AsyncFn(Request) -> Result<Response, Fault>> Transport for FetchTransport<S> {
    type Head = Original;
    type Body = Unread;

    async fn send(
        &self,
        Original(mut request): Original,
        _: &Limit,
    ) -> Result<http::Response<Unread>, Fault> {
        if let Some(form) = &self.form {
            *request.body_mut() =
                Some(form.take().ok_or_else(|| Fault::rejected("the form was already sent"))?);
        }
        let sent_to = request.url().clone();
        let theirs = (self.fetch)(request).await?;
        let (status, headers) = (theirs.status(), theirs.headers().clone());
        let mut response = http::Response::new(Unread(Some(theirs), sent_to));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn bytes<'a>(&'a self, head: &'a Original) -> Option<impl AsRef<[u8]>> {
        head.bytes().filter(|_| self.form.is_none())
    }

    fn is_from_own_url(Unread(response, sent_to): &Unread) -> bool {
        response.as_ref().is_some_and(|response| response.url() == sent_to)
    }

    fn is_replayable(&self) -> bool {
        self.form.is_none()
    }
}

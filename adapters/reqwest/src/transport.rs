//! One call's requests, between the `http` crate's types and reqwest's.

use std::mem::{swap, take};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use http::request::Parts;
use http::{Extensions, Method, Uri};
use redrive_std::adapter::{
    Exchange, Fault, Foreign, Limit, Received, Rest, Setup, Streaming, Transport,
};
use redrive_std::{Effect, Error, Outcome, Reading, Safety};
use redrive_tokio::ResponseBody;
use redrive_tokio::adapter::{Piped, Tokio, classify, in_memory};
use reqwest::{Body, Request, Response, ResponseBuilderExt};

use crate::payload::Payload;
use crate::redirect::{self, Authorized};

/// The way from here to the server.
pub(crate) trait Leg: Sync {
    /// `read` is as in [`redirect::send`].
    fn send(
        &self,
        request: Request,
        read: Option<u32>,
    ) -> impl Future<Output = Result<Response, Fault>> + Send;

    /// The client with no middleware, if it is known.
    fn bare(&self) -> Option<&reqwest::Client>;
}

impl Leg for reqwest::Client {
    async fn send(&self, request: Request, read: Option<u32>) -> Result<Response, Fault> {
        redirect::send(request, read, |request| self.execute(request)).await.map_err(fault)
    }

    fn bare(&self) -> Option<&reqwest::Client> {
        Some(self)
    }
}

/// reqwest puts the URL, query and all, in its errors' messages, so that is taken out.
pub(crate) fn fault(error: reqwest::Error) -> Fault {
    // reqwest reports a `Location` that it cannot parse as a builder's error too, after the request
    // has had its answer. Only a scheme that it refuses proves that nothing was sent.
    let outcome = match (error.is_builder(), error.url()) {
        (true, Some(url)) if !matches!(url.scheme(), "http" | "https") => {
            Outcome::permanent(Effect::NotApplied)
        }
        (true, _) => Outcome::permanent(Effect::Unknown),
        _ if error.is_redirect() => Outcome::permanent(Effect::Unknown),
        _ => classify(&error),
    };
    Fault::new(outcome, error.without_url())
}

/// A request without its headers, which the exchange has.
pub(crate) struct Shell {
    request: Request,
    uri: Uri,
    payload: Payload,
    authorized: AtomicBool,
}

impl Shell {
    #[inline]
    pub(crate) fn new<'a>(
        setup: &'a Setup,
        mut request: Request,
        settings: &Extensions,
    ) -> Result<(Exchange<'a>, Self), Error> {
        let uri = Uri::try_from(request.url().as_str()).map_err(Error::rejected)?;
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.uri, head.headers) =
            (request.method().clone(), uri.clone(), take(request.headers_mut()));
        let payload = Payload::take(&mut request, settings.get().cloned());
        let mut exchange = Exchange::new(setup, head, Some(settings), Reading::BufferedIfSmall);
        exchange.body(payload.is_replayable(), payload.upload());
        if let Some(&timeout) = request.timeout() {
            exchange.transport_timeout(timeout);
        }
        Ok((exchange, Self { request, uri, payload, authorized: false.into() }))
    }
}

pub(crate) struct Over<L> {
    shell: Shell,
    leg: L,
}

impl<L: Leg> Over<L> {
    #[inline]
    pub(crate) fn new(exchange: &mut Exchange<'_>, shell: Shell, leg: L) -> Self {
        if leg.bare().is_some() {
            exchange.crosses_origins();
        }
        Self { shell, leg }
    }

    /// The response as reqwest's own. `owned` gives a leg that a download can keep, to resume by.
    #[inline]
    pub(crate) fn respond<O: Leg + Send + 'static>(
        self,
        (received, streaming): (Received<Piped<Body>>, Option<Box<Streaming>>),
        owned: impl FnOnce(L) -> Option<O>,
    ) -> Response {
        if let Rest::Ended(None) = received.rest {
            return received.response.map(|_| received.body).into();
        }
        let mut response = ResponseBody::rejoin(received, streaming);
        let Self { shell, leg } = self;
        if let Some(leg) = owned(leg) {
            let over = || Over { shell, leg };
            response.body_mut().resume_with(over, |streaming, over, error| {
                Box::pin(streaming.resume::<Tokio, _>(over, error))
            });
        }
        response.map(Body::wrap).into()
    }
}

impl<L: Leg> Transport for Over<L> {
    type Body = Piped<Body>;

    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    fn send(
        &self,
        head: Parts,
        limit: &Limit,
    ) -> impl Future<Output = Result<http::Response<Self::Body>, Fault>> {
        async move {
            let mut request = self.shell.request.try_clone().expect("a stream was taken out of it");
            *request.headers_mut() = head.headers;
            if head.uri != self.shell.uri {
                *request.url_mut() = head.uri.to_string().parse().map_err(Fault::rejected)?;
            }
            if !matches!(self.shell.payload, Payload::Inline) {
                Box::pin(self.shell.payload.open(&mut request)).await.map_err(Fault::rejected)?;
            }
            let mut response =
                match self.leg.bare().filter(|_| head.extensions.get::<Foreign>().is_some()) {
                    Some(bare) => {
                        // A request that brings its own `Authorization` is taken to have no default.
                        if !self.shell.authorized.load(Relaxed) {
                            redirect::blank_defaults(request.headers_mut());
                        }
                        Box::pin(bare.send(request, None)).await?
                    }
                    None => {
                        let is_read = limit.safety() == Safety::Read
                            && matches!(head.method, Method::GET | Method::HEAD);
                        self.leg.send(request, is_read.then(|| limit.attempt())).await?
                    }
                };
            if response.status().is_redirection()
                && response.extensions_mut().remove::<Authorized>().is_some()
            {
                self.shell.authorized.store(true, Relaxed);
            }
            // The URL travels as an extension, which only a builder can add.
            let mut builder = http::Response::builder();
            builder
                .extensions_mut()
                .into_iter()
                .for_each(|theirs| swap(theirs, response.extensions_mut()));
            let mut builder = builder.url(response.url().clone());
            builder
                .extensions_mut()
                .into_iter()
                .for_each(|theirs| swap(theirs, response.extensions_mut()));
            Ok(http::Response::from(response).map(|body| Piped(Box::pin(body))))
        }
    }

    fn bytes(&self) -> Option<Bytes> {
        match &self.shell.payload {
            Payload::Inline => self
                .shell
                .request
                .try_clone()?
                .body_mut()
                .take()
                .map_or(Some(Bytes::new()), in_memory),
            Payload::Watched(body, _) => body.bytes().cloned(),
            Payload::Rebuilt(..) => None,
        }
    }
}

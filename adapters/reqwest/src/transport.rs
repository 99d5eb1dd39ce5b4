//! One call's requests, in reqwest's own types.

use std::mem::swap;
use std::time::Instant;

use bytes::Bytes;
use http::response::Parts;
use http::{Extensions, HeaderMap, Method, StatusCode};
use redrive_std::adapter::{
    Incoming, Limit, Outgoing, Received, RequestOptions, Rest, Setup, Transport, exchange,
};
use redrive_std::{BoxError, Effect, Error, Fault, Outcome, Reading};
use redrive_tokio::ResponseBody;
use redrive_tokio::adapter::{Tokio, classify, in_memory};
use reqwest::{Request, Response, ResponseBuilderExt};

use crate::Rebuild;
use crate::payload::{Opened, Payload};
use crate::settled::DefaultCredentials;

/// What a client or a middleware holds for all its calls.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) setup: Setup,
    pub(crate) credentials: DefaultCredentials,
}

/// What a call's extensions say.
pub(crate) struct Settings(RequestOptions, Option<Rebuild>);

impl From<&Extensions> for Settings {
    fn from(extensions: &Extensions) -> Self {
        Self(extensions.into(), extensions.get().cloned())
    }
}

pub(crate) async fn call<F: Future<Output = Result<In, Fault>>>(
    Config { setup, credentials }: &Config,
    request: &mut Out,
    Settings(options, rebuild): &mut Settings,
    send: impl Fn(Request) -> F,
) -> Result<Response, Error> {
    let transport = Over {
        payload: Payload::take(&mut request.0, rebuild.take()),
        credentials: *credentials,
        send,
    };
    let reading = Reading::BufferedIfSmall;
    exchange::<Tokio, _>(setup, &transport, request, options, reading).await.into_last().map(rejoin)
}

/// reqwest puts the URL, query and all, in its errors' messages, so that is taken out.
pub(crate) fn fault(error: reqwest::Error) -> Fault {
    let outcome = if error.is_builder() || error.is_redirect() {
        // Only a client that follows redirects can fail this way after sending, and the effect of
        // its writes is raised anyway.
        Outcome::permanent(Effect::NotApplied)
    } else {
        classify(&error)
    };
    Fault::new(outcome, error.without_url())
}

/// Puts what the attempt read back in front of the rest of the body.
fn rejoin(Received { response: In(mut response), body, rest }: Received<In>) -> Response {
    if body.is_empty() && !matches!(rest, Rest::Broken(_)) {
        return response;
    }
    let mut head = http::Response::builder().status(response.status()).version(response.version());
    if let Some(headers) = head.headers_mut() {
        swap(headers, response.headers_mut());
    }
    if let Some(extensions) = head.extensions_mut() {
        swap(extensions, response.extensions_mut());
    }
    let head = head.url(response.url().clone());
    let body = match rest {
        Rest::Ended => body.into(),
        rest => {
            reqwest::Body::wrap(ResponseBody::rejoin(body, rest, reqwest::Body::from(response)))
        }
    };
    head.body(body).expect("its parts are a response's").into()
}

struct Over<S> {
    payload: Payload,
    credentials: DefaultCredentials,
    send: S,
}

impl<S: Fn(Request) -> F, F: Future<Output = Result<In, Fault>>> Transport for Over<S> {
    type Request = Out;
    type Response = In;
    type Body = Option<Box<Opened>>;

    fn is_replayable(&self) -> bool {
        self.payload.is_replayable()
    }

    async fn open(&self, _: &Out) -> Result<Self::Body, BoxError> {
        match self.payload {
            Payload::Inline => Ok(None),
            // Boxed, so that the usual call's future stays small.
            _ => Box::pin(self.payload.open()).await,
        }
    }

    fn copy(&self, original: &Out, opened: Self::Body) -> Out {
        let mut copy = original.0.try_clone().expect("a stream was taken out of it");
        if let Some(opened) = opened {
            copy.headers_mut().extend(opened.headers);
            *copy.body_mut() = Some(reqwest::Body::wrap(opened.body));
        }
        Out(copy)
    }

    fn withhold_credentials(&self, request: &mut Out) {
        self.credentials.blank(request.0.headers_mut());
    }

    fn bytes(&self, original: &Out) -> Option<Bytes> {
        match &self.payload {
            Payload::Inline => {
                original.0.try_clone()?.body_mut().take().map_or(Some(Bytes::new()), in_memory)
            }
            Payload::Watched(body, _) => body.bytes().cloned(),
            Payload::Rebuilt(..) => None,
        }
    }

    fn send(&self, Out(request): Out, _: &Limit) -> impl Future<Output = Result<In, Fault>> {
        (self.send)(request)
    }

    fn progress(&self) -> Option<Instant> {
        self.payload.progress()
    }
}

pub(crate) struct Out(pub(crate) Request);

impl Outgoing for Out {
    fn method(&self) -> &Method {
        self.0.method()
    }

    fn origin(&self) -> (&str, &str, u16) {
        let url = self.0.url();
        (url.scheme(), url.host_str().unwrap_or_default(), url.port().unwrap_or(0))
    }

    fn path(&self) -> &str {
        self.0.url().path()
    }

    fn headers(&self) -> &HeaderMap {
        self.0.headers()
    }

    fn url(&self) -> String {
        self.0.url().as_str().to_owned()
    }

    fn set_url(&mut self, url: &str) -> Result<(), BoxError> {
        *self.0.url_mut() = url.parse()?;
        Ok(())
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.0.headers_mut()
    }
}

pub(crate) struct In(pub(crate) Response);

impl Incoming for In {
    fn status(&self) -> StatusCode {
        self.0.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.0.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.0.extensions_mut()
    }

    fn length(&self) -> Option<u64> {
        self.0.content_length()
    }

    async fn read(&mut self, into: &mut Vec<u8>, most: usize, _: &Limit) -> Result<(), BoxError> {
        while into.len() <= most
            && let Some(chunk) = self.0.chunk().await.map_err(reqwest::Error::without_url)?
        {
            into.extend_from_slice(&chunk);
        }
        Ok(())
    }

    fn into_head(self) -> Parts {
        http::Response::from(self.0).into_parts().0
    }
}

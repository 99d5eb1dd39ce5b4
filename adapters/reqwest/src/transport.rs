//! One call's requests, in reqwest's own types.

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
use crate::payload::Payload;

/// What a call's extensions say.
pub(crate) struct Settings(RequestOptions, Option<Rebuild>);

impl From<&Extensions> for Settings {
    fn from(extensions: &Extensions) -> Self {
        Self(extensions.into(), extensions.get().cloned())
    }
}

pub(crate) fn call<F: Future<Output = Result<Response, Fault>>>(
    setup: &Setup,
    mut request: Request,
    Settings(mut options, rebuild): Settings,
    send: impl Fn(Request) -> F,
) -> impl Future<Output = Result<Response, Error>> {
    let transport = Over { payload: Payload::take(&mut request, rebuild), send };
    let (mut request, reading) = (Out(request), Reading::BufferedIfSmall);
    async move {
        let exchanged =
            exchange::<Tokio, _>(setup, &transport, &mut request, &mut options, reading);
        exchanged.await.into_last().map(rejoin)
    }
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
fn rejoin(Received { response: In(response), body, rest }: Received<In>) -> Response {
    if body.is_empty() && !matches!(rest, Rest::Broken(_)) {
        return response;
    }
    let url = http::Response::builder().url(response.url().clone());
    let (mut head, unread) = http::Response::from(response).into_parts();
    head.extensions.extend(url.body(()).unwrap_or_default().into_parts().0.extensions);
    let body = match rest {
        Rest::Ended => body.into(),
        rest => reqwest::Body::wrap(ResponseBody::rejoin(body, rest, unread)),
    };
    http::Response::from_parts(head, body).into()
}

struct Over<S> {
    payload: Payload,
    send: S,
}

impl<S: Fn(Request) -> F, F: Future<Output = Result<Response, Fault>>> Transport for Over<S> {
    type Request = Out;
    type Response = In;

    fn is_replayable(&self) -> bool {
        self.payload.is_replayable()
    }

    async fn copy(&self, original: &Out) -> Result<Out, BoxError> {
        let mut copy = original.0.try_clone().ok_or("the request cannot be cloned")?;
        if !matches!(self.payload, Payload::Inline) {
            // Boxed, so that the usual call's future stays small.
            Box::pin(self.payload.fill(&mut copy)).await?;
        }
        Ok(Out(copy))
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
        let sending = (self.send)(request);
        async { sending.await.map(In) }
    }

    fn progress(&self) -> Option<Instant> {
        self.payload.progress()
    }
}

struct Out(Request);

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

struct In(Response);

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

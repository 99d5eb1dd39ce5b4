//! One call's requests, through a client or the rest of a middleware stack.

use std::mem::{swap, take};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Extensions;
use http_body::{Body as HttpBody, Frame, SizeHint};
use redrive_std::adapter::{Fault, Hop, Limit, Rest, Setup, Transport, Upload, send};
use redrive_std::{Error, Options, Reading, Safety};
use redrive_tokio::ResponseBody;
use redrive_tokio::adapter::{Boxed, Tokio, frames};
use reqwest::{Body, Request, Response, ResponseBuilderExt, Url};

use crate::Rebuild;
use crate::head::Original;
use crate::payload::Payload;
use crate::redirect;
use crate::sender::Sender;

/// The settings of a call.
pub(crate) fn settings(
    setup: &Setup,
    request: &Request,
    extensions: &mut Extensions,
) -> (Options, Option<Rebuild>) {
    (setup.options(extensions, request.timeout().copied()), extensions.get().cloned())
}

/// Makes a call through `sender`. `keep` turns that into one which a download can keep, to resume by.
pub(crate) async fn call<S: Sender, K: Sender + Send + 'static>(
    setup: &Setup,
    mut request: Request,
    (options, rebuild): (Options, Option<Rebuild>),
    sender: S,
    keep: impl FnOnce(S) -> Option<K>,
) -> Result<Response, Error> {
    let transport =
        ReqwestTransport { payload: Payload::take(&mut request, rebuild), sender: Some(sender) };
    let mut delivered =
        send::<Tokio, _>(setup, Original(request), options, Reading::BufferedIfSmall, &transport)
            .await?;
    let url = delivered.body_mut().0.url.take();
    let (mut head, body) = delivered.into_parts().into_parts();
    // The URL travels as an extension, which only a builder can add.
    let mut builder = http::Response::builder();
    if let (Some(extensions), Some(url)) = (builder.extensions_mut(), url) {
        swap(extensions, &mut head.extensions);
        head.extensions = builder.url(url).extensions_mut().map(take).unwrap_or_default();
    }
    let body = match body {
        (read, Rest::Ended(None)) => Body::from(read),
        body => Body::wrap(ResponseBody::rejoin(body, |mut rest| {
            let transport = ReqwestTransport {
                payload: transport.payload,
                sender: transport.sender.and_then(keep),
            };
            if transport.sender.is_none() {
                rest.stop_resuming();
            }
            Box::pin(frames(rest, transport))
        })),
    };
    Ok(http::Response::from_parts(head, body).into())
}

struct ReqwestTransport<S> {
    payload: Payload,
    /// `None` once the call has returned, if it was only on loan.
    sender: Option<S>,
}

impl<S: Sender> Transport for ReqwestTransport<S> {
    type Head = Original;
    type Body = Boxed<UrlBody>;

    async fn send(
        &self,
        Original(mut request): Original,
        limit: &Limit,
    ) -> Result<http::Response<Self::Body>, Fault> {
        let sender = self.sender.as_ref().ok_or_else(|| Fault::rejected("the call has ended"))?;
        if limit.hop() == (Hop::OtherOrigin { keeps_body: false }) {
            *request.body_mut() = None;
        } else if !matches!(self.payload, Payload::Inline) {
            Box::pin(self.payload.open(&mut request)).await.map_err(Fault::rejected)?;
        }
        let sent_to = (limit.safety() != Safety::Read).then(|| request.url().clone());
        let response = match (limit.hop(), sender.bare()) {
            (Hop::OtherOrigin { .. }, Some(bare)) => {
                redirect::blank_defaults(request.headers_mut());
                Box::pin(bare.send(request, None)).await?
            }
            _ => {
                let is_read =
                    redrive::redirect::is_plain_read(limit.safety(), request.method().as_str());
                sender.send(request, is_read.then(|| limit.so_far())).await?
            }
        };
        let is_own_url = sent_to.as_ref() == Some(response.url());
        let url = sent_to.filter(|_| is_own_url).or_else(|| Some(response.url().clone()));
        Ok(http::Response::from(response)
            .map(|body| Boxed(Box::pin(UrlBody { body, url, is_own_url }))))
    }

    fn bytes<'a>(&'a self, head: &'a Original) -> Option<impl AsRef<[u8]>> {
        match &self.payload {
            Payload::Inline => head.bytes(),
            Payload::Watched(body, _) => body.bytes().map(|bytes| &bytes[..]),
            Payload::Rebuilt(..) => None,
        }
    }

    fn is_replayable(&self) -> bool {
        self.payload.is_replayable()
    }

    fn upload(&self) -> Option<&Arc<Upload>> {
        self.payload.upload()
    }

    fn crosses_origins(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| sender.bare().is_some())
    }

    fn is_from_own_url(body: &Self::Body) -> bool {
        body.0.is_own_url
    }

    fn final_path(body: &Self::Body) -> Option<&str> {
        body.0.url.as_ref().map(Url::path)
    }
}

/// A response's body, with the URL that the `http` crate's response has no place for.
struct UrlBody {
    body: Body,
    url: Option<Url>,
    /// It is known to be the request's. Only a write needs to know.
    is_own_url: bool,
}

impl HttpBody for UrlBody {
    type Data = Bytes;
    type Error = reqwest::Error;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_err(reqwest::Error::without_url)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

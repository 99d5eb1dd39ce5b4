//! One call's requests, through a ureq agent.

use std::cell::Cell;
use std::io::Read;
use std::time::Instant;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use http::{Extensions, HeaderMap, Request, Response, StatusCode};
use redrive_std::adapter::{Incoming, Limit, Transport, Upload, failed_to_connect};
use redrive_std::{BoxError, Effect, Fault, Outcome};
use ureq::{Agent, AsSendBody, BodyReader, SendBody};

use crate::body::{Body, Checked, Opened};
use crate::watch::Watch;

pub(crate) struct OverUreq<'a> {
    agent: &'a Agent,
    body: Body,
    upload: Upload,
    progress: Cell<Option<Instant>>,
}

impl<'a> OverUreq<'a> {
    pub(crate) fn new(agent: &'a Agent, body: Body) -> Self {
        Self { agent, body, upload: Upload::default(), progress: Cell::new(None) }
    }

    fn run(
        &self,
        head: http::request::Parts,
        body: impl AsSendBody,
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let configured = self.agent.configure_request(Request::from_parts(head, body));
        self.agent.run(configured.http_status_as_error(false).max_redirects(0).build())
    }
}

impl Transport for OverUreq<'_> {
    /// The original has no body: this transport keeps that.
    type Request = Request<Opened>;
    type Response = Arrived;
    type Body = Opened;

    fn is_replayable(&self) -> bool {
        self.body.is_replayable()
    }

    async fn open(&self, _: &Self::Request) -> Result<Opened, BoxError> {
        Ok(self.body.open(&self.upload)?)
    }

    fn copy(&self, original: &Self::Request, body: Opened) -> Self::Request {
        let mut copy = Request::new(body);
        *copy.method_mut() = original.method().clone();
        *copy.uri_mut() = original.uri().clone();
        *copy.version_mut() = original.version();
        *copy.headers_mut() = original.headers().clone();
        *copy.extensions_mut() = original.extensions().clone();
        copy
    }

    fn bytes(&self, _: &Self::Request) -> Option<Bytes> {
        self.body.bytes()
    }

    async fn send(&self, request: Self::Request, limit: &Limit) -> Result<Arrived, Fault> {
        let (mut head, body) = request.into_parts();
        let is_long = match &body {
            Opened::Bytes(bytes) => bytes.len() >= Upload::LONG,
            Opened::Stream(_) => true,
            Opened::None => false,
        };
        let (result, seen) = Watch::new(limit, is_long).over(|| match body {
            // With an empty body ureq would put `Content-Length: 0` on a GET.
            Opened::Bytes(bytes) if !bytes.is_empty() || !head.method.is_safe() => {
                self.run(head, &bytes[..])
            }
            Opened::Stream(stream) => {
                if let Some(length) = stream.length {
                    head.headers.remove(TRANSFER_ENCODING);
                    head.headers.insert(CONTENT_LENGTH, length.into());
                }
                let mut reader = Checked { stream, upload: &self.upload, total: 0 };
                self.run(head, SendBody::from_reader(&mut reader))
            }
            _ => self.run(head, ()),
        });
        self.progress.set(seen.progress);
        let error = match result {
            Ok(response) => return Ok(Arrived::new(response)),
            Err(error) => error,
        };
        let effect = if seen.sent { Effect::Unknown } else { Effect::NotApplied };
        Err(match seen.cut {
            Some(cut) => Fault::new(Outcome::transient(effect), cut),
            None => Fault::new(classify(&error, effect), error),
        })
    }

    fn progress(&self) -> Option<Instant> {
        self.progress.get()
    }
}

fn classify(error: &ureq::Error, effect: Effect) -> Outcome {
    use ureq::Error::*;
    match (error, effect) {
        (Io(io), Effect::NotApplied) => failed_to_connect(io),
        (Timeout(_) | HostNotFound | ConnectionFailed | ConnectProxyFailed(_), _) => {
            Outcome::transient(effect)
        }
        // Whatever else fails before the first byte is a fault of the request or the config.
        (LargeResponseHeader(..), _) | (_, Effect::NotApplied) => Outcome::permanent(effect),
        _ => Outcome::transient(effect),
    }
}

/// A response while its attempt has it.
pub(crate) struct Arrived {
    head: Parts,
    length: Option<u64>,
    /// Exactly one of these two is set: reading turns the body into its reader.
    body: Option<ureq::Body>,
    reader: Option<BodyReader<'static>>,
}

impl Arrived {
    fn new(response: Response<ureq::Body>) -> Self {
        let (head, body) = response.into_parts();
        Self { head, length: body.content_length(), body: Some(body), reader: None }
    }

    /// The response with its own body, or with `rejoin`'s if that has been read from.
    pub(crate) fn into_response(
        self,
        rejoin: impl FnOnce(BodyReader<'static>) -> ureq::Body,
    ) -> Response<ureq::Body> {
        let body = self.body.or(self.reader.map(rejoin));
        Response::from_parts(self.head, body.unwrap_or_else(|| ureq::Body::builder().data([])))
    }
}

impl Incoming for Arrived {
    fn status(&self) -> StatusCode {
        self.head.status
    }

    fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.head.extensions
    }

    fn length(&self) -> Option<u64> {
        // ureq returns a connection to its pool only from a read, so even nothing must be read.
        self.length.filter(|&length| length > 0)
    }

    async fn read(
        &mut self,
        into: &mut Vec<u8>,
        most: usize,
        limit: &Limit,
    ) -> Result<(), BoxError> {
        if let Some(body) = self.body.take() {
            self.reader = Some(body.into_reader());
        }
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let room = (most.saturating_sub(into.len()) as u64).saturating_add(1);
        let (result, seen) = Watch::new(limit, false).over(|| reader.take(room).read_to_end(into));
        // A cancelled socket reads as the end, which a body with no length would pass for whole.
        match seen.cut {
            Some(cut) => Err(cut.into()),
            None => Ok(result.map(drop)?),
        }
    }

    fn into_head(self) -> Parts {
        self.head
    }
}

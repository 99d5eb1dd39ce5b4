//! One call's requests, through a ureq agent.

use std::io::{self, Read};
use std::sync::Arc;

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Request, Response};
use redrive_std::adapter::{Fault, Hop, Limit, Reader, Transport, Upload, tls_outcome};
use redrive_std::{Effect, Outcome};
use ureq::{Agent, AsSendBody, BodyBuilder, BodyReader, SendBody};

use crate::body::{Body, Checked, Opened};
use crate::watch::Watch;

pub(crate) struct Agents {
    pub(crate) usual: Agent,
    /// For a hop to another origin. It is given the other's config with each request, and ureq takes
    /// only the middleware from an agent's own.
    pub(crate) without_middleware: Agent,
}

pub(crate) struct UreqTransport {
    pub(crate) agents: Arc<Agents>,
    pub(crate) body: Body,
    pub(crate) upload: Arc<Upload>,
}

impl UreqTransport {
    fn run(
        &self,
        head: Parts,
        body: impl AsSendBody,
        limit: &Limit,
    ) -> Result<Response<ResponseBody>, Fault> {
        let (Agents { usual, without_middleware }, extensions) =
            (&*self.agents, head.extensions.len());
        let agent =
            if matches!(limit.hop(), Hop::OtherOrigin { .. }) { without_middleware } else { usual };
        let configured = usual.configure_request(Request::from_parts(head, body));
        let request = configured.http_status_as_error(false).max_redirects(0).build();
        // Otherwise the request came with a config of its own, whose TLS may differ.
        let has_clients_config = request.extensions().len() > extensions;
        let (result, sent) =
            Watch::new(limit.clone(), has_clients_config).over(|| agent.run(request));
        match result {
            Ok(mut response) => {
                let is_as_sent = !is_transcoded(response.body());
                if !is_as_sent {
                    // As ureq does for a body that it decompresses.
                    response.headers_mut().remove(CONTENT_LENGTH);
                }
                let length = response.body().content_length().filter(|_| is_as_sent);
                let watched = |body| Watched { untouched: Some(body), reader: None, limit: None };
                Ok(response.map(|body| Reader::new(watched(body), length)))
            }
            Err(error) => Err(Fault::new(classify(&error, sent), error)),
        }
    }
}

impl Transport for UreqTransport {
    type Head = Parts;
    type Body = ResponseBody;

    async fn send(&self, mut head: Parts, limit: &Limit) -> Result<Response<ResponseBody>, Fault> {
        if limit.hop() == (Hop::OtherOrigin { keeps_body: false }) {
            return self.run(head, (), limit);
        }
        match self.body.open(&self.upload).map_err(Fault::rejected)? {
            // With an empty body ureq would put `Content-Length: 0` on a GET.
            Opened::Bytes(bytes) if !bytes.is_empty() || !head.method.is_safe() => {
                self.run(head, &bytes[..], limit)
            }
            Opened::Stream(stream) => {
                if let Some(length) = stream.length {
                    head.headers.remove(TRANSFER_ENCODING);
                    head.headers.insert(CONTENT_LENGTH, length.into());
                }
                let mut reader = Checked { stream, upload: &self.upload, total: 0 };
                self.run(head, SendBody::from_reader(&mut reader), limit)
            }
            _ => self.run(head, (), limit),
        }
    }

    fn bytes<'a>(&'a self, _: &'a Parts) -> Option<impl AsRef<[u8]>> {
        self.body.bytes()
    }

    fn is_replayable(&self) -> bool {
        self.body.is_replayable()
    }

    fn upload(&self) -> Option<&Arc<Upload>> {
        Some(&self.upload)
    }

    fn crosses_origins(&self) -> bool {
        true
    }

    fn status_is_error(&self) -> bool {
        self.agents.usual.config().http_status_as_error()
    }

    fn bound(body: &mut ResponseBody, limit: Limit) {
        body.reader.limit = Some(limit);
    }
}

/// Whether ureq turns this text into UTF-8, so that its bytes are not the server's.
///
/// That depends on ureq's `charset` feature, which any crate may turn on, so ureq is asked: it is
/// given a byte that no UTF-8 text consists of.
fn is_transcoded(body: &ureq::Body) -> bool {
    let charset = body.charset().filter(|charset| !charset.eq_ignore_ascii_case("utf-8"));
    body.mime_type().zip(charset).is_some_and(|(mime_type, charset)| {
        let mut sample = ureq::Body::builder().mime_type(mime_type).charset(charset).data([0xe9]);
        !sample.read_to_vec().is_ok_and(|read| read == [0xe9])
    })
}

fn classify(error: &ureq::Error, sent: bool) -> Outcome {
    use ureq::Error::*;
    let effect = if sent { Effect::Unknown } else { Effect::NotApplied };
    match error {
        Io(io) => tls_outcome(io, !sent).unwrap_or(Outcome::transient(effect)),
        #[cfg(feature = "native-tls")]
        NativeTls(tls) => tls_outcome(tls, !sent).unwrap_or(Outcome::transient(effect)),
        Timeout(_) => Outcome::timed_out(effect),
        HostNotFound | ConnectionFailed | ConnectProxyFailed(_) => Outcome::transient(effect),
        LargeResponseHeader(..) => Outcome::permanent(effect),
        _ if sent => Outcome::transient(effect),
        // Whatever else fails before the first byte is a fault of the request or the config.
        _ => Outcome::permanent(effect),
    }
}

pub(crate) type ResponseBody = Reader<Watched>;

/// A response's body, whose reads keep to a limit.
pub(crate) struct Watched {
    /// Exactly one of these two is set: reading turns the body into its reader.
    pub(crate) untouched: Option<ureq::Body>,
    reader: Option<BodyReader<'static>>,
    limit: Option<Limit>,
}

impl Watched {
    /// The start of a body that stands in for this one.
    pub(crate) fn describe(&self) -> BodyBuilder {
        let mime_type = self.untouched.as_ref().and_then(ureq::Body::mime_type);
        mime_type.into_iter().fold(ureq::Body::builder(), BodyBuilder::mime_type)
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(body) = self.untouched.take() {
            self.reader = Some(body.into_reader());
        }
        match (&mut self.reader, self.limit.take()) {
            (Some(reader), Some(limit)) => Watch::new(limit, false).over(|| reader.read(buffer)).0,
            (Some(reader), None) => reader.read(buffer),
            (None, _) => Ok(0),
        }
    }
}

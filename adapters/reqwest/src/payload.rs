//! A request's body over a call's attempts.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use redrive_std::BoxError;
use redrive_std::adapter::Upload;
use redrive_tokio::Body;
use redrive_tokio::adapter::in_memory;
use reqwest::{Request, RequestBuilder};

use crate::boundary;

type Building = Pin<Box<dyn Future<Output = Result<RequestBuilder, BoxError>> + Send>>;

/// A request extension that builds the body anew for each attempt, for a file or a multipart form.
///
/// reqwest can give a form its length and boundary only through a `RequestBuilder`, so that is what
/// the closure returns. Its body, `Content-Type` and `Content-Length` replace the request's own.
/// A form keeps the boundary of its first attempt, so that a keyed retry has the same bytes.
/// If it fails, or declares another length than before, the call ends as rejected.
///
/// ```no_run
/// # async fn run(client: redrive_reqwest::Client) -> Result<(), redrive_reqwest::BoxError> {
/// use redrive_reqwest::Rebuild;
///
/// let put = client.reqwest().put("https://files.example.com/report.pdf");
/// let blank = put.try_clone().expect("it has no body yet");
/// let rebuild = Rebuild::new(move || {
///     let blank = blank.try_clone().expect("it has no body yet");
///     async { Ok(blank.body(tokio::fs::File::open("report.pdf").await?)) }
/// });
/// client.send(put).with(rebuild).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Rebuild(Arc<dyn Fn() -> Building + Send + Sync>);

impl Rebuild {
    /// Builds each attempt's body with `build`.
    pub fn new<F>(build: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RequestBuilder, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move || Box::pin(build())))
    }
}

impl fmt::Debug for Rebuild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rebuild")
    }
}

/// Where an attempt's body comes from.
pub(crate) enum Payload {
    /// The request: there is none, or it is short and in memory.
    Inline,
    Watched(Box<Body>, Arc<Upload>),
    /// With the first attempt's `Content-Type`.
    Rebuilt(Box<(Rebuild, OnceLock<HeaderValue>)>, Arc<Upload>),
}

/// Whether a body is in memory, and too short for its progress to matter.
#[inline]
fn is_short(body: &reqwest::Body) -> bool {
    body.as_bytes().is_some_and(|bytes| bytes.len() < Upload::LONG)
}

fn adopt(body: reqwest::Body) -> Body {
    match body.as_bytes() {
        Some(_) => in_memory(body).unwrap_or_default().into(),
        None => Body::stream(body),
    }
}

impl Payload {
    /// Takes the body out of `request`, unless reqwest can clone it and it needs no watching.
    pub(crate) fn take(request: &mut Request, rebuild: Option<Rebuild>) -> Self {
        match (request.body_mut().take_if(|body| !is_short(body)), rebuild) {
            (_, Some(rebuild)) => {
                Self::Rebuilt(Box::new((rebuild, OnceLock::new())), Arc::default())
            }
            (Some(body), None) => Self::Watched(Box::new(adopt(body)), Arc::default()),
            (None, None) => Self::Inline,
        }
    }

    pub(crate) fn is_replayable(&self) -> bool {
        !matches!(self, Self::Watched(body, _) if !body.is_replayable())
    }

    pub(crate) fn upload(&self) -> Option<&Arc<Upload>> {
        match self {
            Self::Inline => None,
            Self::Watched(_, upload) | Self::Rebuilt(_, upload) => Some(upload),
        }
    }

    /// Gives one attempt's request its body.
    pub(crate) async fn open(&self, request: &mut Request) -> Result<(), BoxError> {
        let headers = request.headers_mut();
        let body = match self {
            Self::Inline => return Ok(()),
            Self::Watched(body, upload) => body.open(upload).await?,
            Self::Rebuilt(rebuilt, upload) => {
                let (rebuild, first_type) = &**rebuilt;
                let mut built = rebuild.0().await?.build().map_err(reqwest::Error::without_url)?;
                if headers.get(CONTENT_TYPE).is_some_and(boundary::is_form) {
                    // That is the length of the form which this body replaces.
                    headers.remove(CONTENT_LENGTH);
                }
                for name in [CONTENT_TYPE, CONTENT_LENGTH] {
                    // A builder appends, so the last value is the body's own.
                    if let Some(value) = built.headers().get_all(&name).iter().next_back() {
                        headers.insert(name, value.clone());
                    }
                }
                let mut body = built.body_mut().take().ok_or("the rebuilt request has no body")?;
                if let Some(content_type) = headers.get_mut(CONTENT_TYPE) {
                    body = boundary::keep(first_type, content_type, body);
                }
                adopt(body).open(upload).await?
            }
        };
        *request.body_mut() = Some(reqwest::Body::wrap(body));
        Ok(())
    }
}

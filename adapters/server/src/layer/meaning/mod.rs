//! A request's fingerprint, by what its body means where a client may write that in several ways.
//!
//! Taking two requests for one would drop the second in silence. So a body that is malformed, or
//! might be read in two ways, is compared byte for byte.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use http::request::Parts;
use http::{Method, Uri, header};
use mime::Mime;
use tokio::sync::Semaphore;

use super::upload::{Upload, off_thread};
use crate::ledger::Fingerprint;

mod form;
mod json;
mod multipart;

/// A larger body is hashed on another thread, so that it does not hold up the runtime.
const QUICK: u64 = 64 << 10;
/// JSON and URL-encoded forms are parsed in memory, up to this size.
const PARSED: u64 = 32 << 20;
/// How many large bodies are hashed at a time, which bounds the memory that parsing takes.
const AT_ONCE: usize = 4;

pub(super) type Custom = dyn Fn(&Parts, &[u8]) -> Fingerprint + Send + Sync;

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) custom: Option<Arc<Custom>>,
    turns: Arc<Semaphore>,
}

/// A request, and the way in which its body is read.
pub(super) struct Asked {
    method: Method,
    uri: Uri,
    kind: Kind,
    upload: Arc<Upload>,
    turns: Arc<Semaphore>,
}

enum Kind {
    Bytes,
    Json,
    Form,
    Multipart { boundary: String },
    Custom(Arc<Custom>, Box<Parts>),
}

impl Default for Reader {
    fn default() -> Self {
        Self { custom: None, turns: Arc::new(Semaphore::new(AT_ONCE)) }
    }
}

impl Reader {
    pub(super) fn asked(&self, head: &Parts, upload: Arc<Upload>) -> Arc<Asked> {
        let uri = whole_uri(head).clone();
        let kind = match &self.custom {
            Some(custom) => Kind::Custom(custom.clone(), Box::new(head.clone())),
            None => Kind::of(head, upload.len).unwrap_or(Kind::Bytes),
        };
        Arc::new(Asked {
            method: head.method.clone(),
            uri,
            kind,
            upload,
            turns: self.turns.clone(),
        })
    }
}

impl Kind {
    fn of(head: &Parts, len: u64) -> Option<Self> {
        let kind: Mime = head.headers.get(header::CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
        match (kind.type_(), kind.subtype(), kind.suffix()) {
            (mime::MULTIPART, ..) => {
                Some(Self::Multipart { boundary: kind.get_param(mime::BOUNDARY)?.to_string() })
            }
            _ if len > PARSED => None,
            (_, mime::JSON, _) | (.., Some(mime::JSON)) => Some(Self::Json),
            (mime::APPLICATION, mime::WWW_FORM_URLENCODED, _) => Some(Self::Form),
            _ => None,
        }
    }
}

impl Asked {
    pub(super) async fn fingerprint(self: Arc<Self>) -> io::Result<Fingerprint> {
        self.hash(Self::by_meaning).await
    }

    /// The fingerprint of the same bytes, if it can differ. Ledgers of format 1 hold only these.
    pub(super) async fn literal(self: Arc<Self>) -> Option<Fingerprint> {
        if matches!(self.kind, Kind::Bytes) { None } else { self.hash(Self::by_bytes).await.ok() }
    }

    async fn hash(
        self: Arc<Self>,
        how: fn(&Self) -> io::Result<Fingerprint>,
    ) -> io::Result<Fingerprint> {
        if self.upload.len <= QUICK && self.upload.in_memory().is_some() {
            return how(&self);
        }
        let turn = self.turns.clone().acquire_owned().await.map_err(io::Error::other)?;
        off_thread(move || (how(&self), turn).0).await
    }

    fn by_meaning(&self) -> io::Result<Fingerprint> {
        let query = self.uri.query().unwrap_or_default();
        let (kind, query, body) = match &self.kind {
            Kind::Bytes => ("", query, None),
            Kind::Json => ("json", query, json::meaning(&self.whole()?)),
            Kind::Form => ("form", query, form::meaning(&self.whole()?)),
            Kind::Multipart { boundary } => {
                ("multipart", query, self.upload.read(|body| multipart::meaning(body, boundary))?)
            }
            Kind::Custom(custom, head) => ("custom", "", Some(custom(head, &self.whole()?))),
        };
        let Some(body) = body else { return self.by_bytes() };
        let [method, path, query, kind] =
            [self.method.as_str(), self.uri.path(), query, kind].map(str::as_bytes);
        Ok(Fingerprint::of(&[method, path, query, kind, body.as_bytes()]))
    }

    fn by_bytes(&self) -> io::Result<Fingerprint> {
        self.upload.read(|body| Fingerprint::read(&self.method, &self.uri, self.upload.len, body))
    }

    fn whole(&self) -> io::Result<Cow<'_, [u8]>> {
        if let Some(bytes) = self.upload.in_memory() {
            return Ok(bytes.into());
        }
        let mut bytes = Vec::with_capacity(self.upload.len as usize);
        self.upload.read(|body| body.read_to_end(&mut bytes))?;
        Ok(bytes.into())
    }
}

/// A nested axum router cuts its prefix from the URI, and `/a/send` would pass for `/b/send`.
fn whole_uri(head: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = head.extensions.get() {
        return uri;
    }
    &head.uri
}

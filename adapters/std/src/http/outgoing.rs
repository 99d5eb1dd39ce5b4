//! A call's request, and the copy of it that goes out on each hop.

use http::header::{AUTHORIZATION, LOCATION, RANGE};
use http::{HeaderMap, HeaderValue, Uri};
use redrive::redirect::crosses_origins;
use redrive::{Exchange, Hop, Location};
use url::Url;

use super::head::Head;
use super::limit::Limit;
use super::plan::KEY;
use super::transport::Transport;
use crate::BoxError;
use crate::setup::Setup;

pub(super) struct Outgoing<H> {
    pub(super) original: H,
    /// The attempt's `Authorization`, if a source gives it.
    pub(super) token: Option<HeaderValue>,
    /// Where the latest request went, if a redirect sent it there.
    url: Option<Box<Url>>,
    /// Where the latest response's `Location` leads.
    location: Option<Box<Url>>,
}

impl<H: Head> Outgoing<H> {
    #[inline]
    pub(super) fn new(original: H) -> Self {
        Self { original, token: None, url: None, location: None }
    }

    /// Resolves a response's `Location`, and keeps it in case it is followed.
    #[cold]
    pub(super) fn locate(&mut self, headers: &HeaderMap) -> Option<Location> {
        let from = match &self.url {
            Some(url) => Url::clone(url),
            None => self.original.uri().ok()?.to_string().parse().ok()?,
        };
        let location = std::str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?;
        let mut url =
            from.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.set_fragment(None);
        Uri::try_from(url.as_str()).ok()?;
        let is_same = url.origin() == from.origin();
        self.location = Some(Box::new(url));
        Some(if is_same { Location::SameOrigin } else { Location::OtherOrigin })
    }

    #[inline]
    pub(super) fn begin_request(&mut self, hop: Hop) {
        self.url = self.location.take().filter(|_| !matches!(hop, Hop::First | Hop::Restart));
    }

    /// The URL of the latest request, before any hook.
    pub(super) fn uri(&self) -> Result<Uri, BoxError> {
        self.url.as_ref().map_or_else(|| self.original.uri(), |url| Ok(url.as_str().try_into()?))
    }

    /// The path of the latest request.
    #[inline]
    pub(super) fn path(&self) -> &str {
        self.url.as_ref().map_or_else(|| self.original.target()[2], |url| url.path())
    }

    /// The head to send: with the token and the range, at the hop's URL, and past the hooks.
    #[inline]
    pub(super) fn copy(
        &self,
        limit: &Limit,
        exchange: &Exchange,
        setup: &Setup,
        transport: &impl Transport<Head = H>,
    ) -> Result<H, BoxError> {
        let mut head = self.original.clone();
        let headers = head.headers_mut();
        if let Some(token) = &self.token {
            headers.insert(AUTHORIZATION, token.clone());
        }
        if let Some(download) = exchange.download() {
            headers.insert(RANGE, download.range().to_string().try_into()?);
            for &name in download.conditions() {
                headers.insert(name, HeaderValue::from_bytes(download.validator())?);
            }
        }
        let is_foreign = matches!(limit.hop(), Hop::OtherOrigin { .. });
        if is_foreign {
            let harmless = headers.iter().filter(|(name, _)| crosses_origins(name.as_str()));
            *headers = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        if let Some(url) = &self.url {
            head.set_uri(url.as_str().try_into()?)?;
        }
        if !setup.retry.0.before_attempt.is_empty() {
            let body = transport.bytes(&self.original);
            // On the way to another origin the hooks can reject, but their changes are dropped.
            let mut dropped = is_foreign.then(|| head.clone());
            setup.show_hooks(
                limit.so_far(),
                dropped.as_mut().unwrap_or(&mut head),
                body.as_ref().map(AsRef::as_ref),
            )?;
            if !is_foreign {
                self.guard(head.headers_mut());
            }
        }
        Ok(head)
    }

    /// Limits the harm that the hooks' changes can do.
    fn guard(&self, headers: &mut HeaderMap) {
        let original = self.original.headers();
        // Whatever a hook adds may be a secret, which a client must not take to another origin.
        for (name, value) in &mut *headers {
            if !original.contains_key(name) && !crosses_origins(name.as_str()) {
                value.set_sensitive(true);
            }
        }
        // A key that changed between attempts would make each of them a new write.
        if let Some(key) = original.get(KEY) {
            headers.insert(KEY, key.clone());
        }
    }
}

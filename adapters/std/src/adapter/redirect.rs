//! Where a read's redirects lead.

use http::HeaderMap;
use http::header::LOCATION;
use url::Url;

use super::Outgoing;
use crate::BoxError;

/// The request that a redirect asks for.
pub(super) struct Redirect {
    url: Url,
    /// Once a chain has left the first origin, it is not trusted even if it comes back.
    pub(super) foreign: bool,
    pub(super) count: u32,
}

impl Redirect {
    /// Follows `Location` on from the previous redirect, or from the first request.
    pub(super) fn next(
        previous: Option<&Self>,
        first: &impl Outgoing,
        headers: &HeaderMap,
    ) -> Option<Self> {
        let from =
            previous.map_or_else(|| first.url().parse().ok(), |hop| Some(hop.url.clone()))?;
        let location = std::str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?;
        let mut url = from.join(location).ok()?;
        url.set_fragment(None);
        let foreign = previous.is_some_and(|hop| hop.foreign) || url.origin() != from.origin();
        let count = previous.map_or(1, |hop| hop.count + 1);
        matches!(url.scheme(), "http" | "https").then_some(Self { url, foreign, count })
    }

    /// Points a copy of the first request here, without its credentials if this is foreign.
    pub(super) fn apply(&self, request: &mut impl Outgoing) -> Result<(), BoxError> {
        if self.foreign {
            let headers = request.headers_mut();
            *headers = (headers.iter())
                .filter(|(name, _)| redrive::redirect::crosses_origins(name.as_str()))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
        request.set_url(self.url.as_str())
    }
}

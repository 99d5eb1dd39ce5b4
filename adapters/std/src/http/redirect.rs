//! Where a request's redirects lead.

use http::header::LOCATION;
use http::request::Parts;
use http::{HeaderMap, Uri};
use url::Url;

use super::transport::Foreign;

/// The request that a redirect asks for.
pub(super) struct Redirect {
    uri: Uri,
    /// Once a chain has left the first origin, it is not trusted even if it comes back.
    pub(super) foreign: bool,
    pub(super) count: u32,
}

impl Redirect {
    /// Follows `Location` on from the previous redirect, or from the first request.
    pub(super) fn next(previous: Option<&Self>, first: &Uri, headers: &HeaderMap) -> Option<Self> {
        let from: Url = previous.map_or(first, |hop| &hop.uri).to_string().parse().ok()?;
        let location = std::str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?;
        let mut url =
            from.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.set_fragment(None);
        let foreign = previous.is_some_and(|hop| hop.foreign) || url.origin() != from.origin();
        let count = previous.map_or(1, |hop| hop.count + 1);
        Some(Self { uri: url.as_str().parse().ok()?, foreign, count })
    }

    /// Points a copy of the first request here, without its credentials if this is foreign.
    pub(super) fn apply(&self, head: &mut Parts) {
        head.uri = self.uri.clone();
        if self.foreign {
            head.extensions.insert(Foreign);
            head.headers = (head.headers.iter())
                .filter(|(name, _)| redrive::redirect::crosses_origins(name.as_str()))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
    }
}

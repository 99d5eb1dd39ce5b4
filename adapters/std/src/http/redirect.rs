//! Where a request's redirects lead.

use http::header::LOCATION;
use http::request::Parts;
use http::{Response, Uri};
use redrive::redirect::{crosses_origins, keeps_body};
use url::Url;

use super::transport::Foreign;

/// The request that a redirect asks for.
pub(super) struct Redirect {
    pub(super) uri: Uri,
    /// Once a chain has left the first origin, it is not trusted even if it comes back.
    pub(super) foreign: bool,
    keeps_body: bool,
    pub(super) count: u32,
}

impl Redirect {
    /// Follows `Location` on from the previous redirect, or from the first request.
    pub(super) fn next<B>(
        previous: Option<&Self>,
        first: &Uri,
        response: &Response<B>,
    ) -> Option<Self> {
        let from: Url = previous.map_or(first, |hop| &hop.uri).to_string().parse().ok()?;
        let location = std::str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
        let mut url =
            from.join(location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.set_fragment(None);
        let foreign = previous.is_some_and(|hop| hop.foreign) || url.origin() != from.origin();
        let keeps_body =
            previous.is_none_or(|hop| hop.keeps_body) && keeps_body(response.status().as_u16());
        let count = previous.map_or(1, |hop| hop.count + 1);
        Some(Self { uri: url.as_str().parse().ok()?, foreign, keeps_body, count })
    }

    /// Points a copy of the first request here, without its credentials if this is foreign.
    pub(super) fn apply(&self, head: &mut Parts) {
        head.uri = self.uri.clone();
        if self.foreign {
            head.extensions.insert(Foreign { keeps_body: self.keeps_body });
            head.headers = (head.headers.iter())
                .filter(|(name, _)| crosses_origins(name.as_str()))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
    }
}

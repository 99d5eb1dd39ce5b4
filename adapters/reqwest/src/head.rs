//! reqwest's request, as the head that each attempt copies.

use http::{HeaderMap, Method, Uri};
use redrive_std::BoxError;
use redrive_std::adapter::Head;
use reqwest::Request;
use url::Position;

/// A request with no body, or with one that is in memory.
pub(crate) struct Original(pub(crate) Request);

impl Original {
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        self.0.body().map_or(Some(&[]), reqwest::Body::as_bytes)
    }
}

impl Clone for Original {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.try_clone().expect("it has no stream"))
    }
}

impl Head for Original {
    #[inline]
    fn method(&self) -> &Method {
        self.0.method()
    }

    #[inline]
    fn target(&self) -> [&str; 3] {
        let url = self.0.url();
        [url.scheme(), url.authority(), &url[Position::BeforePath..Position::AfterQuery]]
    }

    #[inline]
    fn headers(&self) -> &HeaderMap {
        self.0.headers()
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.0.headers_mut()
    }

    fn uri(&self) -> Result<Uri, BoxError> {
        Ok(self.0.url().as_str().try_into()?)
    }

    fn set_uri(&mut self, uri: Uri) -> Result<(), BoxError> {
        *self.0.url_mut() = uri.to_string().parse()?;
        Ok(())
    }
}

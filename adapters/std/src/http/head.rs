//! A request's head, in whatever type its client has for that.

use http::request::Parts;
use http::{HeaderMap, Method, Uri};

use crate::BoxError;

/// A request's method, URL and headers. Each attempt sends a clone.
///
/// The `http` crate's [`Parts`] has it. A client with a type of its own can keep that.
pub trait Head: Clone {
    /// Its method.
    fn method(&self) -> &Method;

    /// Its URL's scheme, authority, and path with the query.
    fn target(&self) -> [&str; 3];

    /// Its headers.
    fn headers(&self) -> &HeaderMap;

    /// Its headers, to change them.
    fn headers_mut(&mut self) -> &mut HeaderMap;

    /// Its URL. That is asked for only by a hook or a redirect.
    ///
    /// # Errors
    /// If the URL is no URI.
    fn uri(&self) -> Result<Uri, BoxError>;

    /// Points it elsewhere.
    ///
    /// # Errors
    /// If the client cannot use that URL.
    fn set_uri(&mut self, uri: Uri) -> Result<(), BoxError>;
}

impl Head for Parts {
    #[inline]
    fn method(&self) -> &Method {
        &self.method
    }

    #[inline]
    fn target(&self) -> [&str; 3] {
        [
            self.uri.scheme_str().unwrap_or_default(),
            self.uri.authority().map_or("", |authority| authority.as_str()),
            self.uri.path_and_query().map_or("/", |path| path.as_str()),
        ]
    }

    #[inline]
    fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    fn uri(&self) -> Result<Uri, BoxError> {
        Ok(self.uri.clone())
    }

    fn set_uri(&mut self, uri: Uri) -> Result<(), BoxError> {
        self.uri = uri;
        Ok(())
    }
}

//! The way from redrive to the server, in reqwest's own types.

use std::mem::swap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redrive_std::adapter::Fault;
use redrive_std::{Effect, Outcome};
use redrive_tokio::adapter::classify;
use reqwest::{Body, Request, Response, ResponseBuilderExt};

use crate::redirect::{self, Authorized};

/// A client, or the rest of a middleware stack.
pub(crate) trait Leg: Sync {
    /// `read` is as in [`redirect::send`].
    fn send(
        &self,
        request: Request,
        read: Option<u32>,
    ) -> impl Future<Output = Result<Response, Fault>> + Send;

    /// The client with no middleware, if it is known.
    fn bare(&self) -> Option<&reqwest::Client>;
}

impl Leg for reqwest::Client {
    async fn send(&self, request: Request, read: Option<u32>) -> Result<Response, Fault> {
        redirect::send(request, read, |request| self.execute(request)).await.map_err(fault)
    }

    fn bare(&self) -> Option<&reqwest::Client> {
        Some(self)
    }
}

/// reqwest puts the URL, query and all, in its errors' messages, so that is taken out.
pub(crate) fn fault(error: reqwest::Error) -> Fault {
    // reqwest reports a `Location` that it cannot parse as a builder's error too, after the request
    // has had its answer. Only a scheme that it refuses proves that nothing was sent.
    let outcome = match (error.is_builder(), error.url()) {
        (true, Some(url)) if !matches!(url.scheme(), "http" | "https") => {
            Outcome::permanent(Effect::NotApplied)
        }
        (true, _) => Outcome::permanent(Effect::Unknown),
        _ if error.is_redirect() => Outcome::permanent(Effect::Unknown),
        _ => classify(&error),
    };
    Fault::new(outcome, error.without_url())
}

/// A leg, for the requests of one call.
pub(crate) struct Route<L> {
    pub(crate) leg: L,
    /// A request that was redirected had an `Authorization` of its own.
    authorized: AtomicBool,
}

impl<L: Leg> Route<L> {
    #[inline]
    pub(crate) fn new(leg: L) -> Self {
        Self { leg, authorized: false.into() }
    }

    /// Sends a request to another origin, past any middleware.
    pub(crate) async fn send_foreign(
        &self,
        bare: &reqwest::Client,
        mut request: Request,
    ) -> Result<http::Response<Body>, Fault> {
        // A request that brings its own `Authorization` is taken to have no default.
        if !self.authorized.load(Relaxed) {
            redirect::blank_defaults(request.headers_mut());
        }
        bare.send(request, None).await.map(|response| self.arrived(response))
    }

    /// The response in the `http` crate's terms.
    #[inline]
    pub(crate) fn arrived(&self, mut response: Response) -> http::Response<Body> {
        if response.status().is_redirection()
            && response.extensions_mut().remove::<Authorized>().is_some()
        {
            self.authorized.store(true, Relaxed);
        }
        // The URL travels as an extension, which only a builder can add.
        let mut builder = http::Response::builder();
        builder
            .extensions_mut()
            .into_iter()
            .for_each(|theirs| swap(theirs, response.extensions_mut()));
        let mut builder = builder.url(response.url().clone());
        builder
            .extensions_mut()
            .into_iter()
            .for_each(|theirs| swap(theirs, response.extensions_mut()));
        response.into()
    }
}

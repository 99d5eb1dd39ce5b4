//! Retries for a plain `reqwest::Client`.

use std::fmt;

use http::Extensions;
use redrive_std::adapter::Setup;
use redrive_std::{
    Cancel, Deadline, Download, Key, Options, Policy, Reading, Safety, Save, Scope, Snapshot,
};
use redrive_tokio::Driver;
use reqwest::{Request, RequestBuilder};
#[cfg(not(target_os = "unknown"))]
use {
    crate::transport::{call, settings},
    crate::{Rebuild, redirect},
    redrive_std::Error,
    reqwest::{ClientBuilder, Response},
    std::pin::Pin,
    tower::timeout::TimeoutLayer,
};

/// A `reqwest::Client` that retries. Its clones share their connections and budgets.
#[derive(Clone)]
pub struct Client {
    pub(crate) reqwest: reqwest::Client,
    pub(crate) setup: Setup,
}

impl Client {
    /// Builds the client so that redrive can prove that a write was never applied. `driver` may be
    /// just a [`Policy`].
    ///
    /// This replaces the builder's redirect policy and retries, which reqwest does not let it read.
    /// If the policy has an attempt timeout, it replaces the HTTP/2 pings too.
    /// Up to 10 redirects are followed, or as many as
    /// [`Driver::direct_with_redirects`] says. Connecting may take 30 s, or the policy's attempt
    /// timeout if that is longer.
    ///
    /// # Errors
    /// If reqwest cannot build it.
    #[cfg(not(target_os = "unknown"))]
    pub fn new(mut builder: ClientBuilder, driver: impl Into<Driver>) -> reqwest::Result<Self> {
        let driver = driver.into();
        let has_limit = Setup::from(driver.clone()).redirects.is_some();
        let setup = Setup::from(if has_limit { driver } else { driver.direct() });
        builder = builder.connector_layer(TimeoutLayer::new(setup.policy().connect_timeout()));
        // A connection that has fallen silent would stay in the pool. This finds it by the time
        // that the retry is due. Only one with a request in flight is pinged, since some servers
        // punish pings on an idle one.
        #[cfg(feature = "http2")]
        if let Some(half) = setup.policy().timeout().map(|timeout| timeout / 2) {
            builder = builder.http2_keep_alive_interval(half).http2_keep_alive_timeout(half);
        }
        let builder = builder.redirect(redirect::policy(setup.clone())).referer(false);
        Ok(Self { reqwest: builder.retry(reqwest::retry::never()).build()?, setup })
    }

    /// Retries over a client that is already built.
    ///
    /// It may follow redirects, so a failure may be a later hop's: the effect of every failed write
    /// is unknown, and one with no key is not retried. The exception is a status that the policy lists
    /// as [`not_applied`](Policy::not_applied), if it comes from the request's own URL.
    pub fn wrap(client: reqwest::Client, driver: impl Into<Driver>) -> Self {
        Self { reqwest: client, setup: driver.into().into() }
    }

    /// The client underneath, for building requests. What it sends itself is not retried.
    pub fn reqwest(&self) -> &reqwest::Client {
        &self.reqwest
    }

    /// Whether calls are waiting, and why. See [`Retry::pacing`](crate::Retry::pacing).
    pub fn pacing(&self) -> Vec<(String, crate::Pacing)> {
        self.setup.pacing::<redrive_tokio::adapter::Tokio>()
    }

    /// A call, which starts when it is awaited.
    pub fn send(&self, request: RequestBuilder) -> Sending<'_> {
        Sending { client: self, request: request.build(), extensions: Extensions::new() }
    }

    /// As [`Client::send`], for a request that has been built.
    pub fn execute(&self, request: Request) -> Sending<'_> {
        Sending { client: self, request: Ok(request), extensions: Extensions::new() }
    }
}

/// A call that has not started. Await it for the final response, whatever its status.
///
/// It fails if the last attempt got no response, a small success's body kept breaking, or the call
/// was rejected or cancelled.
#[must_use = "a call starts only when it is awaited"]
pub struct Sending<'a> {
    pub(crate) client: &'a Client,
    pub(crate) request: reqwest::Result<Request>,
    pub(crate) extensions: Extensions,
}

impl Sending<'_> {
    /// Adds a setting of this call.
    pub fn with(mut self, setting: impl Setting) -> Self {
        self.extensions.insert(setting);
        self
    }
}

/// A setting of one call.
#[diagnostic::on_unimplemented(
    note = "a `Result`, such as that of `Key::new`, needs its `?` first"
)]
pub trait Setting: Clone + Send + Sync + 'static {}

impl Setting for Safety {}
impl Setting for Key {}
impl Setting for Policy {}
impl Setting for Deadline {}
impl Setting for Scope {}
impl Setting for Download {}
impl Setting for Cancel {}
impl Setting for Reading {}
impl Setting for Save {}
impl Setting for Snapshot {}
impl Setting for Options {}
#[cfg(not(target_os = "unknown"))]
impl Setting for Rebuild {}

#[cfg(not(target_os = "unknown"))]
impl<'a> IntoFuture for Sending<'a> {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(mut self) -> Self::IntoFuture {
        let Client { reqwest, setup } = self.client;
        Box::pin(async move {
            let request = self.request.map_err(|error| Error::rejected(error.without_url()))?;
            let settings = settings(setup, &request, &mut self.extensions);
            // The client is owned, so a download can keep it as it is.
            call(setup, request, settings, reqwest.clone(), Some).await
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // reqwest's own form lists the default headers.
        f.debug_struct("Client").field("retry", &self.setup.retry).finish_non_exhaustive()
    }
}

impl fmt::Debug for Sending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}

//! Retries for a plain `reqwest::Client`.

use std::fmt;
use std::pin::Pin;

use http::Extensions;
use redrive_std::Error;
use redrive_std::adapter::Setup;
use redrive_tokio::Driver;
use reqwest::{ClientBuilder, RequestBuilder, Response};

use crate::transport::{self, In, Out, fault};

/// A `reqwest::Client` that retries. Its clones share their connections and budgets.
#[derive(Clone)]
pub struct Client {
    pub(crate) reqwest: reqwest::Client,
    pub(crate) setup: Setup,
}

impl Client {
    /// Builds the client with reqwest's own redirects and retries off, so that redrive can prove
    /// that a write was never applied. `driver` may be just a [`Policy`](crate::Policy).
    ///
    /// redrive follows a read's redirects, and returns a write's. Give `builder` a
    /// `connect_timeout` below the attempt timeout, so that a silent host counts as never sent.
    ///
    /// # Errors
    /// If reqwest cannot build it.
    pub fn new(builder: ClientBuilder, driver: impl Into<Driver>) -> reqwest::Result<Self> {
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let reqwest = builder.retry(reqwest::retry::never()).build()?;
        let driver = driver.into();
        let mut setup = Setup::from(driver.clone());
        setup.redirects = setup.redirects.or(Setup::from(driver.direct()).redirects);
        Ok(Self { reqwest, setup })
    }

    /// Retries over a client that is already built.
    ///
    /// It may follow redirects, so a failure may be a later hop's: the effect of every failed write
    /// is unknown, and one with no key is never retried.
    pub fn wrap(client: reqwest::Client, driver: impl Into<Driver>) -> Self {
        Self { reqwest: client, setup: driver.into().into() }
    }

    /// The client underneath, for building requests. What it sends itself is not retried.
    pub fn reqwest(&self) -> &reqwest::Client {
        &self.reqwest
    }

    /// A call, which starts when it is awaited.
    pub fn send(&self, request: RequestBuilder) -> Sending<'_> {
        Sending { client: self, request, extensions: Extensions::new() }
    }
}

/// A call that has not started. Await it for the final response, whatever its status.
///
/// It fails if the last attempt got no response, a small success's body kept breaking, or the call
/// was rejected or cancelled.
#[must_use = "a call starts only when it is awaited"]
pub struct Sending<'a> {
    client: &'a Client,
    request: RequestBuilder,
    extensions: Extensions,
}

impl Sending<'_> {
    /// Adds a setting of this call: one of those that [`Options`](crate::Options) lists, or a
    /// [`Rebuild`](crate::Rebuild).
    pub fn with(mut self, setting: impl Clone + Send + Sync + 'static) -> Self {
        self.extensions.insert(setting);
        self
    }
}

impl<'a> IntoFuture for Sending<'a> {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Client { reqwest, setup } = self.client;
        Box::pin(async move {
            let request =
                self.request.build().map_err(|error| Error::rejected(error.without_url()))?;
            let mut settings = (&self.extensions).into();
            let send = |request| async { reqwest.execute(request).await.map(In).map_err(fault) };
            transport::call(setup, &mut Out(request), &mut settings, send).await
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

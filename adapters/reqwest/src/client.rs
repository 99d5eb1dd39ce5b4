//! Retries for a plain `reqwest::Client`.

use std::fmt;
use std::pin::Pin;

use http::Extensions;
use redrive_std::adapter::Setup;
use redrive_std::{Cancel, Deadline, Error, Key, Options, Policy, Reading, Safety, Save, Snapshot};
use redrive_tokio::Driver;
use reqwest::{ClientBuilder, RequestBuilder, Response};

use crate::Rebuild;
use crate::settled::{self, DefaultCredentials};
use crate::transport::{self, Config, In, Out, fault};

/// A `reqwest::Client` that retries. Its clones share their connections and budgets.
#[derive(Clone)]
pub struct Client {
    pub(crate) reqwest: reqwest::Client,
    pub(crate) config: Config,
}

impl Client {
    /// Builds the client with reqwest's own redirects and retries off, so that redrive can prove
    /// that a write was never applied. `driver` may be just a [`Policy`].
    ///
    /// redrive follows a read's redirects, as many as `builder` allows and none under a custom
    /// policy. It returns a write's. Give `builder` a
    /// `connect_timeout` below the attempt timeout, so that a silent host counts as never sent.
    ///
    /// # Errors
    /// If reqwest cannot build it.
    pub fn new(builder: ClientBuilder, driver: impl Into<Driver>) -> reqwest::Result<Self> {
        let allowed = settled::redirects(&builder);
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let reqwest = builder.retry(reqwest::retry::never()).build()?;
        let driver = driver.into();
        let usual = Setup::from(driver.clone().direct()).redirects;
        let mut client = Self::wrap(reqwest, driver);
        let redirects = &mut client.config.setup.redirects;
        *redirects = allowed.or(*redirects).or(usual);
        Ok(client)
    }

    /// Retries over a client that is already built.
    ///
    /// It may follow redirects, so a failure may be a later hop's: the effect of every failed write
    /// is unknown, and one with no key is never retried.
    pub fn wrap(client: reqwest::Client, driver: impl Into<Driver>) -> Self {
        let credentials = DefaultCredentials::of(&client);
        Self { reqwest: client, config: Config { setup: driver.into().into(), credentials } }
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
impl Setting for Cancel {}
impl Setting for Reading {}
impl Setting for Save {}
impl Setting for Snapshot {}
impl Setting for Options {}
impl Setting for Rebuild {}

impl<'a> IntoFuture for Sending<'a> {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Client { reqwest, config } = self.client;
        Box::pin(async move {
            let request =
                self.request.build().map_err(|error| Error::rejected(error.without_url()))?;
            let mut settings = (&self.extensions).into();
            let send = |request| async { reqwest.execute(request).await.map(In).map_err(fault) };
            transport::call(config, &mut Out(request), &mut settings, send).await
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // reqwest's own form lists the default headers.
        f.debug_struct("Client").field("retry", &self.config.setup.retry).finish_non_exhaustive()
    }
}

impl fmt::Debug for Sending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}

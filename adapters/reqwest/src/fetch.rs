//! Retries over the browser's `fetch`, which is what reqwest uses on `wasm32-unknown-unknown`.
//!
//! `fetch` follows redirects by itself and does not say why a request failed, so no failed write is
//! known to be unapplied. reqwest cannot build a response there either, so the one that it gave is
//! handed back with its body unread.

#[cfg(feature = "middleware")]
pub(crate) mod middleware;
mod transport;

use std::pin::Pin;

use redrive_std::{Error, Report};
use redrive_tokio::Driver;
use reqwest::{ClientBuilder, Response};

use crate::client::{Client, Sending};

impl Client {
    /// Builds the client. `driver` may be just a [`Policy`](crate::Policy).
    ///
    /// # Errors
    /// If reqwest cannot build it.
    pub fn new(builder: ClientBuilder, driver: impl Into<Driver>) -> reqwest::Result<Self> {
        Ok(Self::wrap(builder.build()?, driver))
    }
}

impl Sending<'_> {
    /// Makes the call, and gives its report too, since a response has no extensions here.
    ///
    /// # Errors
    /// If the last attempt got no response, or the call was rejected or cancelled.
    pub async fn reported(self) -> Result<(Response, Report), Error> {
        let request = self.request.map_err(|error| Error::rejected(error.without_url()))?;
        let Client { reqwest, setup } = self.client;
        let send = async |request| reqwest.execute(request).await.map_err(transport::fault);
        transport::call(setup, request, &self.extensions, send).await
    }
}

impl<'a> IntoFuture for Sending<'a> {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { Ok(self.reported().await?.0) })
    }
}

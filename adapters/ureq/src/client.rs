//! The client.

use std::fmt;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use redrive_std::adapter::{Blocking, Delivered, Setup, Tokens, send};
use redrive_std::{BoxError, Error, Freshness, Policy, Reading, Retry, Token};
use ureq::Agent;
use ureq::config::Config;

use crate::connect::{WatchedConnector, WatchedResolver};
use crate::transport::{Agents, ResponseBody, UreqTransport};
use crate::{Body, download};

/// A blocking HTTP client that retries. Its clones share their connections and budgets.
#[derive(Clone)]
#[must_use]
pub struct Client {
    agents: Arc<Agents>,
    setup: Setup,
    timeout: Option<Duration>,
}

/// How long `config` lets a response take, if it says.
fn timeout_of(config: &Config) -> Option<Duration> {
    let limits = config.timeouts();
    let response = limits.recv_response.max(config.timeout_per_read());
    // A limit on the response starts only once the request is out.
    let before = [
        limits.resolve,
        limits.connect.or(Some(Policy::DEFAULT.connect_timeout())),
        limits.send_request,
    ];
    let whole = response
        .map(|response| before.into_iter().flatten().fold(response, Duration::saturating_add));
    limits.global.or(limits.per_call).or(whole)
}

impl Client {
    /// A client with ureq's `config`, which retries by `retry`. That may be just a [`Policy`].
    ///
    /// The config's TLS, proxy, middleware and timeouts hold, and so do its `max_redirects` and
    /// `http_status_as_error`. A timeout there counts as the attempt timeout, unless the policy
    /// has its own.
    ///
    /// ```
    /// use redrive_ureq::{Client, Policy, ureq::Agent};
    ///
    /// let config = Agent::config_builder().user_agent("billing/2").build();
    /// let client = Client::new(config, Policy::FRONTMAIL);
    /// ```
    pub fn new(config: Config, retry: impl Into<Retry>) -> Self {
        let mut setup = Setup::new(retry.into());
        setup.redirects = Some(config.max_redirects());
        let timeout = timeout_of(&config);
        let agent =
            |config| Agent::with_parts(config, WatchedConnector::default(), WatchedResolver);
        let agents = Agents { usual: agent(config), without_middleware: agent(Config::default()) };
        Self { agents: Arc::new(agents), setup, timeout }
    }

    /// Sets `Authorization` from `source` before each attempt, and asks it once for a refreshed
    /// token after a 401. If it fails, it is asked again for the next attempt.
    pub fn tokens(
        mut self,
        source: impl Fn(Freshness) -> Result<Token, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.setup.tokens = Some(Tokens::new(move |freshness| ready(source(freshness))));
        self
    }

    /// Whether calls are waiting, and why. See [`Retry::pacing`](crate::Retry::pacing).
    pub fn pacing(&self) -> Vec<(String, crate::Pacing)> {
        self.setup.retry.pacing()
    }

    /// Makes a call, and reads the whole response as part of each attempt.
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub fn send(&self, request: Request<impl Into<Body>>) -> Result<Response<Bytes>, Error> {
        Ok(self.call(request.map(Into::into), Reading::Buffered)?.0.into_buffered())
    }

    /// Makes a call that ends at the head of a successful response. A download that breaks after
    /// that is resumed, if the server allows it.
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub fn stream(&self, request: Request<impl Into<Body>>) -> Result<Response<ureq::Body>, Error> {
        let (delivered, transport) = self.call(request.map(Into::into), Reading::Streamed)?;
        Ok(download::rejoin(delivered, transport))
    }

    fn call(
        &self,
        request: Request<Body>,
        reading: Reading,
    ) -> Result<(Delivered<Parts, ResponseBody>, UreqTransport), Error> {
        let (mut head, body) = request.into_parts();
        let options = self.setup.options(&mut head.extensions, self.timeout);
        let transport =
            UreqTransport { agents: Arc::clone(&self.agents), body, upload: Arc::default() };
        let delivered =
            Blocking::run(send::<Blocking, _>(&self.setup, head, options, reading, &transport))?;
        Ok((delivered, transport))
    }
}

impl Default for Client {
    /// ureq's default config and the default policy.
    fn default() -> Self {
        Self::new(Config::default(), Policy::DEFAULT)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("retry", &self.setup.retry).finish_non_exhaustive()
    }
}

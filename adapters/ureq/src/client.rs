//! The client.

use std::fmt;
use std::future::ready;
use std::io::{Cursor, Read};

use bytes::Bytes;
use http::{Request, Response};
use redrive_std::adapter::{Blocking, Incoming, Received, Rest, Setup, Tokens, exchange};
use redrive_std::{BoxError, Error, Freshness, Policy, Reading, Retry, Token};
use ureq::Agent;
use ureq::config::Config;

use crate::Body;
use crate::body::Opened;
use crate::connect::{WatchedConnector, WatchedResolver};
use crate::transport::{Arrived, OverUreq};

/// A blocking HTTP client that retries. Its clones share their connections and budgets.
#[derive(Clone)]
#[must_use]
pub struct Client {
    agent: Agent,
    setup: Setup,
}

impl Client {
    /// A client with ureq's `config`, which retries by `retry`. That may be just a [`Policy`].
    ///
    /// The config's TLS, proxy, middleware and timeouts hold, beside the attempt's own timeout.
    /// Its `max_redirects` holds for reads; a write's redirect is returned as an error.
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
        Self {
            agent: Agent::with_parts(config, WatchedConnector::default(), WatchedResolver),
            setup,
        }
    }

    /// Sets `Authorization` from `source` before each attempt, and asks it once for a refreshed
    /// token after a 401. If it fails, the call ends as rejected.
    pub fn tokens(
        mut self,
        source: impl Fn(Freshness) -> Result<Token, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.setup.tokens = Some(Tokens::new(move |freshness| ready(source(freshness))));
        self
    }

    /// Makes a call, and reads the whole response as part of each attempt.
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub fn send(&self, mut request: Request<impl Into<Body>>) -> Result<Response<Bytes>, Error> {
        request.extensions_mut().remove::<Reading>();
        let Received { response, body, .. } =
            self.call(request.map(Into::into), Reading::Buffered)?;
        Ok(Response::from_parts(response.into_head(), body.into()))
    }

    /// Makes a call that ends at the head of a successful response. No timeout, limit or retry of
    /// redrive's applies to its body.
    ///
    /// # Errors
    /// When the call gives up, whether on an error or on a status.
    pub fn stream(&self, request: Request<impl Into<Body>>) -> Result<Response<ureq::Body>, Error> {
        let Received { response, body, rest } =
            self.call(request.map(Into::into), Reading::Streamed)?;
        Ok(response.into_response(|unread| {
            let rest: Box<dyn Read + Send + Sync> = match rest {
                Rest::Unread => Box::new(unread),
                Rest::Ended => Box::new(std::io::empty()),
                Rest::Broken(error) => Box::new(Broken(error.to_string())),
            };
            ureq::Body::builder().reader(Cursor::new(body).chain(rest))
        }))
    }

    fn call(&self, request: Request<Body>, reading: Reading) -> Result<Received<Arrived>, Error> {
        let (head, body) = request.into_parts();
        let transport = OverUreq::new(&self.agent, body);
        let mut options = (&head.extensions).into();
        let mut request = Request::from_parts(head, Opened::None);
        Blocking::run(exchange::<Blocking, _>(
            &self.setup,
            &transport,
            &mut request,
            &mut options,
            reading,
        ))
        .into_success()
    }
}

/// The end of a body that broke while its attempt read it.
struct Broken(String);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        Err(std::io::Error::other(self.0.clone()))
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

//! Credentials that can expire between attempts.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use http::HeaderValue;
use http::header::InvalidHeaderValue;
use redrive::Outcome;

use super::fault::Fault;
use crate::cause::{BoxError, causes};

/// Which token an attempt needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The one that you hold will do.
    Current,
    /// The server refused that one with a 401. Calls that are refused together ask for this once.
    Refreshed,
}

/// A value for `Authorization`, and the account that it stands for.
///
/// Servers scope keys to an account, so a retry under another one could do the work twice. A call
/// whose account changes between attempts is rejected instead.
#[derive(Clone)]
pub struct Token {
    account: Arc<str>,
    authorization: HeaderValue,
}

impl Token {
    /// A bearer token. `account` is any name that stays the same when the token is refreshed.
    ///
    /// # Errors
    /// If `secret` holds a character that a header cannot.
    pub fn bearer(account: &str, secret: &str) -> Result<Self, InvalidHeaderValue> {
        Ok(Self::new(account, format!("Bearer {secret}").try_into()?))
    }

    /// A token of any other scheme.
    pub fn new(account: &str, mut authorization: HeaderValue) -> Self {
        authorization.set_sensitive(true);
        Self { account: account.into(), authorization }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

type Fetch = Pin<Box<dyn Future<Output = Result<Token, BoxError>> + Send>>;

/// A source of tokens.
#[derive(Clone)]
pub struct Tokens(Arc<Source<dyn Fn(Freshness) -> Fetch + Send + Sync>>);

struct Source<F: ?Sized> {
    refreshes: AtomicU64,
    /// What the latest refresh gave. It is locked for as long as one takes.
    refreshed: futures_util::lock::Mutex<Option<Token>>,
    fetch: F,
}

/// What a call remembers of its tokens.
#[derive(Clone, Default)]
pub(super) struct Bearer {
    account: Option<Arc<str>>,
    /// How many refreshes had ended when it asked for its latest.
    refreshes: u64,
}

impl Tokens {
    /// Asks `source` before each attempt.
    pub fn new<F>(source: impl Fn(Freshness) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, BoxError>> + Send + 'static,
    {
        let fetch = move |freshness| Box::pin(source(freshness)) as Fetch;
        Self(Arc::new(Source { refreshes: 0.into(), refreshed: None.into(), fetch }))
    }

    /// The next attempt's `Authorization`.
    pub(super) async fn fetch(
        &self,
        refresh: bool,
        bearer: &mut Bearer,
    ) -> Result<HeaderValue, Fault> {
        let token = if refresh {
            self.refresh(bearer).await
        } else {
            bearer.refreshes = self.0.refreshes.load(SeqCst);
            (self.0.fetch)(Freshness::Current).await
        };
        let token = token.map_err(failed)?;
        if *bearer.account.get_or_insert_with(|| Arc::clone(&token.account)) != token.account {
            return Err(Fault::rejected(
                "the new token is for another account than the call began with",
            ));
        }
        Ok(token.authorization)
    }

    /// Calls that were refused together share one refresh. A second could revoke the first's token.
    async fn refresh(&self, bearer: &Bearer) -> Result<Token, BoxError> {
        let mut refreshed = self.0.refreshed.lock().await;
        let is_newer = self.0.refreshes.load(SeqCst) > bearer.refreshes;
        match &*refreshed {
            Some(token) if is_newer && bearer.account.as_ref() == Some(&token.account) => {
                Ok(token.clone())
            }
            _ => {
                let token = (self.0.fetch)(Freshness::Refreshed).await?;
                self.0.refreshes.fetch_add(1, SeqCst);
                Ok(refreshed.insert(token).clone())
            }
        }
    }
}

/// A source's failure may pass, unless it is a secret that no header can hold, or the failure of a
/// retrying call, which has had its tries. Either way this call's request has not left.
fn failed(error: BoxError) -> Fault {
    let is_final =
        causes(&*error).any(|cause| cause.is::<InvalidHeaderValue>() || cause.is::<crate::Error>());
    if is_final { Fault::rejected(error) } else { Fault::new(Outcome::UNPREPARED, error) }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tokens")
    }
}

//! Credentials that can expire between attempts.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use http::HeaderValue;
use http::header::InvalidHeaderValue;

use crate::BoxError;

/// Which token an attempt needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The one that you hold will do.
    Current,
    /// The server refused that one with a 401. A call asks for this at most once.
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
pub struct Tokens(Arc<dyn Fn(Freshness) -> Fetch + Send + Sync>);

impl Tokens {
    /// Asks `source` before each attempt.
    pub fn new<F>(source: impl Fn(Freshness) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |freshness| Box::pin(source(freshness))))
    }

    /// The next attempt's `Authorization`. `account` remembers that of the call's first.
    pub(crate) async fn fetch(
        &self,
        freshness: Freshness,
        account: &OnceLock<Arc<str>>,
    ) -> Result<HeaderValue, BoxError> {
        let token = self.0(freshness).await?;
        if *account.get_or_init(|| Arc::clone(&token.account)) != token.account {
            return Err("the new token is for another account than the call began with".into());
        }
        Ok(token.authorization)
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tokens")
    }
}

//! What an adapter holds for all its calls.

use std::time::Duration;

use crate::Retry;

/// What an adapter holds for all its calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The policy, hooks and budgets.
    pub retry: Retry,
    /// Set this only if the transport sends each request once and follows no redirect. Reads are
    /// then followed for this many, and a write can be proved not applied. Otherwise a failure may
    /// be a later hop's, so the effect of every failed write is unknown.
    pub redirects: Option<u32>,
    /// Where `Authorization` comes from.
    #[cfg(feature = "http")]
    pub tokens: Option<super::Tokens>,
    /// When a slow read gets a second copy. It needs an async timer.
    pub hedge_after: Option<Duration>,
}

impl Setup {
    /// For a transport that may follow redirects, with no tokens and no hedging.
    pub fn new(retry: Retry) -> Self {
        Self {
            retry,
            redirects: None,
            #[cfg(feature = "http")]
            tokens: None,
            hedge_after: None,
        }
    }
}

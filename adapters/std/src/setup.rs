//! What an adapter holds for all its calls.

use std::time::Duration;

use crate::Retry;
#[cfg(feature = "http")]
use crate::http::{head::Head, limit::SoFar};

/// What an adapter holds for all its calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The policy, hooks and budgets.
    pub retry: Retry,
    /// Set this only if the transport sends each request once and follows no redirect. redrive then
    /// follows up to this many, and a write can be proved not applied. Otherwise a failure may
    /// be a later hop's, so the effect of every failed write is unknown.
    pub redirects: Option<u32>,
    /// Where `Authorization` comes from.
    #[cfg(feature = "http")]
    pub tokens: Option<crate::http::token::Tokens>,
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

    /// The policy of the calls that bring none of their own.
    pub fn policy(&self) -> &redrive::Policy {
        &self.retry.0.policy
    }

    /// [`Retry::pacing`], on the clock that the calls wait by.
    pub fn pacing<T: crate::timer::Timer>(&self) -> Vec<(String, redrive::Pacing)> {
        self.retry.0.pacing(T::now())
    }

    /// Runs the `before_attempt` hooks. An adapter calls this only for a redirect that its client
    /// follows by itself, and drops their changes.
    ///
    /// # Errors
    /// If one of them rejects the request.
    #[cfg(feature = "http")]
    pub fn show_hooks(
        &self,
        SoFar { attempt, time_left, effect, .. }: SoFar,
        head: &mut impl Head,
        body: Option<&[u8]>,
    ) -> Result<(), crate::BoxError> {
        let (method, before) = (head.method().clone(), head.uri()?);
        let mut uri = before.clone();
        let mut draft = crate::Draft {
            attempt,
            time_left,
            effect,
            method: &method,
            uri: &mut uri,
            headers: head.headers_mut(),
            body,
        };
        self.retry.0.before_attempt.iter().try_for_each(|hook| hook(&mut draft))?;
        if uri == before { Ok(()) } else { head.set_uri(uri) }
    }
}

//! The way from redrive to the server, in reqwest's own types.

use redrive_std::adapter::{Fault, SoFar};
use redrive_std::{Effect, Outcome};
use redrive_tokio::adapter::classify;
use reqwest::{Request, Response};

use crate::redirect;

/// A client, or the rest of a middleware stack.
pub(crate) trait Sender: Sync {
    /// `may_follow` is as in [`redirect::send`].
    fn send(
        &self,
        request: Request,
        may_follow: Option<SoFar>,
    ) -> impl Future<Output = Result<Response, Fault>> + Send;

    /// The client with no middleware, if it is known.
    fn bare(&self) -> Option<&reqwest::Client>;
}

impl Sender for reqwest::Client {
    async fn send(&self, request: Request, may_follow: Option<SoFar>) -> Result<Response, Fault> {
        redirect::send(request, may_follow, |request| self.execute(request)).await.map_err(fault)
    }

    fn bare(&self) -> Option<&reqwest::Client> {
        Some(self)
    }
}

/// reqwest puts the URL, query and all, in its errors' messages, so that is taken out.
pub(crate) fn fault(error: reqwest::Error) -> Fault {
    // reqwest reports a `Location` that it cannot parse as a builder's error too, after the request
    // has had its answer. Only a scheme that it refuses proves that nothing was sent.
    let outcome = match (error.is_builder(), error.url()) {
        (true, Some(url)) if !matches!(url.scheme(), "http" | "https") => {
            Outcome::permanent(Effect::NotApplied)
        }
        (true, _) => Outcome::permanent(Effect::Unknown),
        _ if error.is_redirect() => Outcome::permanent(Effect::Unknown),
        _ if error.is_timeout() => Outcome::timed_out(classify(&error).effect()),
        _ => classify(&error),
    };
    Fault::new(outcome, error.without_url())
}

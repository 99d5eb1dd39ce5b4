//! Retries as a reqwest-middleware middleware, through `fetch`.

use std::pin::Pin;

use http::Extensions;
use redrive_std::Outcome;
use redrive_std::adapter::{Fault, Setup};
use redrive_tokio::Driver;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use super::transport;

/// Retries as a middleware. The middleware added after it runs for each attempt.
///
/// The call's [`Report`](crate::Report) is left in the request's extensions. A call that ends with
/// no response fails with `Error::Middleware`, which downcasts to [`Error`](crate::Error).
#[derive(Clone, Debug)]
pub struct RetryMiddleware(Setup);

impl RetryMiddleware {
    /// Retries by `driver`, which may be just a [`Policy`](crate::Policy).
    pub fn new(driver: impl Into<Driver>) -> Self {
        Self(driver.into().into())
    }
}

impl Default for RetryMiddleware {
    fn default() -> Self {
        Self::new(Driver::default())
    }
}

impl Middleware for RetryMiddleware {
    fn handle<'a: 'f, 'e: 'f, 'n: 'f, 'f>(
        &'a self,
        request: Request,
        extensions: &'e mut Extensions,
        next: Next<'n>,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + 'f>> {
        Box::pin(async move {
            let send = async |request| {
                next.clone().run(request, &mut extensions.clone()).await.map_err(fault)
            };
            let ended = transport::call(&self.0, request, extensions, send).await;
            let (response, report) = ended.map_err(Error::middleware)?;
            extensions.insert(report);
            Ok(response)
        })
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Reqwest(error) => transport::fault(error),
        Error::Middleware(error) => {
            let error = error.reallocate_into_boxed_dyn_error_without_backtrace();
            Fault::recognize(error, |_| Outcome::UNCLASSIFIED)
        }
    }
}

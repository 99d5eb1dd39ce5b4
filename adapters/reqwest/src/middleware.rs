//! Retries as a reqwest-middleware middleware.

use std::pin::Pin;
use std::sync::{Mutex, PoisonError};

use http::Extensions;
use redrive_std::{Fault, Outcome};
use redrive_tokio::Driver;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, Error, Middleware, Next};

use crate::Client;
use crate::settled::DefaultCredentials;
use crate::transport::{self, Config, In, Out};

/// Retries as a middleware. The middleware added after it runs for each attempt.
///
/// It cannot see whether the client follows redirects, so the effect of every failed write is
/// unknown, and one with no key is never retried. [`Client::into_middleware`] can prove more.
///
/// A call that ends with no usable response fails with `Error::Middleware`, which downcasts to
/// [`Error`](crate::Error).
///
/// ```
/// # fn build(reqwest: reqwest::Client) {
/// use redrive_reqwest::RetryMiddleware;
///
/// let client = reqwest_middleware::ClientBuilder::new(reqwest).with(RetryMiddleware::default()).build();
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RetryMiddleware(Config);

impl RetryMiddleware {
    /// Retries by `driver`, which may be just a [`Policy`](crate::Policy).
    pub fn new(driver: impl Into<Driver>) -> Self {
        Self(Config { setup: driver.into().into(), credentials: DefaultCredentials::UNKNOWN })
    }
}

impl Default for RetryMiddleware {
    fn default() -> Self {
        Self::new(Driver::default())
    }
}

impl Client {
    /// This client as a reqwest-middleware stack, with the retries outermost.
    pub fn into_middleware(self) -> ClientBuilder {
        ClientBuilder::new(self.reqwest).with(RetryMiddleware(self.config))
    }
}

/// The call's extensions, which one request at a time has on loan.
struct Loan<'a, 'e> {
    lender: &'a Mutex<Option<&'e mut Extensions>>,
    extensions: Option<&'e mut Extensions>,
}

impl Drop for Loan<'_, '_> {
    fn drop(&mut self) {
        if let Some(extensions) = self.extensions.take() {
            *self.lender.lock().unwrap_or_else(PoisonError::into_inner) = Some(extensions);
        }
    }
}

impl Middleware for RetryMiddleware {
    // Not through `async_trait`, whose boxing copies the whole future.
    fn handle<'a, 'e, 'n, 'f>(
        &'a self,
        request: Request,
        extensions: &'e mut Extensions,
        next: Next<'n>,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'f>>
    where
        'a: 'f,
        'e: 'f,
        'n: 'f,
    {
        let mut request = Out(request);
        let place = Box::new_uninit();
        let call = Box::write(place, async move {
            let mut settings = (&*extensions).into();
            // A hedged copy runs while the first has the extensions, so it gets these.
            let spare = self.0.setup.hedge_after.map(|_| extensions.clone()).unwrap_or_default();
            let lender = Mutex::new(Some(extensions));
            let send = |request| async {
                let extensions = lender.lock().unwrap_or_else(PoisonError::into_inner).take();
                let mut loan = Loan { lender: &lender, extensions };
                let result = match loan.extensions.as_deref_mut() {
                    Some(extensions) => next.clone().run(request, extensions).await,
                    None => next.clone().run(request, &mut spare.clone()).await,
                };
                result.map(In).map_err(fault)
            };
            transport::call(&self.0, &mut request, &mut settings, send)
                .await
                .map_err(Error::middleware)
        });
        Box::into_pin(call as Box<dyn Future<Output = _> + Send>)
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Reqwest(error) => transport::fault(error),
        // Another middleware may have sent anything before it failed.
        Error::Middleware(error) => {
            let error = error.reallocate_into_boxed_dyn_error_without_backtrace();
            Fault::recognize(error, |_| Outcome::UNCLASSIFIED)
        }
    }
}

//! Retries as a reqwest-middleware middleware.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::TryFutureExt;
use futures_util::lock::Mutex;
use http::Extensions;
use redrive_std::Outcome;
use redrive_std::adapter::{Fault, Setup, SoFar};
use redrive_tokio::Driver;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};

use crate::sender::{self, Sender};
use crate::transport::{call, settings};

/// Retries as a middleware. The middleware added after it runs for each attempt.
///
/// It cannot see whether the client follows redirects, so the effect of every failed write is
/// unknown, and one with no key is retried only after a status that the policy lists as
/// [`not_applied`](crate::Policy::not_applied). Nor can it keep the rest of the stack, to
/// resume a streamed download. [`Client::into_middleware`](crate::Client::into_middleware) does both.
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
#[derive(Clone)]
pub struct RetryMiddleware {
    pub(crate) setup: Setup,
    pub(crate) below: Option<Arc<InnerStack>>,
}

/// What comes after the middleware, where redrive built that.
pub(crate) struct InnerStack {
    pub(crate) bare: reqwest::Client,
    pub(crate) stack: ClientWithMiddleware,
}

/// Tells the end of such a stack what [`Sender::send`] was told.
#[derive(Clone)]
pub(crate) struct MayFollow(pub(crate) Option<SoFar>);

impl RetryMiddleware {
    /// Retries by `driver`, which may be just a [`Policy`](crate::Policy).
    pub fn new(driver: impl Into<Driver>) -> Self {
        Self { setup: driver.into().into(), below: None }
    }
}

impl Default for RetryMiddleware {
    fn default() -> Self {
        Self::new(Driver::default())
    }
}

/// The rest of the stack, while the call has it on loan.
struct BorrowedStack<'a> {
    next: Next<'a>,
    extensions: Mutex<&'a mut Extensions>,
    /// A hedged copy runs while the first request has the extensions, so it gets these.
    spare: Extensions,
    below: Option<&'a Arc<InnerStack>>,
}

impl Sender for BorrowedStack<'_> {
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    fn send(
        &self,
        request: Request,
        may_follow: Option<SoFar>,
    ) -> impl Future<Output = Result<Response, Fault>> + Send {
        async move {
            let (mut lent, mut spare) = (self.extensions.try_lock(), None);
            let extensions = match &mut lent {
                Some(lent) => &mut ***lent,
                None => spare.insert(self.spare.clone()),
            };
            if self.below.is_some() {
                extensions.insert(MayFollow(may_follow));
            }
            self.next.clone().run(request, extensions).await.map_err(fault)
        }
    }

    fn bare(&self) -> Option<&reqwest::Client> {
        self.below.map(|below| &below.bare)
    }
}

/// The rest of the stack, for a download that outlives its call.
struct OwnedStack(Arc<InnerStack>, Extensions);

impl Sender for OwnedStack {
    async fn send(&self, request: Request, may_follow: Option<SoFar>) -> Result<Response, Fault> {
        let mut extensions = self.1.clone();
        extensions.insert(MayFollow(may_follow));
        self.0.stack.execute_with_extensions(request, &mut extensions).await.map_err(fault)
    }

    fn bare(&self) -> Option<&reqwest::Client> {
        Some(&self.0.bare)
    }
}

impl Middleware for RetryMiddleware {
    // Not through `async_trait`, whose future holds each argument twice.
    fn handle<'a: 'f, 'e: 'f, 'n: 'f, 'f>(
        &'a self,
        request: Request,
        extensions: &'e mut Extensions,
        next: Next<'n>,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'f>> {
        let settings = settings(&self.setup, &request, extensions);
        let spare = self.setup.hedge_after.map(|_| extensions.clone()).unwrap_or_default();
        let lent = BorrowedStack {
            next,
            extensions: Mutex::new(extensions),
            spare,
            below: self.below.as_ref(),
        };
        let keep = |lent: BorrowedStack<'_>| {
            Some(OwnedStack(Arc::clone(lent.below?), lent.extensions.into_inner().clone()))
        };
        Box::pin(call(&self.setup, request, settings, lent, keep).map_err(Error::middleware))
    }
}

impl fmt::Debug for RetryMiddleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryMiddleware").field("retry", &self.setup.retry).finish_non_exhaustive()
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Reqwest(error) => sender::fault(error),
        // Another middleware may have sent anything before it failed.
        Error::Middleware(error) => {
            let error = error.reallocate_into_boxed_dyn_error_without_backtrace();
            Fault::recognize(error, |_| Outcome::UNCLASSIFIED)
        }
    }
}

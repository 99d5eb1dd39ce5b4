//! A middleware stack on a client that redrive built.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{
    ClientBuilder, ClientWithMiddleware, Error, Middleware, Next, RequestInitialiser,
};

use crate::middleware::{InnerStack, MayFollow, RetryMiddleware};
use crate::{Client, redirect};

/// Builds a reqwest-middleware client with the retries outermost, as its `ClientBuilder` does.
///
/// redrive keeps the middleware that is added here, so that a resumed download passes through it,
/// and sees each request after it, so that no credential that it adds reaches another origin.
#[must_use]
pub struct Stack {
    client: Client,
    middleware: Vec<Arc<dyn Middleware>>,
    initialisers: Vec<Arc<dyn RequestInitialiser>>,
}

impl Client {
    /// This client as a reqwest-middleware stack, with the retries outermost.
    pub fn into_middleware(self) -> Stack {
        Stack { client: self, middleware: Vec::new(), initialisers: Vec::new() }
    }
}

impl Stack {
    /// Adds a middleware, which runs for each attempt.
    pub fn with(self, middleware: impl Middleware) -> Self {
        self.with_arc(Arc::new(middleware))
    }

    /// As [`Stack::with`], for one that is shared.
    pub fn with_arc(mut self, middleware: Arc<dyn Middleware>) -> Self {
        self.middleware.push(middleware);
        self
    }

    /// Adds an initialiser, which runs once for each call.
    pub fn with_init(mut self, initialiser: impl RequestInitialiser) -> Self {
        self.initialisers.push(Arc::new(initialiser));
        self
    }

    /// The client.
    pub fn build(mut self) -> ClientWithMiddleware {
        let Client { reqwest, setup } = self.client;
        self.middleware.push(Arc::new(Last));
        let stack = ClientWithMiddleware::new(reqwest.clone(), self.middleware.clone());
        let retries = RetryMiddleware {
            setup,
            below: Some(Arc::new(InnerStack { bare: reqwest.clone(), stack })),
        };
        let builder = self
            .middleware
            .into_iter()
            .fold(ClientBuilder::new(reqwest).with(retries), ClientBuilder::with_arc);
        self.initialisers.into_iter().fold(builder, ClientBuilder::with_arc_init).build()
    }
}

struct Last;

impl Middleware for Last {
    fn handle<'a: 'f, 'e: 'f, 'n: 'f, 'f>(
        &'a self,
        request: Request,
        extensions: &'e mut Extensions,
        next: Next<'n>,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'f>> {
        // A middleware may send a write of its own on the way.
        let may_follow = extensions
            .get::<MayFollow>()
            .and_then(|may_follow| may_follow.0)
            .filter(|_| request.method().is_safe());
        Box::pin(async move {
            redirect::send(request, may_follow, |request| next.run(request, extensions)).await
        })
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").field("client", &self.client).finish_non_exhaustive()
    }
}

//! A shop's SDK, with two calls and six bugs that can be switched on.

use std::io;
use std::sync::Mutex;

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use redrive_sim::faults::{FaultyBody, FaultyServer};
use redrive_tokio::{Body, Driver, Effect, Error, Key, Policy, Safety};

/// Each passes every test that has no faults in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    KeyForEachAttempt,
    LoopAroundOnce,
    IgnoredHint,
    NestedRetries,
    BodyResentShort,
    LostMeansNotSent,
}

impl Bug {
    pub(crate) const ALL: [Self; 6] = [
        Self::KeyForEachAttempt,
        Self::LoopAroundOnce,
        Self::IgnoredHint,
        Self::NestedRetries,
        Self::BodyResentShort,
        Self::LostMeansNotSent,
    ];
}

/// What the SDK tells its caller.
#[derive(Debug)]
pub(crate) enum ShopError {
    NotSent,
    /// Look it up before trying again.
    InDoubt,
}

#[derive(Clone)]
pub(crate) struct Shop {
    /// A real SDK takes any transport here, and hyper's in production.
    transport: FaultyServer,
    driver: Driver,
    bug: Option<Bug>,
}

impl Shop {
    pub(crate) fn new(transport: FaultyServer, bug: Option<Bug>) -> Self {
        Self { driver: Driver::new(transport.retry(Policy::DEFAULT)).direct(), transport, bug }
    }

    /// The shop honours keys here, so an order can be retried whatever became of it.
    pub(crate) async fn order(&self, item: u32) -> Result<(), ShopError> {
        let key = self.transport.key();
        if self.bug == Some(Bug::NestedRetries) {
            // A task of its own and an error of another type hide the inner call from the outer one.
            let attempt = |_| {
                let (shop, key) = (self.clone(), key.clone());
                let task = tokio::spawn(async move { shop.post("orders", item, Some(key)).await });
                async { task.await.expect("no panic").map_err(|error| error.to_string()) }
            };
            let outer = Driver::new(self.transport.retry(Policy::DEFAULT));
            return outer.run(Safety::Repeatable, attempt).await.map_err(|_| ShopError::InDoubt);
        }
        self.post("orders", item, Some(key)).await.map_err(|error| self.explain(&error))
    }

    /// A refund takes no key, so it is retried only while it provably was not made.
    pub(crate) async fn refund(&self, item: u32) -> Result<(), ShopError> {
        let mut result = self.post("refunds", item, None).await;
        if self.bug == Some(Bug::LoopAroundOnce) {
            for _ in 0..2 {
                if result.is_err() {
                    result = self.post("refunds", item, None).await;
                }
            }
        }
        result.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &Error) -> ShopError {
        let not_sent = match self.bug {
            Some(Bug::LostMeansNotSent) => error.status().is_none(),
            _ => error.effect() == Effect::NotApplied,
        };
        if not_sent { ShopError::NotSent } else { ShopError::InDoubt }
    }

    async fn post(&self, path: &str, item: u32, key: Option<Key>) -> Result<(), Error> {
        let body = Bytes::from(format!(r#"{{"item": {item}}}"#));
        let mut request = Request::post(format!("http://shop.example/{path}"));
        if let Some(key) = key {
            request = request.header(Key::HEADER, key.as_str());
        }
        let request = request.body(Body::from(body.clone())).expect("a valid request");
        let reader = Mutex::new(body);
        self.driver.send(request, |request| self.attempt(request, &reader)).await.map(drop)
    }

    async fn attempt(
        &self,
        mut request: Request<Body>,
        reader: &Mutex<Bytes>,
    ) -> io::Result<Response<FaultyBody>> {
        match self.bug {
            // The key is set with the other headers, on the way out.
            Some(Bug::KeyForEachAttempt) if request.headers().contains_key(Key::HEADER) => {
                let key = HeaderValue::from_str(self.transport.key().as_str());
                request.headers_mut().insert(Key::HEADER, key.expect("a key is ASCII"));
            }
            // The body comes from a reader that nobody rewinds.
            Some(Bug::BodyResentShort) => {
                *request.body_mut() = std::mem::take(&mut *reader.lock().expect("no panic")).into();
            }
            _ => {}
        }
        let response = self.transport.send(request).await?;
        // A status becomes an error too early, and its headers are gone.
        if self.bug == Some(Bug::IgnoredHint) && !response.status().is_success() {
            return Err(io::Error::other(response.status().to_string()));
        }
        Ok(response)
    }
}

/// The test: two calls, and what the SDK said of each.
pub(crate) async fn buy_and_return(server: FaultyServer, bug: Option<Bug>) {
    let effect = |result| match result {
        Ok(()) => Effect::Applied,
        Err(ShopError::NotSent) => Effect::NotApplied,
        Err(ShopError::InDoubt) => Effect::Unknown,
    };
    let shop = Shop::new(server.clone(), bug);
    server.call(async { effect(shop.order(7).await) }).await;
    server.call(async { effect(shop.refund(7).await) }).await;
}

//! The handle through which a test reaches the server.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fmt, io};

use bytes::Bytes;
use fastrand::Rng;
use http::{Request, Response};
use http_body::Body;
use redrive::{Key, Policy, Tick};
use redrive_std::{BoxError, Retry};

use super::exchange::Flight;
use super::work::{Backend, lock, wall_clock};
use super::{FaultyBody, Reported, Trace};

/// A server in memory that meets each request with the next fault of its run. Clones share it.
///
/// | it is | with the feature |
/// |---|---|
/// | a function, [`FaultyServer::send`] | `faults` |
/// | a tower `Service` | `tower` |
/// | a reqwest-middleware `Middleware`, to be added last | `reqwest` |
/// | an `embedded-nal-async` `TcpConnect` and `Dns`, and an `embedded-hal-async` `DelayNs` | `embedded` |
#[derive(Clone)]
pub struct FaultyServer {
    pub(super) backend: Arc<Backend>,
    entropy: Arc<Mutex<Rng>>,
}

impl FaultyServer {
    pub(super) fn new(backend: Backend, seed: u64) -> Self {
        Self { backend: Arc::new(backend), entropy: Arc::new(Mutex::new(Rng::with_seed(seed))) }
    }

    /// Sends one request. A round trip takes 20 ms, and no redirect is followed.
    ///
    /// # Errors
    /// `ConnectionRefused` if nothing was sent, and `ConnectionReset` if something may have been.
    /// The response's body can fail too.
    pub fn send<B: Body<Error: Into<BoxError>>>(
        &self,
        request: Request<B>,
    ) -> impl Future<Output = io::Result<Response<FaultyBody>>> + use<B> {
        let (backend, (head, body)) = (Arc::clone(&self.backend), request.into_parts());
        async move { Flight::start(backend, Some(&head)).finish(head, body).await }
    }

    /// Does the work with `handler` from now on. Until then every request succeeds, with a body
    /// such as `{"id":1}`.
    ///
    /// A response below 400 counts as applied, but for a 307, a 308, or one that has
    /// `idempotent-replayed: true`.
    pub fn handler<F, B>(&self, handler: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Response<B>> + Send + 'static,
        B: Into<Bytes>,
    {
        *lock(&self.backend.handler) = Some(Arc::new(move |request| {
            let response = handler(request);
            Box::pin(async { response.await.map(Into::into) })
        }));
    }

    /// Marks `call` as one call of several in a test, so that it is checked by itself.
    ///
    /// Calls may run at the same time, unless they send from tasks that they spawn.
    pub async fn call<R: Reported>(&self, call: impl Future<Output = R>) -> R {
        struct Open<'a>(&'a Backend, usize);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                lock(&self.0.journal).end_call(self.1);
            }
        }

        let journal = || lock(&self.backend.journal);
        let (open, mut call) = (Open(&self.backend, journal().begin_call()), pin!(call));
        let result = poll_fn(|context| {
            let outer = journal().polling.replace(open.1);
            let poll = call.as_mut().poll(context);
            journal().polling = outer;
            poll
        })
        .await;
        let effect = result.reported_effect();
        journal().report(open.1, effect);
        result
    }

    /// Retries by `policy`, with this run's jitter, keys and wall clock. Every adapter takes it.
    pub fn retry(&self, policy: Policy) -> Retry {
        let (entropy, start) = (Arc::clone(&self.entropy), self.backend.start);
        Retry::new(policy)
            .seed(self.random() as u32)
            .keys(move || new_key(&entropy))
            .wall_clock(move || Some(wall_clock(start)))
    }

    /// A new key, which this run's seed decides.
    pub fn key(&self) -> Key {
        new_key(&self.entropy)
    }

    /// A new random number, which this run's seed decides.
    pub fn random(&self) -> u64 {
        lock(&self.entropy).u64(..)
    }

    /// The wall clock, which starts at the same date in every run and follows tokio's time.
    pub fn now(&self) -> SystemTime {
        wall_clock(self.backend.start)
    }

    /// The milliseconds since the run began, as firmware reads them.
    pub fn tick(&self) -> Tick {
        Tick(self.backend.start.elapsed().as_millis() as u32)
    }

    /// Waits for the work under way, which may outlast its client, and returns the run so far.
    pub async fn settled(&self) -> Trace {
        self.backend.settle().await;
        lock(&self.backend.journal).trace.clone()
    }
}

fn new_key(entropy: &Mutex<Rng>) -> Key {
    Key::from_entropy(lock(entropy).u128(..).to_be_bytes())
}

impl fmt::Debug for FaultyServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyServer").finish_non_exhaustive()
    }
}

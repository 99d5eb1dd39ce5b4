//! The handle through which a test reaches the server.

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

use super::crash::Process;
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
    pub(super) entropy: Arc<Mutex<Rng>>,
    /// The client that holds this handle, if it may crash.
    pub(super) process: Option<Arc<Process>>,
}

impl FaultyServer {
    pub(super) fn new(backend: Backend, seed: u64) -> Self {
        let entropy = Arc::new(Mutex::new(Rng::with_seed(seed)));
        Self { backend: Arc::new(backend), entropy, process: None }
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
        self.while_alive(
            async move { Flight::start(backend, Some(&head)).finish(head, body).await },
        )
    }

    /// Does the work with `handler` from now on. Until then every request succeeds, with a body
    /// such as `{"id":1}`.
    ///
    /// A response below 400 counts as applied, but for a 307, a 308, or one that has
    /// `idempotent-replayed: true`.
    ///
    /// The server honours keys before the handler runs, and answers 409 to a copy of a request
    /// that is still running. For a handler that honours them itself, use
    /// [`ignoring_keys`](super::FaultTest::ignoring_keys).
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

    /// Marks `call` as one call of several in a test, so that it is checked by itself. The test's
    /// closure counts as a call too.
    ///
    /// Within a call, writes with one method and address are taken for retries of each other. If
    /// the run with no faults sends several there, they are told apart by their keys and bodies.
    ///
    /// Calls may run at the same time, unless they send from tasks that they spawn.
    pub async fn call<R: Reported>(&self, call: impl Future<Output = R>) -> R {
        self.while_alive(self.marked(None, call)).await
    }

    /// Marks `part` as work on the business operation `name`, such as `"pay invoice 7"`. Use the
    /// same name wherever that work goes on: in another call, in a task, or after a restart.
    ///
    /// The operation may apply one write for each method and path, whatever the keys, bodies and
    /// hosts of its requests. Give two writes to one path two names; the innermost name counts.
    ///
    /// The last part to report an effect speaks for the whole operation, so let a part return `()`
    /// if it knows only of its own attempt. Hints and the bound on requests hold for each part.
    ///
    /// A task that a part spawns needs no mark, as long as no other operation is under way.
    pub async fn operation<R: Reported>(
        &self,
        name: impl fmt::Display,
        part: impl Future<Output = R>,
    ) -> R {
        let name = name.to_string().into();
        self.while_alive(self.marked(Some(name), part)).await
    }

    async fn marked<R: Reported>(
        &self,
        name: Option<Arc<str>>,
        work: impl Future<Output = R>,
    ) -> R {
        struct Open<'a>(&'a Backend, usize);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                lock(&self.0.journal).trace.calls.close(self.1);
            }
        }

        let call = lock(&self.backend.journal).trace.calls.begin(name);
        let _open = Open(&self.backend, call);
        let result = self.backend.polled_as(Some(call), pin!(work)).await;
        let effect = result.reported_effect();
        lock(&self.backend.journal).report(call, effect);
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

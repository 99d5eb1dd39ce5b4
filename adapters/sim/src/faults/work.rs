//! The server behind the faults: its keys and its handler.

use std::collections::HashSet;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::journal::Journal;
use super::keys::{Keys, REPLAYED, error, json};
use super::panics;
use super::settings::Settings;
use super::trace::Work;
use crate::client::DATE;

pub(super) type Handler =
    dyn Fn(Request<Bytes>) -> Pin<Box<dyn Future<Output = Response<Bytes>> + Send>> + Send + Sync;

/// What every handle on one run's server shares.
pub(super) struct Backend {
    pub(super) settings: Settings,
    pub(super) start: Instant,
    pub(super) journal: Mutex<Journal>,
    pub(super) handler: Mutex<Option<Arc<Handler>>>,
    /// Told when the client has sent so much that the run should end.
    pub(super) stop: Notify,
    pub(super) expired_tokens: Mutex<HashSet<HeaderValue>>,
    keys: Mutex<Keys>,
    /// Each piece of work under way holds one of its receivers.
    working: watch::Sender<()>,
}

/// A test that panics still has its trace read.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The wall clock of a run that began at `start`.
pub(super) fn wall_clock(start: Instant) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(DATE) + start.elapsed()
}

impl Backend {
    pub(super) fn new(settings: Settings, journal: Journal) -> Self {
        Self {
            keys: Mutex::new(Keys::new(settings.key_lifetime)),
            settings,
            start: Instant::now(),
            journal: Mutex::new(journal),
            handler: Mutex::new(None),
            stop: Notify::new(),
            expired_tokens: Mutex::default(),
            working: watch::Sender::new(()),
        }
    }

    pub(super) async fn settle(&self) {
        self.working.closed().await;
    }

    /// Runs `work` so that its requests count as those of `call`, or else of a spawned task.
    pub(super) async fn polled_as<T>(
        &self,
        call: Option<usize>,
        mut work: impl Future<Output = T> + Unpin,
    ) -> T {
        let swap = |call| std::mem::replace(&mut lock(&self.journal).trace.calls.polling, call);
        poll_fn(|context| {
            let outer = swap(call);
            let poll = Pin::new(&mut work).poll(context);
            swap(outer);
            poll
        })
        .await
    }

    /// Starts on the request at `place`, and goes on whether or not anyone waits.
    pub(super) fn work(
        self: &Arc<Self>,
        place: usize,
        request: Request<Bytes>,
        takes: Duration,
    ) -> JoinHandle<Response<Bytes>> {
        let (backend, working) = (Arc::clone(self), self.working.subscribe());
        tokio::spawn(async move {
            let _working = working;
            backend.admit(place, request, takes).await
        })
    }

    async fn admit(
        &self,
        place: usize,
        request: Request<Bytes>,
        takes: Duration,
    ) -> Response<Bytes> {
        let key = {
            let exchange = &lock(&self.journal).trace.exchanges[place];
            exchange.key.clone().filter(|_| exchange.is_write() && self.settings.honours_keys)
        };
        let now = || wall_clock(self.start).into();
        let reserved = key.map(|key| lock(&self.keys).reserve(&key, &request, place, now()));
        let reserved = match reserved.transpose() {
            Ok(reserved) => reserved,
            Err(response) => {
                if work_of(&response) == Work::Replayed {
                    lock(&self.journal).worked(place, Work::Replayed);
                }
                return *response;
            }
        };
        if !takes.is_zero() {
            sleep(takes).await;
        }
        let response = self.handle(place, request).await;
        lock(&self.journal).worked(place, work_of(&response));
        if let Some(reserved) = reserved {
            lock(&self.keys).finish(reserved, &response, now());
        }
        response
    }

    async fn handle(&self, place: usize, request: Request<Bytes>) -> Response<Bytes> {
        let Some(handler) = lock(&self.handler).clone() else {
            let status =
                if request.method() == Method::POST { StatusCode::CREATED } else { StatusCode::OK };
            return json(status, format!(r#"{{"id":{}}}"#, place + 1));
        };
        // In a task of its own, which catches a panic.
        tokio::spawn(async move { handler(request).await }).await.unwrap_or_else(|failure| {
            if let Ok(panic) = failure.try_into_panic() {
                let panic = panics::describe(&*panic);
                lock(&self.journal).spoil(format!("the handler panicked: {panic}"));
            }
            error(StatusCode::INTERNAL_SERVER_ERROR, "panic", None)
        })
    }
}

/// A handler that honours keys itself marks its replays, as `redrive-server` and Stripe do.
fn work_of(response: &Response<Bytes>) -> Work {
    match response.status().as_u16() {
        307 | 308 | 400.. => Work::Failed(response.status()),
        _ if response.headers().get(REPLAYED).is_some_and(|mark| mark == "true") => Work::Replayed,
        _ => Work::Applied,
    }
}

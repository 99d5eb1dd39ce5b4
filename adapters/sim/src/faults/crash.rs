//! Crashes the client, and starts it again.

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::LocalSet;
use tokio::time::sleep;

use super::FaultyServer;
use super::trace::Event;
use super::work::{Backend, lock};

/// The client, from one start to its crash.
#[derive(Default)]
pub(super) struct Process {
    /// Set by the crash.
    downtime: OnceLock<Duration>,
    crash: Notify,
}

impl Process {
    /// Runs `work`, which may crash before it begins and wherever it waits. The error is how long
    /// the client is then down.
    async fn run<T>(
        &self,
        backend: &Backend,
        mut work: Pin<Box<impl Future<Output = T>>>,
    ) -> Result<T, Duration> {
        let mut crash = std::pin::pin!(self.crash.notified());
        self.reach_await(backend);
        poll_fn(|context| {
            let poll = match crash.as_mut().poll(context) {
                Poll::Pending if self.downtime.get().is_none() => work.as_mut().poll(context),
                _ => Poll::Pending,
            };
            if poll.is_pending() {
                self.reach_await(backend);
            }
            self.downtime.get().map_or(poll.map(Ok), |down| Poll::Ready(Err(*down)))
        })
        .await
    }

    fn reach_await(&self, backend: &Backend) {
        if self.downtime.get().is_none()
            && let Some(down) = lock(&backend.journal).take_crash()
        {
            self.downtime.get_or_init(|| down);
            self.crash.notify_waiters();
        }
    }
}

impl FaultyServer {
    /// Runs `client` as a process that may crash. After each crash it is dropped and, some time
    /// later, called again. What the test made outside it stands for its disk or database.
    ///
    /// It may crash before each request, and at any await that waits. So let your stand-in for a
    /// database wait too, as with `tokio::task::yield_now`.
    ///
    /// Tasks from `spawn_local` or in a `JoinSet` end with the process. Nothing can stop one from
    /// `tokio::spawn` from outside, so it runs on until it sends a request or marks a call through
    /// the server that `client` was given, and stops there for good.
    ///
    /// ```
    /// use std::cell::OnceCell;
    ///
    /// use redrive::Key;
    /// use redrive_sim::faults::{Check, FaultTest, FaultyServer};
    ///
    /// async fn charge(server: &FaultyServer, key: &Key) {
    ///     let request = http::Request::post("/charges").header(Key::HEADER, key.as_str());
    ///     _ = server.send(request.body(String::from("7")).unwrap()).await;
    /// }
    ///
    /// let found = FaultTest::new().check(async |server| {
    ///     server.restarting(async |server| charge(&server, &server.key()).await).await
    /// });
    /// assert!(found.unwrap_err().violates(Check::AppliedOnce));
    ///
    /// FaultTest::new().run(async |server| {
    ///     let stored = OnceCell::new();
    ///     let client = async |server: FaultyServer| {
    ///         charge(&server, stored.get_or_init(|| server.key())).await
    ///     };
    ///     server.restarting(client).await
    /// });
    /// ```
    pub async fn restarting<T>(&self, client: impl AsyncFn(FaultyServer) -> T) -> T {
        let backend = &*self.backend;
        let call = lock(&backend.journal).trace.calls.polling;
        loop {
            let process = Arc::new(Process::default());
            let server = Self { process: Some(Arc::clone(&process)), ..self.clone() };
            let main_and_tasks = Box::pin(async {
                let main = backend.polled_as(call, Box::pin(client(server)));
                backend.polled_as(None, Box::pin(LocalSet::new().run_until(main))).await
            });
            match process.run(backend, main_and_tasks).await {
                Ok(result) => return result,
                Err(down) => sleep(down).await,
            }
            lock(&backend.journal).note(Event::Restarted);
        }
    }

    /// Runs `work`, unless this handle's process crashes. It then drops it and never ends.
    pub(super) fn while_alive<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let (server, work) = (self.clone(), Box::pin(work));
        async move {
            let Some(process) = &server.process else { return work.await };
            match process.run(&server.backend, work).await {
                Ok(result) => result,
                Err(_) => pending().await,
            }
        }
    }
}

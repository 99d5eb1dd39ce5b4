//! Runs a user's code against the server, once for each seed.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use http::{HeaderName, Method};
use redrive::{Key, Safety};
use tokio::task::LocalSet;
use tokio::time::sleep;

use super::check::violations;
use super::journal::{Endpoint, Journal};
use super::search::Search;
use super::work::{Backend, Settings, lock, panic_text};
use super::{Check, FaultyServer, Reported, ServerFault, Trace};
use crate::seeds::{chosen_seed, variable};

/// A run that has not ended after this much virtual time never will.
const MOST_DAYS: u64 = 30;
/// How long the server stays up after the test, for retries from tasks that it left running.
const AFTERMATH: Duration = Duration::from_secs(120);

/// A test of a client under faults. See the [module](super) for an example.
///
/// Each run has a new tokio runtime with paused time, so use it in a plain `#[test]`. The first
/// run has no faults, and shows what the client means to send.
#[derive(Clone, Debug)]
#[must_use]
pub struct FaultTest {
    seeds: RangeInclusive<u64>,
    script: Option<Vec<ServerFault>>,
    skipped: Vec<Check>,
    settings: Settings,
}

/// What the run with no faults showed.
struct Healthy {
    trace: Trace,
    batched: HashSet<Endpoint>,
}

/// RFC 9110, section 9.2.
fn by_method(method: &Method, _: &str) -> Safety {
    match (method.is_safe(), method.is_idempotent()) {
        (true, _) => Safety::Read,
        (_, true) => Safety::Repeatable,
        _ => Safety::Once,
    }
}

impl FaultTest {
    /// Seeds 1 to 1,000, against a server that honours `Idempotency-Key`.
    pub fn new() -> Self {
        let key_header = HeaderName::from_static(Key::HEADER);
        let settings =
            Settings { honours_keys: true, key_header, safety: by_method, max_requests: 10 };
        Self { seeds: 1..=1000, script: None, skipped: Vec::new(), settings }
    }

    /// Runs seeds 1 to `count`.
    pub fn seeds(self, count: u64) -> Self {
        Self { seeds: 1..=count, ..self }
    }

    /// Meets requests with these faults, in order, and serves the rest well. The seeds then decide
    /// only the keys and the jitter.
    pub fn script(self, faults: impl IntoIterator<Item = ServerFault>) -> Self {
        Self { script: Some(faults.into_iter().collect()), ..self }
    }

    /// Makes the server do a keyed request's work each time that it arrives.
    pub fn ignoring_keys(mut self) -> Self {
        self.settings.honours_keys = false;
        self
    }

    /// Reads keys from this header instead of `Idempotency-Key`.
    pub fn key_header(mut self, name: HeaderName) -> Self {
        self.settings.key_header = name;
        self
    }

    /// Says what a second copy of a request with this method and path would do. A `Read` is no
    /// write, and a `Repeatable` write may be applied twice. Unless set, that is as HTTP says:
    /// PUT and DELETE are repeatable, and POST and PATCH are not.
    pub fn safety(mut self, of: fn(&Method, &str) -> Safety) -> Self {
        self.settings.safety = of;
        self
    }

    /// The most requests that a call may send for one read or write: 10 unless set.
    pub fn max_requests(mut self, most: usize) -> Self {
        self.settings.max_requests = most;
        self
    }

    /// Leaves out a check, for a client that breaks it on purpose.
    pub fn without(mut self, check: Check) -> Self {
        self.skipped.push(check);
        self
    }

    /// Runs `client` under each seed. It is one call, unless it marks its own with
    /// [`FaultyServer::call`].
    ///
    /// `REDRIVE_SEED` and `REDRIVE_FAULTS`, if they are set, choose the seed and the script.
    ///
    /// # Panics
    /// If a check fails, with the shrunk [`Trace`] and the command that replays it. Also if one of
    /// those variables cannot be read.
    #[track_caller]
    pub fn run<R: Reported>(&self, client: impl AsyncFn(FaultyServer) -> R) {
        let mut test = self.clone();
        if let Some(seed) = chosen_seed() {
            test.seeds = seed..=seed;
        }
        if let Some(list) = variable("REDRIVE_FAULTS") {
            let script: Result<_, _> = list.split(',').map(str::parse).collect();
            test.script = Some(script.unwrap_or_else(|error| panic!("in REDRIVE_FAULTS, {error}")));
        }
        if let Err(trace) = test.check(client) {
            // The test harness names each thread after its test.
            let name = thread::current().name().filter(|name| *name != "main").map(String::from);
            panic!("{trace} cargo test {}", name.unwrap_or_default());
        }
    }

    /// As [`FaultTest::run`], but it returns what it finds and reads no variable.
    ///
    /// # Errors
    /// The first run that fails a check, shrunk to the fewest faults unless they were scripted.
    pub fn check<R: Reported>(
        &self,
        client: impl AsyncFn(FaultyServer) -> R,
    ) -> Result<(), Box<Trace>> {
        let Healthy { trace, batched } = self.healthy(*self.seeds.start(), &client);
        // A scripted test may assert what only its faults bring about.
        if !trace.violations.is_empty() && (self.script.is_none() || trace.exchanges.is_empty()) {
            return Err(trace.into());
        }
        let search = Search::new(trace.exchanges.len());
        for seed in self.seeds.clone() {
            let play =
                |script: &[ServerFault]| self.play(seed, script, Some(&batched), &client).trace;
            let trace = play(&self.script.clone().unwrap_or_else(|| search.script(seed)));
            match (trace.violations.is_empty(), &self.script) {
                (true, _) => {}
                (false, Some(_)) => return Err(trace.into()),
                (false, None) => return Err(search.shrink(trace, play).into()),
            }
        }
        Ok(())
    }

    /// The run of one seed, whether or not it fails a check.
    pub fn trace<R: Reported>(&self, seed: u64, client: impl AsyncFn(FaultyServer) -> R) -> Trace {
        let Healthy { trace, batched } = self.healthy(seed, &client);
        let drawn = || Search::new(trace.exchanges.len()).script(seed);
        self.play(seed, &self.script.clone().unwrap_or_else(drawn), Some(&batched), &client).trace
    }

    fn healthy<R: Reported>(&self, seed: u64, client: &impl AsyncFn(FaultyServer) -> R) -> Healthy {
        let mut journal = self.play(seed, &[], None, client);
        if journal.trace.exchanges.is_empty() {
            journal.spoil("the test sent nothing to the server, so nothing was checked".into());
        }
        Healthy { batched: journal.batched_endpoints(), trace: journal.trace }
    }

    fn play<R: Reported>(
        &self,
        seed: u64,
        script: &[ServerFault],
        batched: Option<&HashSet<Endpoint>>,
        client: &impl AsyncFn(FaultyServer) -> R,
    ) -> Journal {
        assert!(
            tokio::runtime::Handle::try_current().is_err(),
            "a FaultTest starts its own runtimes: use #[test] instead of #[tokio::test]"
        );
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().expect("it needs no I/O");
        let _in_its_time = runtime.enter();
        let journal = Journal::new(seed, script, batched.cloned());
        let mut settings = self.settings.clone();
        if self.skipped.contains(&Check::RequestBound) {
            settings.max_requests = usize::MAX;
        }
        let server = FaultyServer::new(Backend::new(settings, journal), seed);
        let (backend, tasks) = (Arc::clone(&server.backend), LocalSet::new());
        let ran = AssertUnwindSafe(|| tasks.block_on(&runtime, to_the_end(server, client)));
        if let Err(panic) = panic::catch_unwind(ran) {
            lock(&backend.journal).spoil(format!("the test panicked: {}", panic_text(&*panic)));
        }
        // A handler that holds the server would keep both alive.
        lock(&backend.handler).take();
        let mut journal = lock(&backend.journal).clone();
        let found = violations(&journal.trace, &journal.operations, self.settings.max_requests);
        journal.trace.violations.splice(..0, found);
        journal.trace.violations.retain(|violation| !self.skipped.contains(&violation.check));
        journal
    }
}

async fn to_the_end<R: Reported>(server: FaultyServer, client: &impl AsyncFn(FaultyServer) -> R) {
    let backend = &server.backend;
    let whole = async {
        server.call(async { client(server.clone()).await }).await;
        sleep(AFTERMATH).await;
        backend.settle().await;
    };
    tokio::select! {
        biased;
        () = backend.stop.notified() => {}
        () = whole => {}
        () = sleep(Duration::from_secs(MOST_DAYS * 86_400)) => {
            lock(&backend.journal).spoil(format!("the test had not ended after {MOST_DAYS} days"));
        }
    }
}

impl Default for FaultTest {
    fn default() -> Self {
        Self::new()
    }
}

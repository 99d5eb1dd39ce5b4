//! One run: the client, in a runtime of its own, against one script.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::LocalSet;
use tokio::time::sleep;

use super::journal::Journal;
use super::plan::Plan;
use super::settings::Settings;
use super::work::{Backend, lock};
use super::{FaultyServer, Reported, ServerFault, panics};

/// A run that has not ended this long after its outages and crashes never will.
const MOST_DAYS: u64 = 30;
/// How long the server stays up after the test, for retries from tasks that it left running.
const AFTERMATH: Duration = Duration::from_secs(120);

pub(super) fn play<R: Reported>(
    settings: Settings,
    seed: u64,
    script: &[ServerFault],
    plan: Option<Arc<Plan>>,
    client: &impl AsyncFn(FaultyServer) -> R,
) -> Journal {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().expect("it needs no I/O");
    let _in_its_time = runtime.enter();
    let server = FaultyServer::new(Backend::new(settings, Journal::new(seed, script, plan)), seed);
    let (backend, tasks) = (Arc::clone(&server.backend), LocalSet::new());
    let run = to_the_end(server, client, time_limit(script));
    if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| tasks.block_on(&runtime, run))) {
        lock(&backend.journal).spoil(format!("the test panicked: {}", panics::describe(&*panic)));
    }
    // A handler that holds the server would keep both alive.
    lock(&backend.handler).take();
    lock(&backend.journal).clone()
}

fn time_limit(script: &[ServerFault]) -> Duration {
    let downtimes = script.iter().filter_map(|step| match *step {
        ServerFault::Outage(down) | ServerFault::Crash { down, .. } => Some(down),
        _ => None,
    });
    downtimes.fold(Duration::from_secs(MOST_DAYS * 86_400), Duration::saturating_add)
}

async fn to_the_end<R: Reported>(
    server: FaultyServer,
    client: &impl AsyncFn(FaultyServer) -> R,
    limit: Duration,
) {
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
        () = sleep(limit) => {
            lock(&backend.journal).spoil(format!("the test had not ended after {MOST_DAYS} days"));
        }
    }
}

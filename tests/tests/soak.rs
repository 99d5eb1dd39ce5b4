//! 10,000 calls, 200 at a time, against a server that fails, drops or stalls a fifth of requests.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redrive::{Effect, Policy, Safety};
use redrive_tests::{Adapter, Counting, FaultServer, Step};

const CALLS: usize = 10_000;
const AT_ONCE: usize = 200;

/// The work that the server did for one call, and the key that it did it under.
#[derive(Default)]
struct Record {
    effects: AtomicU8,
    key: Mutex<Option<String>>,
}

fn serve(records: Arc<Vec<Record>>) -> FaultServer {
    FaultServer::with(move |seen| {
        let record = &records[seen.path[1..].parse::<usize>().unwrap()];
        let mut dice = DefaultHasher::new();
        seen.index.hash(&mut dice);
        let (applies, step) = match dice.finish() % 100 {
            0..4 => (false, Step::status(503)),
            4..7 => (true, Step::status(502)),
            7..10 => (false, Step::status(429).header("retry-after", "0")),
            10..13 => (true, Step::lose()),
            13..15 => (false, Step::reset()),
            15..18 => (true, Step::status(201).truncated()),
            18..20 => (true, Step::hang()),
            _ => (true, Step::status(201).body("made")),
        };
        let mut known = record.key.lock().unwrap();
        if applies && (known.is_none() || known.as_deref() != seen.key()) {
            record.effects.fetch_add(1, SeqCst);
            *known = seen.key().map(Into::into);
        }
        step
    })
    .unrecorded()
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

async fn soak(adapter: Adapter) {
    let records = Arc::new(Vec::from_iter((0..CALLS).map(|_| Record::default())));
    let server = Arc::new(serve(Arc::clone(&records)));
    let policy = Policy::DEFAULT.base_delay(Duration::from_millis(20));
    let client = adapter.with(policy.attempt_timeout(Duration::from_secs(2)));
    let (next, before) = (Arc::new(AtomicUsize::new(0)), Counting::live());
    let mut workers = tokio::task::JoinSet::new();
    for _ in 0..AT_ONCE {
        let (client, server, next) = (client.clone(), server.clone(), next.clone());
        workers.spawn(async move {
            let mut reported = Vec::new();
            while let number @ ..CALLS = next.fetch_add(1, SeqCst) {
                let safety = if number % 2 == 0 { Safety::Keyed } else { Safety::Once };
                let request =
                    http::Request::post(server.url(&format!("/{number}"))).extension(safety);
                let call = client.call(request.body(vec![0; 8192]).unwrap()).await;
                reported.push((number, call.report.effect()));
            }
            reported
        });
    }
    let reported = workers.join_all().await.concat();
    let kept = Counting::live().saturating_sub(before) / 1024;
    let count = |effect| reported.iter().filter(|call| call.1 == effect).count();
    let (applied, unknown, sockets) =
        (count(Effect::Applied), count(Effect::Unknown), server.connections().1);
    println!(
        "{adapter:?}: {applied} applied, {unknown} unknown, {sockets} sockets, kept {kept} KiB"
    );

    assert_eq!(reported.len(), CALLS);
    for (number, effect) in reported {
        let truth = (effect, records[number].effects.load(SeqCst));
        let agrees = matches!(
            truth,
            (Effect::Applied, 1) | (Effect::NotApplied, 0) | (Effect::Unknown, 0 | 1)
        );
        assert!(agrees, "{adapter:?}, call {number}: {truth:?}");
    }
    assert!(applied > CALLS * 8 / 10 && unknown > 0, "{adapter:?}");
    assert!(sockets <= 3 * AT_ONCE, "{adapter:?}");
    // The pool's idle connections are kept. Keeping each request's body would take 80,000 KiB.
    assert!(kept < 20_000, "{adapter:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute, and needs about 1,000 open files"]
async fn no_effect_is_doubled_or_misreported_and_nothing_leaks() {
    for adapter in [Adapter::Middleware, Adapter::Tower, Adapter::Ureq] {
        soak(adapter).await;
    }
}

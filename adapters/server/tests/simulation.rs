//! With a seed and a clock, the server repeats exactly in virtual time.

#![cfg(feature = "layer")]

use std::cell::RefCell;
use std::collections::HashSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use redrive::Key;
use redrive_server::ledger::{Fingerprint, Slot, Ticket, Verdict};
use redrive_server::store::MemoryStore;
use redrive_server::{IdempotencyLayer, Ledger};
use redrive_sim::faults::{Check, FaultTest, FaultyServer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tower::{Layer, service_fn};
use turmoil::net::{TcpListener, TcpStream};

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Places an order behind the layer, whose handler answers with its ticket. Returns the answers.
async fn order(server: FaultyServer) -> Vec<Bytes> {
    let clock = server.clone();
    let ledger = Ledger::new(MemoryStore::new());
    let ledger = ledger.seed(server.random()).clock(move || clock.now().into());
    let handler = service_fn(async |request: Request<_>| {
        sleep(secs(45)).await;
        let ticket = request.extensions().get::<Ticket>().unwrap().to_string();
        Ok::<_, Infallible>(Response::new(Full::<Bytes>::from(ticket)))
    });
    server.service(IdempotencyLayer::new(ledger, |_| Some("account".into())).layer(handler));
    let (key, mut answers) = (server.key(), Vec::new());
    for _ in 0..4 {
        let request = Request::post("/orders").header(Key::HEADER, key.as_str());
        let sending = server.send(request.body(String::from("7")).unwrap());
        if let Ok(Ok(response)) = timeout(secs(20), sending).await {
            answers.extend(response.collect().await.map(|body| body.to_bytes()));
        }
        sleep(secs(10)).await;
    }
    answers
}

#[test]
fn one_seed_is_one_run_under_a_fault_test() {
    let test = FaultTest::new().ignoring_keys().duplicating_requests();
    let test = test.without(Check::Hints);
    let run = |seed| {
        let answers = RefCell::default();
        let trace = test.trace(seed, async |server| _ = answers.replace(order(server).await));
        assert!(trace.violations.is_empty(), "{trace}");
        (trace, answers.take())
    };
    let mut answers = HashSet::new();
    for seed in 1..=100 {
        let first = run(seed);
        assert_eq!(first, run(seed));
        answers.extend(first.1);
    }
    assert!(answers.len() > 50, "the seeds have their own tickets: {answers:?}");
}

/// Work that dies with its host, and copies that come before and after its lease has ended.
fn crashed(seed: u64) -> Vec<String> {
    let mut builder = turmoil::Builder::new();
    let builder = builder.rng_seed(seed).epoch(UNIX_EPOCH).tick_duration(Duration::from_millis(10));
    let mut sim = builder.simulation_duration(secs(120)).build();
    let (store, starts) = (Arc::new(MemoryStore::new()), Rc::new(RefCell::new(0)));
    sim.host("server", move || {
        let (store, start) = (Arc::clone(&store), starts.replace_with(|starts| *starts + 1));
        async move {
            let ledger = Ledger::new(store).seed(seed * 2 + start).copy_wait(secs(1));
            let ledger = ledger.clock(|| (UNIX_EPOCH + turmoil::since_epoch().unwrap()).into());
            let slot = Slot::item("account", &"order".parse()?);
            let listener = TcpListener::bind("0.0.0.0:80").await?;
            loop {
                let (mut stream, _) = listener.accept().await?;
                let work = |_| std::future::pending::<(Verdict, ())>();
                let answer = ledger.run(slot, Fingerprint::of(&[]), work).await;
                stream.write_all(format!("{answer:?}").as_bytes()).await?;
            }
        }
    });
    let answers = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&answers);
    sim.client("client", async move {
        for _ in 0..3 {
            let mut answer = String::new();
            _ = TcpStream::connect("server:80").await?.read_to_string(&mut answer).await;
            seen.borrow_mut().push(format!("{:?} {answer}", turmoil::elapsed()));
            sleep(secs(20)).await;
        }
        Ok(())
    });
    while sim.elapsed() < secs(1) {
        sim.step().unwrap();
    }
    sim.bounce("server");
    sim.run().unwrap();
    answers.take()
}

#[test]
fn one_seed_is_one_run_under_turmoil_and_leases_end_in_its_time() {
    let answers = crashed(7);
    assert!(answers[1].contains("Running") && answers[2].contains("Abandoned"), "{answers:?}");
    assert_eq!(answers, crashed(7));
    assert_ne!(answers, crashed(8));
}

//! The tokio driver and the tower layer under a paused clock, and under turmoil.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, Full};
use redrive::{Key, Policy, Safety};
use redrive_tokio::{Body, Driver, Options, Retry, RetryLayer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep};
use tower::{Layer, Service, ServiceExt, service_fn};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[tokio::test(start_paused = true)]
async fn hedging_cuts_the_tail_tenfold_for_few_more_requests() {
    async fn measure(driver: Driver) -> (Duration, u32) {
        let (sent, mut times) = (Cell::new(0u32), Vec::new());
        for _ in 0..20_000 {
            let began = Instant::now();
            let read = async |_| {
                sent.set(sent.get() + 1);
                // One request in a hundred stalls, each by itself.
                let mut dice = std::hash::DefaultHasher::new();
                std::hash::Hash::hash(&sent.get(), &mut dice);
                let dice = std::hash::Hasher::finish(&dice);
                sleep(Duration::from_millis(if dice.is_multiple_of(100) {
                    5000
                } else {
                    10 + dice / 100 % 20
                }))
                .await;
                Ok::<_, Infallible>(())
            };
            driver.run_hedged(Safety::Read, read, |_| true).await.unwrap();
            times.push(began.elapsed());
        }
        times.sort();
        (times[times.len() * 999 / 1000], sent.get())
    }
    let (plain, plain_sent) = measure(Driver::default()).await;
    let (hedged, sent) = measure(Driver::default().hedge_after(Duration::from_millis(50))).await;
    println!("p99.9: {plain:?} for {plain_sent} requests, hedged {hedged:?} for {sent}");
    assert!(hedged * 10 <= plain && sent * 100 <= plain_sent * 105);
}

/// Answers 503 twice, is ready only at every second poll, and panics if it is called unready.
#[derive(Default)]
struct Strict {
    polls: u32,
    calls: Arc<AtomicU32>,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { polls: 0, calls: Arc::clone(&self.calls) }
    }
}

impl Service<Request<Full<Bytes>>> for Strict {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = std::future::Ready<Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.polls += 1;
        cx.waker().wake_by_ref();
        if self.polls >= 2 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn call(&mut self, _: Request<Full<Bytes>>) -> Self::Future {
        assert!(std::mem::take(&mut self.polls) >= 2, "called before it was ready");
        let status = if self.calls.fetch_add(1, SeqCst) < 2 { 503 } else { 200 };
        ready(Ok(Response::builder().status(status).body(String::new()).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn the_layer_waits_for_poll_ready_on_every_attempt_and_its_future_is_send() {
    let service = RetryLayer::default().layer(Strict::default());
    let response = tokio::spawn(service.oneshot(Request::new(Full::default()))).await.unwrap();
    assert_eq!(response.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn time_spent_waiting_for_a_permit_is_not_the_attempt_s() {
    let calls = Arc::new(AtomicU32::new(0));
    let slow = service_fn(move |request: Request<String>| {
        let is_first = calls.fetch_add(1, SeqCst) == 0;
        async move {
            sleep(secs(request.body().parse().unwrap())).await;
            Response::builder().status(if is_first { 503 } else { 200 }).body(String::new())
        }
    });
    let limited = tower::limit::ConcurrencyLimit::new(slow, 1);
    let retrying = RetryLayer::new(Policy::DEFAULT.attempt_timeout(secs(2))).layer(limited.clone());
    let call = tokio::spawn(retrying.oneshot(Request::new("1".into())));
    tokio::task::yield_now().await;
    limited.oneshot(Request::new("60".into())).await.unwrap();
    let response = call.await.unwrap().unwrap();
    let report = response.extensions().get::<redrive_tokio::Report>().unwrap();
    assert_eq!((report.attempts(), report.reason()), (2, None));
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_that_works_without_redrive_works_with_the_default() {
    for (method, seconds) in [("POST", 500), ("GET", 45), ("GET", 599)] {
        let slow = service_fn(move |_: Request<String>| async move {
            sleep(secs(seconds)).await;
            Ok::<_, Infallible>(Response::new(String::new()))
        });
        let request = Request::builder().method(method).body(String::new()).unwrap();
        let response = RetryLayer::default().layer(slow).oneshot(request).await.unwrap();
        assert_eq!(response.extensions().get::<redrive_tokio::Report>().unwrap().attempts(), 1);
    }
}

/// A body of two-second pieces that falls silent for five minutes before its last.
struct Halting {
    pieces: u64,
    pause: Pin<Box<Sleep>>,
}

impl Halting {
    const PIECE: u64 = 8192;

    fn new(pieces: u64) -> Self {
        Self { pieces, pause: Box::pin(sleep(secs(0))) }
    }
}

impl http_body::Body for Halting {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(left) = self.pieces.checked_sub(1) else { return Poll::Ready(None) };
        std::task::ready!(self.pause.as_mut().poll(cx));
        (self.pieces, self.pause) = (left, Box::pin(sleep(secs(if left == 1 { 300 } else { 2 }))));
        Poll::Ready(Some(Ok(Frame::data(vec![7; Self::PIECE as usize].into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.pieces * Self::PIECE)
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_waits_for_a_silent_body() {
    let get = || Request::new(String::new());
    let halting = |_| ready(Ok::<_, Infallible>(Response::new(Halting::new(100))));
    let whole = Driver::default().send(get(), halting).await.unwrap();
    let streamed = RetryLayer::default().layer(service_fn(halting)).oneshot(get()).await.unwrap();
    assert_eq!(streamed.into_body().collect().await.unwrap().to_bytes(), whole.body());

    // It has a validator, but this body has no transport to ask for the rest by.
    let resumable = |_| {
        let head = Response::builder().header("etag", r#""1""#);
        ready(head.header("content-length", 100 * Halting::PIECE).body(Halting::new(100)))
    };
    let streamed = Driver::default().stream(get(), resumable).await.unwrap();
    assert_eq!(streamed.into_body().collect().await.unwrap().to_bytes(), whole.body());

    let (began, asked_at) = (Instant::now(), RefCell::new(Vec::new()));
    let noting = |request| {
        asked_at.borrow_mut().push(began.elapsed().as_secs());
        resumable(request)
    };
    let _ = Driver::new(Policy::DEFAULT.attempt_timeout(secs(30))).send(get(), noting).await;
    assert_eq!(asked_at.borrow()[..2], [0, 196 + 30], "with a timeout, it is resumed instead");
}

#[tokio::test(start_paused = true)]
async fn the_default_waits_for_the_slow_answer_to_a_long_upload() {
    let store = |request: Request<Body>| async {
        request.into_body().collect().await?;
        sleep(secs(90)).await;
        Ok::<_, redrive_tokio::BoxError>(Response::new(String::new()))
    };
    let file = Body::rebuilt(async || Ok::<_, Infallible>(Halting::new(100)));
    let response = Driver::default().send(Request::put("/").body(file).unwrap(), store).await;
    assert_eq!(
        response.unwrap().extensions().get::<redrive_tokio::Report>().unwrap().attempts(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn bytes_are_resent_without_a_copy_and_trailers_survive_buffering() {
    let (sent, addresses) = (Bytes::from(vec![7; 100]), Arc::new(Mutex::new(Vec::new())));
    let noted = Arc::clone(&addresses);
    let service = service_fn(move |request: Request<Body>| {
        let mut noted = noted.lock().unwrap();
        noted.push(request.body().bytes().unwrap().as_ptr().addr());
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        let body = Full::new(Bytes::from("data")).with_trailers(ready(Some(Ok(trailers))));
        ready(Response::builder().status(if noted.len() < 3 { 503 } else { 200 }).body(body))
    });
    let request = Request::put("/").body(Body::from(sent.clone())).unwrap();
    let response = RetryLayer::default().layer(service).oneshot(request).await.unwrap();
    // With an exact size, a server that passes this body on over HTTP/1.1 would drop the trailers.
    assert_eq!(http_body::Body::size_hint(response.body()).exact(), None);
    let body = response.into_body().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    assert_eq!(body.to_bytes(), "data");
    assert_eq!(*addresses.lock().unwrap(), [sent.as_ptr().addr(); 3]);
}

/// Ten keyed writes over a link that is cut from 1 s to 4 s. Returns all that the client saw.
fn partitioned(seed: u32) -> Vec<String> {
    let mut builder = turmoil::Builder::new();
    let mut sim = builder.rng_seed(seed.into()).simulation_duration(secs(120)).build();
    let (applied, trace) =
        (Rc::new(RefCell::new(BTreeSet::new())), Arc::new(Mutex::new(Vec::new())));
    let ledger = Rc::clone(&applied);
    sim.host("server", move || {
        let ledger = Rc::clone(&ledger);
        async move {
            let listener = turmoil::net::TcpListener::bind("0.0.0.0:80").await?;
            loop {
                let (mut stream, ledger) = (listener.accept().await?.0, Rc::clone(&ledger));
                tokio::task::spawn_local(async move {
                    let mut key = [0; 6];
                    stream.read_exact(&mut key).await?;
                    ledger.borrow_mut().insert(key);
                    stream.write_u8(1).await
                });
            }
        }
    });
    sim.client("cutter", async {
        sleep(secs(1)).await;
        turmoil::partition("client", "server");
        sleep(secs(3)).await;
        turmoil::repair("client", "server");
        Ok(())
    });
    let (log, events, count) = (Arc::clone(&trace), Arc::clone(&trace), AtomicU32::new(0));
    let retry = Retry::new(Policy::DEFAULT.attempt_timeout(secs(1)))
        .seed(seed)
        .keys(move || Key::derive(format_args!("key-{:02}", count.fetch_add(1, SeqCst))).unwrap())
        .wall_clock(|| None)
        .on_retry(move |event| {
            events.lock().unwrap().push(format!("{:?} {event}", turmoil::elapsed()))
        });
    sim.client("client", async move {
        let driver = Driver::new(retry);
        for _ in 0..10 {
            let write = async |attempt: redrive_tokio::Attempt| {
                let mut stream = turmoil::net::TcpStream::connect("server:80").await?;
                stream.write_all(attempt.key().unwrap().as_bytes()).await?;
                stream.read_u8().await
            };
            driver.run(Options::new(Safety::Keyed), write).await?;
            log.lock().unwrap().push(format!("{:?} done", turmoil::elapsed()));
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    });
    sim.run().unwrap();
    assert_eq!(applied.borrow().len(), 10);
    trace.lock().unwrap().clone()
}

#[test]
fn calls_ride_out_a_partition_and_one_seed_gives_one_trace() {
    let trace = partitioned(7);
    assert!(trace.iter().any(|line| line.contains("retrying")), "{trace:#?}");
    assert_eq!(trace, partitioned(7));
    assert_ne!(trace, partitioned(8));
}

/// Starts a call for each of `calls` at once, and gives the order and the time, in milliseconds, in
/// which they reach a service that takes one request at a time.
async fn arrivals(policy: Policy, calls: Vec<Request<String>>) -> Vec<(String, u128)> {
    let (began, seen) = (Instant::now(), std::sync::Arc::new(std::sync::Mutex::new(Vec::new())));
    let noted = seen.clone();
    let server = service_fn(move |request: Request<String>| {
        noted.lock().unwrap().push((request.into_body(), began.elapsed().as_millis()));
        ready(Ok::<_, Infallible>(Response::new(String::new())))
    });
    let service = RetryLayer::new(policy).layer(tower::limit::ConcurrencyLimit::new(server, 1));
    let calls = calls.into_iter().map(|request| service.clone().oneshot(request));
    tokio::task::JoinSet::from_iter(calls).join_all().await;
    seen.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn paced_calls_leave_oldest_first_and_hold_no_permit_while_they_wait() {
    let mut calls = Vec::from_iter(
        ["a", "b", "c", "hurried", "d", "unpaced"].map(|name| Request::new(name.to_owned())),
    );
    calls[3].extensions_mut().insert(redrive_tokio::Deadline(Duration::from_millis(150)));
    calls[5].extensions_mut().insert(Policy::DEFAULT);
    let seen = arrivals(Policy::DEFAULT.rate(10, secs(1)), calls).await;
    let expected = [("a", 0), ("unpaced", 0), ("b", 110), ("c", 220), ("d", 330)];
    assert_eq!(seen, expected.map(|(name, at)| (name.to_owned(), at)));
}

//! `Retry::drain`: when a connection is used again, and when a write leaves the queue.

use std::collections::VecDeque;

use redrive_embedded::http::{Problem, Queue, Queued, Request, Response, Stopped};
use redrive_embedded::{Attempt, Effect, Error, Options, Outcome, Reason, Retry};

use crate::hub::{HOUR, Hub, Reply, Then, URL};
use crate::time::{Time, summary};

pub(crate) type Failed = Error<Problem, Response<'static>>;

/// Each write is its own key.
struct Writes(VecDeque<String>);

impl Queue for Writes {
    type Error = ();

    async fn peek(&mut self) -> Result<Option<Queued<'_>>, ()> {
        Ok(self.0.front().map(|text| Queued { key: text.as_bytes(), body: text.as_bytes() }))
    }

    async fn pop(&mut self) -> Result<(), ()> {
        self.0.pop_front().filter(|text| text != "stuck").map(drop).ok_or(())
    }
}

/// Gives the result and how many writes are left.
fn drain(hub: &Hub<'_>, writes: &[&str]) -> (Result<(), Stopped<'static, ()>>, usize) {
    let mut queue = Writes(writes.iter().map(|&text| text.into()).collect());
    let (mut retry, mut client, buffer) = (hub.time.retry(), hub.client(), vec![0; 128].leak());
    let result =
        hub.time.run(retry.drain(&mut client, Request::post(URL, b""), &mut queue, buffer));
    (result, queue.0.len())
}

#[test]
fn a_connection_is_used_again_only_if_its_last_response_ended_cleanly() {
    let raw = |text: &str| Reply(text.into(), Then::Listen);
    let chunked = "HTTP/1.1 201 \r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n";
    for (first, connections) in [
        (Reply::new(201, "", b"ok"), 1),
        (raw("HTTP/1.1 204 \r\n\r\n"), 1),
        (raw(&format!("{chunked}sum: 1\r\n\r\n")), 1),
        (raw(chunked), 2),
        (Reply::new(201, "Connection: keep-alive, Close\r\n", b""), 2),
        (raw("HTTP/1.0 201 \r\ncontent-length: 0\r\n\r\n"), 2),
        (Reply("HTTP/1.1 201 \r\n\r\nok".into(), Then::Close), 2),
        (raw("HTTP/1.1 204 \r\n\r\nHTTP/1.1 201 \r\n\r\n"), 2),
        (Reply::new(201, "", &[b'x'; 200]), 2),
        (Reply::new(201, &"long: header\r\n".repeat(20), b""), 1),
        (Reply::new(201, "", b"half").cut_after(38), 2),
    ] {
        let text = String::from_utf8(first.0.clone()).unwrap();
        let hub = Hub::playing([first]);
        let (result, left) = drain(&hub, &["a", "b", "c"]);
        let counts = (left, hub.seen.borrow().len(), hub.connections.get());
        assert_eq!((result.is_ok(), counts), (true, (0, 3, connections)), "{text}");
    }
}

#[test]
fn a_server_that_hangs_up_unannounced_costs_one_retry() {
    let hub = Hub::new(|_| Reply(Reply::status(201).0, Then::Close));
    assert!(drain(&hub, &["a", "b", "c", "d", "e"]).0.is_ok());
    assert_eq!((hub.stored().concat(), hub.connections.get()), ("abcde".into(), 5));
    assert!(hub.time.now() <= 2000);
}

#[test]
fn a_write_that_is_lost_on_a_shared_connection_goes_again_under_its_key() {
    let hub = Hub::playing([Reply::status(201), Reply::status(201), Reply::LOST]);
    assert!(drain(&hub, &["a", "b", "c", "d", "e"]).0.is_ok());
    let counts = (hub.seen.borrow().len(), hub.connections.get());
    assert_eq!((hub.stored().concat(), counts), ("abcde".into(), (6, 2)));
}

#[test]
fn a_write_that_is_refused_or_invalid_stays_in_the_queue() {
    let hub = Hub::playing([201, 403].map(Reply::status));
    let (Err(Stopped::Call(error)), 2) = drain(&hub, &["a", "b", "c"]) else { panic!() };
    assert_eq!(
        (summary(&error), error.retry_in()),
        ((1, Effect::NotApplied, Reason::NotRetryable), None)
    );
    let (Err(Stopped::Call(error)), 1) = drain(&hub, &["a", "b\r\nx: y"]) else { panic!() };
    assert_eq!((error.reason(), hub.seen.borrow().len()), (Reason::Rejected, 3));
}

#[test]
fn an_empty_or_failing_queue_sends_no_more() {
    let hub = Hub::playing([]);
    assert_eq!((drain(&hub, &[]).0.is_ok(), hub.connections.get()), (true, 0));
    assert!(matches!(drain(&hub, &["stuck", "b"]).0, Err(Stopped::Storage(()))));
    assert_eq!(hub.stored(), ["stuck"]);
}

#[test]
fn a_write_whose_key_has_expired_is_held_until_the_caller_decides() {
    let hub = Hub::playing([Reply::LOST, Reply::status(401)]);
    let (mut retry, mut queue) = (hub.time.retry(), Writes(["a".into()].into()));
    let mut reason = |retry: &mut Retry<_, _>| {
        let (request, mut client, mut buffer) = (Request::post(URL, b""), hub.client(), [0; 128]);
        match hub.time.run(retry.drain(&mut client, request, &mut queue, &mut buffer)) {
            Err(Stopped::Call(error)) => Some(error.reason()),
            _ => None,
        }
    };
    assert_eq!(reason(&mut retry), Some(Reason::NotRetryable));
    hub.time.run(hub.time.sleep(24 * HOUR));
    assert_eq!([reason(&mut retry), reason(&mut retry)], [Some(Reason::KeyExpired); 2]);
    assert_eq!((retry.abandon(), hub.seen.borrow().len()), (Some(Effect::Unknown), 2));
    assert_eq!((reason(&mut retry), hub.seen.borrow().len()), (None, 3));
}

#[test]
fn a_redirect_of_one_write_does_not_lead_the_next() {
    let hub = Hub::playing([Reply::new(307, "location: /moved\r\n", b"")]);
    assert!(drain(&hub, &["a", "b", "c"]).0.is_ok());
    let is_moved = hub.seen.take().into_iter().map(|seen| seen.head.starts_with("POST /moved "));
    assert_eq!(Vec::from_iter(is_moved), [false, true, false, false]);
}

#[test]
fn a_function_gets_each_write_until_it_succeeds_and_keeps_one_that_it_cannot_send() {
    let (time, mut sent) = (Time::default(), String::new());
    let mut queue = Writes(["a", "b", "c", "\n"].map(String::from).into());
    let (lost, refused) = (Outcome::UNCLASSIFIED, Outcome::permanent(Effect::NotApplied));
    let mut script = [Ok(()), Err(lost), Ok(()), Err(lost), Err(refused), Ok(())].into_iter();
    let mut retry = time.retry();
    let ends = [(); 2].map(|()| {
        let send = async |attempt: &Attempt<'_>, write: Queued<'_>| {
            assert_eq!(attempt.key().unwrap().as_bytes(), write.key);
            sent += &format!("{}{} ", write.body.escape_ascii(), attempt.number());
            script.next().unwrap()
        };
        let options = Options::inferred().classify(|outcome| *outcome);
        let ended = time.run(retry.drain_with(options, &mut queue, send));
        let Err(redrive_embedded::Stopped::Call(error)) = ended else { panic!() };
        (summary(&error), queue.0.len())
    });
    assert_eq!(ends[0], ((2, Effect::Unknown, Reason::NotRetryable), 2));
    assert_eq!(ends[1], ((0, Effect::NotApplied, Reason::Rejected), 1));
    assert_eq!(sent, "a1 b1 b2 c1 c2 c3 ");
}

#[test]
fn a_header_that_goes_on_and_on_is_no_progress() {
    let hub = Hub::playing([Reply::new(201, &format!("a: {}\r\n", "x".repeat(100_000)), b"")]);
    hub.pace.set((100, 1000));
    let (Err(Stopped::Call(error)), 1) = drain(&hub, &["a"]) else { panic!() };
    assert_eq!((error.time_limit().is_some(), hub.time.now()), (true, 180_000));
}

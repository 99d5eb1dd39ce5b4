//! What `Retry::send` puts on the wire, and what it knows about whether it did.

use std::time::Duration;

use redrive_embedded::Effect::{NotApplied, Unknown};
use redrive_embedded::http::Request;
use redrive_embedded::http::reqwless::request::Method;
use redrive_embedded::{Key, Millis, Options, Policy, Reason, Safety, TimeLimit};

use crate::network::Peer::{Closes, NeverAccepts, Refuses, Resets, Stalls};
use crate::network::{Network, OK, URL};
use crate::time::summary;

const PATIENT: Policy = Policy::DEVICE.retries(4).no_deadline().budget(false);

fn post<'a>() -> Request<'a> {
    Request::post(URL, b"21.5")
}

#[test]
fn a_keyed_write_goes_out_the_same_after_every_kind_of_fault() {
    let network = Network::new(&[Closes(""), Resets(""), Stalls(""), Closes("garbage\r\n"), OK]);
    let headers = [("Accept", "text/plain"), ("Content-Length", "99")];
    let options = Options::new(Safety::Keyed).policy(&PATIENT);
    let response = network.send(post().headers(&headers).options(options)).unwrap();
    assert_eq!((response.attempts(), response.body()), (5, &b"ok"[..]));
    let expected = "POST /readings HTTP/1.1\r\nHost: api.test:8080\r\nAccept: text/plain\r\n\
        idempotency-key: 00000000-0000-4000-8000-000000000000\r\n\
        content-length: 4\r\nconnection: close\r\n\r\n21.5";
    assert_eq!(*network.sent.borrow(), [expected; 5]);
}

#[test]
fn a_read_carries_no_key_length_or_fragment() {
    let network = Network::new(&[OK]);
    network.send(Request::get("http://api.test/a?b#c").headers(&[("HOST", "other")])).unwrap();
    let expected = "GET /a?b HTTP/1.1\r\nHost: other\r\nconnection: close\r\n\r\n";
    assert_eq!(*network.sent.borrow(), [expected]);
}

#[test]
fn the_callers_key_makes_a_write_keyed_and_is_sent_once() {
    let (key, header) = (Key::new("mine").unwrap(), [("Idempotency-Key", "mine")]);
    let option = || Options::inferred().key(&key);
    for request in [
        post().headers(&header),
        post().options(option()),
        post().headers(&header).options(option()),
    ] {
        let network = Network::new(&[Closes(""), OK]);
        assert_eq!(network.send(request).unwrap().attempts(), 2);
        assert_eq!(network.sent.borrow()[1].matches(": mine\r\n").count(), 1);
    }
}

#[test]
fn a_presets_route_gets_a_key() {
    let (network, options) = (Network::new(&[OK]), Options::inferred().policy(&Policy::FRONTMAIL));
    network.send(Request::post("http://api.test/v1/send?x=1", b"").options(options)).unwrap();
    assert!(network.sent.borrow()[0].contains("idempotency-key"));
}

#[test]
fn a_write_is_repeated_only_while_no_connection_was_opened() {
    let request = post().options(Options::inferred().policy(&PATIENT));
    let error = Network::new(&[Refuses, NeverAccepts, Closes(""), OK]).send(request).unwrap_err();
    assert_eq!(summary(&error), (3, Unknown, Reason::UnsafeToRepeat));
    let error = Network::new(&[OK]).send(Request::post("http://unknown.test/", b"")).unwrap_err();
    assert_eq!(summary(&error), (3, NotApplied, Reason::AttemptsExhausted));
}

#[test]
fn a_cancellation_keeps_the_effect_of_the_stage_that_it_cut() {
    for (peer, effect) in [
        (NeverAccepts, NotApplied),
        (Stalls(""), Unknown),
        (Stalls("HTTP/1.1 429 \r\nretry-after: 1\r\n\r\n"), NotApplied),
        (Stalls("HTTP/1.1 201 \r\n\r\n"), redrive_embedded::Effect::Applied),
    ] {
        let script = [peer];
        let network = Network::new(&script);
        let options = Options::inferred().cancel(network.time.sleep(50));
        let error = network.send(post().options(options)).unwrap_err();
        assert_eq!((summary(&error), network.time.now()), ((1, effect, Reason::Cancelled), 50));
    }
}

#[test]
fn an_https_url_never_goes_out_in_plain_text() {
    for url in ["https://api.test/", "HTTPS://api.test/"] {
        let network = Network::new(&[OK]);
        let error = network.send(Request::post(url, b"secret")).unwrap_err();
        assert_eq!(
            (summary(&error), network.connections()),
            ((0, NotApplied, Reason::Rejected), 0)
        );
        assert!(error.to_string().contains("no TLS"));
    }
}

#[test]
fn text_that_would_break_out_of_a_header_is_rejected_unsent() {
    for (headers, cause) in [
        (&[("a", "1"), ("b", "2\r\nx: y")][..], "header 1"),
        (&[("a: b", "1")], "header 0"),
        (&[("", "1")], "header 0"),
        (&[("idempotency-key", "zoë")], "byte 2 of the idempotency key"),
        (&[("idempotency-key", "a"), ("Idempotency-Key", "b")], "two different"),
    ] {
        let network = Network::new(&[OK]);
        let error = network.send(post().headers(headers)).unwrap_err();
        assert_eq!(
            (summary(&error), network.connections()),
            ((0, NotApplied, Reason::Rejected), 0)
        );
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_request_longer_than_the_buffer_goes_out_whole() {
    let (mut network, headers) = (Network::new(&[OK]), [("a", "1"); 100]);
    (network.buffer_size, network.piece) = (50, 33);
    network.send(Request::post("http://api.test", &[b'x'; 1234]).headers(&headers)).unwrap();
    let (headers, body) = ("a: 1\r\n".repeat(100), "x".repeat(1234));
    let expected = format!(
        "POST / HTTP/1.1\r\nHost: api.test\r\n{headers}content-length: 1234\r\nconnection: close\r\n\r\n{body}"
    );
    assert_eq!(*network.sent.borrow(), [expected]);
}

#[test]
fn under_the_default_policy_a_last_chance_gets_ten_minutes_but_not_to_connect() {
    for (peer, limit) in [(NeverAccepts, 30_000), (Stalls(""), 600_000)] {
        let (script, policy) = ([peer], Policy::DEFAULT.retries(0));
        let network = Network::new(&script);
        let error = network.send(post().options(Options::inferred().policy(&policy))).unwrap_err();
        assert_eq!(error.time_limit(), Some(TimeLimit::DefaultTimeout(Millis(limit))));
        assert_eq!(network.time.now(), limit.into());
    }
}

#[test]
fn a_put_with_a_key_is_tried_again_while_its_first_copy_runs() {
    let network = Network::new(&[Closes(""), Closes("HTTP/1.1 409 \r\n\r\n"), OK]);
    let request = Request::new(Method::PUT, URL).headers(&[("idempotency-key", "a")]);
    assert_eq!(network.send(request).unwrap().attempts(), 3);
}

#[test]
fn an_invalid_url_is_rejected_unsent() {
    for url in [
        "",
        "api.test/",
        "http:/x/api.test",
        "http://",
        " http://api.test/",
        "ftp://api.test/",
        "http://api.test/a\r\nb",
        "http://me@api.test/",
        "http://api.test:80@cdn.test/",
        "http://api.test:65536/",
        "http://[::1/",
    ] {
        let network = Network::new(&[OK]);
        let error = network.send(Request::get(url)).unwrap_err();
        let expected = ((0, NotApplied, Reason::Rejected), 0);
        assert_eq!((summary(&error), network.connections()), expected, "{url}");
    }
}

#[test]
fn only_a_deadline_that_was_set_cuts_an_upload_that_makes_progress() {
    let mut network = Network::new(&[OK]);
    (network.piece, network.ms_per_write) = (100, 1000);
    let upload = || Request::new(Method::PUT, URL).body(&[b'x'; 20_000]);
    assert_eq!(network.send(upload()).unwrap().attempts(), 1);
    let policy = Policy::DEVICE.deadline(Duration::from_secs(100));
    let error = network.send(upload().options(Options::inferred().policy(&policy))).unwrap_err();
    assert_eq!(summary(&error), (1, Unknown, Reason::Deadline));

    // Under 4 KiB in three minutes is no progress.
    network.piece = 20;
    let error = network.send(upload()).unwrap_err();
    assert_eq!(error.time_limit(), Some(TimeLimit::AttemptTimeout(Millis(180_000))));
}

#[test]
fn a_snapshot_is_saved_before_each_send_and_resumes_with_its_key() {
    let (before, mut saved) = (Network::new(&[Closes(""), OK]), Vec::new());
    let request = post().options(Safety::Keyed).before_attempt(async |attempt| {
        assert_eq!(before.connections(), saved.len());
        saved.push(attempt.snapshot());
        Ok(())
    });
    before.send(request).unwrap();
    let after = Network::new(&[OK]);
    let response = after.send(post().options(Options::inferred().resume(&saved[1]))).unwrap();
    assert_eq!((response.attempts(), &after.sent.borrow()[0]), (3, &before.sent.borrow()[0]));
}

#[test]
fn an_attempts_own_headers_replace_the_requests() {
    let network = Network::new(&[Closes(""), OK]);
    let request = post().headers(&[("Token", "stale"), ("a", "1")]).options(Safety::Keyed);
    let request = request.before_attempt(async |attempt| {
        Ok([("token", format!("{} for {}", attempt.number(), attempt.body().escape_ascii()))])
    });
    network.send(request).unwrap();
    for (number, sent) in (1..=2).zip(network.sent.take()) {
        assert!(sent.contains(&format!("8080\r\na: 1\r\ntoken: {number} for 21.5\r\n")), "{sent}");
    }
}

#[test]
fn an_attempts_header_that_breaks_out_or_changes_the_request_is_rejected_unsent() {
    for header in [("a", "1\r\nb: 2"), ("If-Match", "*"), ("Idempotency-Key", "a"), ("range", "")] {
        let network = Network::new(&[OK]);
        let request = post().before_attempt(async |_| Ok([("fine", "1"), header]));
        let error = network.send(request).unwrap_err();
        assert_eq!(
            (summary(&error), network.connections()),
            ((0, NotApplied, Reason::Rejected), 0)
        );
        assert!(error.to_string().contains("attempt's header 1"), "{error}");
    }
}

#[test]
fn a_method_is_any_token() {
    let network = Network::new(&[OK]);
    network.send(Request::new("QUERY", "http://api.test?a")).unwrap();
    let error = network.send(Request::new("GET /other", URL)).unwrap_err();
    assert_eq!((error.reason(), network.connections()), (Reason::Rejected, 1));
    assert!(network.sent.borrow()[0].starts_with("QUERY /?a HTTP/1.1\r\nHost: api.test\r\n"));
}

#[test]
fn nothing_is_sent_if_saving_fails() {
    let network = Network::new(&[OK]);
    let error = network.send(post().before_attempt(async |_| Err::<(), ()>(()))).unwrap_err();
    assert_eq!((summary(&error), network.connections()), ((0, NotApplied, Reason::Rejected), 0));
}

#[test]
fn debug_output_holds_no_query_header_or_body() {
    let network = Network::new(&[Closes("HTTP/1.1 400 \r\nset-cookie: secret\r\n\r\nsecret")]);
    let request = Request::post("http://api.test/?secret", b"secret").headers(&[("a", "secret")]);
    let before = format!("{request:?}");
    let error = network.send(request).unwrap_err();
    let text = format!("{before} {error} {error:?}");
    assert!(
        text.contains("400") && !text.contains("secret") && !text.contains("115, 101"),
        "{text}"
    );
}

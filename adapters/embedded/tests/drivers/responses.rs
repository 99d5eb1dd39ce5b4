//! How `Retry::send` reads responses.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redrive_embedded::Effect::{Applied, NotApplied, Unknown};
use redrive_embedded::http::Request;
use redrive_embedded::http::reqwless::request::Method;
use redrive_embedded::{Options, Policy, Reason, Safety};

use crate::network::Peer::{Closes, Resets, Stalls};
use crate::network::{Network, OK, URL};
use crate::time::summary;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";

#[test]
fn every_framing_gives_the_body_however_it_is_split() {
    let chunked = format!("{CHUNKED}2;ext=1\r\nhe\r\n3\r\nllo\r\n0\r\ntrailer: 1\r\n\r\n");
    for peer in [
        Stalls("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello"),
        Stalls("HTTP/1.1 200\nContent-Length:5, 5\n\nhello and more"),
        Stalls("HTTP/1.1 103 \r\nlink: x\r\n\r\nHTTP/1.1 200 \r\ncontent-length: 5\r\n\r\nhello"),
        Closes("HTTP/1.0 200 OK\r\n\r\nhello"),
        Stalls(&chunked),
    ] {
        for piece in [1, 2, 3, 7, 1000] {
            let script = [peer];
            let mut network = Network::new(&script);
            network.piece = piece;
            let response = network.send(Request::post(URL, b"")).unwrap();
            assert_eq!((response.status(), response.body()), (200, &b"hello"[..]));
        }
    }
}

#[test]
fn no_body_is_awaited_where_http_has_none() {
    for (method, status) in [(Method::HEAD, 200), (Method::DELETE, 204), (Method::GET, 304)] {
        let text = format!("HTTP/1.1 {status} \r\ncontent-length: 9000\r\n\r\n");
        let script = [Stalls(&text)];
        let network = Network::new(&script);
        let response = network.send(Request::new(method, URL)).unwrap();
        assert_eq!((response.status(), response.body(), network.time.now()), (status, &[][..], 0));
    }
}

#[test]
fn a_success_whose_body_breaks_is_applied_and_repeated_only_if_that_is_safe() {
    let fixed = "HTTP/1.1 200 \r\ncontent-length: 9000\r\n\r\nhalf";
    let [cut, unended, bad] = ["9\r\nhalf", "4\r\nhalf\r\n", "4\r\nhalfXX0\r\n\r\n"]
        .map(|chunks| format!("{CHUNKED}{chunks}"));
    for peer in [
        Closes(fixed),
        Resets(fixed),
        Stalls(fixed),
        Closes(&cut),
        Closes(&unended),
        Closes(&bad),
        Resets("HTTP/1.1 200 \r\n\r\nhalf"),
        Closes("HTTP/1.1 200 \r\ncontent-length: 4\r\ncontent-length: 2\r\n\r\nhalf"),
    ] {
        let error = Network::new(&[peer, OK]).send(Request::post(URL, b"")).unwrap_err();
        assert_eq!(summary(&error), (1, Applied, Reason::UnsafeToRepeat));
        let policy = Policy::DEVICE.attempt_timeout(Duration::from_secs(10));
        let read = Request::get(URL).options(Options::inferred().policy(&policy));
        assert_eq!(Network::new(&[peer, OK]).send(read).unwrap().body(), b"ok");
    }
}

#[test]
fn a_response_too_large_for_the_buffer_keeps_its_effect_and_is_not_retried() {
    let long = "x".repeat(300);
    for (text, effect) in [
        (format!("HTTP/1.1 201 \r\ncontent-length: 300\r\n\r\n{long}"), Applied),
        (format!("{CHUNKED}12c\r\n{long}\r\n0\r\n\r\n"), Applied),
        (format!("HTTP/1.1 201 \r\n\r\n{long}"), Applied),
        (format!("HTTP/1.1 201 \r\netag: {long}\r\n\r\n"), Applied),
    ] {
        let error = Network::new(&[Closes(&text), OK]).send(Request::get(URL)).unwrap_err();
        assert_eq!(summary(&error), (1, effect, Reason::NotRetryable), "{text}");
        assert!(error.to_string().contains("does not fit"));
    }
}

#[test]
fn an_error_whose_head_does_not_fit_is_judged_by_the_lines_that_do() {
    let text = format!("HTTP/1.1 429 \r\nretry-after: 9\r\netag: {}\r\n\r\n", "x".repeat(300));
    let script = [Closes(&text), OK];
    let network = Network::new(&script);
    assert_eq!(network.send(Request::post(URL, b"")).unwrap().attempts(), 2);
    assert!(network.time.now() >= 9000);
}

#[test]
fn what_no_rule_reads_needs_no_room() {
    let (long, many) = ("x".repeat(600), "via: a proxy\r\n".repeat(50));
    let (hint, body) = ("retry-after: 3600\r\n", r#"{"error":{"code":"idempotency_conflict"}}"#);
    for head in [
        format!("HTTP/1.1 409 \r\nset-cookie: {long}\r\n{hint}"),
        format!("HTTP/1.1 409 \r\n{hint}set-cookie: {}\r\n", &long[..200]),
        format!("HTTP/1.1 409 \r\n{long}: 1\r\nlocation: {long}\r\n{hint}"),
        format!("HTTP/1.1 409 \r\n{many}{hint}{many}"),
        format!("HTTP/1.1 409 {long}\r\n{hint}"),
        format!("HTTP/1.1 103 \r\nlink: {long}\r\netag: {long}\r\n\r\nHTTP/1.1 409 \r\n{hint}"),
    ] {
        for piece in [1, 7, 1000] {
            let text = format!("{head}\r\n{body}");
            let script = [Closes(&text)];
            let mut network = Network::new(&script);
            network.piece = piece;
            let error = network.send(Request::post(URL, b"").options(Safety::Keyed)).unwrap_err();
            let expected = (Reason::KeyConflict, Some(Duration::from_secs(3600)));
            assert_eq!((error.reason(), error.hint()), expected, "{head}");
        }
    }
}

#[test]
fn the_longest_header_makes_room_and_the_caller_is_told() {
    let text = format!("HTTP/1.1 200 \r\na: 1\r\nb: {}\r\nc: 3\r\n\r\n{:99}", "x".repeat(200), "");
    for (buffer_size, has_b, dropped) in [(256, false, 1), (512, true, 0)] {
        let script = [Closes(&text)];
        let mut network = Network::new(&script);
        network.buffer_size = buffer_size;
        let response = network.send(Request::get(URL)).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| response.header(name).is_some()),
            [true, has_b, true]
        );
        assert_eq!((response.dropped_headers(), response.body().len()), (dropped, 99));
    }
}

#[test]
fn a_response_that_fills_the_buffer_exactly_fits() {
    for text in ["HTTP/1.1 200 \r\ncontent-length: 2\r\n\r\nok", "HTTP/1.1 200 \r\n\r\nok"] {
        let script = [Closes(text)];
        let mut network = Network::new(&script);
        network.buffer_size = text.len();
        assert_eq!(network.send(Request::get(URL)).unwrap().body(), b"ok");
    }
}

#[test]
fn an_errors_body_is_cut_to_the_buffer_and_to_a_second() {
    let long = format!("HTTP/1.1 503 \r\n\r\n{}", "x".repeat(9000));
    let script = [Closes(&long), Stalls("HTTP/1.1 502 \r\n\r\ndb d")];
    let (network, policy) =
        (Network::new(&script), Policy::DEFAULT.retries(1).max_delay(Duration::ZERO));
    let error = network.send(Request::get(URL).options(Options::inferred().policy(&policy)));
    let error = error.unwrap_err();
    assert_eq!(
        (summary(&error), network.time.now()),
        ((2, Unknown, Reason::AttemptsExhausted), 1000)
    );
    assert_eq!(
        error.response().map(|last| (last.status(), last.body())),
        Some((502, &b"db d"[..]))
    );
}

#[test]
fn an_earlier_attempts_response_is_not_passed_off_as_the_last() {
    let network = Network::new(&[Closes("HTTP/1.1 429 \r\nretry-after: 1\r\n\r\n"), Closes("")]);
    assert!(network.send(Request::post(URL, b"")).unwrap_err().response().is_none());
}

#[test]
fn the_longest_of_repeated_hints_is_waited_for() {
    let network = Network::new(&[
        Closes(
            "HTTP/1.1 503 \r\nRetry-After: 1\r\nretry-after: Mon, 01 Jan 2001 00:00:09 GMT\r\n\
             Date: Mon, 01 Jan 2001 00:00:00 GMT\r\n\r\n",
        ),
        OK,
    ]);
    network.send(Request::get(URL)).unwrap();
    assert!((9000..=9900).contains(&network.time.now()));
}

#[test]
fn a_conflict_code_and_a_hint_are_read_from_one_response() {
    let network = Network::new(&[Closes(
        "HTTP/1.1 409 \r\nretry-after: 2\r\ntransfer-encoding: chunked\r\n\r\n\
         9\r\n{\"error\":\r\n20\r\n{\"code\":\"idempotency_conflict\"}}\r\n0\r\n\r\n",
    )]);
    let error = network.send(Request::post(URL, b"").options(Safety::Keyed)).unwrap_err();
    assert_eq!(summary(&error), (1, NotApplied, Reason::KeyConflict));
    assert_eq!(error.hint(), Some(Duration::from_secs(2)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn a_chunked_body_that_is_cut_anywhere_comes_back_whole_or_not_at_all(
        chunks in prop::collection::vec("[a-f0-9\r\n]{1,20}", 0..5),
        kept in 0..220usize,
        piece in 1..40usize,
        buffer_size in 0..160usize,
    ) {
        let framed: String = chunks.iter().map(|c| format!("{:x}\r\n{c}\r\n", c.len())).collect();
        let (text, body) = (format!("{CHUNKED}{framed}0\r\n"), chunks.concat());
        let script = [Closes(&text[..kept.min(text.len())])];
        let mut network = Network::new(&script);
        (network.piece, network.buffer_size) = (piece, buffer_size);
        let has_room = buffer_size >= CHUNKED.len() + body.len();
        match network.send(Request::post(URL, b"")) {
            Ok(response) => prop_assert!(response.body() == body.as_bytes() && kept >= text.len()),
            Err(error) => prop_assert!(error.attempts() == 1 && !(has_room && kept >= text.len())),
        }
    }
}

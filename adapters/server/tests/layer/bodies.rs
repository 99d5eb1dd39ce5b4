//! Bodies that are large, slow or broken.

use std::io;

use axum::{Router, body::Body, routing::post};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http_body_util::{BodyExt, Limited};
use redrive_server::ledger::Rules;

use crate::shop::*;

/// A piece every `pause` seconds; "!" breaks the stream.
fn pieces(pause: u64, pieces: &'static [&'static str]) -> Body {
    Body::from_stream(stream::iter(pieces).then(move |piece| async move {
        seconds(pause).await;
        if *piece == "!" { Err(io::Error::other("broken")) } else { Ok(*piece) }
    }))
}

#[tokio::test(start_paused = true)]
async fn the_handler_gets_the_whole_request_however_it_was_cut() {
    let mut shop = Shop::new();
    shop.router = Router::new().route("/", post(async |body: Bytes| body)).layer(shop.layer());
    let first = shop.send(request("POST /", "ada", "k", pieces(1, &["", "a", "b", "", "c"]))).await;
    let copy = shop.send(request("POST /", "ada", "k", "abc")).await;
    assert_eq!((&*first.body, copy.header("idempotent-replayed")), ("abc", Some("true")));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_too_large_or_breaks_off_leaves_its_key_unused() {
    let shop = Shop::new();
    let shop = shop.clone().behind(shop.layer().max_request(3), receipt);
    let endless = Body::from_stream(stream::repeat(Ok::<_, std::fmt::Error>("a")));
    for (body, error) in [
        (Body::from("abcd"), "413 request_too_large"),
        (endless, "413 request_too_large"),
        (Body::new(Limited::new(pieces(0, &["ab"]), 1)), "413 request_too_large"),
        (pieces(0, &["a", "!"]), "400 request_unreadable"),
    ] {
        assert_eq!(shop.send(request("POST /pay", "ada", "k", body)).await.error(), error);
    }
    assert_eq!(shop.send(request("POST /pay", "ada", "k", "abc")).await.body, "receipt 1");
}

#[tokio::test(start_paused = true)]
async fn a_streamed_response_is_replayed_with_its_trailers() {
    let trailers = HeaderMap::from_iter([(http::header::ETAG, "1".parse().unwrap())]);
    let sent = trailers.clone();
    let shop = Shop::new().serving(move |_| {
        let trailers = std::future::ready(Some(Ok(sent.clone())));
        async { Body::new(pieces(1, &["a", "b"]).with_trailers(trailers)) }
    });
    for _ in 0..2 {
        let answer = shop.pay("k").await;
        assert_eq!((&*answer.body, answer.trailers.as_ref()), ("ab", Some(&trailers)));
    }
    assert_eq!(shop.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_response_too_large_or_slow_to_store_arrives_whole_and_blocks_a_second_run() {
    let bodies: [(usize, fn() -> Body); 3] = [
        (3, || Body::from("abcdef")),
        (3, || pieces(0, &["ab", "cd", "ef"])),
        (99, || pieces(4, &["ab", "cd", "ef"])),
    ];
    for (max_response, body) in bodies {
        let rules = Rules { max_response, ..Rules::DEFAULT };
        let shop = Shop::new().rules(rules).serving(move |_| async move { body() });
        assert_eq!(shop.pay("k").await.body, "abcdef");
        let copy = shop.pay("k").await;
        assert_eq!(copy.error(), "500 idempotency_response_not_stored");
        assert_eq!((copy.header("x-should-retry"), shop.runs()), (Some("false"), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn half_a_response_is_never_replayed_as_a_whole_one() {
    let shop = Shop::new().serving(async |_| pieces(0, &["a", "!"]));
    for _ in 0..2 {
        assert_eq!(shop.pay("k").await.error(), "500 idempotency_outcome_unknown");
    }
    assert_eq!(shop.runs(), 1);
}

#[tokio::test]
async fn a_64_mib_upload_reaches_its_handler_whole_with_its_trailers_and_runs_once() {
    let upload = |last: u8| {
        let pieces = (0..1024).map(move |n| vec![if n == 1023 { last } else { n as u8 }; 64 << 10]);
        let trailers = HeaderMap::from_iter([(http::header::ETAG, "1".parse().unwrap())]);
        let body = Body::from_stream(stream::iter(pieces.map(io::Result::Ok)));
        let body = Body::new(body.with_trailers(std::future::ready(Some(Ok(trailers)))));
        request("POST /", "ada", "k", body)
    };
    let check = async |body: Body| {
        let body = body.collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["etag"], "1");
        let bytes = body.to_bytes();
        assert!(bytes.chunks(64 << 10).enumerate().all(|(n, piece)| piece == [n as u8; 64 << 10]));
        bytes.len().to_string()
    };
    let mut shop = Shop::new();
    shop.router = Router::new().route("/", post(check)).layer(shop.layer());
    assert_eq!(shop.send(upload(255)).await.body, (64 << 20).to_string());
    assert_eq!(shop.send(upload(255)).await.header("idempotent-replayed"), Some("true"));
    assert_eq!(shop.send(upload(0)).await.error(), "409 idempotency_conflict");
}

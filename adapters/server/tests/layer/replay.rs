//! Who is replayed what.

use std::time::Duration;

use axum::{Router, response::AppendHeaders};
use http::StatusCode;
use redrive_server::ConflictStyle;
use redrive_server::ledger::Rules;
use tokio::time::Instant;

use crate::shop::*;

#[tokio::test(start_paused = true)]
async fn a_copy_gets_the_first_status_headers_and_body_but_no_cookie() {
    let headers = AppendHeaders([("link", "<a>"), ("link", "<b>"), ("set-cookie", "session=1")]);
    let shop = Shop::new()
        .serving(move |run| async move { (StatusCode::CREATED, headers, receipt(run).await) });
    let (mut first, mut copy) = (shop.pay("k").await, shop.pay("\"k\"").await);
    assert_eq!((copy.status, &*copy.body, shop.runs()), (201, "receipt 1", 1));
    assert_eq!(first.headers.remove("set-cookie").unwrap(), "session=1");
    assert_eq!(copy.headers.remove("idempotent-replayed").unwrap(), "true");
    assert_eq!(copy.headers, first.headers);
}

#[tokio::test(start_paused = true)]
async fn another_method_path_query_or_body_conflicts() {
    let shop = Shop::new().serving(receipt);
    shop.pay("k").await;
    for (line, body) in
        [("PUT /pay", "5"), ("POST /Pay", "5"), ("POST /pay?a", "5"), ("POST /pay", "6")]
    {
        let answer = shop.send(request(line, "ada", "k", body)).await;
        assert_eq!(answer.error(), "409 idempotency_conflict");
        assert_eq!(answer.header("retry-after"), None);
    }
    assert_eq!((&*shop.pay("k").await.body, shop.runs()), ("receipt 1", 1));
}

#[tokio::test(start_paused = true)]
async fn the_prefix_of_a_nested_router_is_part_of_the_path() {
    let mut shop = Shop::new().serving(receipt);
    shop.router = Router::new().nest("/a", shop.router.clone()).nest("/b", shop.router);
    assert_eq!(shop.send(request("POST /a/pay", "ada", "k", "")).await.status, 200);
    assert_eq!(shop.send(request("POST /b/pay", "ada", "k", "")).await.status, 409);
}

#[tokio::test(start_paused = true)]
async fn the_style_of_a_conflict_can_be_chosen() {
    for (style, kind) in [
        (ConflictStyle::KeyReuse, "application/json"),
        (ConflictStyle::IetfDraft, "application/problem+json"),
    ] {
        let shop = Shop::new();
        let shop = shop.clone().behind(shop.layer().conflict_style(style), receipt);
        shop.pay("k").await;
        let answer = shop.send(request("POST /pay", "ada", "k", "6")).await;
        assert_eq!(answer.error(), "422 idempotency_key_reuse");
        assert_eq!(answer.header("content-type"), Some(kind));
    }
}

#[tokio::test(start_paused = true)]
async fn one_account_never_gets_another_s_response() {
    let shop = Shop::new().serving(receipt);
    shop.pay("k").await;
    assert_eq!(shop.send(request("POST /pay", "bob", "k", "5")).await.body, "receipt 2");
    assert_eq!(shop.send(request("POST /pay", "", "k", "5")).await.error(), "401 unauthorized");
    assert_eq!(shop.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_invalid_key_gets_400() {
    let shop = Shop::new().serving(receipt);
    for key in ["", "\"open", "a\tb", &"k".repeat(256)] {
        assert_eq!(shop.pay(key).await.error(), "400 idempotency_key_invalid");
    }
    assert_eq!(shop.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn reads_and_keyless_writes_pass_through_unless_a_key_is_required() {
    let keyless = || http::Request::post("/pay").body("5".into()).unwrap();
    let shop = Shop::new().serving(receipt);
    for _ in 0..2 {
        shop.send(keyless()).await;
        shop.send(request("GET /pay", "ada", "k", "")).await;
    }
    assert_eq!(shop.runs(), 4);
    let strict = shop.clone().behind(shop.layer().require_key(), receipt);
    assert_eq!(strict.send(keyless()).await.error(), "400 idempotency_key_missing");
}

#[tokio::test(start_paused = true)]
async fn a_copy_waits_ten_seconds_for_the_first_s_answer() {
    for status in [None, Some(StatusCode::SERVICE_UNAVAILABLE)] {
        let shop = Shop::new();
        let layer = status.map_or(shop.layer(), |status| shop.layer().in_progress_status(status));
        let (shop, start) = (shop.behind(layer, |run| receipt_after(15, run)), Instant::now());
        tokio::spawn(shop.pay("k"));
        seconds(1).await;
        let copy = shop.pay("k").await;
        let status = status.map_or(409, |status| status.as_u16());
        assert_eq!(copy.error(), format!("{status} idempotency_in_progress"));
        assert_eq!((copy.header("retry-after"), start.elapsed().as_secs()), (Some("1"), 11));
        let copy = shop.pay("k").await;
        assert_eq!((&*copy.body, start.elapsed().as_secs(), shop.runs()), ("receipt 1", 15, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_copy_runs_if_the_first_frees_the_key_unless_its_caller_has_gone() {
    for (patience, runs) in [(9, 2), (1, 1)] {
        let shop = Shop::new().serving(async |_| {
            seconds(3).await;
            StatusCode::UNAUTHORIZED
        });
        tokio::spawn(shop.pay("k"));
        seconds(1).await;
        _ = tokio::time::timeout(Duration::from_secs(patience), shop.pay("k")).await;
        shop.ledger.drain().await;
        assert_eq!(shop.runs(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_lasts_24_hours() {
    let shop = Shop::new().serving(receipt);
    shop.pay("k").await;
    seconds(24 * 3600 - 1).await;
    assert_eq!(shop.pay("k").await.body, "receipt 1");
    seconds(1).await;
    assert_eq!(shop.pay("k").await.body, "receipt 2");
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_outlives_its_lease_and_its_key_is_still_running() {
    let rules = Rules { key_lifetime: Duration::from_secs(5), ..Rules::DEFAULT };
    let shop = Shop::new().rules(rules).with(|ledger| ledger.copy_wait(Duration::ZERO));
    let shop = shop.serving(|run| receipt_after(300, run));
    let first = tokio::spawn(shop.pay("k"));
    for _ in 0..299 {
        seconds(1).await;
        assert_eq!(shop.pay("k").await.error(), "409 idempotency_in_progress");
    }
    first.await.unwrap();
    assert_eq!((&*shop.pay("k").await.body, shop.runs()), ("receipt 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_layer_inside_another_passes_on_what_that_one_has_reserved() {
    let mut shop = Shop::new().serving(receipt);
    let other_scope =
        redrive_server::IdempotencyLayer::new(shop.ledger.clone(), |_| Some("everyone".into()));
    for (key, outer) in [("a", shop.layer()), ("b", other_scope), ("c", shop.layer())] {
        shop.router = shop.router.layer(outer);
        let (first, copy) = (shop.pay(key).await, shop.pay(key).await);
        assert_eq!((first.status, copy.status, &first.body), (200, 200, &copy.body));
    }
    assert_eq!(shop.runs(), 3);
}

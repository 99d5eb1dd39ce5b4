//! Handlers that fail, and clients that leave.

use std::time::Duration;

use axum::Extension;
use http::StatusCode;
use redrive_server::NotApplied;
use redrive_server::ledger::{Stored, Ticket, Verdict};
use tower::{Layer, ServiceExt, service_fn};

use crate::shop::*;

async fn ticket(shop: &Shop, key: &str) -> Ticket {
    shop.ledger.inspect(slot(key)).await.unwrap().unwrap().claim.ticket
}

async fn panics_once(run: usize) -> String {
    assert!(run > 1, "this panic is the test's own");
    receipt(run).await
}

#[tokio::test(start_paused = true)]
async fn the_handler_finishes_and_is_stored_after_the_client_hangs_up() {
    let shop = Shop::new().serving(|run| receipt_after(5, run));
    tokio::time::timeout(Duration::from_secs(1), shop.pay("k")).await.unwrap_err();
    shop.ledger.drain().await;
    assert_eq!((&*shop.pay("k").await.body, shop.runs()), ("receipt 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_401_403_429_or_a_marked_response_frees_the_key() {
    let shop = Shop::new().serving(async |run| match run {
        1 => (StatusCode::TOO_MANY_REQUESTS, None, ()),
        2 => (StatusCode::SERVICE_UNAVAILABLE, Some(Extension(NotApplied)), ()),
        3 => (StatusCode::UNAUTHORIZED, None, ()),
        4 => (StatusCode::FORBIDDEN, None, ()),
        _ => (StatusCode::OK, None, ()),
    });
    for status in [429, 503, 401, 403, 200, 200] {
        assert_eq!(shop.pay("k").await.status, status);
    }
    assert_eq!(shop.runs(), 5);
}

#[tokio::test(start_paused = true)]
async fn an_unmarked_failure_is_replayed_and_only_a_doubtful_one_can_be_resolved() {
    for (status, doubtful) in
        [(500, true), (503, true), (408, true), (499, true), (400, false), (409, false)]
    {
        let shop =
            Shop::new().serving(move |_| async move { StatusCode::from_u16(status).unwrap() });
        shop.pay("k").await;
        let copy = shop.pay("k").await;
        assert_eq!((copy.status, shop.runs()), (status, 1));
        assert_eq!(copy.header("idempotent-replayed"), Some("true"));
        assert_eq!(copy.header("x-should-retry"), (doubtful || status == 409).then_some("false"));
        let resolved =
            shop.ledger.resolve(slot("k"), ticket(&shop, "k").await, Verdict::NotApplied);
        assert_eq!(resolved.await.unwrap(), doubtful);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_panic_the_work_waits_for_its_owner() {
    let shop = Shop::new().serving(panics_once);
    for _ in 0..2 {
        let answer = shop.pay("k").await;
        assert_eq!(answer.error(), "500 idempotency_outcome_unknown");
        assert!(answer.body.contains(&ticket(&shop, "k").await.to_string()));
        seconds(3600).await;
    }
    let resolved = shop.ledger.resolve(slot("k"), ticket(&shop, "k").await, Verdict::NotApplied);
    assert!(resolved.await.unwrap());
    assert_eq!(shop.pay("k").await.body, "receipt 2");
}

#[tokio::test(start_paused = true)]
async fn a_resolver_settles_a_doubt_when_the_next_copy_comes() {
    let found = Verdict::Answered(Stored::new(StatusCode::OK, "found in the books"));
    for (verdict, expected) in [
        (Some(found), "found in the books"),
        (Some(Verdict::NotApplied), "receipt 2"),
        (None, "idempotency_outcome_unknown"),
    ] {
        let mut shop = Shop::new();
        shop.ledger = shop.ledger.resolver(move |_| std::future::ready(verdict.clone()));
        let shop = shop.serving(panics_once);
        assert_eq!(shop.pay("k").await.status, 500);
        assert!(shop.pay("k").await.body.contains(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_s_error_is_passed_on_and_blocks_a_second_run() {
    let shop = Shop::new().serving(receipt);
    let failing = service_fn(async |request: http::Request<_>| {
        Err::<http::Response<String>, _>(*request.extensions().get::<Ticket>().unwrap())
    });
    let error = shop.layer().layer(failing).oneshot(request("POST /pay", "ada", "k", "5")).await;
    assert_eq!(error.unwrap_err(), ticket(&shop, "k").await);
    assert_eq!(shop.pay("k").await.error(), "500 idempotency_outcome_unknown");
}

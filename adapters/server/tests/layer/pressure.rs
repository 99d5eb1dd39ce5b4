//! Callers that hang up, handlers that hang, and uploads that stall.

use std::future::pending;
use std::io;
use std::time::Duration;

use axum::body::Body;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use redrive_server::ledger::{Fingerprint, Slot, Stored, Verdict};
use tokio::time::{Instant, timeout};
use tower::limit::GlobalConcurrencyLimitLayer;

use crate::shop::*;

async fn hang_up(shop: &Shop, key: impl ToString) -> Option<Answer> {
    timeout(Duration::from_millis(100), shop.pay(&key.to_string())).await.ok()
}

#[tokio::test(start_paused = true)]
async fn handlers_that_outlive_their_callers_are_bounded_and_old_keys_still_replay() {
    let mut shop = Shop::new().serving(|run| receipt_after(if run == 1 { 0 } else { 60 }, run));
    shop.router = shop.router.layer(GlobalConcurrencyLimitLayer::new(8));
    shop.pay("old").await;
    for round in 0..50 {
        let answers = join_all((0..8).map(|caller| hang_up(&shop, 8 * round + caller))).await;
        for answer in answers {
            let error = answer.map(|answer| answer.error());
            assert_eq!(error.as_deref(), (round >= 8).then_some("503 idempotency_overloaded"));
        }
    }
    assert_eq!((&*shop.pay("old").await.body, shop.runs()), ("receipt 1", 65));
    assert_eq!(shop.ledger.inspect(slot("399")).await.unwrap(), None);
    seconds(61).await;
    assert_eq!(shop.pay("399").await.body, "receipt 66");
}

#[tokio::test(start_paused = true)]
async fn accounts_that_hang_up_share_the_limit_and_get_no_other_refused() {
    let shop = Shop::new().serving(|run| receipt_after(60, run));
    let send = |account, key: usize| shop.send(request("POST /pay", account, &key.to_string(), ""));
    for (account, total) in [("ada", 64), ("bob", 64 + 32), ("eve", 64 + 32 + 22)] {
        for key in 0..100 {
            _ = timeout(Duration::from_millis(10), send(account, key)).await;
        }
        assert_eq!((shop.runs(), shop.ledger.usage().await.unwrap().abandoned), (total, total));
    }
    assert_eq!(send("patient", 0).await.status, 200);
    assert_eq!(shop.ledger.usage().await.unwrap().abandoned, 0);
}

#[tokio::test(start_paused = true)]
async fn callers_that_stay_are_not_limited() {
    let shop = Shop::new().serving(|run| receipt_after(1, run));
    let answers = join_all((0..400).map(|key| shop.pay(&key.to_string()))).await;
    assert!(answers.iter().all(|answer| answer.status == 200));
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_handler_can_still_run_its_items() {
    let shop = Shop::new().with(|ledger| ledger.max_abandoned(1));
    let ledger = shop.ledger.clone();
    let shop = shop.serving(move |_| {
        let ledger = ledger.clone();
        async move {
            seconds(1).await;
            let item = async |_| (Verdict::Answered(Stored::new(StatusCode::OK, "")), ());
            let slot = Slot::item("ada", &"item".parse().unwrap());
            format!("{:?}", ledger.run(slot, Fingerprint::of(&[]), item).await)
        }
    });
    hang_up(&shop, "k").await;
    assert_eq!(shop.pay("k").await.body, "Ok(First(()))");
}

#[tokio::test(start_paused = true)]
async fn a_hung_handler_is_dropped_after_ten_minutes_and_its_key_is_in_doubt() {
    let (shop, start) = (Shop::new().serving(|_| pending::<()>()), Instant::now());
    hang_up(&shop, "abandoned").await;
    assert_eq!(shop.pay("awaited").await.error(), "500 idempotency_outcome_unknown");
    shop.ledger.drain().await;
    assert_eq!((start.elapsed().as_secs(), shop.ledger.in_doubt().await.unwrap().len()), (600, 2));
    assert_eq!(shop.pay("abandoned").await.error(), "500 idempotency_outcome_unknown");
}

fn steady(bytes: usize, pause: u64, count: usize) -> Body {
    Body::from_stream(stream::iter(0..count).then(move |_| async move {
        seconds(pause).await;
        io::Result::Ok(vec![0; bytes])
    }))
}

#[tokio::test(start_paused = true)]
async fn an_upload_may_be_slow_but_may_not_stall_trickle_or_last_for_ever() {
    let shop = Shop::new().serving(receipt);
    for (body, after) in
        [(steady(1, 999, 1), 30), (steady(1, 1, 999), 30), (steady(4096, 29, 999), 3600)]
    {
        let start = Instant::now();
        let answer = shop.send(request("POST /pay", "ada", "k", body)).await;
        assert_eq!((&*answer.error(), start.elapsed().as_secs()), ("408 request_timeout", after));
    }
    let slow = request("POST /pay", "ada", "k", steady(4096, 29, 100));
    assert_eq!(shop.send(slow).await.body, "receipt 1");
}

#[tokio::test(start_paused = true)]
async fn stalled_uploads_hold_no_more_than_their_room_and_give_it_back() {
    let shop = Shop::new();
    let layer = shop.layer().max_request(1000).max_held(3000, 5000);
    let shop = shop.behind(layer, receipt);
    for _ in 0..2 {
        let stalled = |key: usize| {
            let body = stream::iter([io::Result::Ok(vec![0; 1000])]).chain(stream::pending());
            shop.send(request("POST /pay", "ada", &key.to_string(), Body::from_stream(body)))
        };
        let errors: Vec<_> =
            join_all((0..20).map(stalled)).await.iter().map(Answer::error).collect();
        assert_eq!(errors[..8], ["408 request_timeout"; 8]);
        assert_eq!(errors[8..], ["503 idempotency_overloaded"; 12]);
    }
    assert_eq!(shop.pay("0").await.body, "receipt 1");
}

#[tokio::test(start_paused = true)]
async fn a_spool_that_cannot_be_written_refuses_only_large_bodies() {
    let (shop, dir) = (Shop::new(), tempfile::tempdir().unwrap());
    let shop = shop.clone().behind(shop.layer().spool_dir(dir.path().join("missing")), receipt);
    let send = |bytes| shop.send(request("POST /pay", "ada", "k", vec![0; bytes]));
    assert_eq!(send(3 << 20).await.error(), "503 idempotency_overloaded");
    assert_eq!(send(2 << 20).await.body, "receipt 1");
}

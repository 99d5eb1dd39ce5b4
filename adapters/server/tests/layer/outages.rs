//! A store that is full, down, slow or damaged.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use redrive::UnixTime;
use redrive_server::Ledger;
use redrive_server::ledger::{Rules, Table, Verdict};
use redrive_server::store::{Reply, Store, Swap, Swapped};

use crate::shop::*;

#[tokio::test(start_paused = true)]
async fn a_full_store_answers_503_and_keeps_replaying() {
    let shop = Shop::new().rules(Rules { max_keys: 1, ..Rules::DEFAULT }).serving(receipt);
    shop.pay("a").await;
    assert_eq!(shop.pay("b").await.error(), "503 idempotency_store_full");
    assert_eq!((&*shop.pay("a").await.body, shop.runs()), ("receipt 1", 1));
    seconds(24 * 3600).await;
    assert_eq!(shop.pay("b").await.body, "receipt 2");
}

#[tokio::test(start_paused = true)]
async fn a_reservation_that_was_not_confirmed_runs_nothing_and_is_taken_back() {
    for link in [Link::Down, Link::LosesReplies, Link::Hangs] {
        let shop = Shop::new().serving(receipt);
        shop.link(link);
        let answer = shop.pay("k").await;
        shop.link(Link::Down);
        assert_eq!(answer.error(), "503 idempotency_store_unavailable");
        assert_eq!((answer.header("retry-after"), shop.runs()), (Some("1"), 0));
        seconds(60).await;
        shop.link(Link::Up);
        seconds(1).await;
        assert_eq!(shop.pay("k").await.body, "receipt 1");
    }
}

#[tokio::test(start_paused = true)]
async fn taking_back_a_copy_s_reservation_leaves_the_first_alone() {
    let shop = Shop::new().serving(|run| receipt_after(99, run));
    tokio::spawn(shop.pay("k"));
    seconds(1).await;
    shop.link(Link::LosesReplies);
    assert_eq!(shop.pay("k").await.status, 503);
    shop.link(Link::Up);
    seconds(1).await;
    assert_eq!(shop.pay("k").await.error(), "409 idempotency_in_progress");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_store_missed_is_returned_and_stored_later() {
    let shop = Shop::new().serving(|run| receipt_after(5, run));
    let first = tokio::spawn(shop.pay("k"));
    seconds(1).await;
    shop.link(Link::Down);
    assert_eq!(first.await.unwrap().body, "receipt 1");
    seconds(600).await;
    shop.link(Link::Up);
    shop.ledger.drain().await;
    assert_eq!((&*shop.pay("k").await.body, shop.runs()), ("receipt 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_resolved_cannot_overwrite_its_successor() {
    let shop = Shop::new().serving(|run| receipt_after(if run == 1 { 38 } else { 0 }, run));
    let first = tokio::spawn(shop.pay("k"));
    seconds(1).await;
    shop.link(Link::Down);
    seconds(31).await;
    shop.link(Link::Up);
    let copy = shop.pay("k").await;
    assert_eq!(copy.error(), "500 idempotency_outcome_unknown");
    assert_eq!(copy.header("x-should-retry"), Some("false"));

    let ticket = shop.ledger.inspect(slot("k")).await.unwrap().unwrap().claim.ticket;
    assert!(shop.ledger.resolve(slot("k"), ticket, Verdict::NotApplied).await.unwrap());
    assert_eq!(shop.pay("k").await.body, "receipt 2");
    first.await.unwrap();
    assert_eq!(shop.pay("k").await.body, "receipt 2");
}

#[tokio::test(start_paused = true)]
async fn an_outage_leaves_a_bounded_backlog() {
    let shop = Shop::new().serving(receipt);
    shop.link(Link::Down);
    for key in 0..3000 {
        assert_eq!(shop.pay(&key.to_string()).await.status, 503);
    }
    assert!(shop.ledger.health().await.unwrap_err().to_string().contains("down"));
    shop.link(Link::Up);
    assert!(shop.ledger.health().await.unwrap_err().to_string().contains("waiting"));
    assert_eq!(shop.ledger.usage().await.unwrap().unstored, 1024);
    let before = shop.store.swaps.load(SeqCst);
    shop.ledger.drain().await;
    assert_eq!(shop.store.swaps.load(SeqCst) - before, 1024);
    shop.ledger.health().await.unwrap();
    assert_eq!(shop.pay("k").await.body, "receipt 1");
}

#[tokio::test(start_paused = true)]
async fn answers_that_the_store_refuses_are_resent_with_backoff_and_stop_new_work() {
    let shop = Shop::new().serving(async |_| vec![b'a'; 1_000_000]);
    shop.link(Link::DropsLargeWrites);
    for key in 0..100 {
        assert_eq!(shop.pay(&key.to_string()).await.status, if key < 68 { 200 } else { 503 });
    }
    let before = shop.store.swaps.load(SeqCst);
    seconds(600).await;
    let resent = shop.store.swaps.load(SeqCst) - before;
    assert!((120..260).contains(&resent), "{resent} in ten minutes");
    shop.link(Link::Up);
    assert_eq!((shop.pay("67").await.status, shop.runs()), (200, 68));
}

#[tokio::test(start_paused = true)]
async fn one_account_cannot_use_up_the_keys_or_the_bytes() {
    for rules in [
        Rules { max_keys: 4, ..Rules::DEFAULT },
        Rules { max_account_keys: Some(3), ..Rules::DEFAULT },
        Rules { max_account_bytes: Some(3000), ..Rules::DEFAULT },
    ] {
        let shop = Shop::new().rules(rules).serving(async |_| "a".repeat(1000));
        for key in ["a", "b", "c", "a"] {
            assert_eq!(shop.pay(key).await.status, 200);
        }
        assert_eq!(shop.pay("d").await.error(), "503 idempotency_quota_exceeded");
        assert_eq!(shop.send(request("POST /pay", "bob", "d", "5")).await.status, 200);
        seconds(24 * 3600).await;
        assert_eq!((shop.pay("d").await.status, shop.runs()), (200, 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_account_may_take_nine_tenths_of_the_keys() {
    let shop = Shop::new().rules(Rules { max_keys: 100, ..Rules::DEFAULT }).serving(receipt);
    for key in 0..100 {
        assert_eq!(shop.pay(&key.to_string()).await.status, if key < 90 { 200 } else { 503 });
    }
}

/// A store as users write one, which expires by `Swap::now`.
#[derive(Default)]
struct ByTheCallersClock(Mutex<Table<Bytes>>);

impl Store for ByTheCallersClock {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        let mut table = self.0.lock().unwrap();
        let found = table.get(swap.slot, swap.now).cloned();
        if found != swap.expected {
            return Box::pin(async { Ok(Swapped::Found(found)) });
        }
        let (bytes, retention) = swap.new.unwrap();
        let expires = swap.now.as_millis() + retention.as_millis() as i64;
        table.put(swap.slot, bytes, UnixTime::from_millis(expires));
        Box::pin(async { Ok(Swapped::Done) })
    }

    fn held(&self) -> Reply<'_, u64> {
        Box::pin(async { Ok(self.0.lock().unwrap().held()) })
    }
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_clock_expires_no_key() {
    for ledger in [Shop::new().ledger, Ledger::new(ByTheCallersClock::default())] {
        let clock = Arc::new(AtomicI64::new(0));
        let read = clock.clone();
        let ledger = ledger.clock(move || UnixTime::from_secs(read.load(SeqCst)));
        let shop = Shop::new().with(|_| ledger).serving(receipt);
        shop.pay("k").await;
        clock.store(365 * 24 * 3600, SeqCst);
        shop.pay("other").await;
        assert_eq!(shop.pay("k").await.body, "receipt 1");
        seconds(24 * 3600).await;
        assert_eq!(shop.pay("k").await.body, "receipt 3");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_read_runs_nothing() {
    let shop = Shop::new().serving(receipt);
    let new = Some(("\x02 from a later release".into(), Duration::MAX));
    let swap = Swap { new, ..Swap::read(slot("k"), UnixTime::from_millis(0)) };
    shop.store.swap(swap).await.unwrap();
    assert_eq!((shop.pay("k").await.status, shop.runs()), (503, 0));
    let error = shop.ledger.inspect(slot("k")).await.unwrap_err().to_string();
    assert!(error.contains("format 2, newer"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_first_request_asks_the_store_twice_and_a_copy_once() {
    let shop = Shop::new().serving(receipt);
    for swaps in [2, 3] {
        shop.pay("k").await;
        assert_eq!(shop.store.swaps.load(SeqCst), swaps);
    }
}

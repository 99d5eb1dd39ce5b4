//! Credentials that expire.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Reason, Safety};
use redrive_std::{BoxError, Error, Freshness, Token};
use redrive_tests::{Adapter, Caller, FaultServer, Setup, Step};

use crate::{QUICK, each, get, ms, post};

fn with_source(
    adapter: Adapter,
    source: impl Fn(Freshness) -> Result<Token, BoxError> + Send + Sync + 'static,
) -> Caller {
    adapter.set_up(Setup {
        retry: QUICK.into(),
        tokens: Some(Arc::new(source)),
        ..Setup::default()
    })
}

/// A client whose first token is `old` for the account `ann`, and whose next is `new`.
fn with_tokens(adapter: Adapter, next_account: &'static str) -> Caller {
    let held = Mutex::new(Token::bearer("ann", "old").unwrap());
    let tokens = move |freshness| {
        let mut held = held.lock().unwrap();
        if freshness == Freshness::Refreshed {
            *held = Token::bearer(next_account, "new")?;
        }
        Ok(held.clone())
    };
    with_source(adapter, tokens)
}

#[tokio::test]
async fn an_expired_token_is_refreshed_once_under_the_same_key() {
    each(async |adapter| {
        let server = FaultServer::start([
            Step::lose(),
            Step::status(401),
            Step::status(503),
            Step::status(401),
        ]);
        let call = with_tokens(adapter, "ann")
            .call(post(&server).extension(Safety::Keyed).body("")?)
            .await;
        assert_eq!(
            (call.summary(), call.status),
            ((4, Unknown, Some(Reason::NotRetryable)), Some(401))
        );
        let seen = server.seen();
        let tokens: Vec<_> = seen.iter().filter_map(|seen| seen.header("authorization")).collect();
        assert_eq!(tokens, ["Bearer old", "Bearer old", "Bearer new", "Bearer new"]);
        assert!(seen.iter().all(|one| one.key() == seen[0].key()));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_token_for_another_account_is_never_sent() {
    each(async |adapter| {
        let server = FaultServer::start([Step::lose(), Step::status(401), Step::status(200)]);
        let call = with_tokens(adapter, "bob")
            .call(post(&server).extension(Safety::Keyed).body("")?)
            .await;
        assert_eq!((call.summary(), server.requests()), ((2, Unknown, Some(Reason::Rejected)), 2));
        assert!(call.says("another account"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn calls_that_are_refused_together_share_one_refresh() {
    each(async |adapter| {
        const CALLS: usize = 6;
        // No call hears its 401 until all have sent the old token.
        let together = std::sync::Barrier::new(CALLS);
        let server = FaultServer::with(move |seen| match seen.header("authorization") {
            Some("Bearer 1") => Step::status(200),
            _ => (together.wait(), Step::status(401)).1,
        });
        let log_ins = Arc::new(AtomicU32::new(0));
        let count = Arc::clone(&log_ins);
        let client = with_source(adapter, move |freshness| {
            if freshness == Freshness::Refreshed {
                std::thread::sleep(ms(50));
                count.fetch_add(1, SeqCst);
            }
            Ok(Token::bearer("ann", &count.load(SeqCst).to_string())?)
        });
        let mut calls = tokio::task::JoinSet::new();
        for _ in 0..CALLS {
            let (client, request) = (client.clone(), get(&server).body("")?);
            calls.spawn(async move { client.call(request).await.is_ok() });
        }
        assert_eq!((calls.join_all().await, log_ins.load(SeqCst)), (vec![true; CALLS], 1));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_source_that_fails_is_asked_again_even_for_a_write_with_no_key() {
    each(async |adapter| {
        let (server, asked) = (FaultServer::start([Step::status(201)]), AtomicU32::new(0));
        let client = with_source(adapter, move |_| match asked.fetch_add(1, SeqCst) {
            0 => Err("the identity server is down".into()),
            _ => Ok(Token::bearer("ann", "secret")?),
        });
        let call = client.call(post(&server).body("")?).await;
        assert_eq!((call.summary(), server.requests()), ((2, Applied, None), 1));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_source_that_says_no_is_not_asked_again() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(201)]);
        let client = with_source(adapter, |_| Err(Error::rejected("wrong password").into()));
        let call = client.call(post(&server).body("")?).await;
        assert_eq!(call.summary(), (0, NotApplied, Some(Reason::Rejected)));
        assert!(call.says("wrong password"), "{call:?}");
        Ok(())
    })
    .await;
}

//! What redrive's default client makes of each answer.

use axum::body::Body;
use http::StatusCode;
use redrive::{Action, Call, Effect, Policy, Reason, Safety, Tick};
use redrive_server::ConflictStyle;
use redrive_server::ledger::Rules;

use crate::shop::*;

const RETRIES: Option<Reason> = None;

/// Why a new call that met this answer first would give up, and its effect.
fn reaction(answer: Answer) -> (Option<Reason>, Effect) {
    let answer = redrive::Answer::new(answer.status, &answer.headers).body(answer.body.as_bytes());
    let mut call = Call::new(&Policy::DEFAULT, Safety::Keyed, 0);
    _ = call.poll(Tick(0));
    match call.report(1, Policy::DEFAULT.classify(Safety::Keyed, &answer), Tick(0)) {
        Action::Sleep(_) => (RETRIES, call.effect()),
        Action::GiveUp(failure) => (Some(failure.reason()), failure.effect()),
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn it_knows_every_style_of_conflict() {
    for style in [ConflictStyle::Conflict, ConflictStyle::KeyReuse, ConflictStyle::IetfDraft] {
        let shop = Shop::new();
        let shop = shop.clone().behind(shop.layer().conflict_style(style), receipt);
        shop.pay("k").await;
        let answer = shop.send(request("POST /pay", "ada", "k", "6")).await;
        assert_eq!(reaction(answer), (Some(Reason::KeyConflict), Effect::NotApplied));
    }
}

#[tokio::test(start_paused = true)]
async fn it_retries_while_the_answer_may_still_come_and_stops_after_a_crash() {
    let rules = Rules { max_keys: 1, ..Rules::DEFAULT };
    let shop = Shop::new().rules(rules).serving(|run| receipt_after(99, run));
    tokio::spawn(shop.pay("k"));
    seconds(1).await;
    let (running, full) = (shop.pay("k").await, shop.pay("other").await);
    shop.link(Link::Down);
    let unavailable = shop.pay("k").await;
    seconds(31).await;
    shop.link(Link::Up);
    let abandoned = shop.pay("k").await;
    assert_eq!(reaction(abandoned), (Some(Reason::NotRetryable), Effect::Unknown));
    for answer in [running, full, unavailable] {
        assert_eq!(reaction(answer), (RETRIES, Effect::Unknown));
    }
}

#[tokio::test(start_paused = true)]
async fn it_stops_without_being_told_not_applied_when_the_answer_never_will() {
    let rules = Rules { max_response: 3, ..Rules::DEFAULT };
    let shop = Shop::new().rules(rules).serving(async |run| match run {
        1 => (StatusCode::OK, Body::from("too large")),
        2 => (StatusCode::BAD_GATEWAY, Body::from("too large")),
        _ => (StatusCode::BAD_GATEWAY, Body::empty()),
    });
    for key in ["a", "b", "c"] {
        shop.pay(key).await;
        assert_eq!(reaction(shop.pay(key).await), (Some(Reason::NotRetryable), Effect::Unknown));
    }
}

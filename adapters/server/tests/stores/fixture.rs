//! What the committed stores of earlier formats hold. Every later release must still read them.

use std::path::Path;

use http::{Method, StatusCode, Uri};
use redrive_server::ledger::{Account, Fingerprint, Refusal, Slot, Stored, Ticket, Verdict};
use redrive_server::store::Store;
use redrive_server::{IdempotencyLayer, Ledger, Run};
use tower::{Layer, ServiceExt, service_fn};

pub(crate) fn copy(name: &str, to: &Path) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    std::fs::copy(fixtures.join(name), to).unwrap();
}

/// `keys` is how many it holds, and `counted` how many of those count toward their account.
pub(crate) async fn check(store: impl Store, keys: u64, counted: u64) {
    assert_eq!(store.held().await.unwrap(), keys);
    assert_eq!(store.used(Account::named("ada")).await.unwrap().unwrap().keys, counted);
    let ledger = Ledger::new(store);
    let copy = async |key: &str, body: &str| {
        let slot = Slot::request("ada", &key.parse().unwrap());
        let request =
            Fingerprint::request(&Method::POST, &Uri::from_static("/pay?a"), body.as_bytes());
        match ledger.run(slot, request, async |_| (Verdict::NotApplied, ())).await? {
            Run::First(()) => Ok(None),
            Run::Replayed(answer) => Ok(Some(answer)),
        }
    };
    let mut paid = Stored::new(StatusCode::CREATED, "paid");
    paid.headers.insert("location", "/receipts/1".parse().unwrap());
    paid.trailers.insert("etag", "1".parse().unwrap());
    let failed = Box::new(Stored::new(StatusCode::BAD_GATEWAY, "failed"));

    assert_eq!(copy("answered", "5").await, Ok(Some(paid)));
    assert_eq!(copy("answered", "6").await, Err(Refusal::Conflict));
    assert_eq!(copy("running", "5").await, Err(Refusal::Abandoned(Ticket([2; 16]))));
    assert_eq!(copy("unknown", "5").await, Err(Refusal::Unknown(Ticket([3; 16]), Some(failed))));
    assert_eq!(copy("large", "5").await, Err(Refusal::NotStored(StatusCode::OK)));
    assert_eq!(copy("new", "5").await, Ok(None));

    let mut doubts = ledger.in_doubt().await.unwrap();
    doubts.sort_by_key(|(_, ticket)| *ticket);
    let slot = |key: &str| Slot::request("ada", &key.parse().unwrap());
    assert_eq!(doubts, [(slot("running"), Ticket([2; 16])), (slot("unknown"), Ticket([3; 16]))]);
    let found = Stored::new(StatusCode::OK, "found");
    for ((slot, ticket), verdict) in
        doubts.into_iter().zip([Verdict::Answered(found.clone()), Verdict::NotApplied])
    {
        assert!(ledger.resolve(slot, ticket, verdict).await.unwrap());
    }
    assert_eq!(copy("running", "5").await, Ok(Some(found)));
    assert_eq!(copy("unknown", "5").await, Ok(None));

    // The record is of the request's bytes, which the layer now reads as JSON.
    let request = http::Request::post("/pay?a").header("idempotency-key", "answered");
    let request = request.header("content-type", "application/json").body("5".to_owned());
    let runs = service_fn(async |_| Err::<http::Response<String>, _>("it ran again"));
    let service = IdempotencyLayer::new(ledger, |_| Some("ada".into())).layer(runs);
    assert_eq!(service.oneshot(request.unwrap()).await.unwrap().status(), StatusCode::CREATED);
}

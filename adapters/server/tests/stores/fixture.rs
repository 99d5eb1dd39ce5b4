//! What the committed stores of format 1 hold. Every later release must still read them.

use std::path::Path;

use http::{Method, StatusCode, Uri};
use redrive_server::ledger::{Fingerprint, Refusal, Slot, Stored, Ticket, Verdict};
use redrive_server::store::Store;
use redrive_server::{Ledger, Run};

pub(crate) fn copy(name: &str, to: &Path) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    std::fs::copy(fixtures.join(name), to).unwrap();
}

pub(crate) async fn check(store: impl Store) {
    assert_eq!(store.held().await.unwrap(), 4);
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
}

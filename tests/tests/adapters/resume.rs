//! A call is stored before each send, and goes on in another client.

use std::sync::mpsc::{Receiver, channel};

use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Key, Reason, Safety, Snapshot};
use redrive_std::Save;
use redrive_tests::{FaultServer, Step};

use crate::{QUICK, each, each_direct, post, throttled};

fn journal() -> (Save, Receiver<String>) {
    let (sender, saved) = channel();
    (Save::new(move |snapshot| Ok(sender.send(serde_json::to_string(snapshot)?)?)), saved)
}

#[tokio::test]
async fn a_call_that_died_in_flight_goes_on_with_its_key_or_not_at_all() {
    each(async |adapter| {
        for (safety, expected, requests) in [
            (Safety::Keyed, (2, Applied, None), 2),
            (Safety::Once, (1, Unknown, Some(Reason::UnsafeToRepeat)), 1),
        ] {
            let (server, (save, saved)) = (FaultServer::start([Step::status(201)]), journal());
            adapter
                .with(QUICK)
                .call(post(&server).extension(safety).extension(save).body("")?)
                .await;
            let snapshot: Snapshot = serde_json::from_str(&saved.try_recv()?)?;
            let resumed =
                adapter.with(QUICK).call(post(&server).extension(snapshot).body("")?).await;
            assert_eq!((resumed.summary(), server.requests()), (expected, requests));
            assert!(server.seen().iter().all(|seen| seen.key() == server.seen()[0].key()));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_call_is_saved_before_each_send_and_each_wait() {
    each_direct(async |adapter| {
        let (server, (save, saved)) =
            (FaultServer::start([throttled(), Step::status(201)]), journal());
        adapter.with(QUICK).call(post(&server).extension(save).body("")?).await;
        let effect = |json: String| serde_json::from_str::<Snapshot>(&json).unwrap().effect();
        assert_eq!(
            saved.try_iter().map(effect).collect::<Vec<_>>(),
            [Unknown, NotApplied, Unknown]
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_call_that_cannot_be_saved_is_not_sent() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(201)]);
        let request = post(&server).extension(Save::new(|_| Err("the disk is full".into())));
        let call = adapter.with(QUICK).call(request.body("")?).await;
        assert_eq!(
            (call.summary(), server.requests()),
            ((0, NotApplied, Some(Reason::Rejected)), 0)
        );
        assert!(call.says("the disk is full"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_snapshot_of_another_call_is_refused_and_keeps_its_effect() {
    each(async |adapter| {
        let (server, (save, saved)) = (FaultServer::start([Step::status(201)]), journal());
        let client = adapter.with(QUICK);
        client.call(post(&server).extension(Key::new("a")?).extension(save).body("")?).await;
        let snapshot: Snapshot = serde_json::from_str(&saved.try_recv()?)?;
        let call = client
            .call(post(&server).header("idempotency-key", "b").extension(snapshot).body("")?)
            .await;
        assert_eq!((call.report.effect(), call.report.reason()), (Unknown, Some(Reason::Rejected)));
        assert_eq!(server.requests(), 1);
        Ok(())
    })
    .await;
}

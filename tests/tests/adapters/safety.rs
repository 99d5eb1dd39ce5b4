//! A write is applied once, and the caller learns what happened.

use std::sync::Arc;
use std::time::SystemTime;

use http::Request;
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Key, Policy, Reason, Safety};
use redrive_std::{Deadline, Retry};
use redrive_tests::{Adapter, FaultServer, Step, closed_url};

use crate::{QUICK, TIMEOUT, each, each_direct, each_of, get, ms, post, throttled, until};

#[tokio::test]
async fn a_key_in_the_header_is_kept_and_reported_whichever_attempt_succeeds() {
    each(async |adapter| {
        for failures in [0, 2] {
            let lost = (0..failures).map(|_| Step::lose());
            let server =
                FaultServer::start(Vec::from_iter(lost.chain([Step::status(201).body("whole")])));
            let request = post(&server).header("idempotency-key", "order-7").body("x")?;
            let call = adapter.with(QUICK).call(request).await;
            assert_eq!(call.summary(), (failures + 1, Applied, None));
            assert_eq!(call.report.key(), Some(redrive::Key::new("order-7")?));
            assert!(server.seen().iter().all(|seen| seen.key() == Some("order-7")));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_keyed_write_survives_every_fault_with_one_key_and_one_body() {
    each(async |adapter| {
        let server = FaultServer::start([
            Step::status(503),
            Step::lose(),
            Step::reset(),
            Step::hang(),
            Step::status(201).truncated(),
            Step::status(201).body("whole"),
        ]);
        let request = post(&server).extension(Safety::Keyed).body("zoë")?;
        let call = adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(request).await;
        assert_eq!((call.summary(), &call.body[..]), ((6, Applied, None), &b"whole"[..]));
        let key = call.report.key().expect("a generated key");
        let key = key.as_str();
        assert_eq!(key.len(), 36);
        assert!(
            server
                .seen()
                .iter()
                .all(|seen| seen.key() == Some(key) && seen.body == "zoë".as_bytes())
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn two_calls_get_two_keys() {
    each(async |adapter| {
        let (server, client) = (FaultServer::start([Step::status(200)]), adapter.with(QUICK));
        for _ in 0..2 {
            client.call(post(&server).extension(Safety::Keyed).body("")?).await;
        }
        assert_ne!(server.seen()[0].key(), server.seen()[1].key());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_with_no_key_is_not_sent_again_after_it_may_have_been_applied() {
    each(async |adapter| {
        for step in [Step::lose(), Step::reset(), Step::hang(), Step::status(503)] {
            let server = FaultServer::start([step, Step::status(201)]);
            let call =
                adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(post(&server).body("a")?).await;
            assert_eq!(call.summary(), (1, Unknown, Some(Reason::UnsafeToRepeat)));
            assert_eq!((server.requests(), server.seen()[0].key()), (1, None));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_with_no_key_is_retried_while_it_provably_was_not_applied() {
    each_direct(async |adapter| {
        let client = adapter.with(QUICK.retries(2));
        let refused = client.call(Request::post(closed_url()).body("a")?).await;
        assert_eq!(refused.summary(), (3, NotApplied, Some(Reason::AttemptsExhausted)));

        let server = FaultServer::start([throttled(), Step::status(201)]);
        assert_eq!(client.call(post(&server).body("a")?).await.summary(), (2, Applied, None));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_url_that_cannot_work_gets_one_attempt() {
    // hyper-rustls refuses a scheme only in words, so there it counts as an outage.
    each_of([Adapter::Ureq, Adapter::Reqwest, Adapter::Middleware], async |adapter| {
        let url = closed_url().replace("http:", "gopher:") + "?token=hunter2";
        let call = adapter.with(QUICK).call(Request::post(url).body("a")?).await;
        assert_eq!(call.summary(), (1, NotApplied, Some(Reason::NotRetryable)), "{call:?}");
        assert!(!call.says("hunter2"), "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_is_not_repeated_after_an_answer_that_may_follow_the_work() {
    each(async |adapter| {
        let unavailable = Step::status(200)
            .header("content-type", "application/grpc")
            .header("grpc-status", "14");
        for (method, path, step) in [
            ("POST", "/", Step::status(429)),
            ("POST", "/", unavailable),
            ("PUT", "/log?comp=appendblock", Step::status(500)),
        ] {
            let server = FaultServer::start([step, Step::status(201)]);
            let call = adapter
                .with(QUICK)
                .call(Request::builder().method(method).uri(server.url(path)).body("a")?)
                .await;
            assert_eq!(
                (call.summary(), server.requests()),
                ((1, Unknown, Some(Reason::UnsafeToRepeat)), 1)
            );
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn statuses_that_a_policy_declares_not_applied_are_retried_and_its_timeouts_are_not() {
    each_direct(async |adapter| {
        let server = FaultServer::start([
            Step::status(429),
            Step::status(503),
            Step::status(529),
            Step::hang(),
        ]);
        let policy = QUICK.attempt_timeout(TIMEOUT).not_applied(&[429, 503, 529]);
        let call = adapter.with(policy).call(post(&server).body("a")?).await;
        assert_eq!(call.summary(), (4, Unknown, Some(Reason::UnsafeToRepeat)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_key_ages_while_the_machine_is_suspended() {
    each(async |adapter| {
        let server = Arc::new(FaultServer::start([Step::lose(), Step::status(201)]));
        let (woken, began) = (Arc::clone(&server), SystemTime::now());
        let day = move || Some(began + ms(86_400_000) * woken.requests() as u32);
        let call = adapter
            .with(Retry::new(QUICK).wall_clock(day))
            .call(post(&server).extension(Safety::Keyed).body("")?)
            .await;
        assert_eq!(call.summary(), (1, Unknown, Some(Reason::KeyExpired)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_bad_key_is_refused_before_a_byte_is_sent() {
    each(async |adapter| {
        let (server, client) = (FaultServer::start([Step::status(200)]), adapter.with(QUICK));
        let keyed = |key: &str| post(&server).header("idempotency-key", key);
        for (request, cause) in [
            (keyed(&"k".repeat(256)), "longer than 255"),
            (keyed(""), "is empty"),
            (keyed("a").header("idempotency-key", "b"), "two different"),
            (keyed("a").extension(Key::new("b")?), "two different"),
        ] {
            let call = client.call(request.body("")?).await;
            assert_eq!(call.summary(), (0, NotApplied, Some(Reason::Rejected)));
            assert!(call.says(cause), "{call:?}");
        }
        assert_eq!(server.connections(), (0, 0));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn extensions_set_the_key_policy_and_deadline_of_one_call() {
    each(async |adapter| {
        let (server, client) = (FaultServer::start([Step::status(503)]), adapter.with(QUICK));
        let request = post(&server).extension(Key::new("invoice:42")?).extension(QUICK.retries(1));
        let call = client.call(request.body("")?).await;
        assert_eq!(call.summary(), (2, Unknown, Some(Reason::AttemptsExhausted)));
        assert_eq!(server.seen()[1].key(), Some("invoice:42"));

        let server = FaultServer::start([Step::hang()]);
        let call = client.call(get(&server).extension(Deadline(ms(200))).body("")?).await;
        assert_eq!((call.report.attempts(), call.report.reason()), (1, Some(Reason::Deadline)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_preset_adds_a_key_and_reads_its_conflict_code() {
    each(async |adapter| {
        let body = r#"{"error": {"code": "idempotency_conflict"}}"#;
        let server = FaultServer::start([Step::status(409).body(body).chunked()]);
        let request = Request::post(server.url("/v1/send?dry=1")).body("")?;
        let call = adapter.with(Policy::FRONTMAIL).call(request).await;
        let effect = if adapter.is_direct() { NotApplied } else { Unknown };
        assert_eq!(call.summary(), (1, effect, Some(Reason::KeyConflict)));
        assert_eq!((call.status, &call.body[..]), (Some(409), body.as_bytes()));
        assert!(server.seen()[0].key().is_some());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_pooled_connection_that_the_server_closed_harms_no_call() {
    each(async |adapter| {
        let (server, client) =
            (FaultServer::start([Step::status(200).then_close()]), adapter.with(QUICK));
        for round in 0..20 {
            assert!(client.call(get(&server).body("")?).await.is_ok());
            // Half the writes race the close, and half come after it.
            if round % 2 == 0 {
                until(|| server.connections().0 == 0).await;
            }
            let call = client.call(post(&server).body(round.to_string())?).await;
            let copies = server
                .seen()
                .iter()
                .filter(|seen| seen.body == round.to_string().as_bytes())
                .count();
            assert!(
                matches!((call.report.effect(), copies), (Applied, 1) | (Unknown, 0)),
                "{call:?}"
            );
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_closes_as_it_is_reused_never_doubles_a_write() {
    each(async |adapter| {
        let server =
            FaultServer::start([Step::status(200), Step::lose(), Step::status(200), Step::lose()]);
        let client = adapter.with(QUICK);
        client.call(get(&server).body("")?).await;
        assert_eq!(client.call(get(&server).body("")?).await.summary(), (2, Applied, None));
        let write = client.call(post(&server).body("a")?).await;
        assert_eq!(
            (write.summary(), server.requests()),
            ((1, Unknown, Some(Reason::UnsafeToRepeat)), 4)
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_url_that_hyper_s_connector_cannot_use_gets_one_attempt() {
    use hyper_util::{client::legacy::Client, rt::TokioExecutor};

    let hyper = Client::builder(TokioExecutor::new()).build_http();
    let driver = redrive_tokio::Driver::new(QUICK).direct();
    for url in ["https:", "gopher:"].map(|scheme| closed_url().replace("http:", scheme)) {
        let request = Request::post(url).body(String::new()).unwrap();
        let error = driver.send(request, |request| hyper.request(request)).await.unwrap_err();
        assert_eq!((error.attempts(), error.effect()), (1, NotApplied));
    }
}

#[tokio::test]
async fn options_and_a_key_whose_result_was_not_unwrapped_are_not_dropped() -> anyhow::Result<()> {
    let (server, client) = (FaultServer::start([Step::lose()]), Adapter::Tower.with(QUICK));
    let put = || Request::put(server.url("/")).extension(redrive_std::Options::new(Safety::Once));
    let call = client.call(put().extension(Key::new("invoice:42")).body("")?).await;
    assert_eq!(call.summary(), (1, Unknown, Some(Reason::UnsafeToRepeat)));
    assert_eq!(server.seen()[0].key(), Some("invoice:42"));
    let call = client.call(put().extension(Key::new("")).body("")?).await;
    assert!(call.says("key is empty") && server.requests() == 1);
    Ok(())
}

#[tokio::test]
async fn a_stated_safety_outranks_the_route_on_every_attempt() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(503), Step::status(200)]);
        let request = post(&server).extension(Safety::Repeatable).body("")?;
        let keyed = QUICK.unlisted(redrive::Unlisted::Keyed);
        assert!(adapter.with(keyed).call(request).await.is_ok());
        assert!(server.seen().iter().all(|seen| seen.key().is_none()));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn behind_a_client_that_follows_redirects_a_declared_status_counts_only_from_its_own_url()
-> anyhow::Result<()> {
    redrive_tests::crypto();
    let theirs = reqwest::Client::builder().no_proxy().build()?;
    let client = redrive_reqwest::Client::wrap(theirs.clone(), QUICK.not_applied(&[529]));
    let moved = Step::status(303).header("location", "/receipt");
    for (first, status, effect) in [(Step::status(529), 200, Applied), (moved, 529, Unknown)] {
        let server = FaultServer::start([first, Step::status(529), Step::status(200)]);
        let response = client.execute(theirs.post(server.url("/call")).build()?).await?;
        let report = response.extensions().get::<redrive_std::Report>().unwrap();
        assert_eq!((response.status().as_u16(), report.effect()), (status, effect));
    }
    Ok(())
}

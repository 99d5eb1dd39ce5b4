//! Signing, guards, observers and the user's own rules.

use http::Request;
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Advice, Reason, Safety};
use redrive_std::Retry;
use redrive_tests::{FaultServer, Step};

use crate::{QUICK, each, get, ms, post};

#[tokio::test]
async fn each_attempt_is_signed_anew_and_keeps_its_key() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(503), Step::status(200)]);
        let retry = Retry::new(QUICK).before_attempt(|draft| {
            let body = std::str::from_utf8(draft.body.unwrap())?;
            let signature =
                format!("{} {} {} {body}", draft.attempt, draft.method, draft.uri.path());
            draft.headers.append("x-signature", signature.parse()?);
            draft.headers.insert("idempotency-key", draft.attempt.into());
            Ok(())
        });
        let call =
            adapter.with(retry).call(post(&server).extension(Safety::Keyed).body("hi")?).await;
        for (seen, signature) in server.seen().iter().zip(["1 POST /call hi", "2 POST /call hi"]) {
            assert_eq!(seen.headers.get_all("x-signature").iter().collect::<Vec<_>>(), [signature]);
            assert_eq!(seen.key(), call.report.key().as_ref().map(redrive::Key::as_str));
        }
        assert_eq!(server.requests(), 2);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_guard_ends_the_call_and_is_not_retried() {
    each(async |adapter| {
        for (allowed, effect) in [(0, NotApplied), (1, Unknown)] {
            let server = FaultServer::start([Step::status(503)]);
            let retry = Retry::new(QUICK).before_attempt(move |draft| {
                if draft.attempt > allowed { Err("on the block list".into()) } else { Ok(()) }
            });
            let call = adapter.with(retry).call(get(&server).body("")?).await;
            assert_eq!(call.summary(), (allowed, effect, Some(Reason::Rejected)));
            assert!(call.says("on the block list") && server.requests() == allowed as usize);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn each_retry_is_observed() {
    each(async |adapter| {
        let hinted = Step::status(429).header("retry-after-ms", "30");
        let server = FaultServer::start([hinted, Step::lose(), Step::status(404)]);
        let (sender, events) = std::sync::mpsc::channel();
        let retry = Retry::new(QUICK).on_retry(move |event| {
            assert!(event.wait >= event.hint.unwrap_or(ms(1)));
            let status = event.status.map(|status| status.as_u16());
            sender
                .send((event.attempt, status, event.error.is_some(), event.hint, event.effect))
                .unwrap();
        });
        adapter.with(retry).call(get(&server).body("")?).await;
        let expected =
            [(1, Some(429), false, Some(ms(30)), NotApplied), (2, None, true, None, Unknown)];
        assert_eq!(events.try_iter().collect::<Vec<_>>(), expected);
        Ok(())
    })
    .await;
}

fn ruled() -> Retry {
    Retry::new(QUICK).response_rule(|reply| match (reply.status.as_u16(), reply.body) {
        (200, b"busy") => Some(Advice::RetryAfter(ms(40))),
        (404, _) => Some(Advice::Accept),
        (503, b"for good") => Some(Advice::Stop),
        _ => None,
    })
}

#[tokio::test]
async fn a_rule_overrides_a_response_and_supplies_its_hint() {
    each(async |adapter| {
        let client = adapter.with(ruled());
        let server = FaultServer::start([
            Step::status(200).body("busy"),
            Step::status(503).body("for good"),
        ]);
        assert_eq!(
            client.call(get(&server).body("")?).await.summary(),
            (2, Applied, Some(Reason::NotRetryable))
        );
        assert!(server.seen()[1].at - server.seen()[0].at >= ms(40));

        let server = FaultServer::start([Step::status(404).body(vec![0; 2 << 20])]);
        let call = client.call(get(&server).body("")?).await;
        assert_eq!((call.summary(), call.body.len()), ((1, NotApplied, None), 2 << 20));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn no_rule_makes_an_unsafe_write_repeat() {
    each(async |adapter| {
        let client = adapter.with(ruled());
        for (step, effect) in [(Step::status(200).body("busy"), Applied), (Step::lose(), Unknown)] {
            let server = FaultServer::start([step]);
            let call = client.call(post(&server).body("")?).await;
            assert_eq!(
                (call.summary(), server.requests()),
                ((1, effect, Some(Reason::UnsafeToRepeat)), 1)
            );
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_error_holds_no_credential_query_or_body() {
    each(async |adapter| {
        let answer = Step::status(400).header("set-cookie", "hunter2").body("hunter2");
        for step in
            [answer.clone(), answer.truncated(), Step::lose(), Step::status(200).truncated()]
        {
            let server = FaultServer::start([step]);
            let request =
                Request::post(server.url("/?token=hunter2")).header("authorization", "hunter2");
            let call = adapter.with(QUICK).call(request.body("hunter2")?).await;
            assert!(!call.is_ok() && !call.says("hunter2"), "{:?}", call.error);
        }
        Ok(())
    })
    .await;
}

#[test]
fn a_url_in_a_function_s_own_error_is_shown_without_its_secrets() {
    let (sender, lines) = std::sync::mpsc::channel();
    let retry = Retry::new(QUICK.retries(1))
        .on_retry(move |event| sender.send(format!("{event} {event:?}")).unwrap());
    let fail =
        |_| Err::<(), _>("no answer from https://ann:hunter2@example.com/a@b?k=hunter2 in time");
    let error = retry.run(Safety::Read, fail).unwrap_err();
    for text in [lines.recv().unwrap(), format!("{error:?}"), error.to_string()] {
        assert!(
            text.contains("https://example.com/a@b?… in time") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_rule_sees_the_method_and_the_url() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(404)]);
        let client = adapter.with(Retry::new(QUICK).response_rule(|reply| {
            (reply.method == "DELETE" && reply.uri.path() == "/a").then_some(Advice::Accept)
        }));
        for (method, path, is_ok) in
            [("DELETE", "/a", true), ("DELETE", "/b", false), ("GET", "/a", false)]
        {
            let request = Request::builder().method(method).uri(server.url(path));
            assert_eq!(client.call(request.body("")?).await.report.reason().is_none(), is_ok);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_retry_line_and_the_error_name_the_root_cause_and_no_secret() {
    each(async |adapter| {
        let (sender, lines) = std::sync::mpsc::channel();
        let retry = Retry::new(QUICK.retries(1))
            .on_retry(move |event| sender.send(event.to_string()).unwrap());
        let url = format!("{}?token=hunter2", redrive_tests::closed_url());
        let call = adapter.with(retry).call(Request::get(url).body("")?).await;
        assert!(call.says("refused") && !call.says("hunter2") && !call.says("applied"), "{call:?}");
        let line = lines.try_recv()?;
        assert!(line.contains("refused") && !line.contains("hunter2"), "{line}");
        Ok(())
    })
    .await;
}

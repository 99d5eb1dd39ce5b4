//! A read's redirects are followed, and a write's are not.

use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Reason, Safety};
use redrive_std::{Report, Retry};
use redrive_tests::{FaultServer, Step, closed_url};

use crate::{QUICK, each, get, post};

fn to(status: u16, location: impl Into<String>) -> Step {
    Step::status(status).header("location", location)
}

#[tokio::test]
async fn a_read_follows_relative_redirects_within_one_attempt() {
    each(async |adapter| {
        let server =
            FaultServer::start([to(302, "/a/b?x=1#part"), to(308, "../c d"), Step::status(200)]);
        let call = adapter.with(QUICK).call(get(&server).header("x-api-key", "k").body("")?).await;
        assert_eq!(call.summary(), (1, Applied, None));
        let paths: Vec<_> = server.seen().into_iter().map(|seen| seen.path).collect();
        assert_eq!(paths, ["/call", "/a/b?x=1", "/c%20d"]);
        assert_eq!(server.seen()[2].header("x-api-key"), Some("k"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn another_origin_gets_no_credential_key_or_signature() {
    each(async |adapter| {
        let other = FaultServer::start([Step::status(200)]);
        let server = FaultServer::start([to(307, other.url("/file"))]);
        let retry = Retry::new(QUICK).before_attempt(|draft| {
            draft.headers.insert("x-signature", "s".parse()?);
            *draft.uri = format!("{}?signature=s", draft.uri).parse()?;
            Ok(())
        });
        let secrets = ["authorization", "cookie", "x-api-key", "idempotency-key"];
        let request =
            secrets.iter().fold(get(&server), |request, name| request.header(*name, "secret"));
        assert!(
            adapter.with(retry).call(request.header("range", "bytes=0-").body("")?).await.is_ok()
        );
        let (first, second) = (&server.seen()[0], &other.seen()[0]);
        assert_eq!((&*first.path, first.header("x-signature")), ("/call?signature=s", Some("s")));
        assert_eq!((&*second.path, second.header("range")), ("/file", Some("bytes=0-")));
        assert!(secrets.iter().chain(&["x-signature"]).all(|name| second.header(name).is_none()));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_loop_of_redirects_ends() {
    each(async |adapter| {
        let server = FaultServer::start([to(302, "/call")]);
        let call = adapter.with(QUICK).call(get(&server).body("")?).await;
        assert_eq!(
            (call.status, call.report.reason(), server.requests()),
            (Some(302), Some(Reason::NotRetryable), 11)
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_is_given_its_redirect() {
    each(async |adapter| {
        for (status, effect) in [(303, Unknown), (307, NotApplied)] {
            let server = FaultServer::start([to(status, "/next"), Step::status(429)]);
            let call =
                adapter.with(QUICK).call(post(&server).extension(Safety::Keyed).body("a")?).await;
            assert_eq!(
                (call.summary(), call.status),
                ((1, effect, Some(Reason::NotRetryable)), Some(status))
            );
            assert_eq!(server.requests(), 1);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn behind_a_client_that_follows_redirects_no_failed_write_is_trusted() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let theirs = reqwest::Client::builder().no_proxy().build()?;
    let middleware = redrive_reqwest::RetryMiddleware::new(QUICK);
    let client = reqwest_middleware::ClientBuilder::new(theirs.clone()).with(middleware).build();

    let server = FaultServer::start([to(303, "/call"), Step::status(429)]);
    let response = client.post(server.url("/call")).send().await?;
    let report = response.extensions().get::<Report>().unwrap();
    assert_eq!((report.effect(), report.reason()), (Unknown, Some(Reason::UnsafeToRepeat)));
    assert_eq!(server.requests(), 2);

    let server = FaultServer::start([to(303, closed_url())]);
    let client = redrive_reqwest::Client::wrap(theirs, QUICK);
    let error = client.send(client.reqwest().post(server.url("/"))).await.unwrap_err();
    assert_eq!((error.effect(), error.attempts(), server.requests()), (Unknown, 1, 1));
    Ok(())
}

#[tokio::test]
async fn a_reqwest_response_keeps_its_url_once_it_is_buffered() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let server = FaultServer::start([to(301, "/moved"), Step::status(200).body("here")]);
    let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), QUICK)?;
    let response = client.send(client.reqwest().get(server.url("/"))).await?;
    assert_eq!((response.url().path(), response.remote_addr()), ("/moved", Some(server.address())));
    assert_eq!((response.content_length(), response.text().await?.as_str()), (Some(4), "here"));
    Ok(())
}

#[tokio::test]
async fn what_was_settled_on_a_reqwest_builder_still_holds() -> anyhow::Result<()> {
    use reqwest::redirect::Policy;

    redrive_tests::crypto();
    let fetch = async |builder: reqwest::ClientBuilder, server: &FaultServer| {
        let client = redrive_reqwest::Client::new(builder.no_proxy(), QUICK)?;
        anyhow::Ok(client.send(client.reqwest().get(server.url("/"))).await?.status())
    };
    let other = FaultServer::start([Step::status(200)]);
    let server = FaultServer::start([to(302, other.url("/"))]);
    let secrets = [http::header::AUTHORIZATION, http::header::COOKIE];
    let defaults = secrets.clone().map(|name| (name, http::HeaderValue::from_static("secret")));
    fetch(reqwest::Client::builder().default_headers(defaults.into_iter().collect()), &server)
        .await?;
    for name in secrets {
        assert_eq!(server.seen()[0].headers[&name], "secret");
        assert_eq!(other.seen()[0].headers[&name], "");
    }
    for (policy, requests) in
        [(Policy::none(), 1), (Policy::custom(|hop| hop.stop()), 1), (Policy::limited(2), 3)]
    {
        let looping = FaultServer::start([to(302, "/")]);
        assert_eq!(fetch(reqwest::Client::builder().redirect(policy), &looping).await?, 302);
        assert_eq!(looping.requests(), requests);
    }
    Ok(())
}

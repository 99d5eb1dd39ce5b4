//! Three attempts around three attempts send three requests.

use http::Request;
use redrive::Effect::{Applied, Unknown};
use redrive::{Policy, Reason, Safety};
use redrive_reqwest::RetryMiddleware;
use redrive_std::{BoxError, Error, Report, Retry};
use redrive_tests::{FaultServer, Step, hyper};
use redrive_tokio::{Body, Driver, RetryLayer};
use tower::{ServiceBuilder, ServiceExt};

use crate::{QUICK, TIMEOUT, get, post};

const THREE: Policy = QUICK.retries(2).attempt_timeout(TIMEOUT).budget(false).shared_pause(false);
/// With the default's timeout, which leaves an inner call to keep its own time.
const AROUND: Policy = QUICK.retries(2);

fn layer(policy: Policy) -> RetryLayer {
    RetryLayer::new(Driver::new(policy).direct())
}

fn report<B>(result: Result<http::Response<B>, BoxError>) -> Report {
    match result {
        Ok(response) => response.extensions().get::<Report>().unwrap().clone(),
        Err(error) => error.downcast::<Error>().unwrap().report().clone(),
    }
}

async fn two_layers(outer: Policy, inner: Policy, request: http::request::Builder) -> Report {
    let stack = ServiceBuilder::new().layer(layer(outer)).layer(layer(inner)).service(hyper(None));
    report(stack.oneshot(request.body(Body::from("a")).unwrap()).await)
}

#[tokio::test]
async fn tower_layers_do_not_multiply_on_statuses_errors_or_timeouts() {
    for steps in
        [vec![Step::status(503)], vec![Step::lose()], vec![Step::hang(), Step::status(503)]]
    {
        let server = FaultServer::start(steps);
        let report = two_layers(AROUND, THREE, get(&server)).await;
        assert_eq!((server.requests(), report.attempts()), (3, 3));
        assert_eq!(report.reason(), Some(Reason::AttemptsExhausted));
    }
}

#[tokio::test]
async fn layers_on_different_tasks_do_not_multiply() {
    for step in [Step::status(503), Step::lose()] {
        let server = FaultServer::start([step]);
        let inner = ServiceBuilder::new().layer(layer(THREE)).service(hyper(None));
        let spawned = tower::service_fn(move |request| {
            let call = tokio::spawn(inner.clone().oneshot(request));
            async { call.await.unwrap() }
        });
        let stack = ServiceBuilder::new().layer(layer(THREE)).service(spawned);
        report(stack.oneshot(get(&server).body(Body::default()).unwrap()).await);
        assert_eq!(server.requests(), 3);
    }
}

#[tokio::test]
async fn the_outer_layer_retries_if_the_inner_one_has_no_retries() {
    let server = FaultServer::start([Step::status(503), Step::lose(), Step::status(200)]);
    let report = two_layers(THREE, THREE.retries(0), get(&server)).await;
    assert_eq!((report.attempts(), report.effect()), (3, Applied));
}

#[tokio::test]
async fn the_outer_layer_never_repeats_a_write_whose_key_the_inner_one_made() {
    let server = FaultServer::start([Step::lose(), crate::throttled()]);
    let report = two_layers(THREE, THREE.unlisted(redrive::Unlisted::Keyed), post(&server)).await;
    assert_eq!((server.requests(), report.effect()), (3, Unknown));
    assert!(server.seen().iter().all(|seen| seen.key() == server.seen()[0].key()));
    assert_eq!(report.key().as_ref().map(redrive::Key::as_str), server.seen()[0].key());
}

#[tokio::test]
async fn reqwest_middleware_and_a_function_around_it_do_not_multiply() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), THREE)?;
    let client = client.into_middleware().with(RetryMiddleware::new(THREE)).build();
    for step in [Step::status(503), Step::lose()] {
        let server = FaultServer::start([step]);
        // The outer call cannot see into an `anyhow::Error`, so two more calls get one attempt each.
        let fetch =
            async || anyhow::Ok(client.get(server.url("/")).send().await?.error_for_status()?);
        Driver::new(THREE).run(Safety::Read, |_| fetch()).await.unwrap_err();
        assert_eq!(server.requests(), 5);
    }
    Ok(())
}

#[test]
fn a_blocking_function_around_ureq_does_not_multiply() {
    let server = FaultServer::start([Step::status(503)]);
    let client =
        redrive_ureq::Client::new(ureq::Agent::config_builder().proxy(None).build(), THREE);
    let fetch = |_| client.send(Request::get(server.url("/")).body(()).unwrap());
    let error = Retry::new(THREE).run(Safety::Read, fetch).unwrap_err();
    assert_eq!((server.requests(), error.reason()), (3, Reason::AttemptsExhausted));

    // Once the failure is turned into another error, the retries add up instead.
    Retry::new(THREE)
        .run(Safety::Read, |attempt| fetch(attempt).map_err(|e| e.to_string()))
        .unwrap_err();
    assert_eq!(server.requests(), 3 + 5);
}

#[tokio::test]
async fn a_keyed_function_is_repeated_only_if_its_writes_carry_its_key() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let client = &redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), THREE)?;
    for (inner, passes_key, requests) in
        [(Safety::Keyed, false, 1), (Safety::Once, false, 1), (Safety::Keyed, true, 2)]
    {
        let answer = Step::status(200).body([b'x'; 100_000]);
        let server = &FaultServer::start([answer.clone().truncated(), answer]);
        let write = |attempt: redrive_std::Attempt| async move {
            let mut call = client.send(client.reqwest().post(server.url("/"))).with(inner);
            if passes_key {
                call = call.with(redrive::Key::new(attempt.key().unwrap())?);
            }
            anyhow::Ok(call.await?.text().await?)
        };
        let result = Driver::new(THREE).run(Safety::Keyed, write).await;
        let failure = result.err().map(|error| (error.reason(), error.effect()));
        assert_eq!(failure, (!passes_key).then_some((Reason::UnsafeToRepeat, Unknown)));
        assert_eq!(server.requests(), requests);
    }
    Ok(())
}

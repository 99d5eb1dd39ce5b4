//! Time limits, on real sockets. `virtual_time.rs` has the default's, which are long.

use redrive::Effect::Applied;
use redrive::Reason;
use redrive_std::{Deadline, Reading};
use redrive_tests::{FaultServer, Step};

use crate::{QUICK, TIMEOUT, each, get, ms};

#[tokio::test]
async fn an_error_names_its_limit_and_keeps_what_an_earlier_attempt_met() {
    each(async |adapter| {
        for (first, cause) in
            [(Step::status(503), "503 Service Unavailable"), (Step::lose(), "last error")]
        {
            let server = FaultServer::start([first, Step::hang()]);
            let call = adapter
                .with(QUICK.retries(1).attempt_timeout(TIMEOUT))
                .call(get(&server).body("")?)
                .await;
            assert!(
                call.says("timed out at the attempt timeout of 1 s") && call.says(cause),
                "{call:?}"
            );
        }
        let server = FaultServer::start([Step::hang()]);
        let call =
            adapter.with(QUICK).call(get(&server).extension(Deadline(ms(300))).body("")?).await;
        assert!(call.says("timed out at the deadline"), "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_buffered_body_that_advances_outlasts_the_timeout_and_one_that_trickles_does_not() {
    each(async |adapter| {
        let client = adapter.with(QUICK.retries(0).attempt_timeout(TIMEOUT));
        let server =
            FaultServer::start([Step::status(200).body([0; 40_960]).trickle_by(4096, ms(200))]);
        assert_eq!(client.call(get(&server).body("")?).await.summary(), (1, Applied, None));

        let server = FaultServer::start([Step::status(200).body([0; 100]).trickle(ms(200))]);
        assert_eq!(
            client.call(get(&server).body("")?).await.summary(),
            (1, Applied, Some(Reason::AttemptsExhausted))
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_streamed_body_that_stalls_ends_if_it_declared_a_length_or_has_a_deadline() {
    each(async |adapter| {
        let stalled = Step::status(200).body("half").stalled();
        let server = FaultServer::start([stalled.clone()]);
        let request = get(&server).extension(Reading::Streamed).body("")?;
        let call = adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(request).await;
        assert!(call.says("silent for 1 s"), "{call:?}");

        let server = FaultServer::start([stalled.chunked()]);
        let request =
            get(&server).extension(Reading::Streamed).extension(Deadline(TIMEOUT)).body("")?;
        let call = adapter.with(QUICK).call(request).await;
        assert!(call.says("timed out at the deadline"), "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_streamed_body_with_no_length_may_be_silent_for_longer_than_the_timeout() {
    each(async |adapter| {
        let server =
            FaultServer::start([Step::status(200).body("!").chunked().trickle(TIMEOUT * 2)]);
        let request = get(&server).extension(Reading::Streamed).body("")?;
        assert_eq!(adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(request).await.body, "!");
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "it waits out the default's 30 s"]
async fn a_timeout_that_was_given_to_the_transport_outranks_the_default() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let slow = || FaultServer::start([Step::status(200).after(ms(32_000)), Step::status(500)]);
    let (first, second) = (slow(), slow());
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(ms(60_000))).build();
    let request = get(&first).body(())?;
    let blocking =
        tokio::task::spawn_blocking(|| redrive_ureq::Client::new(config, QUICK).send(request));
    let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), QUICK)?;
    let response = client.send(client.reqwest().get(second.url("/")).timeout(ms(60_000))).await?;
    assert_eq!((blocking.await??.status().as_u16(), response.status().as_u16()), (200, 200));
    Ok(())
}

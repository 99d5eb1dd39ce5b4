//! An idle limit on an event stream.

use std::cell::RefCell;
use std::time::Duration;

use redrive_reqwest::{BoxError, Client, Policy, reconnect};
use tokio::time::timeout;

/// Gives the stream's chunks to `take` until that returns `false`. A stream that ends, or says
/// nothing for `idle`, is opened again.
async fn follow(
    client: &Client,
    url: &str,
    idle: Duration,
    take: impl FnMut(&[u8]) -> bool,
) -> Result<(), BoxError> {
    let take = &RefCell::new(take);
    // The loop has the retries, so that they do not multiply.
    let once = Policy::DEFAULT.retries(0);
    let connect =
        async || Ok(client.send(client.reqwest().get(url)).with(once).await?.error_for_status()?);
    let session = async |mut response: reqwest::Response| loop {
        let chunk = timeout(idle, response.chunk()).await??.ok_or("the stream ended")?;
        if !take.borrow_mut()(&chunk) {
            return Ok(());
        }
    };
    let may_pass = |error: &BoxError| {
        let status = error.downcast_ref().and_then(reqwest::Error::status);
        status.is_none_or(|status| status.is_server_error() || status == 429)
    };
    reconnect(Policy::RECONNECT, connect, session, may_pass).await
}

#[tokio::test]
async fn a_stream_that_falls_silent_is_opened_again_and_one_that_is_refused_is_not() {
    use redrive_tests::{FaultServer, Step};

    let events = |text: &str| {
        Step::status(200).header("content-type", "text/event-stream").body(text).chunked()
    };
    let server = FaultServer::start([
        events("data: 1\n\n").stalled(),
        events("data: last\n\n"),
        Step::status(403),
    ]);
    let (client, url, idle) =
        (crate::client(crate::QUICK.into()), server.url("/"), Duration::from_millis(500));

    follow(&client, &url, idle, |chunk| !chunk.ends_with(b"st\n\n")).await.unwrap();
    follow(&client, &url, idle, |_| true).await.unwrap_err();
    assert_eq!(server.requests(), 3);
}

//! Pass the deadline to the server.

use redrive_reqwest::Retry;

/// Tells the server how long its answer will be waited for, so that it can drop work after that.
fn passing_time_left(retry: Retry) -> Retry {
    retry.before_attempt(|draft| {
        if let Some(left) = draft.time_left {
            draft.headers.insert("x-timeout-ms", (left.as_millis() as u64).into());
        }
        Ok(())
    })
}

#[tokio::test]
async fn each_attempt_says_what_is_left_and_a_call_with_no_limit_says_nothing() {
    use redrive_reqwest::Deadline;
    use redrive_tests::{FaultServer, Step};

    let server =
        FaultServer::start([Step::status(503).header("retry-after", "0.2"), Step::status(200)]);
    let client = crate::client(passing_time_left(crate::QUICK.into()));
    let get = || client.send(client.reqwest().get(server.url("/")));
    get().with(Deadline(std::time::Duration::from_secs(60))).await.unwrap();
    get().await.unwrap();

    let left = Vec::from_iter(
        server.seen().iter().map(|seen| seen.header("x-timeout-ms")?.parse::<u32>().ok()),
    );
    assert!(matches!(left[..], [Some(60_000), Some(..=59_800), None]), "{left:?}");
}

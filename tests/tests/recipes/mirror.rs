//! Fail over to a mirror.

use http::uri::{Authority, Uri};
use redrive_reqwest::{Effect, Retry};

/// Sends every second attempt to `mirror`, with the same credentials.
///
/// One server does not know the other's keys, so a write that may have been applied stops here.
fn failing_over(retry: Retry, mirror: Authority) -> Retry {
    retry.before_attempt(move |draft| {
        if !draft.method.is_safe() && draft.effect != Effect::NotApplied {
            return Err("a write that may have been applied does not move".into());
        }
        if draft.attempt % 2 == 0 {
            let mut parts = draft.uri.clone().into_parts();
            parts.authority = Some(mirror.clone());
            *draft.uri = Uri::from_parts(parts)?;
        }
        Ok(())
    })
}

#[tokio::test]
async fn a_read_moves_to_the_mirror_and_a_write_only_if_it_was_not_applied() {
    use redrive_reqwest::Safety;
    use redrive_tests::{FaultServer, Step, closed_url};

    let (failing, mirror) =
        (FaultServer::start([Step::status(502)]), FaultServer::start([Step::status(200)]));
    let authority = mirror.url("/").parse::<Uri>().unwrap().into_parts().authority.unwrap();
    let client = crate::client(failing_over(crate::QUICK.into(), authority));
    let post = |url: String| client.send(client.reqwest().post(url)).with(Safety::Keyed);

    assert_eq!(client.send(client.reqwest().get(failing.url("/"))).await.unwrap().status(), 200);
    assert_eq!(post(closed_url().to_string()).await.unwrap().status(), 200);
    assert_eq!(post(failing.url("/")).await.unwrap_err().effect(), Effect::Unknown);
    assert_eq!((failing.requests(), mirror.requests()), (2, 2));
}

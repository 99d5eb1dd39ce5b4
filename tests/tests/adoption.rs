//! What projects with types of their own meet when they move to redrive.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Empty, Full};
use redrive::{Policy, Reason};
use redrive_tokio::{Error, RetryLayer};
use tower::{Layer, ServiceExt, service_fn};

/// A body whose clones read from one source.
#[derive(Clone)]
struct Shared(Arc<Mutex<Full<Bytes>>>);

impl Body for Shared {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Pin::new(&mut *self.0.lock().unwrap()).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().unwrap().size_hint()
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_its_first_attempt_used_up_is_never_sent_empty() {
    let bodies = Arc::<Mutex<Vec<Bytes>>>::default();
    let seen = Arc::clone(&bodies);
    let server = service_fn(move |request: Request<Shared>| {
        let seen = Arc::clone(&seen);
        async move {
            let Ok(body) = request.into_body().collect().await;
            seen.lock().unwrap().push(body.to_bytes());
            Response::builder().status(503).body(Empty::<Bytes>::new())
        }
    });
    let body = Shared(Arc::new(Mutex::new("the file".into())));
    let request = Request::put("http://files.test/a").body(body).unwrap();
    let error = RetryLayer::default().layer(server).oneshot(request).await.unwrap_err();
    assert!(error.to_string().contains("shares its bytes with its clones"), "{error}");
    assert_eq!(*bodies.lock().unwrap(), ["the file"]);
}

#[tokio::test]
async fn reqwests_own_error_can_be_taken_back_out() {
    redrive_tests::crypto();
    let client = redrive_reqwest::Client::wrap(reqwest::Client::new(), Policy::DEFAULT.retries(0));
    let error = client.send(client.reqwest().get(redrive_tests::closed_url())).await.unwrap_err();
    let error: Error = error.downcast_last_error::<std::fmt::Error>().unwrap_err();
    assert_eq!(error.reason(), Reason::AttemptsExhausted);
    assert!(error.downcast_last_error::<reqwest::Error>().unwrap().is_connect());
}

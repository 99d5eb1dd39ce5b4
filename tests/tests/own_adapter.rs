//! A whole adapter for `reqwest::blocking`, to copy for a client of your own.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use redrive_std::adapter::{Blocking, Fault, Limit, Reader, Setup, Transport, send};
use redrive_std::{Error, Policy, Reading, Retry};
use redrive_tests::{FaultServer, Step, closed_url};
use reqwest::blocking;

struct Client(blocking::Client, Setup);

impl Client {
    fn new(builder: blocking::ClientBuilder, retry: Retry) -> reqwest::Result<Self> {
        let mut setup = Setup::new(retry);
        setup.redirects = Some(10); // The client below sends each request once, to one place.
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        Ok(Self(builder.retry(reqwest::retry::never()).build()?, setup))
    }

    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let (mut head, body) = request.into_parts();
        let (options, transport) =
            (self.1.options(&mut head.extensions, None), Attempts(&self.0, body));
        let call = send::<Blocking, _>(&self.1, head, options, Reading::Buffered, &transport);
        Ok(Blocking::run(call)?.into_buffered())
    }
}

struct Attempts<'a>(&'a blocking::Client, Bytes);

impl Transport for Attempts<'_> {
    type Head = Parts;
    type Body = Reader<blocking::Response>;

    async fn send(&self, head: Parts, limit: &Limit) -> Result<Response<Self::Body>, Fault> {
        let request = Request::from_parts(head, self.1.clone());
        let mut request = blocking::Request::try_from(request).map_err(Fault::rejected)?;
        *request.timeout_mut() = Some(limit.left(Instant::now()).unwrap_or_default());
        let mut reader = self.0.execute(request).map_err(|error| {
            Fault::new(redrive_tokio::adapter::classify(&error), error.without_url())
        })?;
        let (status, length) = (reader.status(), reader.content_length());
        let headers = std::mem::take(reader.headers_mut());
        let mut response = Response::new(Reader::new(reader, length));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn bytes<'a>(&'a self, _: &'a Parts) -> Option<impl AsRef<[u8]>> {
        Some(&self.1)
    }

    fn status_is_error(&self) -> bool {
        true
    }
}

#[test]
fn it_retries_and_follows_a_read_and_repeats_only_a_write_that_never_left() {
    redrive_tests::crypto();
    let policy = Policy::DEFAULT.retries(4).base_delay(Duration::ZERO);
    let policy = policy.attempt_timeout(Duration::from_secs(1));
    let client = Client::new(blocking::Client::builder().no_proxy(), policy.into()).unwrap();
    let (moved, whole) =
        (Step::status(302).header("location", "/b"), Step::status(200).body("whole"));
    let server = FaultServer::start([
        Step::status(503),
        Step::hang(),
        whole.clone().truncated(),
        moved,
        whole,
        Step::lose(),
    ]);
    let request = |method, url: String| {
        Request::builder().method(method).uri(url).body(Bytes::new()).unwrap()
    };
    assert_eq!(client.send(request("GET", server.url("/"))).unwrap().body(), "whole");
    assert_eq!(client.send(request("POST", server.url("/"))).unwrap_err().attempts(), 1);
    assert_eq!(client.send(request("POST", closed_url())).unwrap_err().attempts(), 5);
}

//! A keyed call that succeeds at once, through reqwest-middleware, with no socket under it.

use std::hint::black_box;

use bytes::Bytes;
use http::Extensions;
use redrive_reqwest::RetryMiddleware;
use reqwest::{Method, Request, Response};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;

use crate::layers::headers;
use crate::measure::{added, repeat_async};

struct Answer(Bytes);

#[async_trait::async_trait]
impl Middleware for Answer {
    async fn handle(
        &self,
        request: Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        black_box(request);
        Ok(http::Response::new(self.0.clone()).into())
    }
}

fn compare(name: &str, answer: usize) {
    let mut request =
        Request::new(Method::POST, "https://api.example.com/v1/send".parse().unwrap());
    *request.headers_mut() = headers(0);
    *request.body_mut() = Some(vec![b'x'; 200].into());
    let stack = || ClientBuilder::new(reqwest::Client::new());
    let peer = RetryTransientMiddleware::new_with_policy(
        ExponentialBackoff::builder().build_with_max_retries(6),
    );
    let stacks = [
        stack(),
        stack().with(black_box(RetryMiddleware::default())),
        stack().with(black_box(peer)),
    ];
    let sides = stacks.map(|stack| {
        let client = stack.with(Answer(vec![b'x'; answer].into())).build();
        let request = request.try_clone().unwrap();
        repeat_async(async move || {
            client.execute(request.try_clone().unwrap()).await.unwrap().bytes().await
        })
    });
    added(name, 2000, sides);
}

pub(crate) fn run() {
    compare("reqwest", 0);
}

/// redrive reads a small body as part of the attempt, and the peer does not.
pub(crate) fn more() {
    compare("reqwest_1_kb_answer", 1 << 10);
    compare("reqwest_1_mb_answer", 1 << 20);
}

//! A keyed call that succeeds at once, through reqwest-middleware, with no socket under it.

use std::hint::black_box;

use bytes::Bytes;
use http::Extensions;
use redrive_reqwest::{RetryMiddleware, Safety};
use reqwest::{Method, Request, Response};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;

use crate::layers::{KEY, add_key, headers};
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

/// With `makes_key`, redrive is given `Safety::Keyed` and the peer a new UUID for each call.
fn compare(name: &str, answer: usize, makes_key: bool) {
    let mut request =
        Request::new(Method::POST, "https://api.example.com/v1/send".parse().unwrap());
    *request.headers_mut() = headers(0);
    *request.body_mut() = Some(vec![b'x'; 200].into());
    if makes_key {
        request.headers_mut().remove(KEY);
    }
    let stack = || ClientBuilder::new(reqwest::Client::new());
    let peer = RetryTransientMiddleware::new_with_policy(
        ExponentialBackoff::builder().build_with_max_retries(6),
    );
    type Prepare = fn(&mut Request, &mut Extensions);
    let stacks: [(_, Prepare); 3] = [
        (stack(), |_, _| ()),
        (stack().with(black_box(RetryMiddleware::default())), |_, settings| {
            settings.insert(Safety::Keyed);
        }),
        (stack().with(black_box(peer)), |request, _| add_key(request.headers_mut())),
    ];
    let sides = stacks.map(|(stack, ask_for_key)| {
        let client = stack.with(Answer(vec![b'x'; answer].into())).build();
        let request = request.try_clone().unwrap();
        repeat_async(async move || {
            let (mut request, mut settings) = (request.try_clone().unwrap(), Extensions::new());
            if makes_key {
                ask_for_key(&mut request, &mut settings);
            }
            client.execute_with_extensions(request, &mut settings).await.unwrap().bytes().await
        })
    });
    added(name, 2000, sides);
}

pub(crate) fn run() {
    compare("reqwest", 0, false);
    compare("reqwest_new_key", 0, true);
}

/// redrive reads a small body as part of the attempt, and the peer does not.
pub(crate) fn more() {
    compare("reqwest_1_kb_answer", 1 << 10, false);
    compare("reqwest_1_mb_answer", 1 << 20, false);
}

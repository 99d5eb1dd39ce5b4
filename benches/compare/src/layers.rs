//! A keyed HTTP call that succeeds at once, through a tower stack.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::Full;
use redrive_tokio::{RetryLayer, Safety};
use tower::retry::Retry;
use tower::retry::budget::{Budget, TpsBudget};
use tower::timeout::Timeout;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::measure::{Side, added, repeat_async};

pub(crate) const KEY: &str = "idempotency-key";

/// The least that `tower::retry` needs to retry errors from a budget.
#[derive(Clone)]
pub(crate) struct Budgeted(Arc<TpsBudget>);

impl<Req: Clone, Res, E> tower::retry::Policy<Req, Res, E> for Budgeted {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, E>) -> Option<Ready<()>> {
        if result.is_ok() {
            self.0.deposit();
            return None;
        }
        self.0.withdraw().then(|| ready(()))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}

pub(crate) fn peer<S>(service: S) -> Retry<Budgeted, Timeout<S>> {
    let timeout = black_box(Duration::from_secs(30));
    Retry::new(Budgeted(Arc::default()), Timeout::new(service, timeout))
}

pub(crate) fn calling<'a, Req: Clone + 'a, S>(mut service: S, request: Req) -> Side<'a>
where
    S: Service<Req, Error: std::fmt::Debug> + 'a,
{
    repeat_async(async move || {
        service.ready().await.unwrap().call(black_box(request.clone())).await.unwrap()
    })
}

pub(crate) fn headers(extra: usize) -> HeaderMap {
    let usual = [
        ("authorization", "Bearer 0123456789abcdef"),
        ("content-type", "application/json"),
        (KEY, "0b9c6f0e-52a7-4f0c-9d3b-6a1e8f27c4d5"),
    ];
    let usual =
        usual.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    let more = (0..extra).map(|n| (format!("x-extra-{n}").parse().unwrap(), n.into()));
    usual.into_iter().chain(more).collect()
}

/// What a caller writes for a key where the retry layer makes none.
pub(crate) fn add_key(headers: &mut HeaderMap) {
    let key = uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36]).parse().unwrap();
    headers.insert(KEY, key);
}

/// With `makes_key`, redrive is given `Safety::Keyed` and the peer a new UUID for each call.
fn compare(name: &str, extra_headers: usize, body: usize, makes_key: bool) {
    let body = Full::new(Bytes::from(vec![b'x'; body]));
    let mut request = Request::post("https://api.example.com/v1/send").body(body).unwrap();
    *request.headers_mut() = headers(extra_headers);
    if makes_key {
        request.headers_mut().remove(KEY);
    }
    let service = service_fn(|request: Request<Full<Bytes>>| {
        black_box(request);
        ready(Ok::<_, Infallible>(Response::new(Full::<Bytes>::default())))
    });
    let ours = black_box(RetryLayer::default()).layer(service);
    let ours = ours.map_request(|mut request: Request<_>| {
        if makes_key {
            request.extensions_mut().insert(Safety::Keyed);
        }
        request
    });
    let theirs = peer(service).map_request(|mut request: Request<_>| {
        if makes_key {
            add_key(request.headers_mut());
        }
        request
    });
    let sides = [
        calling(service, request.clone()),
        calling(ours, request.clone()),
        calling(theirs, request),
    ];
    added(name, 2000, sides);
}

pub(crate) fn run() {
    compare("tower", 0, 200, false);
    compare("tower_new_key", 0, 200, true);
}

pub(crate) fn more() {
    compare("tower_30_headers_1_mb", 27, 1 << 20, false);
}

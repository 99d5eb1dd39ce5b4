//! One way to make a call through any std adapter, each set up as its docs recommend.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use redrive::{Download, Key, Policy, Safety, Snapshot};
use redrive_reqwest::{Rebuild, RetryMiddleware};
use redrive_std::{
    BoxError, Cancel, Deadline, Error, Freshness, Reading, Retry, Save, Scope, Token,
};
use redrive_tokio::{Body, Driver, RetryLayer, RetryService};
use rustls::pki_types::CertificateDer;
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt};

use crate::{Observed, Payload};

/// A std adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adapter {
    /// `redrive_ureq::Client`.
    Ureq,
    /// `redrive_tokio::Driver` over hyper.
    Tokio,
    /// `redrive_tokio::RetryLayer` over hyper.
    Tower,
    /// `redrive_reqwest::Client`.
    Reqwest,
    /// The same as a reqwest-middleware stack.
    Middleware,
    /// The README's `RetryLayer`, which is not told that hyper is direct.
    TowerOneLiner,
    /// The README's `RetryMiddleware`, over a client that follows redirects by itself.
    MiddlewareOneLiner,
}

type Tokens = Arc<dyn Fn(Freshness) -> Result<Token, BoxError> + Send + Sync>;

/// What a test may change about a client.
#[derive(Clone, Default)]
pub struct Setup {
    /// Its policy and hooks.
    pub retry: Retry,
    /// Its source of tokens.
    pub tokens: Option<Tokens>,
    /// The one certificate that it trusts.
    pub root: Option<CertificateDer<'static>>,
    /// A header that a middleware, a layer or the sending function adds to every request.
    pub adds: Option<(&'static str, &'static str)>,
    /// When an async adapter hedges.
    pub hedge_after: Option<Duration>,
}

type Hyper<B> = legacy::Client<HttpsConnector<HttpConnector>, B>;

type Below = BoxCloneSyncService<Request<Body>, Response<hyper::body::Incoming>, legacy::Error>;

/// A client of any std adapter.
#[derive(Clone)]
pub struct Caller(Arc<Client>);

enum Client {
    Ureq(redrive_ureq::Client),
    Tokio(Driver, Below),
    Tower(RetryService<Below>),
    Reqwest(redrive_reqwest::Client),
    Middleware(reqwest_middleware::ClientWithMiddleware, reqwest::Client),
}

/// The tests' TLS provider, which this also makes the default of the process.
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "it builds in seconds, and loopback needs no post-quantum keys")]
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    provider.into()
}

fn tls(root: Option<CertificateDer<'static>>) -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(root);
    let builder = rustls::ClientConfig::builder_with_provider(crypto());
    let builder = builder.with_safe_default_protocol_versions().expect("ring supports them");
    builder.with_root_certificates(roots).with_no_client_auth()
}

/// hyper-util's client, for HTTP and HTTPS.
pub fn hyper<B>(root: Option<CertificateDer<'static>>) -> Hyper<B>
where
    B: http_body::Body<Data: Send> + Send,
{
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls(root)).https_or_http();
    legacy::Client::builder(TokioExecutor::new()).build(connector.enable_all_versions().build())
}

fn add(header: Option<(&'static str, &'static str)>, to: &mut http::HeaderMap) {
    header
        .into_iter()
        .for_each(|(name, value)| drop(to.insert(name, http::HeaderValue::from_static(value))));
}

struct Adds(Option<(&'static str, &'static str)>);

#[async_trait::async_trait]
impl reqwest_middleware::Middleware for Adds {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: reqwest_middleware::Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        add(self.0, request.headers_mut());
        next.run(request, extensions).await
    }
}

impl Adapter {
    /// Every one.
    pub const ALL: [Self; 7] = [
        Self::Ureq,
        Self::Tokio,
        Self::Tower,
        Self::Reqwest,
        Self::Middleware,
        Self::TowerOneLiner,
        Self::MiddlewareOneLiner,
    ];

    /// Whether redrive sees every hop, and so can prove that a write was not applied.
    pub fn is_direct(self) -> bool {
        !matches!(self, Self::TowerOneLiner | Self::MiddlewareOneLiner)
    }

    /// A client that retries by `retry`.
    pub fn with(self, retry: impl Into<Retry>) -> Caller {
        self.set_up(Setup { retry: retry.into(), ..Setup::default() })
    }

    /// A client with this setup. It uses no proxy, so that every request stays on loopback.
    pub fn set_up(self, Setup { retry, tokens, root, adds, hedge_after }: Setup) -> Caller {
        let mut tls = tls(root.clone());
        let mut driver = Driver::new(retry.clone());
        if let Some(tokens) = tokens.clone() {
            driver = driver.tokens(move |freshness| std::future::ready(tokens(freshness)));
        }
        if let Some(delay) = hedge_after {
            driver = driver.hedge_after(delay);
        }
        let below = BoxCloneSyncService::new(hyper(root.clone()).map_request(
            move |mut request: Request<Body>| {
                add(adds, request.headers_mut());
                request
            },
        ));
        Caller(Arc::new(match self {
            Self::Ureq => {
                let roots = root.map(|der| ureq::tls::Certificate::from_der(&der).to_owned());
                let tls = ureq::tls::TlsConfig::builder().root_certs(roots.into()).build();
                let config = ureq::Agent::config_builder().proxy(None).tls_config(tls);
                let config = config.middleware(
                    move |mut request: Request<ureq::SendBody<'_>>,
                          next: ureq::middleware::MiddlewareNext<'_>| {
                        add(adds, request.headers_mut());
                        next.handle(request)
                    },
                );
                let client = redrive_ureq::Client::new(config.build(), retry);
                Client::Ureq(match tokens {
                    Some(tokens) => client.tokens(move |freshness| tokens(freshness)),
                    None => client,
                })
            }
            Self::Tokio => Client::Tokio(driver.direct(), below),
            Self::Tower => Client::Tower(RetryLayer::new(driver.direct()).layer(below)),
            Self::TowerOneLiner => Client::Tower(RetryLayer::new(driver).layer(below)),
            Self::Reqwest | Self::Middleware | Self::MiddlewareOneLiner => {
                tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
                let builder = reqwest::Client::builder().no_proxy().tls_backend_preconfigured(tls);
                if self == Self::MiddlewareOneLiner {
                    let plain = builder.build().expect("a client");
                    let stack = reqwest_middleware::ClientBuilder::new(plain.clone());
                    let stack = stack.with(RetryMiddleware::new(driver)).with(Adds(adds));
                    return Caller(Arc::new(Client::Middleware(stack.build(), plain)));
                }
                let client = redrive_reqwest::Client::new(builder, driver).expect("a client");
                let plain = client.reqwest().clone();
                match self {
                    Self::Reqwest => Client::Reqwest(client),
                    _ => {
                        Client::Middleware(client.into_middleware().with(Adds(adds)).build(), plain)
                    }
                }
            }
        }))
    }
}

impl Caller {
    /// Makes a call and reads its body. Without a [`Reading`] in its extensions, it is read as the
    /// adapter does by default.
    pub async fn call(&self, request: Request<impl Into<Payload>>) -> Observed {
        let request = request.map(Into::into);
        let reading = request.extensions().get().copied().unwrap_or(Reading::Buffered);
        let result = match &*self.0 {
            Client::Ureq(client) => {
                let client = client.clone();
                let call = move || through_ureq(&client, request.map(Payload::for_ureq), reading);
                tokio::task::spawn_blocking(call).await.expect("no panic")
            }
            Client::Tokio(driver, hyper) => {
                let (request, send) =
                    (request.map(Payload::for_tokio), |r| hyper.clone().oneshot(r));
                match reading {
                    Reading::Buffered => driver.send(request, send).await.map(in_memory),
                    _ => collect(driver.stream(request, send).await).await,
                }
            }
            Client::Tower(service) => {
                let result = service.clone().oneshot(request.map(Payload::for_tokio)).await;
                collect(result.map_err(|error| *error.downcast().expect("redrive's error"))).await
            }
            Client::Reqwest(client) => {
                let (request, settings) = for_reqwest(client.reqwest(), request);
                let mut call = client.send(request);
                macro_rules! pass_on {
                    ($($type:ty),*) => {$(if let Some(setting) = settings.get::<$type>() {
                        call = call.with(setting.clone());
                    })*};
                }
                pass_on!(
                    Safety, Key, Policy, Deadline, Cancel, Save, Snapshot, Reading, Rebuild,
                    Download, Scope
                );
                collect(call.await.map(Response::from)).await
            }
            Client::Middleware(client, plain) => {
                let (request, mut settings) = for_reqwest(plain, request);
                let request = request.build().expect("a valid request");
                let result = client.execute_with_extensions(request, &mut settings).await;
                collect(result.map(Response::from).map_err(|error| match error {
                    reqwest_middleware::Error::Middleware(e) => {
                        e.downcast().expect("redrive's error")
                    }
                    other => panic!("not redrive's error: {other}"),
                }))
                .await
            }
        };
        result.unwrap_or_else(Observed::from)
    }
}

fn in_memory(response: Response<Bytes>) -> Observed {
    Observed::response(response.status(), response.extensions(), Ok(response.body().clone()))
}

async fn collect<B>(result: Result<Response<B>, Error>) -> Result<Observed, Error>
where
    B: http_body::Body<Error: Into<BoxError>>,
{
    let (head, body) = result?.into_parts();
    let body = body.collect().await.map(|whole| whole.to_bytes()).map_err(Into::into);
    Ok(Observed::response(head.status, &head.extensions, body))
}

fn through_ureq(
    client: &redrive_ureq::Client,
    request: Request<redrive_ureq::Body>,
    reading: Reading,
) -> Result<Observed, Error> {
    if reading == Reading::Buffered {
        return client.send(request).map(in_memory);
    }
    let (head, body) = client.stream(request)?.into_parts();
    let mut bytes = Vec::new();
    let body = body.into_reader().read_to_end(&mut bytes).map(|_| bytes.into());
    Ok(Observed::response(head.status, &head.extensions, body.map_err(Into::into)))
}

fn for_reqwest(
    client: &reqwest::Client,
    request: Request<Payload>,
) -> (reqwest::RequestBuilder, http::Extensions) {
    let (mut head, payload) = request.into_parts();
    let request = client.request(head.method, head.uri.to_string()).headers(head.headers);
    let request = match payload {
        Payload::Bytes(bytes) if bytes.is_empty() => request,
        Payload::Bytes(bytes) => request.body(bytes),
        Payload::Stream(..) => request.body(reqwest::Body::wrap(payload.for_tokio())),
        Payload::Rebuilt(..) => {
            let blank = request.try_clone().expect("no body yet");
            head.extensions.insert(Rebuild::new(move || {
                let blank = blank.try_clone().expect("no body yet");
                let body = payload.next_stream().map(reqwest::Body::wrap);
                async { Ok(blank.body(body?)) }
            }));
            request
        }
    };
    (request, head.extensions)
}

impl std::fmt::Debug for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Caller")
    }
}

impl std::fmt::Debug for Setup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.retry.fmt(f)
    }
}

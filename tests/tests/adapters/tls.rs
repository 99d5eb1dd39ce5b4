//! TLS and HTTP/2, where "never sent" has more ways to be true and to be false.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use h2::Reason as Reset;
use http::{Request, Response};
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::Reason;
use redrive_tests::{Adapter, Caller, FaultServer, Setup, Step};
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{QUICK, TIMEOUT, each, each_direct, each_of};

#[derive(Clone, Copy, PartialEq)]
enum First {
    Answered,
    ResetInHandshake,
    CorruptRecord,
    /// In the handshake.
    Alert(u8),
    /// The server always wants a certificate from the client. With TLS 1.3 it says so only after
    /// the client has written its request.
    WantsCertificate,
    /// Over HTTP/2: a GOAWAY that says that no stream was processed.
    GoAway,
    /// Over HTTP/2: nothing more is read or written.
    Silent,
    /// Over HTTP/2.
    StreamReset(Reset),
}

/// A server with a self-signed certificate, which answers all but its first request.
struct Server {
    url: String,
    certificate: CertificateDer<'static>,
    connections: Arc<AtomicUsize>,
    resumed: Arc<AtomicUsize>,
}

impl Server {
    async fn start(first: First) -> anyhow::Result<Self> {
        let signed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(signed.signing_key.serialize_der());
        let certificate = signed.cert.der().clone();
        let config = rustls::ServerConfig::builder_with_provider(redrive_tests::crypto())
            .with_safe_default_protocol_versions()?;
        let config = if first == First::WantsCertificate {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(certificate.clone())?;
            let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(
                roots.into(),
                redrive_tests::crypto(),
            )
            .build()?;
            config.with_client_cert_verifier(verifier)
        } else {
            config.with_no_client_auth()
        };
        let mut config = config.with_single_cert(vec![certificate.clone()], key.into())?;
        if let First::StreamReset(_) | First::GoAway | First::Silent = first {
            config.alpn_protocols = vec![b"h2".into()];
        }
        let (acceptor, listener) =
            (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("https://{}/", listener.local_addr()?);
        let connections = Arc::new(AtomicUsize::new(0));
        let resumed = Arc::new(AtomicUsize::new(0));
        let (count, resumptions) = (Arc::clone(&connections), Arc::clone(&resumed));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let fault = if count.fetch_add(1, SeqCst) == 0 { first } else { First::Answered };
                tokio::spawn(serve(acceptor.clone(), stream, fault, Arc::clone(&resumptions)));
            }
        });
        Ok(Self { url, certificate, connections, resumed })
    }

    fn client(&self, adapter: Adapter) -> Caller {
        self.client_with(adapter, QUICK)
    }

    fn client_with(&self, adapter: Adapter, policy: redrive::Policy) -> Caller {
        adapter.set_up(Setup {
            retry: policy.into(),
            root: Some(self.certificate.clone()),
            ..Setup::default()
        })
    }

    fn post(&self) -> Request<&'static str> {
        Request::post(&self.url).body("!").unwrap()
    }
}

/// Closing a socket with unread input would reset it, and the client could miss what was written.
async fn linger(mut stream: impl AsyncReadExt + Unpin) -> anyhow::Result<()> {
    Ok(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)?)
}

async fn serve(
    acceptor: TlsAcceptor,
    mut stream: TcpStream,
    fault: First,
    resumed: Arc<AtomicUsize>,
) -> anyhow::Result<()> {
    if fault == First::ResetInHandshake {
        stream.read_u8().await?;
        return Ok(socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO))?);
    }
    if let First::Alert(alert) = fault {
        stream.write_all(&[0x15, 3, 3, 0, 2, 2, alert]).await?;
        return linger(stream).await;
    }
    let mut stream = match acceptor.accept(stream).into_fallible().await {
        Ok(stream) => stream,
        Err((_, stream)) => return linger(stream).await,
    };
    if stream.get_ref().1.handshake_kind() == Some(rustls::HandshakeKind::Resumed) {
        resumed.fetch_add(1, SeqCst);
    }
    if fault == First::GoAway {
        // The client's preface, and the start of a frame. Then SETTINGS, and GOAWAY after stream 0.
        stream.read_exact(&mut [0; 25]).await?;
        stream.write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0]).await?;
        while stream.read_u8().await? != b'!' {}
        stream.write_all(&[0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]).await?;
    }
    if let First::GoAway | First::Silent = fault {
        return linger(stream).await;
    }
    if stream.get_ref().1.alpn_protocol().is_some() {
        let mut connection = h2::server::handshake(stream).await?;
        let mut reason = if let First::StreamReset(reason) = fault { Some(reason) } else { None };
        while let Some((_, mut respond)) = connection.accept().await.transpose()? {
            match reason.take() {
                Some(reason) => respond.send_reset(reason),
                None => drop(respond.send_response(Response::new(()), true)?),
            }
        }
        return Ok(());
    }
    while stream.read_u8().await? != b'!' {}
    if fault == First::CorruptRecord {
        stream.get_mut().0.write_all(b"\x17\x03\x03\x00\x14twenty bytes of junk").await?;
    } else {
        stream.write_all(b"HTTP/1.1 204 \r\n\r\n").await?;
        stream.flush().await?;
    }
    Ok(stream.read_u8().await.map(drop)?)
}

#[tokio::test]
async fn a_self_signed_certificate_gets_one_attempt() {
    each_direct(async |adapter| {
        let (server, stranger) =
            (Server::start(First::Answered).await?, Server::start(First::Answered).await?);
        let call = stranger.client(adapter).call(server.post()).await;
        assert_eq!(call.summary(), (1, NotApplied, Some(Reason::NotRetryable)), "{call:?}");
        assert!(call.says("certificate") && server.connections.load(SeqCst) == 1, "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_reset_during_the_handshake_is_retried_even_for_a_write() {
    each_direct(async |adapter| {
        let server = Server::start(First::ResetInHandshake).await?;
        assert_eq!(server.client(adapter).call(server.post()).await.summary(), (2, Applied, None));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_corrupt_record_after_the_request_is_no_proof_that_it_was_not_sent() {
    each(async |adapter| {
        let server = Server::start(First::CorruptRecord).await?;
        let call = server.client(adapter).call(server.post()).await;
        assert_eq!(call.summary(), (1, Unknown, Some(Reason::UnsafeToRepeat)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_refused_stream_was_never_sent_and_any_other_reset_may_have_been() {
    each_direct(async |adapter| {
        if adapter == Adapter::Ureq {
            return Ok(());
        }
        for (reason, expected) in [
            (Reset::REFUSED_STREAM, (2, Applied, None)),
            (Reset::INTERNAL_ERROR, (1, Unknown, Some(Reason::UnsafeToRepeat))),
            (Reset::CANCEL, (1, Unknown, Some(Reason::UnsafeToRepeat))),
        ] {
            let server = Server::start(First::StreamReset(reason)).await?;
            assert_eq!(server.client(adapter).call(server.post()).await.summary(), expected);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_internal_error_alert_may_pass_and_a_handshake_failure_does_not() {
    each_direct(async |adapter| {
        for (alert, expected) in
            [(80, (2, Applied, None)), (40, (1, NotApplied, Some(Reason::NotRetryable)))]
        {
            let server = Server::start(First::Alert(alert)).await?;
            assert_eq!(server.client(adapter).call(server.post()).await.summary(), expected);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_server_that_refuses_our_certificate_gets_one_attempt() {
    each(async |adapter| {
        let server = Server::start(First::WantsCertificate).await?;
        let call = server.client(adapter).call(Request::get(&server.url).body("")?).await;
        assert_eq!(call.summary(), (1, NotApplied, Some(Reason::NotRetryable)), "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_above_the_last_stream_of_a_goaway_is_sent_again() {
    each_of(
        [
            Adapter::Tokio,
            Adapter::Tower,
            Adapter::Reqwest,
            Adapter::Middleware,
            Adapter::MiddlewareOneLiner,
        ],
        async |adapter| {
            let server = Server::start(First::GoAway).await?;
            let call = server.client(adapter).call(server.post()).await;
            assert!(call.is_ok(), "{call:?}");
            Ok(())
        },
    )
    .await;
}

#[tokio::test]
async fn retries_leave_an_http2_connection_that_is_silent() {
    each_of(
        [
            Adapter::Tokio,
            Adapter::Tower,
            Adapter::TowerOneLiner,
            Adapter::Reqwest,
            Adapter::Middleware,
        ],
        async |adapter| {
            let server = Server::start(First::Silent).await?;
            // A budget would allow one retry, which at this pace is sooner than the ping.
            let client = server.client_with(adapter, QUICK.attempt_timeout(TIMEOUT).budget(false));
            let call = client.call(Request::get(&server.url).body("")?).await;
            assert!(call.is_ok(), "{call:?}");
            Ok(())
        },
    )
    .await;
}

#[tokio::test]
async fn a_proxy_s_407_is_final_and_its_503_is_not() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let target = redrive_tests::closed_url().replace("http:", "https:");
    for (status, attempts) in [(407, 1), (503, 2)] {
        let proxy = FaultServer::start([Step::status(status).then_close()]);
        let builder = reqwest::Client::builder().proxy(reqwest::Proxy::all(proxy.url(""))?);
        let client = redrive_reqwest::Client::new(builder, QUICK.retries(1))?;
        let error = client.send(client.reqwest().post(&target)).await.unwrap_err();
        assert_eq!((error.attempts(), error.effect()), (attempts, NotApplied));

        let config = ureq::Agent::config_builder().proxy(Some(ureq::Proxy::new(&proxy.url(""))?));
        let client = redrive_ureq::Client::new(config.build(), QUICK.retries(1));
        for request in
            [Request::post(&target), Request::post(&target).extension(redrive_std::Cancel::new())]
        {
            let error = client.send(request.body(())?).unwrap_err();
            assert_eq!((error.attempts(), error.effect()), (attempts, NotApplied));
        }
    }
    Ok(())
}

#[test]
fn ureq_stops_at_a_proxy_s_403_and_names_it() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let proxy = FaultServer::start([Step::status(403).then_close()]);
    let config = ureq::Agent::config_builder().proxy(Some(ureq::Proxy::new(&proxy.url(""))?));
    let target = redrive_tests::closed_url().replace("http:", "https:");
    let client = redrive_ureq::Client::new(config.build(), QUICK);
    let error = client.send(Request::get(target).body(())?).unwrap_err();
    assert!(error.attempts() == 1 && error.to_string().contains("403"), "{error}");
    Ok(())
}

#[tokio::test]
async fn ureq_keeps_its_tls_config_so_that_a_second_connection_resumes_the_session()
-> anyhow::Result<()> {
    let server = Server::start(First::Answered).await?;
    let client = server.client(Adapter::Ureq);
    for _ in 0..2 {
        assert!(
            client
                .call(Request::post(&server.url).header("connection", "close").body("!")?)
                .await
                .is_ok()
        );
    }
    assert_eq!((server.connections.load(SeqCst), server.resumed.load(SeqCst)), (2, 1));
    Ok(())
}

#[cfg(feature = "native-tls")]
#[tokio::test]
async fn native_tls_s_errors_are_judged_like_those_of_rustls() -> anyhow::Result<()> {
    for (first, checks_certificate, attempts) in [
        (First::Answered, true, 1),
        (First::WantsCertificate, false, 1),
        (First::Alert(40), false, 1),
        (First::Alert(80), false, 2),
        (First::ResetInHandshake, false, 2),
    ] {
        let server = Server::start(first).await?;
        let builder = reqwest::Client::builder().no_proxy().tls_backend_native();
        let client = redrive_reqwest::Client::new(
            builder.tls_danger_accept_invalid_certs(!checks_certificate),
            QUICK,
        )?;
        let result = client.send(client.reqwest().put(&server.url).body("!")).await;
        assert_eq!(
            (result.is_ok(), server.connections.load(SeqCst)),
            (attempts == 2, attempts),
            "{result:?}"
        );

        let server = Server::start(first).await?;
        let tls = ureq::tls::TlsConfig::builder().provider(ureq::tls::TlsProvider::NativeTls);
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .tls_config(tls.disable_verification(!checks_certificate).build());
        let (client, request) = (
            redrive_ureq::Client::new(config.build(), QUICK),
            Request::put(&server.url).body("!")?,
        );
        let result = tokio::task::spawn_blocking(move || client.send(request)).await?;
        assert_eq!(
            (result.is_ok(), server.connections.load(SeqCst)),
            (attempts == 2, attempts),
            "{result:?}"
        );
    }
    Ok(())
}

//! TLS and HTTP/2, where "never sent" has more ways to be true and to be false.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use h2::Reason as Reset;
use http::{Request, Response};
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::Reason;
use redrive_tests::{Adapter, Caller, Setup};
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{QUICK, each};

#[derive(Clone, Copy, PartialEq)]
enum First {
    Answered,
    ResetInHandshake,
    CorruptRecord,
    /// Over HTTP/2.
    StreamReset(Reset),
}

/// A server with a self-signed certificate, which answers all but its first request.
struct Server {
    url: String,
    certificate: CertificateDer<'static>,
    connections: Arc<AtomicUsize>,
}

impl Server {
    async fn start(first: First) -> anyhow::Result<Self> {
        let signed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(signed.signing_key.serialize_der());
        let certificate = signed.cert.der().clone();
        let mut config = rustls::ServerConfig::builder_with_provider(redrive_tests::crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone()], key.into())?;
        if let First::StreamReset(_) = first {
            config.alpn_protocols = vec![b"h2".into()];
        }
        let (acceptor, listener) =
            (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("https://{}/", listener.local_addr()?);
        let connections = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&connections);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let fault = if count.fetch_add(1, SeqCst) == 0 { first } else { First::Answered };
                tokio::spawn(serve(acceptor.clone(), stream, fault));
            }
        });
        Ok(Self { url, certificate, connections })
    }

    fn client(&self, adapter: Adapter) -> Caller {
        adapter.set_up(Setup {
            retry: QUICK.into(),
            root: Some(self.certificate.clone()),
            ..Setup::default()
        })
    }

    fn post(&self) -> Request<&'static str> {
        Request::post(&self.url).body("!").unwrap()
    }
}

async fn serve(acceptor: TlsAcceptor, mut stream: TcpStream, fault: First) -> anyhow::Result<()> {
    if fault == First::ResetInHandshake {
        stream.read_u8().await?;
        return Ok(socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO))?);
    }
    let mut stream = acceptor.accept(stream).await?;
    if let First::StreamReset(reason) = fault {
        let (mut connection, mut reason) = (h2::server::handshake(stream).await?, Some(reason));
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
    each(async |adapter| {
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
    each(async |adapter| {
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
    each(async |adapter| {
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

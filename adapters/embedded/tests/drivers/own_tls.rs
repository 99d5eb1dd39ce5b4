//! A recipe for `https` over a TLS library of your own, here rustls on the host's sockets.

use std::io::{self, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{JoinHandle, spawn};

use embedded_io_async::{ErrorType, Read, Write};
use futures_lite::future::block_on;
use redrive_embedded::http::{Connect, ConnectError, Request, Scheme, Url};
use redrive_embedded::{Effect, Policy, Reason, Retry};
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::time::summary;

struct Tls(Arc<ClientConfig>);

impl Connect for Tls {
    const SCHEMES: &'static [Scheme] = &[Scheme::Http, Scheme::Https];

    async fn connect<'a>(&'a mut self, url: Url<'a>) -> Result<impl Read + Write, ConnectError> {
        let mut socket = TcpStream::connect((url.host(), url.port())).map_err(meaning)?;
        if url.scheme() == Scheme::Http {
            return Ok(Stream(Box::new(socket)));
        }
        // The certificate must be for the URL's host, which a redirect can change.
        let name = ServerName::try_from(url.host().to_owned());
        let name =
            name.map_err(|_| ConnectError::Permanent("no certificate can name this host"))?;
        let tls = ClientConnection::new(self.0.clone(), name);
        let mut tls = tls.map_err(|_| ConnectError::Permanent("TLS is not set up"))?;
        // A handshake that fails here is known to have sent no request.
        while tls.is_handshaking() {
            tls.complete_io(&mut socket).map_err(meaning)?;
        }
        Ok(Stream(Box::new(StreamOwned::new(tls, socket))))
    }
}

fn meaning(error: io::Error) -> ConnectError {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            ConnectError::Permanent("the server's certificate is not trusted")
        }
        _ => ConnectError::Network(error.kind().into()),
    }
}

/// A library for firmware has these traits already. A stream that blocks, as this one does, cannot
/// be cut at a timeout.
struct Stream(Box<dyn Blocking>);

trait Blocking: io::Read + io::Write {}

impl<T: io::Read + io::Write> Blocking for T {}

impl ErrorType for Stream {
    type Error = io::Error;
}

impl Read for Stream {
    // rustls gives an error for an end with no `close_notify`.
    async fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        self.0.read(room)
    }
}

impl Write for Stream {
    async fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Signed,
    Cut,
}

/// A server with a certificate for `name`, which gives one answer and says whether it was asked.
/// Also gives its URL, and a client that trusts that certificate.
fn serve(name: &str, answer: &'static str, end: End) -> (JoinHandle<bool>, String, Tls) {
    let own = rcgen::generate_simple_self_signed([name.into()]).unwrap();
    #[allow(deprecated, reason = "it builds in seconds, and loopback needs no post-quantum keys")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.into()], key.into());
    let tls = ServerConnection::new(server.unwrap().into()).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let was_asked = spawn(move || {
        let mut stream = StreamOwned::new(tls, listener.accept().unwrap().0);
        if stream.read(&mut [0; 1024]).is_err() {
            return false;
        }
        stream.write_all(answer.as_bytes()).unwrap();
        if end == End::Signed {
            stream.conn.send_close_notify();
        }
        let _ = stream.flush();
        true
    });
    (was_asked, url, Tls(client.into()))
}

type Summary = (u32, Effect, Reason);

fn get(client: &mut Tls, url: &str) -> Result<Vec<u8>, (Summary, String)> {
    let (mut retry, mut buffer) = (Retry::embassy(1).policy(Policy::DEVICE.retries(0)), [0; 256]);
    let result = block_on(retry.send(client, Request::get(url), &mut buffer));
    result
        .map(|response| response.body().into())
        .map_err(|error| (summary(&error), error.to_string()))
}

#[test]
fn a_trusted_servers_body_is_whole_only_if_its_end_is_signed() {
    let [signed, cut] = [End::Signed, End::Cut].map(|end| {
        let (_, url, mut client) = serve("127.0.0.1", "HTTP/1.1 200 \r\n\r\non", end);
        get(&mut client, &url)
    });
    assert_eq!(signed.unwrap(), b"on");
    assert_eq!(cut.unwrap_err().0, (1, Effect::Applied, Reason::AttemptsExhausted));
}

#[test]
fn a_server_with_anothers_certificate_gets_no_request() {
    let (was_asked, url, mut client) = serve("other.test", "", End::Signed);
    let (ended, text) = get(&mut client, &url).unwrap_err();
    assert_eq!(ended, (1, Effect::NotApplied, Reason::NotRetryable));
    assert!(text.contains("not trusted") && !was_asked.join().unwrap(), "{text}");
}

#[test]
fn no_redirect_leads_from_https_to_http() {
    let answer = "HTTP/1.1 302 \r\nlocation: http://127.0.0.1:1/\r\n\r\n";
    let (_, url, mut client) = serve("127.0.0.1", answer, End::Signed);
    let (_, text) = get(&mut client, &url).unwrap_err();
    assert!(text.contains("answered 302"), "{text}");
}

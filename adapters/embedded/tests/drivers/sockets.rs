//! `Retry::embassy` with real timers, and TLS against rustls on a real socket.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{JoinHandle, spawn};
use std::time::Duration;

use futures_lite::future::block_on;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redrive_embedded::http::reqwless::client::TlsVerify;
use redrive_embedded::http::{Request, TlsClient};
use redrive_embedded::{Effect, Policy, Reason, Retry, Safety};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std_embedded_nal_async::Stack;

use crate::time::summary;

#[derive(Clone, Copy)]
enum Peer {
    /// Answers the client's hello with these bytes.
    Hello(&'static [u8]),
    /// Answers the request, and ends with `close_notify`.
    Notifies(&'static str),
    /// Answers the request, and closes the socket.
    Vanishes(&'static str),
}

struct Server {
    url: String,
    authority: Vec<u8>,
    /// Gives the random value of each client hello.
    thread: JoinHandle<Vec<[u8; 32]>>,
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = named("authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn serve(script: &'static [Peer]) -> Server {
    let (authority, key) = (authority(), KeyPair::generate().unwrap());
    let certificate = named("127.0.0.1").signed_by(&key, &authority).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "it builds in seconds, and loopback needs no post-quantum keys")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let play = move |&peer| play(peer, listener.accept().unwrap().0, Arc::clone(&config));
    let thread = spawn(move || script.iter().map(play).collect());
    Server { url, authority: authority.der().to_vec(), thread }
}

fn play(peer: Peer, mut socket: TcpStream, config: Arc<ServerConfig>) -> [u8; 32] {
    let mut hello = vec![0; 5];
    socket.read_exact(&mut hello).unwrap();
    hello.resize(5 + usize::from(u16::from_be_bytes([hello[3], hello[4]])), 0);
    socket.read_exact(&mut hello[5..]).unwrap();
    match peer {
        Peer::Hello(answer) => socket.write_all(answer).unwrap(),
        Peer::Notifies(answer) | Peer::Vanishes(answer) => {
            let mut tls = StreamOwned::new(ServerConnection::new(config).unwrap(), socket);
            tls.conn.read_tls(&mut &hello[..]).unwrap();
            tls.conn.process_new_packets().unwrap();
            let mut lines = BufReader::new(&mut tls).lines().map_while(Result::ok);
            if lines.any(|line| line == "21.5") {
                tls.write_all(answer.as_bytes()).unwrap();
                if let Peer::Notifies(_) = peer {
                    tls.conn.send_close_notify();
                }
                tls.flush().unwrap();
            }
        }
    }
    hello[11..43].try_into().unwrap()
}

/// Gives the body of the answer.
fn post(url: &str, ca: &[u8], safety: Safety) -> Result<Vec<u8>, (u32, Effect, Reason)> {
    let (stack, mut read, mut write) = (Stack::default(), [0; 16_640], [0; 4096]);
    let (verify, mut seeds) = (TlsVerify::Certificate { ca, cert: None, key: None }, 0..);
    let seed = || seeds.next().unwrap();
    let mut client = TlsClient::new(&stack, &stack, &mut read, &mut write, verify, seed);
    let policy = Policy::DEVICE.retries(3).base_delay(Duration::from_millis(1));
    let mut retry = Retry::embassy(1).policy(policy).keys(|| Some([1; 16]));
    let (request, mut buffer) = (Request::post(url, b"21.5\n").options(safety), [0; 256]);
    let result = block_on(retry.send(&mut client, request, &mut buffer));
    result.map(|response| response.body().to_vec()).map_err(|error| summary(&error))
}

const UNTIL_CLOSE: &str = "HTTP/1.1 200 OK\r\n\r\nstored";

#[test]
fn an_exchange_ends_with_close_notify_and_no_handshake_is_like_another() {
    let busy = Peer::Notifies("HTTP/1.1 503 \r\ncontent-length: 0\r\n\r\n");
    let script = [Peer::Hello(&[]), busy, Peer::Vanishes(UNTIL_CLOSE), Peer::Notifies(UNTIL_CLOSE)];
    let server = serve(Vec::from(script).leak());
    assert_eq!(post(&server.url, &server.authority, Safety::Keyed).unwrap(), b"stored");
    assert_eq!(BTreeSet::from_iter(server.thread.join().unwrap()).len(), 4);
}

#[test]
fn close_notify_does_not_complete_a_body_that_is_short() {
    let server = serve(&[Peer::Notifies("HTTP/1.1 200 \r\ncontent-length: 9\r\n\r\nhalf")]);
    let failure = post(&server.url, &server.authority, Safety::Once).unwrap_err();
    assert_eq!(failure, (1, Effect::Applied, Reason::UnsafeToRepeat));
}

#[test]
fn a_handshake_that_is_cut_or_fails_inside_the_server_is_retried_and_a_refused_one_is_not() {
    const INTERNAL_ERROR: Peer = Peer::Hello(&[21, 3, 3, 0, 2, 2, 80]);
    const HANDSHAKE_FAILURE: Peer = Peer::Hello(&[21, 3, 3, 0, 2, 2, 40]);
    let server = serve(&[Peer::Hello(&[]), INTERNAL_ERROR, HANDSHAKE_FAILURE]);
    let failure = post(&server.url, &server.authority, Safety::Once).unwrap_err();
    assert_eq!(failure, (3, Effect::NotApplied, Reason::NotRetryable));
}

#[test]
fn a_certificate_from_another_authority_is_not_tried_again() {
    let server = serve(&[Peer::Notifies(UNTIL_CLOSE)]);
    let failure = post(&server.url, authority().der(), Safety::Once).unwrap_err();
    assert_eq!(failure, (1, Effect::NotApplied, Reason::NotRetryable));
}

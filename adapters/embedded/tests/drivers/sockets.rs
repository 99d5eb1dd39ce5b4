//! `Retry::embassy` with real timers, and TLS on a real socket.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{JoinHandle, spawn};
use std::time::Duration;

use futures_lite::future::block_on;
use redrive_embedded::http::{PreSharedKey, Request, TlsClient};
use redrive_embedded::{Effect, Policy, Reason, Retry, Safety};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std_embedded_nal_async::Stack;

use crate::psk::{ALERT, DATA, Session, read_record};
use crate::time::summary;

const KEY: PreSharedKey<'_> = PreSharedKey { identity: b"sensor", secret: b"sixteen bytes..." };

#[derive(Clone, Copy)]
enum Peer {
    /// Answers the client's hello with these bytes.
    Hello(&'static [u8]),
    /// Answers the request, and ends with `close_notify`.
    Notifies(&'static str),
    /// Answers the request, and then someone else sends a `close_notify` in the clear.
    IsCutOff(&'static str),
    /// Has this secret, and no certificate.
    Guesses(&'static [u8]),
    /// Ignores the key, and shows a certificate for the right name.
    Certified,
}

/// What a connection showed the server.
struct Seen {
    random: [u8; 32],
    has_request: bool,
}

fn serve(script: &'static [Peer]) -> (String, JoinHandle<Vec<Seen>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let play = move |&peer| play(peer, listener.accept().unwrap().0);
    (url, spawn(move || script.iter().map(play).collect()))
}

fn play(peer: Peer, mut socket: TcpStream) -> Seen {
    let hello = read_record(&mut socket).unwrap();
    let has_request = match peer {
        Peer::Hello(answer) => {
            socket.write_all(answer).unwrap();
            false
        }
        Peer::Guesses(secret) => read_request(socket, &hello, secret).is_some(),
        Peer::Certified => certified(socket, &hello).read(&mut [0]).is_ok_and(|count| count > 0),
        Peer::Notifies(answer) | Peer::IsCutOff(answer) => {
            let mut session = read_request(socket, &hello, KEY.secret).unwrap();
            session.send(DATA, answer.as_bytes());
            match peer {
                Peer::Notifies(_) => session.send(ALERT, &[1, 0]),
                _ => session.socket.write_all(&[ALERT, 3, 3, 0, 2, 1, 0]).unwrap(),
            }
            true
        }
    };
    Seen { random: hello[11..43].try_into().unwrap(), has_request }
}

fn read_request(socket: TcpStream, hello: &[u8], secret: &[u8]) -> Option<Session> {
    let (mut session, mut request) = (Session::accept(socket, hello, secret)?, Vec::new());
    while !request.ends_with(b"21.5") {
        request.extend(session.receive()?);
    }
    Some(session)
}

fn certified(socket: TcpStream, mut hello: &[u8]) -> impl Read {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    #[allow(deprecated, reason = "it builds in seconds, and loopback needs no post-quantum keys")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.into()], key.into());
    let mut tls = StreamOwned::new(ServerConnection::new(config.unwrap().into()).unwrap(), socket);
    tls.conn.read_tls(&mut hello).unwrap();
    tls.conn.process_new_packets().unwrap();
    tls
}

/// Gives the body of the answer.
fn post(url: &str, safety: Safety) -> Result<Vec<u8>, (u32, Effect, Reason)> {
    let (stack, mut read, mut write) = (Stack::default(), [0; 16_640], [0; 4096]);
    let mut seeds = 0..;
    let seed = || seeds.next().unwrap();
    let mut client = TlsClient::new(&stack, &stack, &mut read, &mut write, KEY, seed);
    let policy = Policy::DEVICE.retries(3).base_delay(Duration::from_millis(1));
    let mut retry = Retry::embassy(1).policy(policy).keys(|| Some([1; 16]));
    let (request, mut buffer) = (Request::post(url, b"21.5").options(safety), [0; 256]);
    let result = block_on(retry.send(&mut client, request, &mut buffer));
    result.map(|response| response.body().to_vec()).map_err(|error| summary(&error))
}

#[test]
fn a_server_with_the_key_gets_the_request_and_no_handshake_is_like_another() {
    let (url, server) = serve(&[
        Peer::Hello(&[]),
        Peer::Notifies("HTTP/1.1 503 \r\ncontent-length: 0\r\n\r\n"),
        Peer::IsCutOff("HTTP/1.1 200 \r\n\r\nsto"),
        Peer::Notifies("HTTP/1.1 200 \r\ncontent-length: 6\r\n\r\nstored"),
    ]);
    assert_eq!(post(&url, Safety::Keyed).unwrap(), b"stored");
    assert_eq!(BTreeSet::from_iter(server.join().unwrap().iter().map(|seen| seen.random)).len(), 4);
}

#[test]
fn a_tls_client_sends_nothing_in_plain_text() {
    assert_eq!(
        post("http://127.0.0.1:1/", Safety::Once),
        Err((0, Effect::NotApplied, Reason::Rejected))
    );
}

#[test]
fn close_notify_completes_no_body() {
    let (url, _) = serve(&[
        Peer::Notifies("HTTP/1.1 200 \r\ncontent-length: 9\r\n\r\nhalf"),
        Peer::IsCutOff("HTTP/1.1 200 \r\n\r\nhalf"),
    ]);
    for _ in 0..2 {
        assert_eq!(post(&url, Safety::Once), Err((1, Effect::Applied, Reason::UnsafeToRepeat)));
    }
}

#[test]
fn a_handshake_that_is_cut_or_fails_inside_the_server_is_retried_and_a_refused_one_is_not() {
    const INTERNAL_ERROR: Peer = Peer::Hello(&[21, 3, 3, 0, 2, 2, 80]);
    const HANDSHAKE_FAILURE: Peer = Peer::Hello(&[21, 3, 3, 0, 2, 2, 40]);
    let (url, _) = serve(&[Peer::Hello(&[]), INTERNAL_ERROR, HANDSHAKE_FAILURE]);
    assert_eq!(post(&url, Safety::Once), Err((3, Effect::NotApplied, Reason::NotRetryable)));
}

#[test]
fn a_server_without_the_key_gets_no_request_whatever_certificate_it_has() {
    // A handshake with no pre-shared key has zeros in its place.
    let (url, server) =
        serve(&[Peer::Guesses(b"another secret.."), Peer::Guesses(&[0; 32]), Peer::Certified]);
    for _ in 0..3 {
        assert_eq!(post(&url, Safety::Once), Err((1, Effect::NotApplied, Reason::NotRetryable)));
    }
    assert!(server.join().unwrap().iter().all(|seen| !seen.has_request));
}

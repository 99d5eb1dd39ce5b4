//! `Retry::embassy` with real timers, and reqwless's TLS on a real socket.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use redrive_embedded::http::Request;
use redrive_embedded::http::reqwless::client::{HttpClient, TlsConfig, TlsVerify};
use redrive_embedded::{Effect, Policy, Reason, Retry};
use std_embedded_nal_async::Stack;

use crate::time::summary;

#[test]
fn a_handshake_that_is_cut_is_retried_and_one_that_is_refused_is_not() {
    const FATAL_ALERT: &[u8] = &[21, 3, 3, 0, 2, 2, 40];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        [&[], FATAL_ALERT].map(|answer| {
            let (mut stream, mut record) = (listener.accept().unwrap().0, [0; 5]);
            stream.read_exact(&mut record).unwrap();
            let length = u16::from_be_bytes([record[3], record[4]]);
            stream.read_exact(&mut vec![0; length.into()]).unwrap();
            stream.write_all(answer).unwrap();
            record[0]
        })
    });

    let (stack, mut read, mut write) = (Stack::default(), [0; 4096], [0; 4096]);
    let tls = TlsConfig::new(1, &mut read, &mut write, TlsVerify::None);
    let mut client = HttpClient::new_with_tls(&stack, &stack, tls);
    let mut retry = Retry::embassy(1).policy(Policy::DEFAULT.base_delay(Duration::from_millis(10)));
    let mut buffer = [0; 256];
    let call = retry.send(&mut client, Request::post(&url, b"secret"), &mut buffer);
    let error = futures_lite::future::block_on(call).unwrap_err();
    assert_eq!(summary(&error), (2, Effect::NotApplied, Reason::NotRetryable));
    assert_eq!(server.join().unwrap(), [22; 2], "each connection starts with a TLS handshake");
}

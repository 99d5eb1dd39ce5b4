//! A whole keyed call over a kept-alive loopback connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use redrive_ureq::ureq::Agent;
use redrive_ureq::{Client, Policy};

use crate::layers::headers;
use crate::measure::{medians, repeat, row};

const BODY: &[u8] = &[b'x'; 200];

/// The least that a server can do, so that it hides as little of the client as it can.
fn serve(mut stream: &TcpStream, answer: &[u8]) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    loop {
        line.clear();
        if reader.read_until(b'\n', &mut line)? <= 2 {
            reader.read_exact(&mut [0; BODY.len()])?;
            stream.write_all(answer)?;
        }
    }
}

enum Timeouts {
    /// One for the whole call. ureq then starts a thread for each request's look-up.
    Global,
    /// One for each phase but the look-up, which is ureq at its fastest.
    ByPhase,
}

fn compare(name: &str, host: &str, size: usize, timeouts: Timeouts) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{host}:{}/v1/send", listener.local_addr().unwrap().port());
    let answer = Bytes::from(format!(
        "HTTP/1.1 200 OK\r\ncontent-length: {size}\r\n\r\n{}",
        "x".repeat(size)
    ));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || serve(&stream, &answer));
        }
    });
    let mut request = Request::post(url).body(BODY).unwrap();
    *request.headers_mut() = headers(0);
    let config = || {
        Agent::config_builder()
            .proxy(None)
            .ip_family(redrive_ureq::ureq::config::IpFamily::Ipv4Only)
    };
    let timeout = Some(Duration::from_secs(30));
    let bare = match timeouts {
        Timeouts::Global => config().timeout_global(timeout),
        Timeouts::ByPhase => config()
            .timeout_connect(timeout)
            .timeout_send_request(timeout)
            .timeout_send_body(timeout)
            .timeout_recv_response(timeout)
            .timeout_recv_body(timeout),
    };
    let (bare, ours) = (bare.build().new_agent(), Client::new(config().build(), Policy::DEFAULT));
    let sides = [
        repeat(|| ours.send(request.clone()).unwrap()),
        repeat(|| bare.run(request.clone()).unwrap().body_mut().read_to_vec().unwrap()),
    ];
    let [ours, peer] = medians(if size > 100_000 { 10 } else { 100 }, sides);
    row(name, ours, Some(peer));
}

pub(crate) fn run() {
    compare("ureq", "127.0.0.1", 200, Timeouts::ByPhase);
}

pub(crate) fn more() {
    compare("ureq_global_timeout", "127.0.0.1", 200, Timeouts::Global);
    compare("ureq_host_name", "localhost", 200, Timeouts::Global);
    compare("ureq_1_mb_answer", "127.0.0.1", 1 << 20, Timeouts::ByPhase);
}

//! A stand-in for a mail API, which honours idempotency keys and fails on cue.
//!
//! It has no dependencies, so that the example builds quickly. A real server would use
//! `redrive-server`.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Unavailable,
    /// The work is done, and then the connection closes.
    LostAnswer,
    Throttled,
}

pub(crate) struct Api {
    address: SocketAddr,
    applied: Arc<AtomicU32>,
}

impl Api {
    /// Its first requests meet these faults, in order.
    pub(crate) fn start(faults: &[Fault]) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let api = Self { address: listener.local_addr()?, applied: Arc::default() };
        let (faults, applied) = (faults.to_vec(), Arc::clone(&api.applied));
        std::thread::spawn(move || -> io::Result<()> {
            let (mut faults, mut keys) = (faults.into_iter(), HashSet::new());
            loop {
                let (mut socket, _) = listener.accept()?;
                let (key, fault) = (read_request(&socket)?, faults.next());
                let status = match fault {
                    Some(Fault::Unavailable) => "503 Service Unavailable",
                    Some(Fault::Throttled) => "429 Too Many Requests\r\nretry-after: 1",
                    Some(Fault::LostAnswer) | None => {
                        if key.is_none_or(|key| keys.insert(key)) {
                            applied.fetch_add(1, SeqCst);
                        }
                        "202 Accepted"
                    }
                };
                if fault != Some(Fault::LostAnswer) {
                    write!(socket, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n")?;
                }
            }
        });
        Ok(api)
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// How many times it has done a request's work.
    pub(crate) fn applied(&self) -> u32 {
        self.applied.load(SeqCst)
    }
}

/// Reads one request as ureq writes it, and gives its idempotency key.
fn read_request(socket: &TcpStream) -> io::Result<Option<String>> {
    let (mut reader, mut key, mut length) = (BufReader::new(socket), None, 0);
    for line in reader.by_ref().lines() {
        match line?.as_str() {
            "" => break,
            line => match line.split_once(": ") {
                Some(("idempotency-key", value)) => key = Some(value.to_owned()),
                Some(("content-length", value)) => {
                    length = value.parse().map_err(io::Error::other)?
                }
                _ => {}
            },
        }
    }
    io::copy(&mut reader.take(length), &mut io::sink())?;
    Ok(key)
}

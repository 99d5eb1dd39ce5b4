//! What the fault server does with one request.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

/// What the fault server does with one request, once it has read it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Step {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    chunked: bool,
    /// How many bytes more than the body has are declared, if it is unfinished.
    missing: usize,
    delay: Duration,
    piece: usize,
    pace: Duration,
    then: Then,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Then {
    #[default]
    KeepAlive,
    Close,
    Reset,
    /// Close before the body's declared end.
    Truncate,
    /// Say no more, and keep the connection until the client leaves.
    Hang,
}

impl Step {
    /// Answers.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// Closes the connection with no answer.
    pub fn lose() -> Self {
        Self { then: Then::Close, ..Self::default() }
    }

    /// Resets the connection.
    pub fn reset() -> Self {
        Self { then: Then::Reset, ..Self::default() }
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self { then: Then::Hang, ..Self::default() }
    }

    /// Adds a header to the answer.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the answer's body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Declares no length.
    pub fn chunked(self) -> Self {
        Self { chunked: true, ..self }
    }

    /// Waits first.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends the body a byte at a time, with this pause before each.
    pub fn trickle(self, pace: Duration) -> Self {
        self.trickle_by(1, pace)
    }

    /// Sends the body in pieces of this length, with this pause before each.
    pub fn trickle_by(self, piece: usize, pace: Duration) -> Self {
        Self { piece, pace, ..self }
    }

    /// Closes the connection before the body's declared end.
    pub fn truncated(self) -> Self {
        Self { then: Then::Truncate, missing: self.missing.max(1), ..self }
    }

    /// Stalls before the body's declared end.
    pub fn stalled(self) -> Self {
        Self { then: Then::Hang, missing: self.missing.max(1), ..self }
    }

    /// Declares the whole body, and closes the connection after `length` bytes if it is longer.
    pub fn cut_after(mut self, length: usize) -> Self {
        self.missing = self.body.len().saturating_sub(length);
        self.body.truncate(length);
        if self.missing > 0 { self.truncated() } else { self }
    }

    /// Closes the connection after a whole answer, without saying that it will.
    pub fn then_close(self) -> Self {
        Self { then: Then::Close, ..self }
    }

    /// Plays the step, and says whether the connection goes on.
    pub(crate) fn play(&self, mut stream: &TcpStream, method: &str) -> io::Result<bool> {
        std::thread::sleep(self.delay);
        if let Some(status) = self.status {
            self.answer(stream, status, method)?;
        }
        match self.then {
            Then::Reset => socket2::SockRef::from(stream).set_linger(Some(Duration::ZERO))?,
            Then::Hang => drop(io::copy(&mut stream, &mut io::sink())),
            Then::KeepAlive | Then::Close | Then::Truncate => {}
        }
        Ok(self.then == Then::KeepAlive)
    }

    fn answer(&self, mut stream: &TcpStream, status: u16, method: &str) -> io::Result<()> {
        let unfinished = matches!(self.then, Then::Truncate | Then::Hang);
        let mut out = format!("HTTP/1.1 {status} \r\n").into_bytes();
        for (name, value) in &self.headers {
            write!(out, "{name}: {value}\r\n")?;
        }
        if self.chunked {
            write!(out, "transfer-encoding: chunked\r\n\r\n")?;
        } else {
            write!(out, "content-length: {}\r\n\r\n", self.body.len() + self.missing)?;
        }
        if method == "HEAD" {
            return stream.write_all(&out);
        }
        for piece in self.body.chunks(if self.pace.is_zero() { usize::MAX } else { self.piece }) {
            if !self.pace.is_zero() {
                stream.write_all(&std::mem::take(&mut out))?;
                std::thread::sleep(self.pace);
            }
            if self.chunked {
                write!(out, "{:x}\r\n", piece.len())?;
            }
            out.extend(piece);
            out.extend(if self.chunked { &b"\r\n"[..] } else { b"" });
        }
        if self.chunked && !unfinished {
            out.extend(b"0\r\n\r\n");
        }
        stream.write_all(&out)
    }
}

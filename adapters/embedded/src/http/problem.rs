//! What an HTTP attempt can meet.

use core::fmt;

use redrive::{Effect, Outcome};

/// What an HTTP attempt met, or what kept it from being made.
#[derive(Debug)]
#[non_exhaustive]
pub enum Problem {
    /// The server answered with a status that is no success.
    Status(u16),
    /// The name lookup, the connection or TLS failed.
    Transport(reqwless::Error),
    /// The answer is not HTTP/1.1.
    Malformed,
    /// The response's head, or the body of a success, does not fit the buffer.
    TooLarge,
    /// The URL is `https`, and the client has no TLS.
    PlainText,
    /// The URL is not `http://host[:port][/path]` or `https://…` in visible ASCII.
    InvalidUrl,
    /// The header at this index has a name that is no token, or a control character in its value.
    InvalidHeader(usize),
    /// The request has more than [`Request::MAX_HEADERS`](super::Request::MAX_HEADERS).
    TooManyHeaders,
    /// [`Request::before_attempt`](super::Request::before_attempt) failed.
    Hook,
}

impl Problem {
    /// What it means for an attempt that had come as far as `effect`.
    pub(super) fn outcome(&self, effect: Effect) -> Outcome {
        match self {
            Self::Transport(error) if passes(error) => Outcome::transient(effect),
            Self::Malformed => Outcome::transient(effect),
            Self::InvalidHeader(_) | Self::TooManyHeaders | Self::Hook => Outcome::REJECTED,
            _ => Outcome::permanent(effect),
        }
    }

    pub(super) fn network(error: impl embedded_io_async::Error) -> Self {
        Self::Transport(reqwless::Error::Network(error.kind()))
    }
}

fn passes(error: &reqwless::Error) -> bool {
    #[cfg(feature = "embedded-tls")]
    use embedded_tls::TlsError::{ConnectionClosed, Io, IoError};
    use reqwless::Error::{ConnectionAborted, Dns, Network};
    match error {
        Dns | Network(_) | ConnectionAborted => true,
        #[cfg(feature = "embedded-tls")]
        reqwless::Error::Tls(ConnectionClosed | Io(_) | IoError) => true,
        _ => false,
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Status(status) => return write!(f, "the server answered {status}"),
            Self::Transport(error) => return write!(f, "the connection failed: {error}"),
            Self::InvalidHeader(index) => {
                return write!(f, "header {index} holds a character that HTTP forbids there");
            }
            Self::Malformed => "the answer is not HTTP/1.1",
            Self::TooLarge => "the response does not fit the buffer",
            Self::PlainText => "the URL is https, and the client has no TLS configuration",
            Self::InvalidUrl => "the URL is not http(s)://host[:port][/path] in visible ASCII",
            Self::TooManyHeaders => "the request has more than 16 headers",
            Self::Hook => "the hook before the attempt failed",
        })
    }
}

impl core::error::Error for Problem {}

#[cfg(feature = "defmt")]
impl defmt::Format for Problem {
    // reqwless's own `Format` belongs to an older defmt.
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::Debug2Format(self).format(f);
    }
}

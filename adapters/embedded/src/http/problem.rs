//! What an HTTP attempt can meet.

use core::fmt;

use embedded_io_async::ErrorKind;
use redrive::{DownloadError, Effect, Outcome};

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
    /// The response does not continue the download.
    Download(DownloadError),
    /// The URL is `https`, and the client has no TLS.
    PlainText,
    /// The URL is not `http://host[:port][/path]` or `https://…` in visible ASCII.
    InvalidUrl,
    /// The header at this index has a name that is no token, or a control character in its value.
    InvalidHeader(usize),
    /// The request of a download has a `Range` or `If-Range` header.
    OwnRange,
    /// [`Request::before_attempt`](super::Request::before_attempt) failed.
    Hook,
}

impl Problem {
    /// The connection closed before the response was whole.
    pub(super) const CUT: Self = Self::Transport(reqwless::Error::ConnectionAborted);

    /// What it means for an attempt that had come as far as `effect`.
    pub(super) fn outcome(&self, effect: Effect) -> Outcome {
        match self {
            Self::Transport(error) if passes(error) => Outcome::transient(effect),
            Self::Malformed | Self::Download(_) => Outcome::transient(effect),
            Self::Hook => Outcome::REJECTED,
            _ => Outcome::permanent(effect),
        }
    }

    pub(super) const fn network(kind: ErrorKind) -> Self {
        Self::Transport(reqwless::Error::Network(kind))
    }
}

fn passes(error: &reqwless::Error) -> bool {
    #[cfg(feature = "embedded-tls")]
    use embedded_tls::{
        TlsError::{ConnectionClosed, HandshakeAborted, Io, IoError},
        alert::AlertDescription::{CloseNotify, InternalError},
    };
    use reqwless::Error::{ConnectionAborted, Dns, Network};
    match error {
        Dns | Network(_) | ConnectionAborted => true,
        #[cfg(feature = "embedded-tls")]
        reqwless::Error::Tls(
            ConnectionClosed | Io(_) | IoError | HandshakeAborted(_, InternalError | CloseNotify),
        ) => true,
        _ => false,
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Status(status) => return write!(f, "the server answered {status}"),
            Self::Transport(error) => return write!(f, "the connection failed: {error}"),
            Self::Download(error) => return error.fmt(f),
            Self::InvalidHeader(index) => {
                return write!(f, "header {index} holds a character that HTTP forbids there");
            }
            Self::Malformed => "the answer is not HTTP/1.1",
            Self::TooLarge => "the response does not fit the buffer",
            Self::PlainText => "the URL is https, and the client has no TLS configuration",
            Self::InvalidUrl => "the URL is not http(s)://host[:port][/path] in visible ASCII",
            Self::OwnRange => "a download sets Range and If-Range by itself",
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

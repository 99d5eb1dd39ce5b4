//! What an HTTP attempt can meet.

use core::fmt;

use embedded_io_async::ErrorKind;
use redrive::{DownloadError, Effect, Outcome};

use super::connect::ConnectError;
use super::url::Scheme;

/// What an HTTP attempt met, or what kept it from being made.
#[derive(Debug)]
#[non_exhaustive]
pub enum Problem {
    /// The server answered with a status that is no success.
    Status(u16),
    /// No connection was made.
    Connect(ConnectError),
    /// The connection broke.
    Network(ErrorKind),
    /// The answer is not HTTP/1.1.
    Malformed,
    /// The buffer cannot hold a success's body, the headers that the rules read, or a redirect's URL.
    TooLarge,
    /// The response does not continue the download.
    Download(DownloadError),
    /// The URL's scheme is not among the client's [`SCHEMES`](super::Connect::SCHEMES).
    Unsupported(Scheme),
    /// The method is no token.
    InvalidMethod,
    /// The URL is not `http://host[:port][/path]` or `https://…` in visible ASCII.
    InvalidUrl,
    /// The header at this index has a name that is no token, or a control character in its value.
    InvalidHeader(usize),
    /// The attempt's own header at this index is invalid, or must be the same in every attempt.
    AttemptHeader(usize),
    /// The request of a download has a `Range` or `If-Range` header.
    OwnRange,
    /// [`Request::before_attempt`](super::Request::before_attempt) failed.
    Hook,
}

impl Problem {
    /// The connection closed before the response was whole.
    pub(super) const CUT: Self = Self::Network(ErrorKind::ConnectionAborted);

    /// What it means for an attempt that had come as far as `effect`.
    pub(super) fn outcome(&self, effect: Effect) -> Outcome {
        match self {
            Self::Connect(ConnectError::Permanent(_)) => Outcome::permanent(effect),
            Self::Connect(_) | Self::Network(_) | Self::Malformed | Self::Download(_) => {
                Outcome::transient(effect)
            }
            _ => Outcome::permanent(effect),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Status(status) => return write!(f, "the server answered {status}"),
            Self::Connect(error) => return write!(f, "could not connect: {error}"),
            Self::Network(kind) => return write!(f, "the connection broke: {kind}"),
            Self::AttemptHeader(index) => {
                return write!(f, "the attempt's header {index} is invalid, or may not vary");
            }
            Self::Download(error) => return error.fmt(f),
            Self::InvalidHeader(index) => {
                return write!(f, "header {index} holds a character that HTTP forbids there");
            }
            Self::Malformed => "the answer is not HTTP/1.1",
            Self::TooLarge => "the response does not fit the buffer",
            Self::Unsupported(Scheme::Https) => {
                "the URL is https, and the client has no TLS that authenticates its server: use \
                 `TlsClient`, or implement `Connect`"
            }
            Self::Unsupported(Scheme::Http) => "the URL is http, and the client speaks only https",
            Self::InvalidMethod => "the method holds a character that HTTP forbids there",
            Self::InvalidUrl => "the URL is not http(s)://host[:port][/path] in visible ASCII",
            Self::OwnRange => "a download sets Range and If-Range by itself",
            Self::Hook => "the hook before the attempt failed",
        })
    }
}

impl core::error::Error for Problem {}

#[cfg(feature = "defmt")]
impl defmt::Format for Problem {
    // `ErrorKind` has it only under a feature of its own crate.
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::Debug2Format(self).format(f);
    }
}

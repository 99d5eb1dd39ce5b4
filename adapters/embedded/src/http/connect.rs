//! Where connections come from.

use core::fmt;

use embedded_io_async::{ErrorKind, Read, Write};

use super::url::{Scheme, Url};

/// What opens a stream to a server: a TCP stack, a modem's socket, or TLS over either.
///
/// reqwless's `HttpClient` has it for `http`, and `TlsClient` for `https` under a pre-shared key.
/// `tests/drivers/own_tls.rs` in this crate implements it with rustls.
///
/// ```
/// use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
/// use redrive_embedded::Retry;
/// use redrive_embedded::http::{Connect, ConnectError, Request, Url};
/// # struct Modem(&'static [u8]);
/// # impl Modem {
/// #     async fn open_socket(&mut self, host: &str, port: u16) -> Result<(), ErrorKind> {
/// #         Ok(assert_eq!((host, port), ("hub.local", 80)))
/// #     }
/// # }
/// # impl ErrorType for Modem { type Error = core::convert::Infallible; }
/// # impl Read for Modem {
/// #     async fn read(&mut self, room: &mut [u8]) -> Result<usize, Self::Error> { self.0.read(room).await }
/// # }
/// # impl Write for Modem {
/// #     async fn write(&mut self, bytes: &[u8]) -> Result<usize, Self::Error> { Ok(bytes.len()) }
/// #     async fn flush(&mut self) -> Result<(), Self::Error> { Ok(()) }
/// # }
///
/// // This modem's driver reads and writes its one socket.
/// impl Connect for Modem {
///     async fn connect<'a>(&'a mut self, url: Url<'a>) -> Result<impl Read + Write, ConnectError> {
///         self.open_socket(url.host(), url.port()).await?;
///         Ok(self)
///     }
/// }
///
/// # futures_lite::future::block_on(async {
/// # let (mut modem, mut retry) = (Modem(b"HTTP/1.1 200 OK\r\n\r\non"), Retry::embassy(1));
/// let (request, mut buffer) = (Request::get("http://hub.local/heating"), [0; 512]);
/// let response = retry.send(&mut modem, request, &mut buffer).await.unwrap();
/// assert_eq!(response.body(), b"on");
/// # });
/// ```
#[expect(async_fn_in_trait, reason = "as in embedded-hal-async, no future needs to be Send")]
pub trait Connect {
    /// The URLs that it can open. Any other is rejected unsent, and no redirect is followed there.
    /// List [`Scheme::Https`] only if the handshake proves that the server is the URL's host.
    const SCHEMES: &'static [Scheme] = &[Scheme::Http];

    /// Opens a new connection to the host and port of `url`, and completes any handshake.
    ///
    /// The future is dropped at a timeout, and the stream when it is of no more use. Nothing of an
    /// earlier connection may be read from it. A read of 0 bytes completes a body that has no
    /// length, so a TLS stream must give an error for an end that the server did not sign.
    ///
    /// # Errors
    /// If there is no connection. No request has been sent then, so any write may go again.
    async fn connect<'a>(&'a mut self, url: Url<'a>) -> Result<impl Read + Write, ConnectError>;
}

/// Why there is no connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConnectError {
    /// The name could not be resolved. It is tried again.
    Dns,
    /// The network failed. It is tried again.
    Network(ErrorKind),
    /// Another try would fail the same way, for this cause, such as a certificate that is not
    /// trusted.
    Permanent(&'static str),
}

impl From<ErrorKind> for ConnectError {
    fn from(kind: ErrorKind) -> Self {
        Self::Network(kind)
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns => f.write_str("the name could not be resolved"),
            Self::Network(kind) => kind.fmt(f),
            Self::Permanent(cause) => f.write_str(cause),
        }
    }
}

impl core::error::Error for ConnectError {}

#[cfg(feature = "defmt")]
impl defmt::Format for ConnectError {
    // `ErrorKind` has it only under a feature of its own crate.
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::Debug2Format(self).format(f);
    }
}

//! Where connections come from, and the one way in which they are used.

use embedded_io_async::{ErrorKind, Read, Write};
use embedded_nal_async::{Dns, TcpConnect};
use reqwless::client::{HttpClient, HttpConnection, HttpResource};

/// What opens connections: reqwless's [`HttpClient`], or a `TlsClient`.
pub trait Connect {
    /// A client for one connection.
    #[doc(hidden)]
    fn client(&mut self) -> impl Open;
}

/// A reqwless client, or a reference to one.
pub trait Open {
    type Socket<'a>: Read + Write
    where
        Self: 'a;

    fn open<'a>(
        &'a mut self,
        url: &'a str,
    ) -> impl Future<Output = Result<HttpResource<'a, Self::Socket<'a>>, reqwless::Error>>;
}

impl<T: TcpConnect, N: Dns> Connect for HttpClient<'_, T, N> {
    fn client(&mut self) -> impl Open {
        self
    }
}

impl<T: TcpConnect, N: Dns> Open for HttpClient<'_, T, N> {
    type Socket<'a>
        = T::Connection<'a>
    where
        Self: 'a;

    fn open<'a>(
        &'a mut self,
        url: &'a str,
    ) -> impl Future<Output = Result<HttpResource<'a, Self::Socket<'a>>, reqwless::Error>> {
        self.resource(url)
    }
}

impl<C: Open> Open for &mut C {
    type Socket<'a>
        = C::Socket<'a>
    where
        Self: 'a;

    fn open<'a>(
        &'a mut self,
        url: &'a str,
    ) -> impl Future<Output = Result<HttpResource<'a, Self::Socket<'a>>, reqwless::Error>> {
        C::open(self, url)
    }
}

/// One operation on a connection. Having one place that awaits them all saves flash.
pub(super) enum Io<'a> {
    Write(&'a [u8]),
    Flush,
    Read(&'a mut [u8]),
}

impl Io<'_> {
    /// Gives how many bytes moved.
    pub(super) async fn on(
        self,
        connection: &mut HttpConnection<'_, impl Read + Write>,
    ) -> Result<usize, ErrorKind> {
        match (self, connection) {
            (Self::Write(bytes), connection) => match connection.write(bytes).await {
                Ok(0) => Err(ErrorKind::WriteZero),
                written => written,
            },
            (Self::Flush, connection) => connection.flush().await.map(|()| 0),
            // reqwless makes `close_notify` an error. It stays one, since it may be forged.
            (Self::Read(room), connection) => connection.read(room).await,
        }
    }
}

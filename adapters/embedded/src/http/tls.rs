//! TLS with fresh randomness for each handshake.

use core::fmt;

use embedded_nal_async::{Dns, TcpConnect};
use reqwless::client::{HttpClient, TlsConfig, TlsVerify};

use super::connect::{Connect, Open};

/// reqwless's client with TLS 1.3, seeded anew for each connection.
///
/// [`HttpClient::new_with_tls`] takes one seed for good, so all its handshakes have the same random
/// value and private key, and a recording of one can be played back to it as the next.
///
/// A body with no length is whole if it ends with `close_notify`, and broken if the socket just
/// closes.
///
/// ```
/// use embedded_nal_async::{Dns, TcpConnect};
/// use redrive_embedded::http::reqwless::client::TlsVerify;
/// use redrive_embedded::http::{Request, TlsClient};
/// use redrive_embedded::Retry;
///
/// async fn fetch(tcp: &impl TcpConnect, dns: &impl Dns, ca: &[u8], hardware_random: fn() -> u64) -> bool {
///     let (mut read, mut write) = ([0; 16_640], [0; 4096]);
///     let verify = TlsVerify::Certificate { ca, cert: None, key: None };
///     let mut client = TlsClient::new(tcp, dns, &mut read, &mut write, verify, hardware_random);
///     let mut retry = Retry::embassy(hardware_random() as u32);
///     retry.send(&mut client, Request::get("https://hub.local/settings"), &mut [0; 1024]).await.is_ok()
/// }
/// ```
pub struct TlsClient<'a, T, N, S> {
    tcp: &'a T,
    dns: &'a N,
    read_buffer: &'a mut [u8],
    write_buffer: &'a mut [u8],
    verify: TlsVerify<'a>,
    seed: S,
}

impl<'a, T: TcpConnect, N: Dns, S: FnMut() -> u64> TlsClient<'a, T, N, S> {
    /// `seed` must read a hardware generator. The read buffer must hold the longest record that
    /// the server sends, which can be 16,640 bytes.
    pub fn new(
        tcp: &'a T,
        dns: &'a N,
        read_buffer: &'a mut [u8],
        write_buffer: &'a mut [u8],
        verify: TlsVerify<'a>,
        seed: S,
    ) -> Self {
        Self { tcp, dns, read_buffer, write_buffer, verify, seed }
    }
}

impl<T: TcpConnect, N: Dns, S: FnMut() -> u64> Connect for TlsClient<'_, T, N, S> {
    fn client(&mut self) -> impl Open {
        let verify = match self.verify {
            TlsVerify::None => TlsVerify::None,
            TlsVerify::Psk { identity, psk } => TlsVerify::Psk { identity, psk },
            TlsVerify::Certificate { ca, cert, key } => TlsVerify::Certificate { ca, cert, key },
        };
        let tls = TlsConfig::new((self.seed)(), self.read_buffer, self.write_buffer, verify);
        HttpClient::new_with_tls(self.tcp, self.dns, tls)
    }
}

impl<T, N, S> fmt::Debug for TlsClient<'_, T, N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsClient").finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T, N, S> defmt::Format for TlsClient<'_, T, N, S> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "TlsClient {{ .. }}");
    }
}

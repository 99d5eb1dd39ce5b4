//! TLS under a pre-shared key, with fresh randomness for each handshake.

use core::fmt;

use embedded_nal_async::{Dns, TcpConnect};
use reqwless::client::{HttpClient, TlsConfig, TlsVerify};

use super::connect::{Connect, Open};

/// A secret that a device and its server share, by which each knows the other.
#[derive(Clone, Copy)]
pub struct PreSharedKey<'a> {
    /// The name under which the server finds it. It is sent in the clear.
    pub identity: &'a [u8],
    /// At least 16 random bytes, which differ between devices.
    pub secret: &'a [u8],
}

/// reqwless's client with TLS 1.3 under a [`PreSharedKey`], seeded anew for each connection.
///
/// It takes no certificates, because embedded-tls does not authenticate a server by them.
/// [`HttpClient::new_with_tls`] takes one seed for good, so all its handshakes have the same random
/// value and private key, and a recording of one can be played back to it as the next.
///
/// A body must have a length or be chunked. One that ends with the connection counts as broken,
/// because embedded-tls accepts a `close_notify` that anyone on the path could have sent.
///
/// ```
/// use embedded_nal_async::{Dns, TcpConnect};
/// use redrive_embedded::http::{PreSharedKey, Request, TlsClient};
/// use redrive_embedded::Retry;
///
/// async fn fetch(tcp: &impl TcpConnect, dns: &impl Dns, secret: &[u8], hardware_random: fn() -> u64) -> bool {
///     let (mut read, mut write) = ([0; 16_640], [0; 4096]);
///     let key = PreSharedKey { identity: b"sensor-4711", secret };
///     let mut client = TlsClient::new(tcp, dns, &mut read, &mut write, key, hardware_random);
///     let mut retry = Retry::embassy(hardware_random() as u32);
///     retry.send(&mut client, Request::get("https://hub.local/settings"), &mut [0; 1024]).await.is_ok()
/// }
/// ```
pub struct TlsClient<'a, T, N, S> {
    tcp: &'a T,
    dns: &'a N,
    read_buffer: &'a mut [u8],
    write_buffer: &'a mut [u8],
    key: PreSharedKey<'a>,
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
        key: PreSharedKey<'a>,
        seed: S,
    ) -> Self {
        Self { tcp, dns, read_buffer, write_buffer, key, seed }
    }
}

impl<T: TcpConnect, N: Dns, S: FnMut() -> u64> Connect for TlsClient<'_, T, N, S> {
    fn client(&mut self) -> impl Open {
        let verify = TlsVerify::Psk { identity: self.key.identity, psk: self.key.secret };
        let tls = TlsConfig::new((self.seed)(), self.read_buffer, self.write_buffer, verify);
        HttpClient::new_with_tls(self.tcp, self.dns, tls)
    }
}

impl fmt::Debug for PreSharedKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PreSharedKey({})", self.identity.escape_ascii())
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for PreSharedKey<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "PreSharedKey({=[u8]:a})", self.identity);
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

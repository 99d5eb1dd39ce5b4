//! TLS under a pre-shared key, with fresh randomness for each handshake.

use core::fmt;

use embedded_io_async::{Error, Read, Write};
use embedded_nal_async::{AddrType, Dns, TcpConnect};
use embedded_tls::alert::AlertDescription::{CloseNotify, InternalError};
use embedded_tls::{
    Aes128GcmSha256, TlsConfig, TlsConnection, TlsContext, TlsError, UnsecureProvider,
};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use super::connect::{Connect, ConnectError};
use super::url::{Scheme, Url};

/// A secret that a device and its server share, by which each knows the other.
#[derive(Clone, Copy)]
pub struct PreSharedKey<'a> {
    /// The name under which the server finds it. It is sent in the clear.
    pub identity: &'a [u8],
    /// At least 16 random bytes, which differ between devices.
    pub secret: &'a [u8],
}

/// Connects to `https` URLs with TLS 1.3 under a [`PreSharedKey`], seeded anew each time.
///
/// It takes no certificates, because embedded-tls does not authenticate a server by them.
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
    /// `seed` must read a hardware generator, and is called four times for each handshake. The read
    /// buffer must hold the longest record that the server sends, which can be 16,640 bytes.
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
    const SCHEMES: &'static [Scheme] = &[Scheme::Https];

    async fn connect<'a>(&'a mut self, url: Url<'a>) -> Result<impl Read + Write, ConnectError> {
        let address = self.dns.get_host_by_name(url.host(), AddrType::Either).await;
        let address = (address.map_err(|_| ConnectError::Dns)?, url.port()).into();
        let socket = self.tcp.connect(address).await.map_err(|error| error.kind())?;

        let mut seed = [0; 32];
        for word in seed.chunks_exact_mut(8) {
            word.copy_from_slice(&(self.seed)().to_le_bytes());
        }
        // The provider is "unsecure" in that it checks no certificate. The key is the proof here.
        let provider = UnsecureProvider::new::<Aes128GcmSha256>(ChaCha20Rng::from_seed(seed));
        let identities = [self.key.identity];
        let config =
            TlsConfig::new().with_server_name(url.host()).with_psk(self.key.secret, &identities);
        let mut stream = TlsConnection::new(socket, self.read_buffer, self.write_buffer);
        stream.open(TlsContext::new(&config, provider)).await.map_err(handshake_error)?;
        Ok(stream)
    }
}

fn handshake_error(error: TlsError) -> ConnectError {
    use TlsError::{ConnectionClosed, HandshakeAborted, InsufficientSpace, Io, IoError};
    ConnectError::Permanent(match error {
        ConnectionClosed | Io(_) | IoError | HandshakeAborted(_, InternalError | CloseNotify) => {
            return ConnectError::Network(error.kind());
        }
        HandshakeAborted(..) => "the server refused the TLS handshake",
        InsufficientSpace => "a TLS buffer is too small",
        _ => "the server did not prove, in TLS 1.3, that it has the pre-shared key",
    })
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

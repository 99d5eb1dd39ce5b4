//! What an HTTP client's error, or its silence, proves.

use std::error::Error;
use std::io;

#[cfg(feature = "hyper-util")]
use hyper_util::client::legacy::connect::{self, HttpConnector, proxy::Tunnel};
use redrive_std::Outcome;
use redrive_std::adapter::{causes, tls_outcome};

/// The outcome of an error from an HTTP client.
///
/// With the `hyper` feature, this knows which of hyper-util's errors came before the request was
/// sent, and which streams an HTTP/2 server has done nothing with. A certificate that is refused is
/// permanent. Any other error is worth another try, with an unknown effect.
pub fn classify(error: &(dyn Error + 'static)) -> Outcome {
    let known = None;
    #[cfg(feature = "http2")]
    let known = known.or_else(|| causes(error).find_map(of_h2));
    #[cfg(feature = "hyper-util")]
    let known = known.or_else(|| causes(error).find_map(of_hyper));
    let outcome = known.or_else(|| tls_outcome(error, false)).unwrap_or(Outcome::UNCLASSIFIED);
    if outcome.is_transient() && causes(error).any(is_timeout) {
        return Outcome::timed_out(outcome.effect());
    }
    outcome
}

/// RFC 9113 §8.7. h2 gives a peer's GOAWAY only to the streams above its last one. Any other reset
/// may follow the work.
#[cfg(feature = "http2")]
fn of_h2(error: &(dyn Error + 'static)) -> Option<Outcome> {
    let h2 = error.downcast_ref::<h2::Error>()?;
    match (h2.is_remote(), h2.is_go_away(), h2.reason()?) {
        (true, true, h2::Reason::NO_ERROR) => Some(Outcome::UNPREPARED),
        (true, true, _) | (true, _, h2::Reason::REFUSED_STREAM) => {
            Some(Outcome::transient(redrive_std::Effect::NotApplied))
        }
        _ => None,
    }
}

fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    #[cfg(feature = "tower")]
    if error.is::<tower::timeout::error::Elapsed>() {
        return true;
    }
    error.is::<tokio::time::error::Elapsed>()
        || error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::TimedOut)
}

#[cfg(feature = "hyper-util")]
fn of_hyper(error: &(dyn Error + 'static)) -> Option<Outcome> {
    use redrive_std::Effect::NotApplied;

    // hyper-util exports these two only as the errors of its connectors.
    type ConnectError = <HttpConnector as tower_service::Service<http::Uri>>::Error;
    type TunnelError = <Tunnel<HttpConnector> as tower_service::Service<http::Uri>>::Error;

    error
        .downcast_ref::<hyper_util::client::legacy::Error>()
        .filter(|client| client.is_connect())?;
    let is_final = causes(error).any(|cause| {
        // A failed look-up or connection has a cause. A URL that cannot be used has none.
        (cause.is::<ConnectError>() && cause.source().is_none())
            || matches!(cause.downcast_ref(), Some(TunnelError::ProxyAuthRequired))
    });
    let judged = is_final.then_some(Outcome::permanent(NotApplied)).or(tls_outcome(error, true));
    Some(judged.unwrap_or(Outcome::transient(NotApplied)))
}

/// The connection of a retry. An HTTP/2 connection that has fallen silent stays in hyper's pool, so
/// if the retry is dropped unanswered too, later requests are kept off it.
pub(crate) struct RetryConnection(
    #[cfg(feature = "hyper-util")] Option<connect::CaptureConnection>,
);

impl RetryConnection {
    pub(crate) fn watch<B>(_request: &mut http::Request<B>) -> Self {
        Self(
            #[cfg(feature = "hyper-util")]
            Some(connect::capture_connection(_request)),
        )
    }

    /// The retry has ended by itself, so the connection stays in use.
    pub(crate) fn release(self) {
        #[cfg(feature = "hyper-util")]
        drop({ self }.0.take());
    }
}

#[cfg(feature = "hyper-util")]
impl Drop for RetryConnection {
    fn drop(&mut self) {
        if let Some(connection) =
            self.0.as_ref().map(connect::CaptureConnection::connection_metadata)
        {
            connection.iter().for_each(connect::Connected::poison);
        }
    }
}

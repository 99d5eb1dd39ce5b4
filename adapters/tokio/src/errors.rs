//! What an HTTP client's error proves.

use std::error::Error;

use redrive_std::Outcome;

/// The outcome of an error from an HTTP client.
///
/// With the `hyper` feature, this knows which of hyper-util's errors came before the request was
/// sent, and that an HTTP/2 server has done nothing with a stream that it refused. Any other error
/// is worth another try, with an unknown effect.
pub fn classify(error: &(dyn Error + 'static)) -> Outcome {
    #[cfg(feature = "hyper")]
    if let Some(outcome) = redrive_std::adapter::causes(error).find_map(of_hyper) {
        return outcome;
    }
    let _ = error;
    Outcome::UNCLASSIFIED
}

#[cfg(feature = "hyper")]
fn of_hyper(error: &(dyn Error + 'static)) -> Option<Outcome> {
    use redrive_std::Effect::NotApplied;
    use redrive_std::adapter::{causes, failed_to_connect};

    if let Some(h2) = error.downcast_ref::<h2::Error>() {
        // RFC 9113 §8.7. Any other reset may follow the work.
        let refused = h2.is_reset() && h2.reason() == Some(h2::Reason::REFUSED_STREAM);
        return (refused && h2.is_remote()).then_some(Outcome::transient(NotApplied));
    }
    let client = error.downcast_ref::<hyper_util::client::legacy::Error>()?;
    // hyper-util and hyper-rustls tell a URL that they cannot use from an outage only in words.
    let says = |start: &str| causes(error).any(|cause| cause.to_string().starts_with(start));
    let bad_url = ["invalid URL", "unsupported scheme", "missing scheme"];
    if says("client error (User") || (client.is_connect() && bad_url.into_iter().any(says)) {
        return Some(Outcome::permanent(NotApplied));
    }
    client.is_connect().then(|| failed_to_connect(error))
}

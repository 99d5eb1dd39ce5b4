//! What a TLS library's error proves.

#![cfg_attr(
    not(feature = "rustls"),
    allow(dead_code, unused_variables, reason = "it may know no TLS library")
)]

use std::error::Error;

use redrive::{Effect, Outcome};

use crate::cause::causes;

/// The outcome of `error`, if TLS is its cause and that says more than that a connection broke.
///
/// A certificate that either side refuses is permanent, and no request was read under it. That
/// holds even after the request was written, which is when TLS 1.3 refuses a client's. While
/// `connecting`, so is a peer that has no protocol in common with ours.
pub fn tls_outcome(error: &(dyn Error + 'static), connecting: bool) -> Option<Outcome> {
    let is_final = |cause| match refusal(cause) {
        Some(Refusal::Certificate) => true,
        Some(Refusal::Protocol) => connecting,
        None => false,
    };
    causes(error).any(is_final).then_some(Outcome::permanent(Effect::NotApplied))
}

enum Refusal {
    Certificate,
    Protocol,
}

/// The alerts of RFC 8446 §6.2 that would recur. The rest, such as `internal_error`, may pass.
fn of_alert(alert: u8) -> Option<Refusal> {
    match alert {
        42..=46 | 48 | 116 => Some(Refusal::Certificate),
        40 | 49 | 70 | 71 | 109 | 110 | 112 | 120 => Some(Refusal::Protocol),
        _ => None,
    }
}

fn refusal(error: &(dyn Error + 'static)) -> Option<Refusal> {
    #[cfg(all(feature = "native-tls", not(any(windows, target_vendor = "apple"))))]
    if let Some(stack) = error.downcast_ref::<openssl::error::ErrorStack>() {
        // From OpenSSL's sslerr.h. An alert's reason is 1000 more than its number.
        const VERIFY_FAILED: i32 = 134;
        const UNSUPPORTED_PROTOCOL: i32 = 258;
        const WRONG_VERSION_NUMBER: i32 = 267;
        return stack.errors().iter().find_map(|error| match error.reason_code() {
            VERIFY_FAILED => Some(Refusal::Certificate),
            UNSUPPORTED_PROTOCOL | WRONG_VERSION_NUMBER => Some(Refusal::Protocol),
            reason => of_alert(u8::try_from(reason - 1000).ok()?),
        });
    }
    #[cfg(feature = "rustls")]
    if let Some(error) = error.downcast_ref() {
        return of_rustls(error);
    }
    None
}

#[cfg(feature = "rustls")]
fn of_rustls(error: &rustls::Error) -> Option<Refusal> {
    use rustls::Error::*;
    match error {
        InvalidCertificate(_) | NoCertificatesPresented => Some(Refusal::Certificate),
        AlertReceived(alert) => of_alert((*alert).into()),
        InvalidMessage(_) | PeerIncompatible(_) | NoApplicationProtocol => Some(Refusal::Protocol),
        _ => None,
    }
}

//! Spans and events, which are empty without the `tracing` feature.
//!
//! They hold no path, query, header, key, body or error text: any of those can be a secret.
//! Numbers are `i64`, because tracing-opentelemetry exports unsigned ones as text.

use redrive::{Failure, Holdup, Pacing};

use crate::Retrying;

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
pub(crate) fn retrying(event: &Retrying<'_>) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "redrive",
        {
            http.request.resend_count = i64::from(event.attempt),
            http.response.status_code = event.status.map(|status| i64::from(status.as_u16())),
            redrive.wait_ms = event.wait.as_millis() as i64,
            redrive.hint_ms = event.hint.map(|hint| hint.as_millis() as i64),
            redrive.effect = event.effect.as_str(),
        },
        "retrying"
    );
}

/// An attempt has begun to wait for something that calls share.
#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
pub(crate) fn held_up(why: Holdup, pacing: impl FnOnce() -> Pacing) {
    #[cfg(feature = "tracing")]
    if tracing::enabled!(target: "redrive", tracing::Level::INFO) {
        let pacing = pacing();
        tracing::info!(
            target: "redrive",
            {
                redrive.holdup = why.as_str(),
                redrive.rate = pacing.rate(),
                redrive.credit = i64::from(pacing.credit()),
                redrive.pause_ms = pacing.pause().as_millis() as i64,
            },
            "held up"
        );
    }
}

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
pub(crate) fn gave_up(failure: &Failure) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "redrive",
        {
            redrive.attempts = i64::from(failure.attempts()),
            redrive.reason = failure.reason().as_str(),
            redrive.effect = failure.effect().as_str(),
        },
        "gave up"
    );
}

/// One HTTP attempt's client span, as OpenTelemetry names it.
#[cfg(feature = "http")]
pub(crate) struct Span(#[cfg(feature = "tracing")] tracing::Span);

#[cfg(feature = "http")]
#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
impl Span {
    /// `resends` is how many requests the call has made so far, redirects included.
    #[inline]
    pub(crate) fn new(head: &impl crate::http::head::Head, resends: u32) -> Self {
        #[cfg(feature = "tracing")]
        let uri = || head.uri().unwrap_or_default();
        Self(
            #[cfg(feature = "tracing")]
            tracing::info_span!(
                target: "redrive",
                "attempt",
                otel.name = known(head.method()).unwrap_or("HTTP"),
                otel.kind = "client",
                otel.status_code = tracing::field::Empty,
                http.request.method = known(head.method()).unwrap_or("_OTHER"),
                http.request.method_original =
                    known(head.method()).is_none().then(|| head.method().as_str()),
                url.scheme = uri().scheme_str(),
                server.address = uri().host(),
                server.port = port(&uri()).map(i64::from),
                http.request.resend_count = (resends > 0).then_some(i64::from(resends)),
                http.response.status_code = tracing::field::Empty,
                "error.type" = tracing::field::Empty,
            ),
        )
    }

    #[inline]
    pub(crate) fn enter<T>(span: &Option<Self>, work: impl FnOnce() -> T) -> T {
        #[cfg(feature = "tracing")]
        let _entered = span.as_ref().map(|span| span.0.enter());
        work()
    }

    #[inline]
    pub(crate) fn end(self, status: Option<http::StatusCode>, failed: bool, timed_out: bool) {
        #[cfg(feature = "tracing")]
        {
            let unanswered = if timed_out { "timeout" } else { "_OTHER" };
            let kind = failed.then(|| status.as_ref().map_or(unanswered, |s| s.as_str()));
            self.0.record("http.response.status_code", status.map(|s| i64::from(s.as_u16())));
            self.0.record("error.type", kind).record("otel.status_code", failed.then_some("ERROR"));
        }
    }
}

/// The method's name, if OpenTelemetry lists it.
#[cfg(all(feature = "http", feature = "tracing"))]
fn known(method: &http::Method) -> Option<&str> {
    const KNOWN: [&str; 10] =
        ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"];
    Some(method.as_str()).filter(|name| KNOWN.contains(name))
}

#[cfg(all(feature = "http", feature = "tracing"))]
fn port(uri: &http::Uri) -> Option<u16> {
    uri.port_u16().or(match uri.scheme_str()? {
        "http" => Some(80),
        "https" => Some(443),
        _ => None,
    })
}

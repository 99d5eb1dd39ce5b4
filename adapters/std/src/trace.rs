//! Spans and events, which are empty without the `tracing` feature.
//!
//! They hold no path, query, header, key, body or error text: any of those can be a secret.

use redrive::Failure;

use crate::Retrying;

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
pub(crate) fn retrying(event: &Retrying<'_>) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "redrive",
        {
            http.request.resend_count = event.attempt,
            http.response.status_code = event.status.map(|status| status.as_u16()),
            redrive.wait_ms = event.wait.as_millis() as u64,
            redrive.hint_ms = event.hint.map(|hint| hint.as_millis() as u64),
            redrive.effect = event.effect.as_str(),
        },
        "retrying"
    );
}

#[cfg_attr(not(feature = "tracing"), expect(unused_variables))]
pub(crate) fn gave_up(failure: &Failure) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "redrive",
        {
            redrive.attempts = failure.attempts(),
            redrive.reason = failure.reason().as_str(),
            redrive.effect = failure.effect().as_str(),
        },
        "gave up"
    );
}

/// Runs one HTTP attempt in a client span, as OpenTelemetry names it.
#[cfg(all(feature = "http", feature = "tracing"))]
pub(crate) fn attempt<V>(
    request: &impl crate::adapter::Outgoing,
    attempt: u32,
    work: impl Future<Output = crate::ended::Attempted<V>>,
) -> impl Future<Output = crate::ended::Attempted<V>> {
    use tracing::Instrument;
    use tracing::field::Empty;

    let span = tracing::info_span!(
        target: "redrive",
        "attempt",
        otel.kind = "client",
        http.request.method = request.method().as_str(),
        url.scheme = request.origin().0,
        server.address = Empty,
        server.port = Empty,
        http.request.resend_count = (attempt > 1).then(|| attempt - 1),
        http.response.status_code = Empty,
        "error.type" = Empty,
    );
    if let Some(url) = (!span.is_disabled()).then(|| url::Url::parse(&request.url()).ok()).flatten()
    {
        span.record("server.address", url.host_str())
            .record("server.port", url.port_or_known_default());
    }
    async move {
        let attempted = work.instrument(span.clone()).await;
        span.record("http.response.status_code", attempted.status.map(|status| status.as_u16()));
        if !attempted.outcome.is_success() {
            span.record("error.type", attempted.status.as_ref().map_or("_OTHER", |s| s.as_str()));
        }
        attempted
    }
}

#[cfg(all(feature = "http", not(feature = "tracing")))]
#[inline]
pub(crate) fn attempt<F>(_request: &impl crate::adapter::Outgoing, _attempt: u32, work: F) -> F {
    work
}

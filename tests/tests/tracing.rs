//! Spans and events have OpenTelemetry's names, and no secrets.

use std::time::Duration;

use redrive::{Key, Policy};
use redrive_tests::{Adapter, FaultServer, Step};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

const ADAPTERS: usize = Adapter::ALL.len();

/// Fails on a number that tracing-opentelemetry would export as text.
struct SignedOnly;

impl Visit for SignedOnly {
    fn record_u64(&mut self, field: &Field, _: u64) {
        panic!("{field} is unsigned");
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

impl<S: tracing::Subscriber> Layer<S> for SignedOnly {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        if span.metadata().target() == "redrive" {
            span.record(&mut Self);
        }
    }

    fn on_record(&self, _: &Id, values: &Record<'_>, _: Context<'_, S>) {
        values.record(&mut Self);
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "redrive" {
            event.record(&mut Self);
        }
    }
}

#[tokio::test]
async fn each_attempt_is_a_span_and_each_retry_an_event() -> anyhow::Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let subscriber = tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE);
    tracing::subscriber::set_global_default(
        subscriber.with_writer(log.reopen()?).finish().with(SignedOnly),
    )?;

    for adapter in Adapter::ALL {
        let server = FaultServer::start([Step::lose(), Step::status(503).body("hunter2")]);
        let request = http::Request::post(server.url("/bot-hunter2?token=hunter2"));
        let request = request.header("authorization", "hunter2").extension(Key::new("hunter2")?);
        let policy = Policy::DEFAULT.retries(2).base_delay(Duration::ZERO);
        adapter.with(policy).call(request.body("hunter2")?).await;
    }

    let server =
        FaultServer::start([Step::status(429).header("retry-after", "1"), Step::status(200)]);
    let client = Adapter::Reqwest.with(Policy::DEFAULT.retries(0).shared_pause(true));
    for _ in 0..2 {
        client.call(http::Request::get(server.url("/hunter2")).body("")?).await;
    }

    let moved = Step::status(307).header("location", "/moved");
    let server = FaultServer::start([moved, Step::status(502), Step::status(207)]);
    let request = http::Request::builder().method("PROPFIND").uri(server.url("/"));
    let client = Adapter::Reqwest.with(Policy::DEFAULT.base_delay(Duration::ZERO));
    client.call(request.extension(redrive::Safety::Read).body("")?).await;

    let log = std::fs::read_to_string(&log)?;
    let lines =
        |parts: &[&str]| log.lines().filter(|line| parts.iter().all(|p| line.contains(p))).count();
    let span = [r#"http.request.method="POST""#, r#"server.address="127.0.0.1""#, "close"];
    assert_eq!(lines(&span), 3 * ADAPTERS, "{log}");
    assert_eq!(
        lines(&["close", "resend_count=2", "status_code=503", r#"error.type="503""#]),
        ADAPTERS
    );
    assert_eq!(
        lines(&["retrying", "http.request.resend_count=1", r#"effect="unknown""#]),
        ADAPTERS + 1
    );
    assert_eq!(lines(&["gave up", r#"redrive.reason="attempts_exhausted""#]), ADAPTERS + 1);
    let held = ["held up", r#"holdup="throttled""#, "redrive.rate=", "credit=10", "pause_ms="];
    assert_eq!(lines(&held), 1, "{log}");
    assert_eq!(
        lines(&["close", r#"otel.name="POST""#, r#"otel.status_code="ERROR""#]),
        3 * ADAPTERS
    );
    let other = [r#"otel.name="HTTP""#, r#"method="_OTHER""#, r#"method_original="PROPFIND""#];
    assert_eq!(lines(&other), 2, "{log}");
    assert_eq!(lines(&["close", "resend_count=2", "status_code=207"]), 1, "{log}");
    assert_eq!(lines(&["hunter2"]), 0);
    Ok(())
}

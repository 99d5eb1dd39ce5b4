//! Spans and events have OpenTelemetry's names, and no secrets.

use std::time::Duration;

use redrive::{Key, Policy};
use redrive_tests::{Adapter, FaultServer, Step};
use tracing_subscriber::fmt::format::FmtSpan;

#[tokio::test]
async fn each_attempt_is_a_span_and_each_retry_an_event() -> anyhow::Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let subscriber = tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE);
    tracing::subscriber::set_global_default(subscriber.with_writer(log.reopen()?).finish())?;

    for adapter in Adapter::ALL {
        let server = FaultServer::start([Step::lose(), Step::status(503).body("hunter2")]);
        let request = http::Request::post(server.url("/bot-hunter2?token=hunter2"));
        let request = request.header("authorization", "hunter2").extension(Key::new("hunter2")?);
        let policy = Policy::DEFAULT.retries(2).base_delay(Duration::ZERO);
        adapter.with(policy).call(request.body("hunter2")?).await;
    }

    let log = std::fs::read_to_string(&log)?;
    let lines =
        |parts: &[&str]| log.lines().filter(|line| parts.iter().all(|p| line.contains(p))).count();
    let span = [r#"http.request.method="POST""#, r#"server.address="127.0.0.1""#, "close"];
    assert_eq!(lines(&span), 15, "{log}");
    assert_eq!(lines(&["close", "resend_count=2", "status_code=503", r#"error.type="503""#]), 5);
    assert_eq!(lines(&["retrying", "http.request.resend_count=1", r#"effect="unknown""#]), 5);
    assert_eq!(lines(&["gave up", r#"redrive.reason="attempts_exhausted""#]), 5);
    assert_eq!(lines(&["hunter2"]), 0);
    Ok(())
}

//! The probe for the std adapters.

use std::time::Duration;

use anyhow::Result;
use redrive_std::{Cancel, Error};
use redrive_tests::{Adapter, Observed};

use crate::call::{Call, Learnt};

pub(crate) fn probe(adapter: Adapter, call: &Call) -> Result<Learnt> {
    let mut request = http::Request::builder().method(call.method.as_str()).uri(&call.url);
    for (name, value) in &call.headers {
        request = request.header(name, value);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let caller = adapter.with(call.policy()?);
    if let Some(delay) = call.cancel_after_ms {
        let cancel = Cancel::new();
        request = request.extension(cancel.clone());
        runtime.spawn(async move {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            cancel.cancel();
        });
    }
    let observed: Observed = match request.body(call.body.clone()) {
        Ok(request) => runtime.block_on(caller.call(request)),
        // `http` refuses to build it, so no adapter ever sees it.
        Err(error) => Error::rejected(error).into(),
    };
    // A look-up that was cancelled may still be running.
    runtime.shutdown_background();
    let report = &observed.report;
    Ok(Learnt {
        ok: observed.is_ok(),
        status: observed.status,
        body: observed.status.map(|_| String::from_utf8_lossy(&observed.body).into()),
        attempts: report.attempts(),
        effect: report.effect(),
        reason: report.reason(),
        retry_after_ms: report.hint().map(|hint| hint.as_millis()),
    })
}

//! What a caller learns from a call, in one form for every adapter.

use bytes::Bytes;
use http::{Extensions, StatusCode};
use redrive::{Effect, Reason};
use redrive_std::{BoxError, Error, Report};

/// What a caller learns from a call, in one form for every adapter.
#[derive(Debug)]
pub struct Observed {
    /// The call's report.
    pub report: Report,
    /// The last response's status.
    pub status: Option<u16>,
    /// The last response's body.
    pub body: Bytes,
    /// The messages of the error and its causes, and its `Debug` form, if there was one.
    pub error: Option<String>,
}

impl Observed {
    /// Whether the call succeeded and its body arrived whole.
    pub fn is_ok(&self) -> bool {
        self.report.reason().is_none() && self.error.is_none()
    }

    /// The attempts, the effect and the reason, to be compared at once.
    pub fn summary(&self) -> (u32, Effect, Option<Reason>) {
        (self.report.attempts(), self.report.effect(), self.report.reason())
    }

    /// Whether the error says `text`.
    pub fn says(&self, text: &str) -> bool {
        self.error.as_ref().is_some_and(|error| error.contains(text))
    }

    pub(crate) fn response(
        status: StatusCode,
        extensions: &Extensions,
        body: Result<Bytes, BoxError>,
    ) -> Self {
        let report = extensions.get::<Report>().expect("a report on every response").clone();
        let (body, error) = match body {
            Ok(body) => (body, None),
            Err(error) => (Bytes::new(), Some(format!("{:#}", anyhow::Error::from_boxed(error)))),
        };
        Self { report, status: Some(status.as_u16()), body, error }
    }
}

impl From<Error> for Observed {
    fn from(error: Error) -> Self {
        let debug = format!("{error:?}");
        Self {
            report: error.report().clone(),
            status: error.status().map(|status| status.as_u16()),
            body: error.response().map(|response| response.body().clone()).unwrap_or_default(),
            error: Some(format!("{:#}\n{debug}", anyhow::Error::new(error))),
        }
    }
}

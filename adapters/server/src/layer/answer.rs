//! The responses that the layer makes itself.
//!
//! A client takes any 4xx but 408, 499 and a 409 without a conflict code as proof that its request
//! was not applied. So whatever concerns work that may have run is a 5xx or that 409.

use std::error::Error;
use std::fmt::Display;
use std::iter::successors;

use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::LengthLimitError;
use serde_json::json;

use super::body::{Body, Unread};
use super::upload::Untaken;
use crate::ledger::{Refusal, Stored};

const OVERLOADED: &str = "idempotency_overloaded";
const REPLAYED: &str = "idempotent-replayed";
const SHOULD_RETRY: &str = "x-should-retry";

/// How a key that is reused for another request is refused. redrive's default policy knows all
/// three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConflictStyle {
    /// 409 with the code `idempotency_conflict`.
    #[default]
    Conflict,
    /// 422 with the code `idempotency_key_reuse`.
    KeyReuse,
    /// 422 as `application/problem+json`, as in the IETF's Idempotency-Key draft. The code
    /// `idempotency_key_reuse` is an extension member.
    IetfDraft,
}

/// The choices among the layer's answers.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub(super) conflict: ConflictStyle,
    pub(super) running: StatusCode,
}

impl From<Stored> for Response<Body> {
    fn from(answer: Stored) -> Self {
        let mut response = Response::new(Body::whole(answer.body, answer.trailers));
        *response.status_mut() = answer.status;
        *response.headers_mut() = answer.headers;
        response
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Stored {
    fn into_response(self) -> axum::response::Response {
        Response::from(self).map(axum::body::Body::new)
    }
}

pub(super) fn replay(answer: Stored) -> Response<Body> {
    let response = Response::from(answer);
    // A client that lost an answer would take the handler's own 409 for "still running".
    let settled = response.status() == StatusCode::CONFLICT;
    let response = if settled { with(response, SHOULD_RETRY, "false") } else { response };
    with(response, REPLAYED, "true")
}

pub(super) fn refuse(refusal: Refusal, style: Style) -> Response<Body> {
    let failed = |code| error(StatusCode::INTERNAL_SERVER_ERROR, code, &refusal);
    let busy = |code| later(StatusCode::SERVICE_UNAVAILABLE, code, &refusal);
    let settled = |response| with(response, SHOULD_RETRY, "false");
    match refusal {
        Refusal::Conflict => conflict(style.conflict),
        Refusal::Running => later(style.running, "idempotency_in_progress", &refusal),
        Refusal::Abandoned(_) | Refusal::Unknown(_, None) => {
            settled(failed("idempotency_outcome_unknown"))
        }
        Refusal::Unknown(_, Some(answer)) => settled(replay(*answer)),
        Refusal::NotStored(_) => settled(failed("idempotency_response_not_stored")),
        Refusal::Full => busy("idempotency_store_full"),
        Refusal::OverQuota => busy("idempotency_quota_exceeded"),
        Refusal::Overloaded => busy(OVERLOADED),
        Refusal::Unavailable => busy("idempotency_store_unavailable"),
        Refusal::Lost => busy("idempotency_store_lost"),
        Refusal::Interrupted => busy("idempotency_interrupted"),
    }
}

/// The answer to a request whose body was not taken in. Its key is untouched.
pub(super) fn untaken(why: Untaken, limit: u64) -> Response<Body> {
    let too_large = |why: &str| error(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &why);
    let no_room = || {
        let why = "the server has no room for this request's body now; it was not run, try again";
        later(StatusCode::SERVICE_UNAVAILABLE, OVERLOADED, &why)
    };
    match why {
        Untaken::Unread(Unread::TooLarge) => {
            too_large(&format!("a request with an Idempotency-Key may have {limit} bytes"))
        }
        Untaken::Unread(Unread::TooSlow) => {
            let why = "the request's body came too slowly; it was not run";
            error(StatusCode::REQUEST_TIMEOUT, "request_timeout", &why)
        }
        Untaken::Unread(Unread::Broken(cause)) => {
            let mut causes = successors(Some(&*cause as &dyn Error), |&cause| cause.source());
            if causes.any(<dyn Error>::is::<LengthLimitError>) {
                return too_large("the request's body is over the server's limit");
            }
            error(StatusCode::BAD_REQUEST, "request_unreadable", &"the request's body broke off")
        }
        Untaken::Crowded => {
            tracing::warn!("the bodies of keyed requests fill the room that they are given");
            no_room()
        }
        Untaken::Disk(error) => {
            tracing::error!(%error, "a request's body could not be spooled; see `spool_dir`");
            no_room()
        }
    }
}

fn later(status: StatusCode, code: &str, message: &dyn Display) -> Response<Body> {
    with(error(status, code, message), "retry-after", "1")
}

pub(super) fn error(status: StatusCode, code: &str, message: &dyn Display) -> Response<Body> {
    let body = json!({"error": {"code": code, "message": message.to_string()}});
    document(status, "application/json", &body)
}

fn conflict(style: ConflictStyle) -> Response<Body> {
    let (status, code) = (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reuse");
    match style {
        ConflictStyle::Conflict => {
            error(StatusCode::CONFLICT, "idempotency_conflict", &Refusal::Conflict)
        }
        ConflictStyle::KeyReuse => error(status, code, &Refusal::Conflict),
        ConflictStyle::IetfDraft => {
            let problem = json!({
                "error": {"code": code},
                "status": status.as_u16(),
                "title": "Unprocessable Content",
                "detail": Refusal::Conflict.to_string(),
            });
            document(status, "application/problem+json", &problem)
        }
    }
}

fn document(status: StatusCode, kind: &'static str, body: &serde_json::Value) -> Response<Body> {
    let mut response = Response::new(Body::whole(body.to_string().into(), HeaderMap::new()));
    *response.status_mut() = status;
    with(response, "content-type", kind)
}

fn with(mut response: Response<Body>, name: &'static str, value: &'static str) -> Response<Body> {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

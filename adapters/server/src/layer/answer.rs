//! The responses that the layer makes itself.
//!
//! A client takes any 4xx but 408, 499 and a 409 without a conflict code as proof that its request
//! was not applied. So whatever concerns work that may have run is a 5xx or that 409.

use std::fmt::Display;

use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde_json::json;

use super::Body;
use crate::ledger::{Refusal, Stored};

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

pub(super) fn replay(answer: Stored) -> Response<Body> {
    let mut response = Response::new(Body::whole(answer.body, answer.trailers));
    *response.status_mut() = answer.status;
    *response.headers_mut() = answer.headers;
    // A client that lost an answer would take the handler's own 409 for "still running".
    let settled = response.status() == StatusCode::CONFLICT;
    let response = if settled { with(response, SHOULD_RETRY, "false") } else { response };
    with(response, REPLAYED, "true")
}

pub(super) fn refuse(refusal: Refusal, style: ConflictStyle) -> Response<Body> {
    let failed = |code| error(StatusCode::INTERNAL_SERVER_ERROR, code, &refusal);
    let later = |status, code| with(error(status, code, &refusal), "retry-after", "1");
    let settled = |response| with(response, SHOULD_RETRY, "false");
    match refusal {
        Refusal::Conflict => conflict(style),
        Refusal::Running => later(StatusCode::CONFLICT, "idempotency_in_progress"),
        // The first copy may only have lost the store for a while, so a retry can still succeed.
        Refusal::Abandoned(_) => failed("idempotency_outcome_unknown"),
        Refusal::Unknown(_, None) => settled(failed("idempotency_outcome_unknown")),
        Refusal::Unknown(_, Some(answer)) => settled(replay(*answer)),
        Refusal::NotStored(_) => settled(failed("idempotency_response_not_stored")),
        Refusal::Full => later(StatusCode::SERVICE_UNAVAILABLE, "idempotency_store_full"),
        Refusal::Unavailable => {
            later(StatusCode::SERVICE_UNAVAILABLE, "idempotency_store_unavailable")
        }
    }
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

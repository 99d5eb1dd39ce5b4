//! The HTTP interface.

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use redrive::{Key, Reason};
use redrive_server::delivery::Status;
use redrive_server::ledger::{Fingerprint, Refusal, key_of};
use redrive_server::{IdempotencyLayer, NotApplied};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::intake::{Intake, Message};

const MAX_BATCH: usize = 100;

/// A hash of the bearer token, which stands for the account in this example. A real service looks
/// the account up, so that it stays the same when the token is refreshed.
#[derive(Clone)]
struct Account(String);

#[derive(Deserialize, Serialize)]
struct Draft {
    template_id: String,
    /// Passed on as it came, so that no number is rounded.
    template_params: Box<RawValue>,
    #[serde(skip_serializing)]
    idempotency_key: Option<Key>,
}

#[derive(Deserialize)]
struct Batch {
    messages: Vec<Draft>,
}

struct Failure(StatusCode, &'static str, String);

type Answer = Result<(StatusCode, Json<Value>), Failure>;

pub(super) fn router(intake: Intake) -> Router {
    let once = IdempotencyLayer::new(intake.ledger.clone(), |request| {
        request.extensions.get::<Account>().map(|account| account.0.clone())
    });
    let wrong_method = "this path does not take that method";
    Router::new()
        .route("/v1/send", post(send))
        .route("/v1/send-batch", post(send_batch))
        .route("/v1/messages/{id}", get(status))
        .fallback(async || not_found("path"))
        .method_not_allowed_fallback(async move || {
            Failure(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", wrong_method.into())
        })
        .layer(once)
        .layer(from_fn(authenticate))
        .with_state(intake)
}

async fn authenticate(mut request: Request, next: Next) -> Response {
    let value = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match value.and_then(|value| value.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            let account = Account(Fingerprint::of(&[token.trim().as_bytes()]).to_string());
            request.extensions_mut().insert(account);
            next.run(request).await
        }
        _ => {
            let advice = "send the header `Authorization: Bearer TOKEN`".into();
            let failure = Failure(StatusCode::UNAUTHORIZED, "unauthorized", advice);
            ([(header::WWW_AUTHENTICATE, "Bearer")], failure).into_response()
        }
    }
}

async fn send(
    State(intake): State<Intake>,
    Extension(Account(account)): Extension<Account>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Answer {
    let mut draft: Draft = parse(body)?;
    // The request's key is the message's too, so a batch that repeats it sends nothing.
    let key = match (key_of(&headers).map_err(invalid)?, draft.idempotency_key.take()) {
        (Some(header), Some(field)) if header != field => {
            return Err(invalid("the Idempotency-Key header and idempotency_key differ"));
        }
        (header, field) => header.or(field).unwrap_or_else(redrive_std::generate_key),
    };
    let id = intake.accept(&account, draft.check(key).map_err(invalid)?).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({"message_id": id}))))
}

async fn send_batch(
    State(intake): State<Intake>,
    Extension(Account(account)): Extension<Account>,
    body: Result<Bytes, BytesRejection>,
) -> Answer {
    let Batch { messages } = parse(body)?;
    if !(1..=MAX_BATCH).contains(&messages.len()) {
        return Err(invalid(format!("a batch has 1 to {MAX_BATCH} messages")));
    }
    // All are checked before any is stored, because a 400 says that nothing was applied.
    let check = |(index, mut draft): (usize, Draft)| {
        let key = draft.idempotency_key.take().ok_or_else(|| "idempotency_key is missing".into());
        key.and_then(|key| draft.check(key))
            .map_err(|why| invalid(format!("messages[{index}]: {why}")))
    };
    let messages: Vec<_> = messages.into_iter().enumerate().map(check).collect::<Result<_, _>>()?;

    let mut results = Vec::new();
    for message in messages {
        let key = message.key.clone();
        results.push(match intake.accept(&account, message).await {
            Ok(id) => json!({"idempotency_key": key, "message_id": id}),
            Err(conflict @ Refusal::Conflict) => {
                json!({"idempotency_key": key, "error": Failure::from(conflict).json()})
            }
            Err(refusal) => return Err(refusal.into()),
        });
    }
    Ok((StatusCode::ACCEPTED, Json(json!({"messages": results}))))
}

async fn status(
    State(intake): State<Intake>,
    Extension(Account(account)): Extension<Account>,
    id: Result<Path<String>, PathRejection>,
) -> Answer {
    let Path(id) = id.map_err(|_| not_found("message"))?;
    let delivery = intake.outbox.delivery(account, id).await.map_err(|error| {
        Failure(StatusCode::INTERNAL_SERVER_ERROR, "unreadable", error.to_string())
    })?;
    let delivery = delivery.ok_or_else(|| not_found("message"))?;
    let (provider, reason) = match delivery.status() {
        Status::Sending { provider } | Status::Delivered { provider } => (Some(provider), None),
        Status::Unknown { provider, reason } => (Some(provider), Some(reason)),
        Status::Held { provider, reason, .. } => (provider, reason),
        Status::Failed => (None, Some(Reason::NotRetryable)),
        Status::Queued | Status::Expired => (None, None),
    };
    let report = json!({
        "message_id": delivery.key(),
        "status": delivery.status().as_str(),
        "effect": delivery.effect(),
        "attempts": delivery.attempts(),
        "provider": provider,
        "reason": reason,
    });
    Ok((StatusCode::OK, Json(report)))
}

impl Draft {
    fn check(self, key: Key) -> Result<Message, String> {
        if self.template_id.trim().is_empty() {
            return Err("template_id is empty".into());
        }
        match serde_json::from_str(self.template_params.get()) {
            Ok(Value::Object(_)) => {}
            Ok(_) => return Err("template_params must be a JSON object".into()),
            Err(why) => return Err(format!("in template_params: {why}")),
        }
        let content = serde_json::to_string(&self).expect("strings are valid JSON");
        Ok(Message { key, fingerprint: Fingerprint::of(&[&without_spacing(&content)]), content })
    }
}

/// A message is the same however it is indented, as it is when it moves into a batch.
fn without_spacing(json: &str) -> Vec<u8> {
    let (mut quoted, mut escaped) = (false, false);
    let significant = |byte: &u8| {
        quoted ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
        quoted || !byte.is_ascii_whitespace()
    };
    json.bytes().filter(significant).collect()
}

fn parse<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, Failure> {
    let body = body.map_err(|why| match why.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Failure(status, "request_too_large", why.body_text())
        }
        _ => invalid(why),
    })?;
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
        .map_err(invalid)
}

fn invalid(why: impl Display) -> Failure {
    Failure(StatusCode::BAD_REQUEST, "invalid_request", why.to_string())
}

fn not_found(what: &str) -> Failure {
    Failure(StatusCode::NOT_FOUND, "not_found", format!("there is no such {what}"))
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Conflict => {
                Self(StatusCode::CONFLICT, "idempotency_conflict", refusal.to_string())
            }
            // Not a 4xx: this message, or an earlier one of its batch, may be stored.
            _ => Self(StatusCode::SERVICE_UNAVAILABLE, "try_again", refusal.to_string()),
        }
    }
}

impl Failure {
    fn json(&self) -> Value {
        json!({"code": self.1, "message": self.2})
    }
}

impl IntoResponse for Failure {
    /// Every failure frees the request's key: the messages' own keys make a second run harmless.
    fn into_response(self) -> Response {
        let hint =
            (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (self.0, Extension(NotApplied), hint, Json(json!({"error": self.json()}))).into_response()
    }
}

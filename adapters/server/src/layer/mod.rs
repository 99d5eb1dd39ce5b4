//! The tower layer and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;

use crate::Ledger;

mod answer;
mod body;
mod service;

pub use answer::ConflictStyle;
pub use body::Body;
pub use service::Idempotency;

type Scope = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// Runs each request that has an `Idempotency-Key` once, and replays its response to every copy.
///
/// Put it inside authentication, rate limits and compression. Requests without a key, and those
/// with a safe method such as GET, pass through. A keyed request's handler runs in a task of its
/// own, and finds its [`Ticket`](crate::ledger::Ticket) in the request's extensions.
#[derive(Clone)]
pub struct IdempotencyLayer(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    ledger: Ledger,
    scope: Arc<Scope>,
    conflict: ConflictStyle,
    keyless: Keyless,
    max_request: usize,
    response_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Keyless {
    Pass,
    Refuse,
}

/// A response extension that says: this request changed nothing, so free its key and let the next
/// copy run. A 429 says so without it.
///
/// ```
/// use axum::{Extension, http::StatusCode, response::IntoResponse};
///
/// async fn database_is_down() -> impl IntoResponse {
///     (StatusCode::SERVICE_UNAVAILABLE, Extension(redrive_server::NotApplied), "try again")
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct NotApplied;

impl IdempotencyLayer {
    /// `scope` names the authenticated account that made a request. Each account has keys of its
    /// own, so nobody is replayed another's response. Name the account and not its token, which
    /// can be refreshed between two attempts. A keyed request with no account, or an empty one,
    /// gets 401.
    pub fn new(
        ledger: Ledger,
        scope: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Settings {
            ledger,
            scope: Arc::new(scope),
            conflict: ConflictStyle::default(),
            keyless: Keyless::Pass,
            max_request: 2 << 20,
            response_timeout: Duration::from_secs(10),
        }))
    }

    /// Chooses how a reused key is refused. Default: 409 `idempotency_conflict`.
    #[must_use]
    pub fn conflict_style(mut self, style: ConflictStyle) -> Self {
        Arc::make_mut(&mut self.0).conflict = style;
        self
    }

    /// Answers 400 to a write that has no key.
    #[must_use]
    pub fn require_key(mut self) -> Self {
        Arc::make_mut(&mut self.0).keyless = Keyless::Refuse;
        self
    }

    /// Sets the most bytes in a keyed request's body; more get 413. Default: 2 MiB.
    #[must_use]
    pub fn max_request(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).max_request = bytes;
        self
    }

    /// Sets how long a response is held back for its body to end. A slower one is streamed to the
    /// first caller and not stored. Default: 10 seconds.
    #[must_use]
    pub fn response_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).response_timeout = timeout;
        self
    }
}

impl<S> tower_layer::Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency { inner, layer: self.clone() }
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotencyLayer")
            .field("ledger", &self.0.ledger)
            .field("conflict", &self.0.conflict)
            .field("max_request", &self.0.max_request)
            .finish_non_exhaustive()
    }
}

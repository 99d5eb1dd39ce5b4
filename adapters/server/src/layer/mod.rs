//! The tower layer and its settings.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;

use crate::Ledger;
use crate::ledger::Fingerprint;

mod answer;
mod body;
mod meaning;
mod service;
mod upload;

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
    style: answer::Style,
    keyless: Keyless,
    spool: upload::Spool,
    reader: meaning::Reader,
    response_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Keyless {
    Pass,
    Refuse,
}

/// A response extension that says: this request changed nothing, so free its key and let the next
/// copy run. A 401, 403 or 429 says so without it.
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
            style: answer::Style {
                conflict: ConflictStyle::default(),
                running: StatusCode::CONFLICT,
            },
            keyless: Keyless::Pass,
            spool: upload::Spool::default(),
            reader: meaning::Reader::default(),
            response_timeout: Duration::from_secs(10),
        }))
    }

    /// Chooses how a reused key is refused. Default: 409 `idempotency_conflict`.
    #[must_use]
    pub fn conflict_style(mut self, style: ConflictStyle) -> Self {
        Arc::make_mut(&mut self.0).style.conflict = style;
        self
    }

    /// Chooses the status for a copy whose first still runs after [`Ledger::copy_wait`]. Default:
    /// 409, as in the IETF's draft. Use 503 if your clients take a 409 as final. Avoid other 4xx
    /// statuses, which tell a client that its request was not applied.
    ///
    /// # Panics
    /// If `status` is not an error.
    #[must_use]
    pub fn in_progress_status(mut self, status: StatusCode) -> Self {
        assert!(status.as_u16() >= 400, "a request that has no answer yet needs an error status");
        Arc::make_mut(&mut self.0).style.running = status;
        self
    }

    /// Replaces the comparison of queries and bodies: two requests are then the same if their
    /// method, their path and this fingerprint are. `of` gets the whole body in memory, as in
    /// `layer.fingerprint(|_request, body| Fingerprint::of(&[body]))`.
    ///
    /// Without it, bodies are compared by meaning where their `Content-Type` allows:
    ///
    /// | body | may differ in | must agree in |
    /// |---|---|---|
    /// | JSON, up to 32 MiB | spacing, escapes and the order of members, down to 16 levels | the order of arrays, and numbers as written: `1` is not `1.0` |
    /// | URL-encoded form, up to 32 MiB | escapes and the order of fields | the order of fields with one name |
    /// | multipart | the boundary and the order of fields | each part's headers and bytes, and the order of fields with one name |
    ///
    /// Any other body, a malformed one, or a form with over 10,000 fields is compared byte for byte.
    #[must_use]
    pub fn fingerprint(
        mut self,
        of: impl Fn(&Parts, &[u8]) -> Fingerprint + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).reader.custom = Some(Arc::new(of));
        self
    }

    /// Answers 400 to a write that has no key.
    #[must_use]
    pub fn require_key(mut self) -> Self {
        Arc::make_mut(&mut self.0).keyless = Keyless::Refuse;
        self
    }

    /// Sets the most bytes in a keyed request's body; more get 413. Default: 256 MiB.
    #[must_use]
    pub fn max_request(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).spool.max_request = bytes as u64;
        self
    }

    /// Sets the most bytes of keyed requests' bodies that are held at once, in memory and in
    /// files. A body that is over 2 MiB or finds no memory goes to a file, and one that finds no
    /// room there gets 503. The files can always take one body of the largest size. Defaults: 64
    /// MiB and 2 GiB.
    #[must_use]
    pub fn max_held(mut self, in_memory: u64, in_files: u64) -> Self {
        let spool = &mut Arc::make_mut(&mut self.0).spool;
        (spool.max_memory, spool.max_disk) = (in_memory, in_files);
        self
    }

    /// Sets where bodies are spooled. Default: the system's temporary folder.
    #[must_use]
    pub fn spool_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        Arc::make_mut(&mut self.0).spool.folder = Some(folder.into());
        self
    }

    /// Sets how long each 4 KiB of a keyed request's body may take; a slower one gets 408.
    /// Default: 30 seconds.
    #[must_use]
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).spool.stall_timeout = timeout;
        self
    }

    /// Sets how long the whole of a keyed request's body may take; a slower one gets 408.
    /// Default: 1 hour.
    #[must_use]
    pub fn upload_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).spool.upload_timeout = timeout;
        self
    }

    /// Sets how long a response is held back for its body to end. A slower one is streamed to the
    /// first caller and not stored. Default: 10 seconds.
    ///
    /// The rest of a streamed response is dropped if its client hangs up.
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
            .field("conflict", &self.0.style.conflict)
            .field("max_request", &self.0.spool.max_request)
            .finish_non_exhaustive()
    }
}

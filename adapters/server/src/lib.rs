//! The server's half of a safe retry: a request with an `Idempotency-Key` runs once, and every
//! copy of it gets the first answer.
//!
//! ```no_run
//! # #[cfg(all(feature = "axum", feature = "sqlite"))]
//! # fn build() -> Result<axum::Router, redrive_server::store::StoreError> {
//! use axum::{Router, routing::post};
//! use redrive_server::{IdempotencyLayer, Ledger, store::SqliteStore};
//!
//! /// Put into the request by your authentication, which runs first.
//! #[derive(Clone)]
//! struct Account(String);
//!
//! let ledger = Ledger::new(SqliteStore::open("keys.db")?);
//! let once = IdempotencyLayer::new(ledger, |request| {
//!     request.extensions.get::<Account>().map(|account| account.0.clone())
//! });
//! let app = Router::new().route("/v1/send", post(async || "sent")).layer(once);
//! # Ok(app)
//! # }
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | none | [`ledger`] and [`delivery`]: the rules, pure, with time as an argument |
//! | `layer` | `Ledger`, `IdempotencyLayer`, the `Store` trait and `MemoryStore`, on tokio |
//! | `axum` (default) | the whole path in the fingerprint inside a nested router |
//! | `sqlite` (default) | `SqliteStore`, for one machine |
//! | `postgres` | `PostgresStore`, for several, and `Commit`, which leaves no key in doubt |
//! | `redis` | `RedisStore`, for several |

pub mod delivery;
#[cfg(feature = "layer")]
mod layer;
pub mod ledger;
#[cfg(feature = "layer")]
mod run;
#[cfg(feature = "layer")]
pub mod store;
mod time;

#[cfg(feature = "postgres")]
pub use run::Commit;
#[cfg(feature = "layer")]
pub use {
    layer::{Body, ConflictStyle, Idempotency, IdempotencyLayer, NotApplied},
    run::{Ledger, Run, Usage},
};

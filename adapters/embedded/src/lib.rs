//! Retries for firmware that never duplicate a write: no allocator, and any executor or none.
//!
//! Keep one [`Retry`] for each server. It waits with an `embedded-hal` or `embedded-hal-async`
//! delay, and the [`redrive`] crate makes every decision.
//!
//! ```
//! # async fn fetch_settings() -> Result<u8, ()> { Ok(7) }
//! # futures_lite::future::block_on(async {
//! # let serial_number = 1;
//! use redrive_embedded::{Retry, Safety};
//!
//! let mut retry = Retry::embassy(serial_number);
//! let settings = retry.call(Safety::Read, async |_| fetch_settings().await).await;
//! # assert_eq!(settings.unwrap(), 7) });
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `embassy-time` | `Retry::embassy` |
//! | `http` | `Retry::send`, `Retry::drain`, `Retry::download` and the `http` module, over any stream |
//! | `reqwless` | `http`, and reqwless's client as a way to connect; needs Rust 1.91 |
//! | `embedded-tls` | `http`, and `http::TlsClient` for `https` URLs under a pre-shared key; needs Rust 1.91 |
//! | `postcard` | `Snapshot::to_bytes` and `Snapshot::from_bytes` |
//! | `defmt` | `defmt::Format` for the public types |
#![no_std]
#![forbid(unsafe_code)]
#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod attempt;
mod error;
mod function;
#[cfg(feature = "http")]
pub mod http;
mod key;
mod options;
mod queue;
mod reconnect;
mod retry;
mod run;
mod sharing;
mod stopped;
mod stored;
mod wait;

pub use attempt::{Attempt, Retrying};
pub use error::{Error, Rejection};
pub use options::Options;
pub use queue::{Queue, Queued};
pub use reconnect::Reconnecting;
pub use redrive;
pub use redrive::{
    Checkpoint, Effect, Elapsed, Key, Millis, Origin, Outcome, Policy, Reason, Safety, Snapshot,
    Tick, TimeLimit, UnixTime,
};
pub use retry::Retry;
pub use stopped::Stopped;

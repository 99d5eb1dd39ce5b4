//! Safe retries for any future on tokio.
//!
//! ```
//! use redrive_tokio::{Safety, retry};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let manifest = retry(Safety::Read, |_| tokio::fs::read_to_string("Cargo.toml")).await?;
//! # assert!(manifest.contains("redrive-tokio"));
//! # Ok(())
//! # }
//! ```
//!
//! A [`Driver`] adds a policy, hooks and hedging. With the `http` feature it makes HTTP calls over
//! any function, and with `tower` there is a `RetryLayer`. Turn on `hyper` if the requests go
//! through hyper-util's client, so that its errors are understood.
//!
//! All time is tokio's, so `tokio::time::pause` and turmoil work. For one trace from one seed, also
//! set [`Retry::seed`], [`Retry::keys`] and [`Retry::wall_clock`].
//!
//! On `wasm32-unknown-unknown` the functions wait with JavaScript's timers, and need no tokio.
//! HTTP is left to `redrive-reqwest` there.
#![forbid(unsafe_code)]

#[cfg(all(feature = "http", not(target_os = "unknown")))]
mod body;
#[cfg(all(feature = "http", not(target_os = "unknown")))]
mod boxed_body;
mod driver;
#[cfg(all(feature = "http", not(target_os = "unknown")))]
mod errors;
#[cfg(all(feature = "tower", not(target_os = "unknown")))]
mod layer;
mod lending;
mod reconnect;
#[cfg(all(feature = "http", not(target_os = "unknown")))]
mod response;
#[cfg(all(feature = "http", not(target_os = "unknown")))]
mod send;
#[cfg_attr(target_os = "unknown", path = "browser.rs")]
mod timer;
#[cfg(all(feature = "http", not(target_os = "unknown")))]
mod transport;

pub use driver::{Driver, retry, retry_if, retry_with};
#[cfg(all(feature = "tower", not(target_os = "unknown")))]
pub use layer::{RetryLayer, RetryService};
pub use reconnect::reconnect;
#[doc(inline)]
pub use redrive_std::vocabulary::*;
#[cfg(all(feature = "http", not(target_os = "unknown")))]
pub use {body::Body, response::ResponseBody};

/// The parts that an adapter for another tokio client is made of, beside `redrive_std::adapter`.
pub mod adapter {
    pub use crate::timer::Tokio;
    #[cfg(all(feature = "http", not(target_os = "unknown")))]
    pub use crate::{body::in_memory, boxed_body::Boxed, errors::classify, response::frames};
    #[cfg(all(feature = "http", not(target_os = "unknown")))]
    pub use redrive_std::adapter::Fault;
}

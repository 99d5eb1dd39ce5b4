//! Retries for reqwest that never duplicate a write.
//!
//! ```no_run
//! use redrive_reqwest::{Client, Policy, Report, Safety};
//!
//! # async fn run() -> Result<(), redrive_reqwest::BoxError> {
//! let client = Client::new(reqwest::Client::builder(), Policy::DEFAULT)?;
//!
//! // This server honours `Idempotency-Key`, so the write gets one and is safe to retry.
//! let order = client.reqwest().post("https://api.example.com/orders").body(r#"{"item": 7}"#);
//! let response = client.send(order).with(Safety::Keyed).await?;
//! println!("{}: {}", response.status(), response.extensions().get::<Report>().unwrap());
//! # Ok(())
//! # }
//! ```
//!
//! With reqwest-middleware, use `Client::into_middleware` or `RetryMiddleware`.
//!
//! A final response is `Ok`, whatever its status, with a [`Report`] in its extensions. Extensions
//! also hold the settings of one call: see [`Options`] and [`Rebuild`]. TLS is whatever your own
//! dependency on reqwest turns on.
//!
//! On `wasm32-unknown-unknown`, requests go through `fetch`. It proves less, so a write with no key
//! is retried only after a status that the policy vouches for, and no body is read, retried or resumed.
#![forbid(unsafe_code)]

#[cfg(not(target_os = "unknown"))]
mod boundary;
mod client;
#[cfg(target_os = "unknown")]
mod fetch;
mod head;
#[cfg(all(feature = "middleware", not(target_os = "unknown")))]
mod middleware;
#[cfg(not(target_os = "unknown"))]
mod payload;
#[cfg(not(target_os = "unknown"))]
mod redirect;
#[cfg(not(target_os = "unknown"))]
mod sender;
#[cfg(all(feature = "middleware", not(target_os = "unknown")))]
mod stack;
#[cfg(not(target_os = "unknown"))]
mod transport;

pub use client::{Client, Sending, Setting};
#[cfg(all(feature = "middleware", target_os = "unknown"))]
pub use fetch::middleware::RetryMiddleware;
#[cfg(not(target_os = "unknown"))]
pub use payload::Rebuild;
#[doc(inline)]
pub use redrive_std::vocabulary::*;
pub use redrive_tokio::{Driver, reconnect, retry, retry_if, retry_with};
#[cfg(all(feature = "middleware", not(target_os = "unknown")))]
pub use {middleware::RetryMiddleware, stack::Stack};

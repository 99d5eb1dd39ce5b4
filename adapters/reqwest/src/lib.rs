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
#![forbid(unsafe_code)]

mod boundary;
mod client;
mod leg;
#[cfg(feature = "middleware")]
mod middleware;
mod payload;
mod redirect;
#[cfg(feature = "middleware")]
mod stack;
mod transport;

pub use client::{Client, Sending, Setting};
pub use payload::Rebuild;
#[doc(inline)]
pub use redrive_std::vocabulary::*;
pub use redrive_tokio::{Driver, retry, retry_if, retry_with};
#[cfg(feature = "middleware")]
pub use {middleware::RetryMiddleware, stack::Stack};

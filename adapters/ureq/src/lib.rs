//! A blocking HTTP client on ureq whose retries never duplicate a write.
//!
//! ```no_run
//! use redrive_ureq::{Client, Safety, http::Request};
//!
//! let client = Client::default();
//! let status = client.send(Request::get("https://api.example.com/status").body(())?)?;
//!
//! // This server honours `Idempotency-Key`, so the write gets one and is safe to retry.
//! let order = Request::post("https://api.example.com/orders").extension(Safety::Keyed);
//! match client.send(order.body(r#"{"item": 7}"#)?) {
//!     Ok(response) => println!("{}", response.status()),
//!     Err(error) => println!("{error}; the key was {:?}", error.key()),
//! }
//! # Ok::<(), redrive_ureq::BoxError>(())
//! ```
//!
//! A request's extensions hold the settings of one call: see [`Options`]. For a function that
//! knows no HTTP there is [`retry`].
#![forbid(unsafe_code)]

mod body;
mod client;
mod connect;
mod download;
mod transport;
mod watch;

pub use body::Body;
pub use client::Client;
#[doc(inline)]
pub use redrive_std::vocabulary::*;
pub use redrive_std::{retry, retry_if};
pub use {http, ureq};

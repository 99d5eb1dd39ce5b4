//! Tests your own client code against a server in memory that fails in every way that matters.
//!
//! A [`FaultTest`] runs your code once for each seed, in tokio's paused time, against a
//! [`FaultyServer`]. The server records what it really did, and each [`Check`] is made on that.
//!
//! ```
//! use redrive::{Policy, Safety};
//! use redrive_sim::faults::FaultTest;
//! use redrive_tokio::{Body, Driver};
//!
//! FaultTest::new().seeds(50).run(async |server| {
//!     let driver = Driver::new(server.retry(Policy::DEFAULT)).direct();
//!     let order = http::Request::post("http://shop/orders").extension(Safety::Keyed);
//!     driver.send(order.body(Body::from("7")).unwrap(), |request| server.send(request)).await
//! });
//! ```
//!
//! The crate's `sdk` example finds six bugs in a small SDK.

mod body;
mod calls;
mod check;
mod coverage;
mod crash;
mod effect;
mod exchange;
mod fault;
mod groups;
mod journal;
mod keys;
#[cfg(feature = "reqwest")]
mod middleware;
#[cfg(feature = "embedded")]
mod network;
mod panics;
mod plan;
mod play;
mod reported;
mod runner;
mod search;
mod server;
#[cfg(feature = "tower")]
mod service;
mod settings;
mod shrink;
mod test;
mod timeline;
mod trace;
mod work;

pub use body::FaultyBody;
pub use coverage::Coverage;
pub use fault::{ParseFaultError, ServerFault};
#[cfg(feature = "embedded")]
pub use network::FaultyConnection;
pub use reported::Reported;
pub use server::FaultyServer;
pub use test::FaultTest;
pub use trace::{Check, Ending, Exchange, Trace, Violation, Work};

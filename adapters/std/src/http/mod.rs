//! An HTTP call over any [`Transport`](transport::Transport).
//!
//! `send` is the way in, and `driver` is the loop that does what the core's `Exchange` says.

mod driver;
mod extensions;
pub(crate) mod fault;
pub(crate) mod head;
pub(crate) mod limit;
mod outgoing;
mod plan;
pub(crate) mod reader;
mod received;
pub(crate) mod send;
pub(crate) mod streaming;
#[cfg(not(target_os = "unknown"))]
pub(crate) mod tls;
pub(crate) mod token;
pub(crate) mod transport;
pub(crate) mod upload;

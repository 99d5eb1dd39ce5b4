//! An HTTP call over any [`Transport`](transport::Transport).

mod attempt;
pub(crate) mod exchange;
mod extensions;
pub(crate) mod fault;
pub(crate) mod first;
mod hop;
mod joint;
pub(crate) mod limit;
mod plan;
pub(crate) mod reader;
pub(crate) mod received;
mod redirect;
pub(crate) mod streaming;
#[cfg(not(target_os = "unknown"))]
pub(crate) mod tls;
pub(crate) mod token;
pub(crate) mod transport;
pub(crate) mod upload;

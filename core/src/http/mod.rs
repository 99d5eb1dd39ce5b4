//! The HTTP rules: from a request to its safety, and from a response to an outcome.

pub(crate) mod answer;
mod date;
pub(crate) mod dialect;
pub(crate) mod download;
pub(crate) mod duration;
mod error_body;
pub(crate) mod exchange;
mod grpc;
pub(crate) mod headers;
pub(crate) mod names;
pub(crate) mod plan;
mod quota;
pub mod redirect;
mod reply;
mod retry_after;
pub(crate) mod status;
pub(crate) mod text;
#[cfg(feature = "http")]
mod types;
mod vendors;

//! The HTTP rules: from a request to its safety, and from a response to an outcome.

pub(crate) mod answer;
#[cfg(feature = "json")]
mod conflict;
mod date;
pub(crate) mod duration;
mod grammar;
pub(crate) mod headers;
pub(crate) mod plan;
pub mod redirect;
mod scan;
mod signals;
#[cfg(feature = "http")]
mod types;

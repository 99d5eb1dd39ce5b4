//! The attempts of one HTTP call: its redirects, how much of each body is read, and its download.

pub(crate) mod error;
pub(crate) mod machine;
mod pieces;
pub(crate) mod reading;
pub(crate) mod step;

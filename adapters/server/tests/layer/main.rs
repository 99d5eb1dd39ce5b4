//! The layer in an axum router, in virtual time.
#![cfg(feature = "axum")]

mod bodies;
mod client;
mod failures;
mod outages;
mod replay;
mod shop;

//! The layer in an axum router, in virtual time.
#![cfg(feature = "axum")]

mod bodies;
mod client;
mod failures;
mod meaning;
mod outages;
mod pressure;
mod replay;
mod shop;

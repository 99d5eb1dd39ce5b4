//! The `mail_service` example in processes of its own, and its design in virtual time.

mod api;
mod client;
mod data;
mod kills;
mod process;
mod provider;
mod simulation;

// Compiled in, because `cargo test --test mail_service` does not build examples.
#[allow(dead_code, reason = "the example's `main`")]
#[path = "../../examples/mail_service/main.rs"]
mod service;

//! What one client's calls to one server share.
//!
//! The budget, the limiter, the breaker and hedging each keep their state in a file of their own.
//! `server` is the order in which a call meets them.

pub(crate) mod breaker;
mod budget;
mod hedging;
pub(crate) mod limiter;
mod lock;
pub(crate) mod pacing;
pub(crate) mod server;
pub(crate) mod tokens;

//! The parts that an adapter for another runtime or HTTP client is made of.
//!
//! A [`Timer`] gives a runtime's clock. With the `http` feature, a `Transport` sends one request
//! and reads its body, and `exchange` does the rest: keys, hooks, tokens, redirects, timeouts,
//! size limits and the retries themselves.

#[cfg(feature = "http")]
mod exchange;
#[cfg(feature = "http")]
mod extensions;
#[cfg(feature = "http")]
mod hop;
pub(crate) mod limit;
#[cfg(feature = "http")]
mod receive;
#[cfg(feature = "http")]
mod received;
#[cfg(feature = "http")]
mod redirect;
mod setup;
#[cfg(feature = "http")]
pub(crate) mod token;
#[cfg(feature = "http")]
mod transport;
#[cfg(feature = "http")]
mod upload;

pub use limit::{Cut, Limit, Timer};
pub use setup::Setup;
#[cfg(feature = "http")]
pub use {
    exchange::exchange,
    extensions::RequestOptions,
    received::{Exchanged, Received, Rest},
    token::Tokens,
    transport::{Incoming, Outgoing, Transport, failed_to_connect},
    upload::Upload,
};

pub use crate::blocking::Blocking;
pub use crate::fault::causes;
pub use crate::function::{Owner, retry_on};

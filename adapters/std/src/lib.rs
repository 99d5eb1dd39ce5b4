//! Retries a blocking function with redrive's rules, and holds what the std adapters share.
//!
//! ```
//! use redrive_std::{Safety, retry};
//!
//! let manifest = retry(Safety::Read, |_| std::fs::read_to_string("Cargo.toml"))?;
//! # assert!(manifest.contains("redrive-std"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! `redrive-ureq`, `redrive-tokio` and `redrive-reqwest` export everything here but [`adapter`],
//! so a program needs only the one for its client.
#![forbid(unsafe_code)]

mod attempt;
mod blocking;
mod calling;
mod cancel;
mod cause;
mod clock;
mod entropy;
mod error;
mod executor;
mod function;
mod hedge;
mod hooks;
#[cfg(feature = "http")]
mod http;
mod line;
mod nest;
mod options;
mod origins;
mod reconnect;
mod redact;
mod report;
mod retry;
mod run;
mod setup;
mod steps;
mod timer;
mod trace;

pub use blocking::{retry, retry_if};
pub use reconnect::{reconnect, reconnect_async};
#[doc(inline)]
pub use vocabulary::*;

/// The parts that an adapter for another runtime or HTTP client is made of.
///
/// A [`Timer`](adapter::Timer) gives a runtime's clock. With the `http` feature, a `Transport`
/// sends one request, and `send` does the rest: keys, hooks, tokens, redirects, timeouts, size
/// limits and the retries themselves.
pub mod adapter {
    pub use crate::blocking::Blocking;
    pub use crate::calling::retry_on;
    pub use crate::cause::causes;
    pub use crate::function::{hedged, lending, unclassified};
    #[cfg(all(feature = "http", not(target_os = "unknown")))]
    pub use crate::http::tls::tls_outcome;
    #[cfg(feature = "http")]
    pub use crate::http::{
        fault::Fault,
        head::Head,
        limit::Limit,
        reader::Reader,
        send::{Delivered, Rest, send},
        streaming::Streaming,
        token::Tokens,
        transport::Transport,
        upload::Upload,
    };
    pub use crate::setup::Setup;
    pub use crate::timer::Timer;
    #[cfg(feature = "http")]
    pub use redrive::Hop;
}

/// What every adapter exports.
#[doc(hidden)]
pub mod vocabulary {
    pub use redrive::{
        Advice, Breaker, Download, DownloadError, Effect, Failure, Holdup, Jitter, Key, KeyError,
        Outcome, Pacing, Policy, Reading, Reason, Route, Safety, Snapshot, TimeLimit, Unlisted,
    };

    pub use crate::attempt::Attempt;
    pub use crate::cancel::Cancel;
    pub use crate::cause::BoxError;
    pub use crate::entropy::generate_key;
    pub use crate::error::Error;
    pub use crate::hooks::{Draft, Reply, Retrying};
    #[cfg(feature = "http")]
    pub use crate::http::token::{Freshness, Token};
    pub use crate::options::{Deadline, Options, Save, Scope};
    pub use crate::reconnect::ReconnectOptions;
    pub use crate::report::Report;
    pub use crate::retry::Retry;
    pub use crate::steps::Steps;
}

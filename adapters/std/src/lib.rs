//! Retries a blocking function with redrive's rules, and holds what the std adapters share.
//!
//! ```
//! use redrive_std::{Safety, retry};
//!
//! let manifest = retry(Safety::Read, |_| std::fs::read_to_string("Cargo.toml"))?;
//! # assert!(manifest.contains("redrive-std"));
//! # Ok::<(), redrive_std::Error>(())
//! ```
//!
//! `redrive-ureq`, `redrive-tokio` and `redrive-reqwest` export everything here but [`adapter`],
//! so a program needs only the one for its client.
#![forbid(unsafe_code)]

pub mod adapter;
mod blocking;
mod cancel;
mod context;
mod drive;
mod ended;
mod entropy;
mod error;
mod fault;
mod function;
mod hedge;
mod held_key;
mod hooks;
mod nest;
mod options;
mod origins;
mod redact;
mod report;
mod retry;
mod trace;

pub use blocking::retry;
#[doc(inline)]
pub use vocabulary::*;

/// What every adapter exports.
#[doc(hidden)]
pub mod vocabulary {
    pub use redrive::{
        Advice, Breaker, Effect, Failure, Jitter, Key, KeyError, Outcome, Policy, Reason, Route,
        Safety, Snapshot, Unlisted,
    };

    pub use crate::adapter::Cut;
    #[cfg(feature = "http")]
    pub use crate::adapter::token::{Freshness, Token};
    pub use crate::cancel::Cancel;
    pub use crate::entropy::generate_key;
    pub use crate::error::{BoxError, Error};
    pub use crate::fault::Fault;
    pub use crate::function::Attempt;
    pub use crate::hooks::{Draft, Reply, Retrying};
    pub use crate::options::{Deadline, Options, Reading, Save};
    pub use crate::report::Report;
    pub use crate::retry::Retry;
}

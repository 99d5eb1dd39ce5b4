//! Decides whether a failed request goes out again, and when.
//!
//! This crate is the rules alone: a state machine with no clock, entropy, I/O or allocator. To
//! make requests, use `redrive-ureq`, `redrive-reqwest`, `redrive-tokio` or `redrive-embedded`.
//! To write a driver of your own, start at [`Call`].
//!
//! | to | see |
//! |---|---|
//! | choose the numbers | [`Policy`] |
//! | say what a second copy would do | [`Safety`], [`Route`], [`Key`] |
//! | turn a result into the machine's input | [`Outcome`], [`Policy::classify`] |
//! | learn what happened | [`Failure`], [`Effect`] |
//! | protect a server from many calls | [`Origin`] |
//! | survive a restart | [`Snapshot`] |
//!
//! The features, all off by default, are `std`, `http`, `json`, `serde`, `postcard`, `uuid` and
//! `defmt`. Only `std` and `http` need an allocator.
#![no_std]
#![forbid(unsafe_code)]
#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![warn(clippy::float_arithmetic)]

#[cfg(feature = "std")]
extern crate std;

mod answer;
mod atomic;
mod backoff;
mod breaker;
mod budget;
mod call;
#[cfg(feature = "json")]
mod conflict;
mod date;
mod duration;
mod effect;
mod failure;
mod grammar;
mod headers;
mod hint;
#[cfg(feature = "http")]
mod http;
mod key;
mod origin;
mod outcome;
mod pause;
mod plan;
mod policy;
mod presets;
pub mod redirect;
mod route;
mod safety;
mod scan;
#[cfg(feature = "serde")]
mod settings;
mod signals;
mod snapshot;
#[cfg(feature = "serde")]
mod stored;
mod strain;
mod time;

pub use answer::Answer;
pub use backoff::Jitter;
pub use breaker::Breaker;
pub use call::{Action, Call};
pub use effect::Effect;
pub use failure::{Failure, Reason};
pub use headers::Headers;
pub use key::{Key, KeyError};
pub use origin::Origin;
pub use outcome::{Advice, Outcome};
pub use plan::Plan;
pub use policy::Policy;
pub use route::{Route, Unlisted};
pub use safety::Safety;
#[cfg(feature = "serde")]
pub use settings::Settings;
pub use snapshot::Snapshot;
#[cfg(feature = "serde")]
pub use stored::SnapshotError;
pub use time::{Millis, Tick, UnixTime};

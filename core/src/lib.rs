//! Decides whether a failed request goes out again, and when.
//!
//! This crate is the rules alone: a state machine with no clock, entropy, I/O or allocator. To
//! make requests, use `redrive-ureq`, `redrive-reqwest`, `redrive-tokio` or `redrive-embedded`.
//! To write a driver of your own, start at [`Exchange`] for HTTP, and at [`Call`] otherwise.
//!
//! | to | see |
//! |---|---|
//! | choose the numbers | [`Policy`] |
//! | say what a second copy would do | [`Safety`], [`Route`], [`Key`] |
//! | turn a result into the machine's input | [`Outcome`], [`Policy::classify`] |
//! | learn what happened | [`Failure`], [`Effect`] |
//! | protect a server from many calls | [`Origin`] |
//! | go on with a body that broke | [`Download`] |
//! | keep a connection up for ever | [`Reconnect`] |
//! | survive a restart | [`Snapshot`] |
//! | run on a battery, through deep sleep | [`Uplink`], [`Checkpoint`] |
//!
//! The features, all off by default, are `std`, `http`, `json`, `serde`, `postcard`, `uuid` and
//! `defmt`. Only `std` and `http` need an allocator.
#![no_std]
#![forbid(unsafe_code)]
#![warn(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![warn(clippy::float_arithmetic)]

#[cfg(feature = "std")]
extern crate std;

mod call;
mod checksum;
mod countdown;
mod device;
mod http;
mod key;
mod origin;
mod policy;
mod shared;
mod time;

pub use call::backoff::Jitter;
pub use call::effect::Effect;
pub use call::failure::{Failure, Reason};
pub use call::holdup::Holdup;
pub use call::limit::TimeLimit;
pub use call::machine::{Action, Call};
pub use call::outcome::{Advice, Outcome};
pub use call::reconnect::Reconnect;
pub use call::safety::Safety;
pub use call::snapshot::{ResumeError, Snapshot};
#[cfg(feature = "serde")]
pub use call::stored::SnapshotError;
pub use call::waits::Waits;
pub use device::checkpoint::{Checkpoint, CheckpointError, Elapsed};
pub use device::identity::Identity;
pub use device::uplink::{OtherWrite, Uplink};
pub use key::{Key, KeyError};
pub use origin::breaker::Breaker;
pub use origin::limiter::Limiter;
pub use origin::pacing::Pacing;
pub use origin::server::{Origin, Scoped};
pub use policy::Policy;
pub use policy::route::{Route, Unlisted};
#[cfg(feature = "serde")]
pub use policy::settings::Settings;
pub use shared::Shared;
pub use time::{Millis, Tick, UnixTime};

pub use self::http::answer::Answer;
pub use self::http::download::{Download, DownloadError, OnChange, Rejoin};
pub use self::http::exchange::{
    error::ResponseError,
    machine::Exchange,
    reading::Reading,
    step::{Hop, Part, Step},
};
pub use self::http::headers::Headers;
pub use self::http::names::reads_header;
pub use self::http::plan::Plan;
pub use self::http::redirect::{self, Location, Redirects};

//! Runs redrive's real rules in virtual time, for deterministic tests.
//!
//! A [`Script`] plays one call. A [`Storm`] plays a fleet of clients against a server that counts
//! what it really did. [`for_seeds`] repeats either, and names the seed that fails. A
//! [`Family`] draws random storms. With the `faults` feature, the `faults` module puts your own
//! client code through faults.
//!
//! ```
//! use redrive::{Effect, Policy, Safety};
//! use redrive_sim::Script;
//!
//! let run = Script::new().lost().status(201).run(&Policy::DEFAULT, Safety::Once);
//! assert_eq!((run.attempts(), run.effect()), (1, Effect::Unknown));
//! ```

mod client;
mod error;
mod exchange;
#[cfg(feature = "faults")]
pub mod faults;
mod grade;
mod line;
mod member;
mod model;
mod report;
mod run;
mod scenario;
mod script;
mod seeds;
mod server;
mod storm;
mod weather;
mod world;

pub use client::{Client, Next};
pub use error::StormError;
pub use grade::Grade;
pub use model::ServerModel;
pub use report::{Report, Slice};
pub use run::Run;
pub use scenario::{Overload, Scenario};
pub use script::Script;
pub use seeds::for_seeds;
pub use server::{Met, QuotaHeaders, Reply, Request};
pub use storm::Storm;
pub use weather::{Family, Weather};

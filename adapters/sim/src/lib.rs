//! Runs redrive's real rules in virtual time, for deterministic tests.
//!
//! ```
//! use redrive::{Effect, Policy, Safety};
//! use redrive_sim::Script;
//!
//! let run = Script::new().lost().status(201).run(&Policy::DEFAULT, Safety::Once);
//! assert_eq!((run.attempts(), run.effect()), (1, Effect::Unknown));
//! ```

mod run;
mod script;

pub use run::Run;
pub use script::Script;

//! What the targets that drive calls share: their inputs, and the observer that checks each step.

mod input;
mod watched;

pub use input::{Met, Setup, Span};
pub use watched::Watched;

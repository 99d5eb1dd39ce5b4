//! What one client's calls to one server share: the budget and the pacer.
//!
//! `budget` and `pacer` are the two mechanisms, and `step` is the order in which a call meets them.
//! All of it is plain `&mut self` code in integers. Only `shell` and `lock` know of threads.

mod allowance;
mod attempt;
pub(crate) mod breaker;
pub(crate) mod budget;
mod declared;
mod doubt;
mod health;
mod latency;
mod lock;
mod pacer;
pub(crate) mod pacing;
mod recent;
pub(crate) mod shell;
mod slots;
mod step;
mod waiting;

//! Decides whether a failed request goes out again, and when.
#![no_std]

mod key;

pub use key::{Key, KeyError};

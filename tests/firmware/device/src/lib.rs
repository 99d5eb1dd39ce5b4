//! What a HAL would give on a real board: a clock, Ethernet, flash, deep sleep and entropy.
#![no_std]

pub mod clock;
pub mod ethernet;
pub mod flash;
pub mod sleep;

use semihosting::fs::File;
use semihosting::io::Read;

/// This chip has no hardware generator, so the debugger lends it the host's.
pub fn entropy<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    File::open(c"/dev/urandom").ok()?.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

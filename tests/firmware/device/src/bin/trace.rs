//! Prints the seeded trace.
#![no_std]
#![no_main]

use core::fmt;

use device as _;

struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        semihosting::print!("{text}");
        Ok(())
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    semihosting::process::exit(trace::write(&mut Console).is_err().into())
}

//! Prints the RAM that a call takes.
#![no_std]
#![no_main]

use device as _;
use redrive_embedded::redrive::Call;
use redrive_embedded::{Origin, Retry, Safety, Snapshot, Unshared};
use semihosting::println;

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut retry = Retry::embassy(0);
    println!("Call: {} bytes", size_of::<Call>());
    println!("Origin: {} bytes", size_of::<Origin>());
    println!("Snapshot: {} bytes", size_of::<Snapshot>());
    println!("Retry: {} bytes", size_of_val(&retry));
    println!("Retry, unshared: {} bytes", size_of_val(&Retry::embassy(0).origin(Unshared)));
    let future = retry.call(Safety::Read, async |_| Ok::<u32, u8>(0));
    println!("the future of Retry::call: {} bytes", size_of_val(&future));
    semihosting::process::exit(0)
}

//! What a HAL would give on a real board: a clock, Ethernet, flash, deep sleep and entropy.
#![no_std]

pub mod clock;
pub mod ethernet;
pub mod flash;
pub mod sleep;
pub mod thermometer;

use embassy_futures::select::select;
use embassy_net::{Config, Ipv4Address, Ipv4Cidr, Stack, StackResources, StaticConfigV4};
use semihosting::fs::File;
use semihosting::io::Read;

/// This chip has no hardware generator, so the debugger lends it the host's.
pub fn entropy<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    File::open(c"/dev/urandom").ok()?.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

/// Starts the clock and the network, and runs `program` beside them.
pub async fn with_network(program: impl AsyncFnOnce(Stack<'_>)) {
    clock::start(cortex_m::Peripherals::take().expect("a first take").SYST);
    let seed = u64::from_le_bytes(entropy().expect("entropy"));
    let config = Config::ipv4_static(StaticConfigV4 {
        address: Ipv4Cidr::new(Ipv4Address::new(10, 0, 2, 15), 24),
        gateway: None,
        dns_servers: Default::default(),
    });
    let (link, mut resources) = (ethernet::Ethernet::start(), StackResources::<2>::new());
    let (stack, mut network) = embassy_net::new(link, config, &mut resources, seed);
    select(network.run(), program(stack)).await;
}

//! The manual's first example on this board.
#![no_std]
#![no_main]

use device::thermometer::thermometer;
use device::{entropy, with_network};
use embassy_executor::Spawner;

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    with_network(async |stack| thermometer(stack, 4711, entropy, || *b"21.5").await).await;
}

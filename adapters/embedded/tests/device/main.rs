//! A battery device's jobs, with the example firmware on simulated flash, power and network.

mod board;
mod hub;
mod offline;
mod power;
mod queues;
mod sleep;
#[path = "../drivers/time.rs"]
mod time;
mod updates;

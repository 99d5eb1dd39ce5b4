//! Finds six bugs that were planted in a small SDK, and none in the SDK without them.
//!
//! `cargo run -p redrive-sim --example sdk`

mod shop;

use redrive_sim::faults::FaultTest;

use crate::shop::{Bug, buy_and_return};

fn main() {
    for bug in Bug::ALL {
        let found = FaultTest::new()
            .seeds(200)
            .check(async |server| buy_and_return(server, Some(bug)).await);
        println!("== {bug:?}\n{}\n", found.expect_err("every bug is found"));
    }
    FaultTest::new().seeds(10_000).run(async |server| buy_and_return(server, None).await);
    println!("== Without them, the SDK passes 10,000 seeds.");
}

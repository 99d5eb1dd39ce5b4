//! Recipes to copy. Each file has one, and its test.

mod deadline;
mod events;
mod mirror;
mod sessions;

use std::time::Duration;

use redrive_reqwest::{Client, Policy, Retry};

const QUICK: Policy = Policy::DEFAULT.base_delay(Duration::from_millis(1));

fn client(retry: Retry) -> Client {
    redrive_tests::crypto();
    Client::new(reqwest::Client::builder().no_proxy(), retry).unwrap()
}

//! `wire-probe ADAPTER` makes one real, buffered call through an adapter's public API.
//!
//! It reads the call as JSON on standard input, and prints what the caller learnt as JSON.

mod call;
mod embedded;
mod hosted;

use anyhow::{Context, Result, bail};
use redrive_tests::Adapter;

fn main() -> Result<()> {
    let name = std::env::args().nth(1).context("usage: wire-probe ADAPTER < call.json")?;
    let call = serde_json::from_reader(std::io::stdin().lock()).context("reading the call")?;
    let learnt = match name.as_str() {
        "ureq" => hosted::probe(Adapter::Ureq, &call)?,
        "tokio" => hosted::probe(Adapter::Tokio, &call)?,
        "tower" => hosted::probe(Adapter::Tower, &call)?,
        "reqwest" => hosted::probe(Adapter::Middleware, &call)?,
        "reqwest-plain" => hosted::probe(Adapter::Reqwest, &call)?,
        "embedded" => embedded::probe(&call)?,
        _ => bail!("unknown adapter {name:?}"),
    };
    println!("{}", serde_json::to_string(&learnt)?);
    Ok(())
}

//! A small typed client for the Frontmail API, to copy as the start of an SDK.
//!
//! `FRONTMAIL_URL=... FRONTMAIL_TOKEN=... cargo run --example frontmail -- TEMPLATE ADDRESS`
//!
//! For an `https` URL, add `--features reqwest/rustls`.

mod client;
mod guards;

use std::time::Duration;

use anyhow::{Context, Result};

use crate::client::{Frontmail, Message, Sending};
use crate::guards::Guards;

#[tokio::main]
async fn main() -> Result<()> {
    let variable = |name| std::env::var(name).with_context(|| format!("set {name}"));
    let mut arguments = std::env::args().skip(1);
    let (template, address) =
        arguments.next().zip(arguments.next()).context("usage: frontmail TEMPLATE ADDRESS")?;

    let guards = Guards::default()
        .block("to", ["abuse@example.com"])
        .one_send_per(Duration::from_secs(1))
        .refuse_if("the browser is headless", || std::env::var_os("HEADLESS").is_some());
    let mail = Frontmail::new(&variable("FRONTMAIL_URL")?, &variable("FRONTMAIL_TOKEN")?, guards)?;

    let message = Message::new(&template).param("to", &address);
    let accepted = mail.send(&message, Sending::default()).await?;
    println!("{}: {}", accepted.message_id, mail.status(&accepted.message_id).await?.status);

    // A key that names its cause makes a second run of this program a replay.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let digest = Sending { key: Some(format!("digest:{address}").parse()?), retry: false };
    let results = mail.send_batch(&[message.clone(), message], digest).await?;
    println!("{}", serde_json::to_string(&results)?);
    Ok(())
}

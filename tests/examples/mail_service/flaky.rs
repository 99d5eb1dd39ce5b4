//! A stand-in for a provider. It "delivers" a message to `DIR/mailbox/NAME/KEY.json`, so a second
//! copy with the same key changes nothing.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;

use axum::http::{HeaderMap, StatusCode};
use axum::{Router, routing::post};
use redrive::Safety;
use redrive_server::delivery::Provider;
use redrive_server::ledger::key_of;
use reqwest::Url;
use tokio::net::TcpListener;

use super::data::{private_file, private_folder};
use super::{Result, options};

pub(super) async fn start(name: &str, data: &Path) -> Result<(Provider, Url)> {
    let mailbox = data.join("mailbox").join(name);
    private_folder(&mailbox)?;
    let receive = async move |headers: HeaderMap, content: String| {
        let file = match key_of(&headers) {
            Ok(Some(key)) if key.as_bytes().iter().all(u8::is_ascii_hexdigit) => {
                mailbox.join(format!("{key}.json"))
            }
            _ => return StatusCode::BAD_REQUEST,
        };
        let write = move || private_file(&file)?.write_all(content.as_bytes());
        let deliver = async || tokio::task::spawn_blocking(write).await;
        match RandomState::new().hash_one(()) % 10 {
            0 => StatusCode::UNAUTHORIZED,
            1 => StatusCode::TOO_MANY_REQUESTS,
            2 => StatusCode::SERVICE_UNAVAILABLE,
            luck => match (deliver().await, luck) {
                (Ok(Ok(())), 4..) => StatusCode::ACCEPTED,
                // Mostly after the message went out, as when a gateway loses the answer.
                _ => StatusCode::BAD_GATEWAY,
            },
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?).parse()?;
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
    Ok((options::provider(name, Safety::Keyed), url))
}

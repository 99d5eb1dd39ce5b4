//! A mail API that accepts each message once and delivers it once, through crashes and outages.
//!
//! `cargo run --example mail_service -- --listen 127.0.0.1:0 --data DIR`
//!
//! It prints the address that it listens on. The bearer token stands for the account.
//!
//! | request | body | answer |
//! |---|---|---|
//! | `POST /v1/send` | `{"template_id", "template_params"}` | 202 `{"message_id"}`, once the message is on disk |
//! | `POST /v1/send-batch` | `{"messages": [...]}`: 1 to 100, each with an `idempotency_key` | 202 `{"messages": [...]}`, in order: each has its `idempotency_key`, and a `message_id` or a conflict's `error` |
//! | `GET /v1/messages/{id}` | | `{"message_id", "status", "effect", "attempts", "provider", "reason"}` |
//!
//! Errors are `{"error": {"code", "message"}}`. One invalid message refuses its whole batch with
//! 400. A key names the same message in `/v1/send` and in a batch. `/v1/send` also takes it as
//! `idempotency_key`, and answers 400 if that and the header differ. Each provider gets the
//! message's JSON in a POST, with the message's id as the key.
//!
//! Only their owner can read the files. Back up and restore the folder as a whole, with its `-wal`
//! files. The service refuses to start if `keys.db` lacks the key of the latest message, unless
//! that key has expired, or if `outbox.db` is missing or empty while `keys.db` holds keys. It
//! cannot notice an `outbox.db` that was replaced by an older copy.

use std::error::Error;
use std::process::ExitCode;

use tokio::net::TcpListener;

mod api;
mod courier;
mod data;
mod flaky;
mod intake;
mod options;
mod outbox;

use courier::Courier;
use data::Data;
use intake::Intake;
use options::Options;

type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.iter().any(|argument| argument == "--help" || argument == "-h") {
        println!("{}", options::USAGE);
    } else if let Err(error) = serve(arguments).await {
        eprintln!("mail_service: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

pub(crate) async fn serve(arguments: Vec<String>) -> Result<()> {
    let Options { listen, data, mut providers } = Options::parse(arguments)?;
    let opened = Data::open(&data).await.map_err(|error| format!("{}: {error}", data.display()));
    let Data { ledger, outbox, lock: _lock } = opened?;
    if providers.is_empty() {
        for name in ["primary", "backup"] {
            providers.push(flaky::start(name, &data).await?);
        }
    }
    let listener = TcpListener::bind(&listen).await;
    let listener = listener.map_err(|error| format!("cannot listen on {listen}: {error}"))?;

    let courier = Courier::new(outbox.clone(), providers)?;
    courier.resume().await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, api::router(Intake::new(ledger, outbox, courier))).await?)
}

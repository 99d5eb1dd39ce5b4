//! A mail API that accepts each message once and delivers it once, through crashes and outages.
//!
//! `cargo run --example mail_service -- --listen 127.0.0.1:0 --data DIR`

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

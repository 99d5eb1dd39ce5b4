//! A mail API that accepts each message once and delivers it once, through crashes and outages.
//!
//! `cargo run --example mail_service -- --listen 127.0.0.1:0 --data DIR`

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use redrive_server::Ledger;
use redrive_server::ledger::Rules;
use redrive_server::store::SqliteStore;
use tokio::net::TcpListener;

mod api;
mod courier;
mod flaky;
mod intake;
mod options;
mod outbox;

use courier::Courier;
use intake::Intake;
use options::Options;
use outbox::Outbox;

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
    let outbox = Outbox::open(&data).map_err(|error| format!("{}: {error}", data.display()))?;
    // Accepting takes milliseconds and the outbox fences a late run, so the lease can be short,
    // and a client's retry gets through soon after a crash.
    let ledger = Ledger::new(SqliteStore::open(data.join("keys.db"))?)
        .rules(Rules { lease: Duration::from_secs(2), ..Rules::DEFAULT });
    if providers.is_empty() {
        for name in ["primary", "backup"] {
            providers.push(flaky::start(name, &data).await?);
        }
    }
    let listener = TcpListener::bind(&listen).await;
    let listener = listener.map_err(|error| format!("cannot listen on {listen}: {error}"))?;
    println!("listening on http://{}", listener.local_addr()?);

    let courier = Courier::new(outbox.clone(), providers)?;
    courier.resume().await?;
    Ok(axum::serve(listener, api::router(Intake::new(ledger, outbox, courier))).await?)
}

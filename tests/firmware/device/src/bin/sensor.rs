//! The sensor on this board. Each wake takes a reading, reports, updates and goes back to sleep.
//!
//! A real one would run for ever. This one exits when it has nothing left to send or fetch.
#![no_std]
#![no_main]

use core::time::Duration;

use device::flash::Flash;
use device::sleep::{deep_sleep, retained};
use device::{entropy, with_network};
use embassy_executor::Spawner;
use embassy_net::Stack;
use embassy_net::dns::DnsSocket;
use embassy_net::tcp::client::{TcpClient, TcpClientState};
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::{Checkpoint, Elapsed, Key, Retry};
use semihosting::println;
use sensor::{Readings, Update, report};

const PERIOD: Duration = Duration::from_secs(300);
const SERIAL_NUMBER: u32 = 4711;

async fn wake(stack: Stack<'_>) -> ! {
    let mut retry = Retry::embassy(SERIAL_NUMBER);
    if let Ok(checkpoint) = Checkpoint::from_bytes(&retained()) {
        retry.restore(&checkpoint, Elapsed::Slept(PERIOD));
    }
    let sockets = TcpClientState::<1, 512, 512>::new();
    let (tcp, dns) = (TcpClient::new(stack, &sockets), DnsSocket::new(stack));
    let mut client = HttpClient::new(&tcp, &dns);

    // The board has nothing to measure, so a reading is random text.
    let noise = Key::from_entropy(entropy().expect("entropy"));
    let reading = &noise.as_str()[..8];
    let mut readings = Readings::open(Flash::open(c"readings", 32).await);
    match readings.push(entropy().expect("entropy"), reading.as_bytes()).await {
        Ok(()) => println!("queued {reading}"),
        Err(error) => println!("could not queue {reading}: {error:?}"),
    }

    match report(&mut retry, &mut client, "http://10.0.2.100/readings", &mut readings).await {
        Ok(None) => {
            let (image, notes) = (Flash::open(c"image", 64).await, Flash::open(c"notes", 2).await);
            let (mut update, url) = (Update::open(image, notes), "http://10.0.2.100/update");
            match update.fetch(&mut retry, &mut client, url, &mut [0; 1024]).await {
                Ok(()) => semihosting::process::exit(0),
                Err(stopped) => println!("the update has to wait: {stopped:?}"),
            }
        }
        Ok(Some(wait)) => println!("sleeping; the server is left alone for {} s", wait.as_secs()),
        Err(error) => println!("could not read the queue: {error:?}"),
    }
    deep_sleep(retry.checkpoint().to_bytes())
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    with_network(async |stack| wake(stack).await).await;
}

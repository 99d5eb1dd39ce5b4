//! The first example of `docs/firmware.md`, which shows the rest of this file.

use embassy_net::Stack;
use embassy_net::dns::DnsSocket;
use embassy_net::tcp::client::{TcpClient, TcpClientState};
use embassy_time::Timer;
use redrive_embedded::http::Request;
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::{Retry, Safety};
use semihosting::println;

/// Reports a reading every five minutes. The arguments come from your board's HAL.
pub async fn thermometer(
    stack: Stack<'_>,
    serial_number: u32,
    hardware_entropy: fn() -> Option<[u8; 16]>,
    measure: fn() -> [u8; 4],
) -> ! {
    let sockets = TcpClientState::<1, 512, 512>::new();
    let (tcp, dns) = (TcpClient::new(stack, &sockets), DnsSocket::new(stack));
    let mut client = HttpClient::new(&tcp, &dns);
    let mut retry = Retry::embassy(serial_number).keys(hardware_entropy);
    loop {
        let reading = measure();
        let request = Request::post("http://10.0.2.100/readings", &reading).options(Safety::Keyed);
        if let Err(error) = retry.send(&mut client, request, &mut [0; 1024]).await {
            println!("{error}"); // It says why, and whether the reading may have arrived.
        }
        Timer::after_secs(300).await;
    }
}

//! Posts one sensor reading, so that it is stored once whatever the network does.
#![no_std]
#![no_main]

use core::time::Duration;

use device::ethernet::Ethernet;
use device::{clock, entropy};
use embassy_executor::Spawner;
use embassy_futures::select::{Either, select};
use embassy_net::dns::DnsSocket;
use embassy_net::tcp::client::{TcpClient, TcpClientState};
use embassy_net::{Config, Ipv4Address, Ipv4Cidr, Stack, StackResources, StaticConfigV4};
use redrive_embedded::http::Request;
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::{Options, Policy, Retry, Retrying, Safety};
use semihosting::println;

const POLICY: Policy = Policy::DEFAULT.attempt_timeout(Duration::from_secs(3));
const URL: &str = "http://10.0.2.100/readings";

async fn post_reading(stack: Stack<'_>, seed: u32) -> bool {
    let sockets = TcpClientState::<1, 512, 512>::new();
    let (tcp, dns) = (TcpClient::new(stack, &sockets), DnsSocket::new(stack));
    let mut client = HttpClient::new(&tcp, &dns);
    let mut retry = Retry::embassy(seed).policy(POLICY).keys(entropy);

    let mut log = |retrying: &Retrying<'_, _>| println!("{retrying}");
    let request = Request::post(URL, br#"{"celsius":21.5}"#)
        .headers(&[("content-type", "application/json")])
        .options(Options::new(Safety::Keyed).on_retry(&mut log));
    let mut buffer = [0; 512];
    let call = retry.send(&mut client, request, &mut buffer);
    println!("the request's future takes {} bytes", size_of_val(&call));
    call.await
        .inspect(|stored| println!("{} after {} attempts", stored.status(), stored.attempts()))
        .inspect_err(|error| println!("{error}"))
        .is_ok()
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    clock::start(cortex_m::Peripherals::take().expect("a first take").SYST);
    let seed = u64::from_le_bytes(entropy().expect("entropy"));
    let config = Config::ipv4_static(StaticConfigV4 {
        address: Ipv4Cidr::new(Ipv4Address::new(10, 0, 2, 15), 24),
        gateway: None,
        dns_servers: Default::default(),
    });
    let mut resources = StackResources::<2>::new();
    let (stack, mut network) = embassy_net::new(Ethernet::start(), config, &mut resources, seed);
    let Either::Second(stored) = select(network.run(), post_reading(stack, seed as u32)).await;
    semihosting::process::exit(i32::from(!stored));
}

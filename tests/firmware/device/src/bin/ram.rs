//! Prints the RAM that a call takes, and fails if HTTP adds more than it may.
#![no_std]
#![no_main]

use device::ethernet::Ethernet;
use embassy_net::dns::DnsSocket;
use embassy_net::tcp::client::{TcpClient, TcpClientState};
use embassy_net::{Config, StackResources};
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::http::reqwless::request::{Method, RequestBuilder};
use redrive_embedded::http::{Piece, Request};
use redrive_embedded::redrive::Call;
use redrive_embedded::{Retry, Safety};
use semihosting::println;

const MOST_ADDED_BY_HTTP: usize = 568;
const URL: &str = "http://10.0.2.100/";

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut resources = StackResources::<2>::new();
    let (stack, _) = embassy_net::new(Ethernet::start(), Config::default(), &mut resources, 0);
    let sockets = TcpClientState::<1, 512, 512>::new();
    let (tcp, dns) = (TcpClient::new(stack, &sockets), DnsSocket::new(stack));
    let (client, buffer) = (&mut HttpClient::new(&tcp, &dns), &mut [0; 0]);
    let mut retry = Retry::embassy(0);

    let call = size_of_val(&retry.call(Safety::Read, async |_| Ok::<u32, u8>(0)));
    let send = size_of_val(&retry.send(client, Request::post(URL, b""), buffer));
    let store = async |_: &Piece<'_>| Ok::<_, ()>(());
    let download = size_of_val(&retry.download(client, Request::get(URL), None, buffer, store));
    let bare = size_of_val(&async {
        let mut request = client.request(Method::POST, URL).await?.body(&b""[..]);
        request.send(buffer).await?.body().read_to_end().await.map(drop)
    });
    println!("Call: {} bytes", size_of::<Call>());
    println!("Retry: {} bytes", size_of_val(&retry));
    println!("the future of Retry::call: {call} bytes");
    println!("the future of Retry::send: {send} bytes");
    println!("the future of Retry::download: {download} bytes");
    println!("the future of one request with reqwless alone: {bare} bytes");
    semihosting::process::exit((size_of_val(&retry) + send > bare + MOST_ADDED_BY_HTTP).into())
}

//! An address that can be moved, like a DNS name: connections that are open stay where they are.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub(crate) struct Relay {
    pub(crate) port: u16,
    target: watch::Sender<u16>,
}

impl Relay {
    pub(crate) async fn to(port: u16) -> Self {
        let (listener, target) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::Sender::new(port));
        let relay = Self { port: listener.local_addr().unwrap().port(), target: target.clone() };
        tokio::spawn(async move {
            loop {
                let (mut near, _) = listener.accept().await.unwrap();
                let address = ("127.0.0.1", *target.borrow());
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut near,
                        &mut TcpStream::connect(address).await?,
                    )
                    .await
                });
            }
        });
        relay
    }

    pub(crate) fn point_to(&self, port: u16) {
        self.target.send_replace(port);
    }
}

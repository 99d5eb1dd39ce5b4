//! The examples of `docs/firmware.md`.

mod update;
mod wake;

use std::time::Duration;

use futures_lite::future::block_on;
use redrive_embedded::http::Piece;
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::{Checkpoint, Retry};

use crate::network::Peer::Closes;
use crate::network::{Network, OK};

#[test]
fn each_example_is_a_file_that_is_run() {
    let files = [
        // In QEMU, by `tests/firmware/run`.
        include_str!("../../../../tests/firmware/device/src/thermometer.rs"),
        include_str!("manual/wake.rs"),
        // By the tests in `../device`, and in QEMU.
        include_str!("../../../../tests/firmware/sensor/src/report.rs"),
        include_str!("manual/update.rs"),
    ];
    let run = files.map(|file| file.split_once("\n\n").unwrap().1.replace("pub(crate) ", ""));
    let blocks = include_str!("../../../../docs/firmware.md").split("```rust\n").skip(1);
    assert_eq!(Vec::from_iter(blocks.map(|block| block.split_once("```").unwrap().0)), run);
}

#[test]
fn an_alarm_that_was_put_off_goes_after_the_sleep_under_its_first_key() {
    let network = Network::new(&[Closes("HTTP/1.1 503 \r\nretry-after: 3600\r\n\r\n"), OK]);
    let (mut client, mut retained) = (HttpClient::new(&network, &network), [0; Checkpoint::LEN]);
    let mut wake =
        |slept, entropy| block_on(wake::wake(&mut client, &mut retained, slept, 1, entropy));
    let sleep = wake(Duration::ZERO, (|| Some([1; 16])) as fn() -> _).unwrap();
    assert!(sleep >= Duration::from_secs(3600));
    assert_eq!(wake(sleep, || Some([2; 16])), None);
    let sent = network.sent.take();
    assert_eq!(sent[0], sent[1]);
}

/// It holds the start of version 1.
struct Flash(Vec<u8>);

impl update::Slot for Flash {
    fn progress(&self) -> (u64, &[u8]) {
        (self.0.len() as u64, b"\"1\"")
    }

    async fn write(&mut self, piece: &Piece<'_>) -> Result<(), ()> {
        self.0.truncate(piece.offset as usize);
        self.0.extend(piece.bytes);
        Ok(())
    }
}

#[test]
fn an_update_goes_on_from_what_its_slot_holds() {
    let network = Network::new(&[Closes(
        "HTTP/1.1 206 \r\netag: \"1\"\r\ncontent-range: bytes 3-7/8\r\n\r\nmware",
    )]);
    let (mut client, mut slot) = (HttpClient::new(&network, &network), Flash(b"firm".into()));
    let length = block_on(update::update(&mut Retry::embassy(1), &mut client, &mut slot));
    assert_eq!((length, &slot.0[..]), (Some(8), &b"firmware"[..]));
}

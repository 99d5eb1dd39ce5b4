//! `docs/firmware.md` shows the rest of this file.

use embedded_hal_async::delay::DelayNs;
use redrive_embedded::Retry;
use redrive_embedded::http::{Connect, Download, Piece, Request};

pub(crate) trait Slot {
    /// How many bytes have been written, and the validator that came with them.
    fn progress(&self) -> (u64, &[u8]);
    async fn write(&mut self, piece: &Piece<'_>) -> Result<(), ()>;
}

/// Gives the image's length once it is whole.
pub(crate) async fn update(
    retry: &mut Retry<impl DelayNs>,
    client: &mut impl Connect,
    slot: &mut impl Slot,
) -> Option<u64> {
    let (written, validator) = slot.progress();
    let stored = Download::stored(written, validator).ok();
    let request = Request::get("http://hub.local/firmware.bin");
    let store = async |piece: &Piece<'_>| slot.write(piece).await;
    retry.download(client, request, stored, &mut [0; 1024], store).await.ok()?
}

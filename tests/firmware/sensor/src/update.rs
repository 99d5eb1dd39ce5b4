//! The update: an image in one part of flash, and a note of its progress in another.

use embedded_hal_async::delay::DelayNs;
use embedded_storage_async::nor_flash::NorFlash;
use redrive_embedded::http::{Connect, Download, Piece, Request, Stopped};
use redrive_embedded::{Retry, Tick};
use sequential_storage::cache::{Cache, Uncached};
use sequential_storage::map::{MapConfig, MapStorage};

use crate::StorageError;

/// How many bytes are stored, whether that is all, and their validator.
const NOTE: usize = 5 + Download::MAX_VALIDATOR;

/// The newest image that has been fetched, or as much of it as has.
pub struct Update<F: NorFlash> {
    image: F,
    notes: MapStorage<u8, F, Cache<Uncached, Uncached, Uncached, u8>>,
    scratch: [u8; NOTE + 32],
}

impl<F: NorFlash> Update<F> {
    /// `notes` needs two pages.
    pub fn open(image: F, notes: F) -> Self {
        let config = MapConfig::new(0..notes.capacity() as u32);
        let notes = MapStorage::new(notes, config, Cache::new_uncached());
        Self { image, notes, scratch: [0; NOTE + 32] }
    }

    /// The image's length, if it is whole. A bootloader would now check its signature.
    pub async fn ready(&mut self) -> Result<Option<u32>, StorageError<F>> {
        let (stored, is_whole, _) = self.note().await?;
        Ok(is_whole.then_some(stored))
    }

    /// Fetches what is missing of the image, or all of it if the server has another.
    pub async fn fetch<'buffer>(
        &mut self,
        retry: &mut Retry<impl DelayNs, impl Fn() -> Tick>,
        client: &mut impl Connect,
        url: &str,
        buffer: &'buffer mut [u8],
    ) -> Result<(), Stopped<'buffer, StorageError<F>>> {
        let (.., stored) = self.note().await.map_err(Stopped::Storage)?;
        let store = async |piece: &Piece<'_>| self.store(piece).await;
        if let Some(length) =
            retry.download(client, Request::get(url), stored, buffer, store).await?
        {
            let (.., stored) = self.note().await.map_err(Stopped::Storage)?;
            let validator = stored.as_ref().map(Download::validator);
            self.write_note(length as u32, true, validator).await.map_err(Stopped::Storage)?;
        }
        Ok(())
    }

    /// The note names only whole pages, so a page that power failed in is erased and written again.
    async fn store(&mut self, piece: &Piece<'_>) -> Result<(), StorageError<F>> {
        let (start, page) = (piece.offset as u32, F::ERASE_SIZE as u32);
        let end = start + piece.bytes.len() as u32;
        if start == 0 {
            self.write_note(0, false, piece.validator).await?;
        }
        let failed = |value| sequential_storage::Error::Storage { value };
        let new_pages = start.next_multiple_of(page)..end.next_multiple_of(page);
        self.image.erase(new_pages.start, new_pages.end).await.map_err(failed)?;

        let (words, odd) = piece.bytes.split_at(piece.bytes.len() / Piece::ALIGN * Piece::ALIGN);
        self.image.write(start, words).await.map_err(failed)?;
        if !odd.is_empty() {
            let mut last = [0xff; Piece::ALIGN];
            last[..odd.len()].copy_from_slice(odd);
            self.image.write(start + words.len() as u32, &last).await.map_err(failed)?;
        }
        if end / page > start / page {
            self.write_note(end / page * page, false, piece.validator).await?;
        }
        Ok(())
    }

    async fn note(&mut self) -> Result<(u32, bool, Option<Download>), StorageError<F>> {
        let Some(&[a, b, c, d, is_whole, ref validator @ ..]) =
            self.notes.fetch_item::<&[u8]>(&mut self.scratch, &0).await?
        else {
            return Ok((0, false, None));
        };
        let stored = u32::from_le_bytes([a, b, c, d]);
        Ok((stored, is_whole == 1, Download::stored(stored.into(), validator).ok()))
    }

    async fn write_note(
        &mut self,
        stored: u32,
        is_whole: bool,
        validator: Option<&[u8]>,
    ) -> Result<(), StorageError<F>> {
        let (mut note, validator) = ([0; NOTE], validator.unwrap_or_default());
        let note = &mut note[..5 + validator.len()];
        note[..4].copy_from_slice(&stored.to_le_bytes());
        note[4] = is_whole.into();
        note[5..].copy_from_slice(validator);
        self.notes.store_item(&mut self.scratch, &0, &&*note).await
    }
}

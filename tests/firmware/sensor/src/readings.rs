//! The queue of readings, each stored in one record with its key.

use embedded_storage_async::nor_flash::MultiwriteNorFlash;
use redrive_embedded::Key;
use redrive_embedded::http::{Queue, Queued};
use sequential_storage::cache::{Cache, Uncached};
use sequential_storage::queue::{QueueConfig, QueueStorage};

use crate::StorageError;

/// The length of a generated key.
const KEY: usize = 36;
const RECORD: usize = 128;

/// The readings that the server has not accepted yet.
pub struct Readings<F: MultiwriteNorFlash> {
    storage: QueueStorage<F, Cache<Uncached, Uncached, Uncached>>,
    record: [u8; RECORD],
}

impl<F: MultiwriteNorFlash> Readings<F> {
    /// The queue that fills `flash`.
    pub fn open(flash: F) -> Self {
        let config = QueueConfig::new(0..flash.capacity() as u32);
        let storage = QueueStorage::new(flash, config, Cache::new_uncached());
        Self { storage, record: [0; RECORD] }
    }

    /// Adds a reading, under a key that is made of hardware `entropy`.
    pub async fn push(&mut self, entropy: [u8; 16], body: &[u8]) -> Result<(), StorageError<F>> {
        let record = self.record.get_mut(..KEY + body.len());
        let record = record.ok_or(sequential_storage::Error::ItemTooBig)?;
        record[..KEY].copy_from_slice(Key::from_entropy(entropy).as_bytes());
        record[KEY..].copy_from_slice(body);
        self.storage.push(record, false).await
    }
}

impl<F: MultiwriteNorFlash> Queue for Readings<F> {
    type Error = StorageError<F>;

    async fn peek(&mut self) -> Result<Option<Queued<'_>>, Self::Error> {
        let record = self.storage.peek(&mut self.record).await?;
        Ok(record.map(|record| Queued { key: &record[..KEY], body: &record[KEY..] }))
    }

    async fn pop(&mut self) -> Result<(), Self::Error> {
        self.storage.pop(&mut self.record).await.map(drop)
    }
}

//! A sensor on a battery: it queues its readings in flash, reports them when it can, and fetches
//! its updates. Power may fail at any moment.
#![no_std]

mod readings;
mod update;

pub use readings::Readings;
use redrive_embedded::Policy;
pub use update::Update;

/// After a power cut nothing tells how old a key is, so the server must keep each one for good, as
/// a unique column beside its reading.
pub const POLICY: Policy = Policy::DEVICE.key_lifetime(Policy::MAX_TIME);

/// A failure of the flash `F`, or of what is stored in it.
pub type StorageError<F> =
    sequential_storage::Error<<F as embedded_storage_async::nor_flash::ErrorType>::Error>;

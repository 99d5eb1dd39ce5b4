//! A sensor on a battery: it queues its readings in flash, reports them when it can, and fetches
//! its updates. Power may fail at any moment.
#![no_std]

mod readings;
mod report;
mod update;

pub use readings::Readings;
pub use report::report;
pub use update::Update;

/// A failure of the flash `F`, or of what is stored in it.
pub type StorageError<F> =
    sequential_storage::Error<<F as embedded_storage_async::nor_flash::ErrorType>::Error>;

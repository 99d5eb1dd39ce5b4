//! The three stores, for real.
#![cfg(feature = "sqlite")]

mod fixture;
mod process;
#[cfg(feature = "redis")]
mod redis;
mod sqlite;

#[tokio::test]
async fn the_memory_store_conforms() {
    redrive_server::store::conformance(&redrive_server::store::MemoryStore::new()).await;
}

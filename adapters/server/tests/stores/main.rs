//! The stores, for real.
#![cfg(feature = "sqlite")]

mod any;
mod fixture;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_server;
#[cfg(feature = "postgres")]
mod postgres_setups;
mod process;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod relay;
mod sdk;
mod sqlite;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod tls;
#[cfg(feature = "postgres")]
mod transactions;

use redrive_server::store::{MemoryStore, Reply, Store, Swap, Swapped, conformance};

#[tokio::test]
async fn the_memory_store_conforms() {
    conformance(&MemoryStore::new()).await;
    any::usage_is_told(MemoryStore::new()).await;
    any::keys_in_doubt_are_listed(MemoryStore::new()).await;
}

/// Replaces a record by a read and then a write, with no lock between them.
struct Racy(MemoryStore);

impl Store for Racy {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        Box::pin(async move {
            let read = async || match self.0.swap(Swap::read(swap.slot, swap.now)).await {
                Ok(Swapped::Found(found)) => found,
                _ => None,
            };
            if swap.expected.is_none() || swap.new.is_none() || read().await != swap.expected {
                return self.0.swap(swap).await;
            }
            tokio::task::yield_now().await;
            let expected = read().await;
            self.0.swap(Swap { expected, ..swap }).await
        })
    }

    fn held(&self) -> Reply<'_, u64> {
        self.0.held()
    }
}

#[tokio::test]
#[should_panic = "of many racers that replace a slot, one wins"]
async fn a_store_whose_replace_is_not_atomic_does_not_conform() {
    conformance(&Racy(MemoryStore::new())).await;
}

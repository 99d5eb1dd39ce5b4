//! Where the ticket of each run comes from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest, Sha256};

use crate::ledger::Ticket;

#[derive(Clone)]
pub(super) enum Tickets {
    Random,
    Seeded { seed: u64, issued: Arc<AtomicU64> },
}

impl Tickets {
    pub(super) fn issue(&self) -> Result<Ticket, getrandom::Error> {
        let mut ticket = Ticket([0; 16]);
        match self {
            Self::Random => getrandom::fill(&mut ticket.0)?,
            Self::Seeded { seed, issued } => {
                let number = issued.fetch_add(1, Ordering::Relaxed);
                // Hashed, because a ticket also seeds the jitter of its run's writes to the store.
                let hash =
                    Sha256::digest([seed.to_be_bytes(), number.to_be_bytes()].as_flattened());
                ticket.0.copy_from_slice(&hash[..16]);
            }
        }
        Ok(ticket)
    }
}

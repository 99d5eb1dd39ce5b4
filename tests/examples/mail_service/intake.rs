//! Turns a message into a row of the outbox, once for each key.
//!
//! The ledger and the outbox are two files, and a crash can come between them. What joins them is
//! that a message's id is the ticket of its reservation: for a key in doubt, the outbox can say
//! whether the message was stored.

use std::time::SystemTime;

use axum::http::StatusCode;
use redrive::Key;
use redrive_server::delivery::Delivery;
use redrive_server::ledger::{Fingerprint, Refusal, Slot, Stored, Ticket, Verdict};
use redrive_server::{Ledger, Run};

use super::courier::Courier;
use super::outbox::Outbox;

#[derive(Clone)]
pub(super) struct Intake {
    pub(super) ledger: Ledger,
    pub(super) outbox: Outbox,
    courier: Courier,
}

/// A message that has been checked.
pub(super) struct Message {
    pub(super) key: Key,
    pub(super) fingerprint: Fingerprint,
    /// The JSON that goes to a provider.
    pub(super) content: String,
}

impl Intake {
    pub(super) fn new(ledger: Ledger, outbox: Outbox, courier: Courier) -> Self {
        // A whole request's ticket is never found, so the request runs again. That is safe,
        // because each message in it has a slot of its own.
        let books = outbox.clone();
        let ledger = ledger.resolver(move |ticket| {
            let books = books.clone();
            async move {
                let found = books.find_or_void(ticket.to_string()).await.ok()?;
                Some(if found { accepted(ticket) } else { Verdict::NotApplied })
            }
        });
        Self { ledger, outbox, courier }
    }

    /// The message's id, once it is on disk.
    pub(super) async fn accept(&self, account: &str, message: Message) -> Result<String, Refusal> {
        let (slot, fingerprint) = (Slot::item(account, &message.key), message.fingerprint);
        let (intake, owner) = (self.clone(), account.to_owned());
        let store = async move |ticket| match intake.store(ticket, owner, message).await {
            Ok(true) => (accepted(ticket), Ok(ticket.to_string())),
            Ok(false) => (Verdict::NotApplied, Err(Refusal::Running)),
            Err(error) => {
                eprintln!("message {ticket} may not be stored: {error}");
                (Verdict::Unknown(None), Err(Refusal::Unknown(ticket, None)))
            }
        };
        match self.ledger.run(slot, fingerprint, store).await? {
            Run::First(id) => id,
            Run::Replayed(id) => Ok(String::from_utf8_lossy(&id.body).into_owned()),
        }
    }

    async fn store(
        &self,
        ticket: Ticket,
        account: String,
        message: Message,
    ) -> super::Result<bool> {
        let Message { key, content, .. } = message;
        let [a, b, c, d, ..] = ticket.0;
        let seed = u32::from_le_bytes([a, b, c, d]);
        let delivery = Delivery::new(Key::derive(ticket)?, SystemTime::now().into(), seed);
        let stored = self.outbox.insert(account, &key, content.clone(), &delivery).await?;
        if stored {
            self.courier.start(delivery, content);
        }
        Ok(stored)
    }
}

fn accepted(ticket: Ticket) -> Verdict {
    Verdict::Answered(Stored::new(StatusCode::ACCEPTED, ticket.to_string()))
}

//! The manual's first example against a server that loses its first answer.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;

use anyhow::{Result, bail, ensure};

use crate::qemu::{self, Event};
use crate::server::FaultServer;
use crate::step::Step;

pub fn repeats_a_reading_under_its_key(image: &Path) -> Result<()> {
    let (events, folder) = (mpsc::channel(), tempfile::tempdir()?);
    let (power, was_lost) = (events.0.clone(), AtomicBool::new(false));
    let server = FaultServer::with(move |_| {
        if !was_lost.swap(true, SeqCst) {
            return Step::lose();
        }
        // It would run for ever.
        let _ = power.send(Event::PowerCut);
        Step::status(201)
    });
    let (log, _) = qemu::boot(image, folder.path(), Some(server.address().port()), &events)?;
    let seen = server.seen();
    let [first, second] = &seen[..] else { bail!("{} requests, after:\n{log}", seen.len()) };
    ensure!(first.key().is_some() && first.key() == second.key(), "the keys differ");
    ensure!(second.body[..] == *b"21.5", "the reading differs");
    println!("ok: the manual's thermometer sent its reading again, under the same key");
    Ok(())
}

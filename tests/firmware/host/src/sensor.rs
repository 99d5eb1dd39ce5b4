//! The example firmware against the fault server, through deep sleeps and power cuts.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};

use crate::qemu::{self, Event};
use crate::server::{FaultServer, Seen};
use crate::step::Step;

const IMAGE_BYTES: usize = 40_001;
/// Each response with a part of the update breaks after this much.
const CUT_BYTES: usize = 9000;

fn update() -> Vec<u8> {
    (0..IMAGE_BYTES).map(|at| (at * at / 7) as u8).collect()
}

/// `None` cuts the power, when the reading has been stored and before the device is told.
fn answer_reading(earlier: usize) -> Option<Step> {
    Some(match earlier {
        // With no wall clock, only the `Date` can tell the device that this is an hour.
        0 => Step::status(429)
            .header("date", "Fri, 15 Jan 2027 08:00:00 GMT")
            .header("retry-after", "Fri, 15 Jan 2027 09:00:00 GMT"),
        3 | 9 => return None,
        6 => Step::lose(),
        _ => Step::status(201),
    })
}

fn range_start(seen: &Seen) -> Option<usize> {
    seen.header("range")?.strip_prefix("bytes=")?.split_once('-')?.0.parse().ok()
}

fn answer_update(earlier: usize, seen: &Seen) -> Option<Step> {
    let start = range_start(seen).unwrap_or(0);
    let end = IMAGE_BYTES.min(start + CUT_BYTES);
    let step = Step::status(if start == 0 { 200 } else { 206 })
        .header("etag", "\"v2\"")
        .header("content-range", format!("bytes {start}-{}/{IMAGE_BYTES}", IMAGE_BYTES - 1))
        .body(&update()[start..end])
        .chunked();
    (earlier != 2).then(|| if end < IMAGE_BYTES { step.truncated() } else { step })
}

pub fn survives_sleep_and_power_cuts(image: &Path) -> Result<()> {
    let (events, folder) = (mpsc::channel(), tempfile::tempdir()?);
    let (power, counts) = (events.0.clone(), [0, 0].map(AtomicUsize::new));
    let server = FaultServer::with(move |seen| {
        let step = match seen.path.as_str() {
            "/readings" => answer_reading(counts[0].fetch_add(1, SeqCst)),
            _ => answer_update(counts[1].fetch_add(1, SeqCst), seen),
        };
        step.unwrap_or_else(|| {
            let _ = power.send(Event::PowerCut);
            Step::hang()
        })
    });
    let (mut log, mut cuts) = (String::new(), 0);
    loop {
        let (more, has_ended) =
            qemu::boot(image, folder.path(), Some(server.address().port()), &events)?;
        log += &more;
        if has_ended {
            break;
        }
        log += "-- the power fails\n";
        cuts += 1;
    }
    print!("{log}");
    ensure!(cuts == 3, "the power failed {cuts} times, not 3");

    let (readings, fetches): (Vec<_>, Vec<_>) =
        server.seen().into_iter().partition(|seen| seen.path == "/readings");
    // The device says that it sleeps only if it has readings left.
    let sleeps = log.lines().take_while(|line| !line.starts_with("--"));
    let sleeps = sleeps.filter(|line| line.starts_with("sleeping")).count();
    ensure!((12..=14).contains(&sleeps), "the hinted hour took {sleeps} sleeps of five minutes");
    println!("ok: nothing was sent for {sleeps} resets, which stand for the hinted hour");

    let taken = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("queued ")));
    let mut keys = BTreeSet::new();
    let stored = readings[1..].iter().filter(|seen| keys.insert(seen.key()));
    let stored = Vec::from_iter(stored.map(|seen| String::from_utf8_lossy(&seen.body)));
    ensure!(stored == taken, "the device took {taken:?}, and the server stored {stored:?}");
    let connections = BTreeSet::from_iter(readings.iter().map(|seen| seen.port)).len();
    ensure!(connections <= 6, "the readings took {connections} connections");
    println!("ok: {} readings arrived once, over {connections} connections", taken.len());

    let fetched = std::fs::read(folder.path().join("image")).context("reading the image")?;
    ensure!(fetched.starts_with(&update()), "the update differs");
    let starts = Vec::from_iter(fetches.iter().filter_map(range_start));
    ensure!(starts.len() + 1 == fetches.len(), "the update began again: {starts:?}");
    println!("ok: the update went on from bytes {starts:?}, and is whole");
    Ok(())
}

//! `host IMAGES` boots each firmware image in that folder in QEMU, and checks what it does.

mod qemu;
// The fault server of the end-to-end tests, without the clients that their crate would bring.
#[allow(dead_code)]
#[path = "../../../src/server.rs"]
mod server;
#[allow(dead_code)]
#[path = "../../../src/step.rs"]
mod step;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use server::FaultServer;
use step::Step;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let images = match &args[..] {
        [relay, port] if relay == "relay" => return qemu::relay(port.parse()?),
        [images] => Path::new(images).canonicalize()?,
        _ => bail!("usage: host IMAGES"),
    };
    let sensor = images.join("sensor");
    let key = the_reading_is_applied_once_through_every_fault(&sensor)?;
    a_reboot_brings_a_new_key(&sensor, &key)?;
    the_trace_is_the_hosts(&images.join("trace"))?;
    print!("{}", qemu::boot(&images.join("ram"), None)?);
    Ok(())
}

/// Gives the key.
fn the_reading_is_applied_once_through_every_fault(sensor: &Path) -> Result<String> {
    let server = FaultServer::start([
        // With no wall clock, only the `Date` can tell the device that this is two seconds.
        Step::status(503)
            .header("date", "Fri, 15 Jan 2027 08:00:00 GMT")
            .header("retry-after", "Fri, 15 Jan 2027 08:00:02 GMT"),
        Step::lose(),
        Step::hang(),
        Step::reset(),
        Step::status(201),
    ]);
    let log = qemu::boot(sensor, Some(server.address().port()))?;
    print!("{log}");
    let seen = server.seen();
    ensure!(seen.len() == 5, "the server saw {} requests, not 5", seen.len());
    ensure!(seen.iter().all(|request| request.body == br#"{"celsius":21.5}"#), "a body differs");

    let waited = seen[1].at - seen[0].at;
    // On a busy host the emulated clock falls behind, and then catches up.
    ensure!(waited >= Duration::from_secs(1), "the device came back after {waited:?}");
    let retrying = "attempt 1 failed (the server answered 503); retrying in 2";
    ensure!(log.contains(retrying), "the hint was not measured against the date");

    // Every request after the 503 reached the ledger, which applies each key once.
    let key = seen[0].key().context("the first request has no key")?;
    let applied: BTreeSet<_> = seen[1..].iter().map(|request| request.key()).collect();
    ensure!(applied == [Some(key)].into(), "after {key}, the server applied {applied:?}");
    println!("ok: 5 requests with one key, and the reading was applied once");
    Ok(key.to_owned())
}

fn a_reboot_brings_a_new_key(sensor: &Path, earlier: &str) -> Result<()> {
    let server = FaultServer::start([Step::status(201)]);
    qemu::boot(sensor, Some(server.address().port()))?;
    let seen = server.seen();
    let key = seen.first().and_then(|request| request.key()).context("no keyed request")?;
    ensure!(key != earlier, "the key {key} came again after a reboot");
    println!("ok: a new key after a reboot");
    Ok(())
}

fn the_trace_is_the_hosts(image: &Path) -> Result<()> {
    let (device, mut host) = (qemu::boot(image, None)?, String::new());
    trace::write(&mut host)?;
    let difference = device.lines().zip(host.lines()).find(|(device, host)| device != host);
    ensure!(device == host, "the traces differ; on the device and the host: {difference:#?}");
    println!("ok: the trace of {} calls is the same on the host", host.lines().count());
    Ok(())
}

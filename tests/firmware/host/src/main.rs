//! `host IMAGES` boots each firmware image in that folder in QEMU, and checks what it does.

mod qemu;
mod sensor;
// The fault server of the end-to-end tests, without the clients that their crate would bring.
#[allow(dead_code)]
#[path = "../../../src/server.rs"]
mod server;
#[allow(dead_code)]
#[path = "../../../src/step.rs"]
mod step;
mod thermometer;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use step::Step;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let images = match &args[..] {
        [relay, port] if relay == "relay" => return qemu::relay(port.parse()?),
        [images] => Path::new(images).canonicalize()?,
        _ => bail!("usage: host IMAGES"),
    };
    thermometer::repeats_a_reading_under_its_key(&images.join("thermometer"))?;
    sensor::survives_sleep_and_power_cuts(&images.join("sensor"))?;
    the_trace_is_the_hosts(&images.join("trace"))?;
    print!("{}", qemu::run(&images.join("ram"))?);
    Ok(())
}

fn the_trace_is_the_hosts(image: &Path) -> Result<()> {
    let (device, mut host) = (qemu::run(image)?, String::new());
    trace::write(&mut host)?;
    let difference = device.lines().zip(host.lines()).find(|(device, host)| device != host);
    ensure!(device == host, "the traces differ; on the device and the host: {difference:#?}");
    println!("ok: the trace of {} calls is the same on the host", host.lines().count());
    Ok(())
}

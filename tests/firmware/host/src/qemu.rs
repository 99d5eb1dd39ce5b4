//! Runs an image on QEMU's lm3s6965evb board.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(150);

/// Why a board was switched off.
pub enum Event {
    /// It exited, after printing this.
    Exited(io::Result<String>),
    PowerCut,
}

/// Gives what the image printed, if it exited with 0.
pub fn run(image: &Path) -> Result<String> {
    Ok(boot(image, &std::env::temp_dir(), None, &mpsc::channel())?.0)
}

/// Gives what the image printed, and whether it ran to its end before a power cut came through
/// `events`. It keeps its files in `folder`. Its connections to 10.0.2.100:80 reach `port` on
/// loopback, and it can reach nothing else.
pub fn boot(
    image: &Path,
    folder: &Path,
    port: Option<u16>,
    (sender, events): &(Sender<Event>, Receiver<Event>),
) -> Result<(String, bool)> {
    let mut network = "user,restrict=on,ipv6=off".to_owned();
    if let Some(port) = port {
        // A link keeps the relay's path out of QEMU's option syntax.
        if !folder.join("host").exists() {
            std::os::unix::fs::symlink(std::env::current_exe()?, folder.join("host"))?;
        }
        // Only the `cmd:` form opens a connection for each of the guest's.
        network += &format!(",guestfwd=tcp:10.0.2.100:80-cmd:./host relay {port}");
    }
    let mut qemu = Command::new("qemu-system-arm")
        .current_dir(folder)
        .args(["-M", "lm3s6965evb", "-display", "none", "-monitor", "none", "-serial", "none"])
        .args(["-semihosting-config", "enable=on,target=native", "-nic", &network, "-kernel"])
        .arg(image)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("starting qemu-system-arm")?;
    let (output, sender) = (qemu.stdout.take().context("a pipe")?, sender.clone());
    thread::spawn(move || sender.send(Event::Exited(io::read_to_string(output))));
    let mut was_cut = false;
    let log = loop {
        match events.recv_timeout(PATIENCE) {
            Ok(Event::Exited(log)) => break log?,
            Ok(Event::PowerCut) => was_cut = true,
            Err(_) => {}
        }
        qemu.kill()?;
    };
    let status = qemu.wait()?;
    ensure!(was_cut || status.success(), "{} ended with {status}, after:\n{log}", image.display());
    Ok((log, !was_cut))
}

/// Joins the standard streams to a port on loopback, until the server ends the connection.
pub fn relay(port: u16) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    let mut upstream = server.try_clone()?;
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut upstream);
        upstream.shutdown(Shutdown::Write)
    });
    // A reset ends it silently: the standard error stream leads to the guest too.
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = server.read(&mut buffer) {
        if io::stdout().write_all(&buffer[..count]).and_then(|()| io::stdout().flush()).is_err() {
            break;
        }
    }
    Ok(())
}

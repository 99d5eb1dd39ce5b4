//! Runs an image on QEMU's lm3s6965evb board.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(150);

/// Gives what the image printed, if it exited with 0. Its connections to 10.0.2.100:80 reach
/// `port` on loopback, and it can reach nothing else.
pub fn boot(image: &Path, port: Option<u16>) -> Result<String> {
    let mut network = "user,restrict=on,ipv6=off".to_owned();
    if let Some(port) = port {
        // Only the `cmd:` form opens a connection for each of the guest's.
        network += &format!(",guestfwd=tcp:10.0.2.100:80-cmd:./host relay {port}");
    }
    let mut qemu = Command::new("qemu-system-arm")
        // The relay's path stays out of QEMU's option syntax.
        .current_dir(std::env::current_exe()?.parent().context("this program's folder")?)
        .args(["-M", "lm3s6965evb", "-display", "none", "-monitor", "none", "-serial", "none"])
        .args(["-semihosting-config", "enable=on,target=native", "-nic", &network, "-kernel"])
        .arg(image)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("starting qemu-system-arm")?;
    let (output, (sender, printed)) = (qemu.stdout.take().context("a pipe")?, mpsc::channel());
    thread::spawn(move || sender.send(io::read_to_string(output)));
    let log = printed.recv_timeout(PATIENCE).or_else(|_| {
        qemu.kill()?;
        printed.recv().context("reading the console")
    })??;
    let status = qemu.wait()?;
    ensure!(status.success(), "{} ended with {status}, after:\n{log}", image.display());
    Ok(log)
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

//! An nginx of our own on loopback, with a rate limiter for each run.

use std::fmt::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// One `limit_req`.
#[derive(Clone, Copy)]
pub(crate) struct Limiter {
    pub(crate) rate: u32,
    pub(crate) burst: u32,
    pub(crate) status: u16,
}

pub(crate) struct Nginx {
    process: Child,
    port: u16,
    folder: TempDir,
}

impl Nginx {
    /// Serves `/N/` behind the Nth limiter.
    pub(crate) fn start(limiters: &[Limiter]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let (mut zones, mut locations) = (String::new(), String::new());
        for (n, Limiter { rate, burst, status }) in limiters.iter().enumerate() {
            let burst = if *burst > 0 { format!("burst={burst} nodelay") } else { String::new() };
            writeln!(zones, "limit_req_zone $server_port zone=z{n}:64k rate={rate}r/s;")?;
            // `return` would answer before the limiter had its turn.
            writeln!(
                locations,
                "location /{n}/ {{ limit_req zone=z{n} {burst}; limit_req_status {status}; \
                 access_log {n}.log status; empty_gif; }}"
            )?;
        }
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 4096; }}
             http {{ {temporary} log_format status $status; access_log off; {zones}
                     server {{ listen 127.0.0.1:{port} backlog=4096; {locations} }} }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new("nginx");
        command.arg("-p").arg(folder.path()).args([
            "-c",
            "nginx.conf",
            "-g",
            "error_log stderr crit;",
        ]);
        let nginx = Self { process: command.spawn().context("cannot run nginx")?, port, folder };
        for _ in 0..100 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(nginx);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        bail!("nginx did not start")
    }

    pub(crate) fn url(&self, limiter: usize) -> String {
        format!("http://127.0.0.1:{}/{limiter}/", self.port)
    }

    /// How many requests that limiter has refused, going by nginx's own log.
    pub(crate) fn refusals(&self, limiter: usize) -> Result<usize> {
        let log = std::fs::read_to_string(self.folder.path().join(format!("{limiter}.log")))?;
        Ok(log.lines().filter(|status| *status != "200").count())
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

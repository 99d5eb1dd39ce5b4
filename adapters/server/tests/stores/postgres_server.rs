//! A Postgres of one's own on loopback, from the system's packages. The benchmark uses it too.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// Dropping it stops it.
pub(crate) struct Postgres {
    pub(crate) dir: TempDir,
    pub(crate) port: u16,
}

impl Postgres {
    /// Not under /tmp, which may be in memory and make `fsync` free.
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir_in("/var/tmp").unwrap();
        if is_root() {
            succeed(Command::new("chown").arg("nobody").arg(dir.path()));
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { dir, port }
    }

    pub(crate) fn start() -> Self {
        let postgres = Self::new();
        postgres.tool("initdb", &["--username=shop", "--auth=trust", "--no-sync", "--no-locale"]);
        postgres.resume();
        postgres
    }

    pub(crate) fn resume(&self) {
        let settings = format!("-h 127.0.0.1 -p {} -k ''", self.port);
        self.tool("pg_ctl", &["start", "--wait", "--log=log", "-o", &settings]);
    }

    /// As in a crash.
    pub(crate) fn stop(&self) {
        _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://shop@127.0.0.1:{}/postgres", self.port)
    }

    pub(crate) fn tool(&self, name: &str, arguments: &[&str]) {
        succeed(self.command(name).args(arguments));
    }

    fn command(&self, name: &str) -> Command {
        let tools = PathBuf::from(succeed(Command::new("pg_config").arg("--bindir")).trim());
        let mut command = unprivileged(tools.join(name));
        command.current_dir(&self.dir);
        command.env("PGDATA", self.dir.path().join("data"));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Postgres and PgBouncer refuse to run as root.
pub(crate) fn unprivileged(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("env");
    if is_root() {
        command.args(["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]);
    }
    command.arg(program);
    command
}

fn is_root() -> bool {
    succeed(Command::new("id").arg("-u")).trim() == "0"
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

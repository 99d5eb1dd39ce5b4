//! Servers in processes of their own. Each is this test binary again, told its part by variables.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use axum::routing::{MethodRouter, post};
use axum::{Extension, Router};
use redrive_server::ledger::{Rules, Ticket};
use redrive_server::store::Store;
use redrive_server::{IdempotencyLayer, Ledger};

/// A child that is killed, as by `kill -9`, when this is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub(crate) struct Server {
    _process: Process,
    pub(crate) address: String,
}

/// The store's address, if this process is a server.
pub(crate) fn part() -> Option<String> {
    env::var("SERVE_STORE").ok()
}

/// Each run of the handler adds a line to `runs`, then waits until `gate` exists.
pub(crate) async fn serve(store: impl Store) {
    let dir = PathBuf::from(env::var("SERVE_DIR").unwrap());
    let lease = Duration::from_secs(env::var("SERVE_LEASE").unwrap().parse().unwrap());
    let pay = move |Extension(ticket): Extension<Ticket>, key: String| async move {
        let mut runs =
            fs::File::options().create(true).append(true).open(dir.join("runs")).unwrap();
        runs.write_all(format!("{key} {ticket}\n").as_bytes()).unwrap();
        while !dir.join("gate").exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        ticket.to_string()
    };
    let ledger = Ledger::new(store).rules(Rules { lease, ..Rules::DEFAULT });
    listen(ledger.copy_wait(Duration::ZERO), post(pay)).await;
}

pub(crate) async fn listen(ledger: Ledger, pay: MethodRouter) {
    let layer = IdempotencyLayer::new(ledger, |_| Some("ada".into()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("listening on {}", listener.local_addr().unwrap());
    // The pipe closes if the test dies without killing this process.
    thread::spawn(|| std::process::exit(std::io::stdin().read(&mut [0]).map_or(1, |_| 0)));
    axum::serve(listener, Router::new().route("/", pay).layer(layer)).await.unwrap();
}

/// The arguments with which this binary runs the calling test.
pub(crate) fn this_test() -> [String; 4] {
    [thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]
        .map(Into::into)
}

impl Server {
    /// Runs the calling test again, as a server.
    pub(crate) fn start(store: &str, dir: &Path, lease_seconds: u64) -> Self {
        Self::spawn(&mut Self::command(store, dir, lease_seconds))
    }

    pub(crate) fn command(store: &str, dir: &Path, lease_seconds: u64) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(this_test())
            .env("SERVE_STORE", store)
            .env("SERVE_DIR", dir)
            .env("SERVE_LEASE", lease_seconds.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().map(Process).unwrap();
        let mut lines = BufReader::new(child.0.stdout.as_mut().unwrap()).lines();
        let address = lines.find_map(|line| Some(line.ok()?.split_once("listening on ")?.1.into()));
        Self { address: address.expect("the server starts"), _process: child }
    }
}

pub(crate) fn begin(address: &str, key: &str) -> TcpStream {
    try_begin(address, key).unwrap()
}

fn try_begin(address: &str, key: &str) -> std::io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    let head =
        format!("POST / HTTP/1.1\r\nhost: shop\r\nconnection: close\r\nidempotency-key: {key}");
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{key}", key.len()).as_bytes())?;
    Ok(stream)
}

/// The status and body.
pub(crate) fn pay(address: &str, key: &str) -> (u16, String) {
    try_pay(address, key).expect("the server answers")
}

pub(crate) fn try_pay(address: &str, key: &str) -> Option<(u16, String)> {
    let mut answer = String::new();
    try_begin(address, key).ok()?.read_to_string(&mut answer).ok()?;
    Some((answer.get(9..12)?.parse().ok()?, answer.split_once("\r\n\r\n")?.1.into()))
}

/// The key and ticket of each run.
pub(crate) fn runs(dir: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(dir.join("runs")).unwrap_or_default();
    text.lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(k, t)| (k.into(), t.into()))
        .collect()
}

pub(crate) fn open_gate(dir: &Path) {
    fs::write(dir.join("gate"), "").unwrap();
}

#[track_caller]
pub(crate) fn until(mut holds: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("waited a minute in vain");
}

pub(crate) fn fifty_copies_over_two_processes_run_once(store: &str, dir: &Path) {
    let servers = [Server::start(store, dir, 600), Server::start(store, dir, 600)];
    let (start, (answered, answers)) = (&std::sync::Barrier::new(50), std::sync::mpsc::channel());
    thread::scope(|scope| {
        for server in servers.iter().cycle().take(50) {
            let answered = answered.clone();
            scope.spawn(move || {
                start.wait();
                answered.send(pay(&server.address, "k"))
            });
        }
        // The handler is held until then, so these 49 really met a running request.
        for _ in 0..49 {
            let (status, body) = answers.recv_timeout(Duration::from_secs(50)).unwrap();
            assert!(status == 409 && body.contains("idempotency_in_progress"), "{status} {body}");
        }
        open_gate(dir);
    });
    let (status, ticket) = answers.recv().unwrap();
    for server in &servers {
        assert_eq!(pay(&server.address, "k"), (200, ticket.clone()));
    }
    assert_eq!((status, runs(dir)), (200, vec![("k".into(), ticket)]));
}

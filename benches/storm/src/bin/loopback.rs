//! The metastable scenario in real time, over loopback TCP, with and without the budget.
//!
//! The simulator's own server model times each answer, so the result does not depend on the machine's speed. The load
//! is low enough for the usual limit of 1024 open files. It fails unless only the budget recovers.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use redrive_sim::{Met, Scenario, ServerModel};
use redrive_tokio::{Driver, Policy, Safety};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

const RATE: u32 = 45;
const TIMEOUT: Duration = Duration::from_secs(1);
const SERVER: Scenario =
    Scenario { capacity: 50.0, fault: (5.0, 15.0), silent: true, ..Scenario::DEFAULT };
const WINDOW: u32 = 5;
const WINDOWS: usize = 11;

/// A count for each window of the run.
struct Tally {
    start: Instant,
    windows: [Cell<u32>; WINDOWS],
}

impl Tally {
    fn new(start: Instant) -> Rc<Self> {
        Rc::new(Self { start, windows: Default::default() })
    }

    fn count(&self) {
        let window = self.start.elapsed().as_secs() / u64::from(WINDOW);
        if let Some(count) = self.windows.get(window as usize) {
            count.set(count.get() + 1);
        }
    }

    fn per_second(&self, window: usize) -> u32 {
        (self.windows[window].get() + WINDOW / 2) / WINDOW
    }
}

async fn serve(listener: TcpListener, requests: Rc<Tally>) -> io::Result<()> {
    let mut model = ServerModel::new(SERVER, 1).map_err(io::Error::other)?;
    loop {
        let (mut socket, _) = listener.accept().await?;
        requests.count();
        let (met, takes) = model.meet(requests.start.elapsed(), TIMEOUT);
        spawn_local(async move {
            socket.read_u8().await?;
            tokio::select! {
                () = sleep(takes), if met != Met::Silence => socket.write_u8(b'!').await,
                client_left = socket.read_u8() => client_left.map(drop),
            }
        });
    }
}

async fn request(server: SocketAddr) -> io::Result<u8> {
    let mut socket = TcpStream::connect(server).await?;
    socket.write_u8(b'?').await?;
    socket.read_u8().await
}

/// Returns the requests that arrived and the calls that succeeded.
async fn run(policy: Policy) -> io::Result<[Rc<Tally>; 2]> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (address, start) = (listener.local_addr()?, Instant::now());
    let (requests, successes) = (Tally::new(start), Tally::new(start));
    let driver = Driver::new(policy.attempt_timeout(TIMEOUT));
    let offer = async {
        for call in 0..=RATE * WINDOW * WINDOWS as u32 {
            sleep_until(start + Duration::from_secs(1) * call / RATE).await;
            let (driver, successes) = (driver.clone(), successes.clone());
            spawn_local(async move {
                if driver.run(Safety::Read, |_| request(address)).await.is_ok() {
                    successes.count();
                }
            });
        }
    };
    // Running out of sockets must end the run, not pass for an outage.
    tokio::select! {
        () = offer => {}
        stopped = serve(listener, requests.clone()) => stopped?,
    }
    Ok([requests, successes])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<ExitCode> {
    eprintln!("running for {} s", WINDOW * WINDOWS as u32);
    let both = async { tokio::try_join!(run(Policy::DEFAULT.budget(false)), run(Policy::DEFAULT)) };
    let (plain, ours) = LocalSet::new().run_until(both).await?;

    let row = |title: &str, cell: &dyn Fn(usize) -> u32| {
        let cells: Vec<_> = (0..WINDOWS).map(|window| cell(window).to_string()).collect();
        println!("| {title} | {} |", cells.join(" | "));
    };
    row("from second", &|window| window as u32 * WINDOW);
    println!("|---|{}", "--:|".repeat(WINDOWS));
    for (name, [requests, successes]) in [("backoff", &plain), ("default", &ours)] {
        row(&format!("{name}: requests"), &|window| requests.per_second(window));
        row(&format!("{name}: successes"), &|window| successes.per_second(window));
    }
    let recovered =
        |[_, successes]: &[Rc<Tally>; 2]| successes.per_second(WINDOWS - 1) > RATE * 9 / 10;
    Ok(if recovered(&ours) && !recovered(&plain) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

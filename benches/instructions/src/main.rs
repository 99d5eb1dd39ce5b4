//! Prints `{"name", "ours", "peer"}` for each row: instructions as callgrind counts them, or with
//! `--time` the median nanoseconds of interleaved runs.

mod work;

use std::error::Error;
use std::hint::black_box;
use std::process::{Command, ExitCode};
use std::time::Instant;

use work::{IDLE, ROWS, Row};

/// Enough that the process's start-up, which varies by a few instructions, rounds to nothing.
const COUNTED_ROUNDS: u32 = 20_000;
const TIMED_ROUNDS: u32 = 100_000;
const TIMED_RUNS: usize = 31;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        _ if cfg!(debug_assertions) => Err("build with --release".into()),
        [] => print_counts(),
        ["--time"] => {
            print_times();
            Ok(())
        }
        ["--repeat", name, side] => repeat_named(name, side),
        _ => Err("usage: instructions [--time]".into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("instructions: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[inline(never)]
fn repeat(work: fn(u32), rounds: u32) {
    (0..rounds).for_each(black_box(work));
}

/// What runs under callgrind.
fn repeat_named(name: &str, side: &str) -> Result<(), Box<dyn Error>> {
    let row = ROWS.iter().chain([&IDLE]).find(|row| row.name == name).ok_or("no such row")?;
    repeat(if side == "ours" { row.ours } else { row.peer }, COUNTED_ROUNDS);
    Ok(())
}

fn print_counts() -> Result<(), Box<dyn Error>> {
    let idle = count(&IDLE, "ours")?;
    for row in &ROWS {
        let [ours, peer] = [count(row, "ours")? - idle, count(row, "peer")? - idle];
        println!(r#"{{"name":"{}","ours":{ours:.0},"peer":{peer:.0}}}"#, row.name);
    }
    Ok(())
}

/// Instructions for each round, the loop and the start-up included.
fn count(row: &Row, side: &str) -> Result<f64, Box<dyn Error>> {
    let run = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg(std::env::current_exe()?)
        .args(["--repeat", row.name, side])
        .output()
        .map_err(|error| format!("cannot run valgrind ({error}): apt-get install valgrind"))?;
    let log = String::from_utf8_lossy(&run.stderr);
    let total = log.lines().find_map(|line| line.split_once("Collected :"));
    let (_, total) = total.filter(|_| run.status.success()).ok_or(format!("callgrind:\n{log}"))?;
    Ok(total.trim().parse::<f64>()? / f64::from(COUNTED_ROUNDS))
}

fn print_times() {
    let time = |work| {
        let began = Instant::now();
        repeat(work, TIMED_ROUNDS);
        began.elapsed().as_secs_f64() * 1e9 / f64::from(TIMED_ROUNDS)
    };
    for row in &ROWS {
        let runs: Vec<_> = (0..TIMED_RUNS).map(|_| [time(row.ours), time(row.peer)]).collect();
        let [ours, peer] = [0, 1].map(|side| {
            let mut times: Vec<f64> = runs.iter().map(|run| run[side]).collect();
            times.sort_by(f64::total_cmp);
            times[TIMED_RUNS / 2]
        });
        println!(r#"{{"name":"{}","ours":{ours:.1},"peer":{peer:.1}}}"#, row.name);
    }
}

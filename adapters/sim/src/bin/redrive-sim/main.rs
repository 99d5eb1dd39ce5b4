//! The `redrive-sim` command.

mod card;
mod case;
mod input;
mod plot;
mod progress;
mod replay;
mod rules;
mod scenario;
mod storm;
mod trial;
mod value;
mod weather;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Runs redrive's retry rules in virtual time.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Plays scripted calls, one JSON case a line, and prints what each did.
    #[command(after_long_help = include_str!("help/replay.txt"))]
    Replay(replay::Args),
    /// Puts a fleet of clients through a fault, and compares what each policy costs.
    #[command(after_long_help = include_str!("help/storm.txt"))]
    Storm(storm::Args),
    /// Grades a policy under random faults, beside the default and no retries.
    #[command(after_long_help = include_str!("help/weather.txt"))]
    Weather(weather::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Replay(args) => replay::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Storm(args) => storm::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Weather(args) => weather::run(&args),
    };
    let error = match result {
        Ok(status) => return status,
        Err(error) => error,
    };
    // `redrive-sim ... | head` is no failure.
    if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("redrive-sim: {error:#}");
    ExitCode::FAILURE
}

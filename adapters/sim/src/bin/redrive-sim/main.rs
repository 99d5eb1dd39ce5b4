//! The `redrive-sim` command.

mod case;
mod input;
mod plot;
mod replay;
mod scenario;
mod storm;
mod value;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Runs redrive's retry rules in virtual time.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Plays scripted calls, one JSON case a line, and prints what each did.
    Replay(replay::Args),
    /// Puts a fleet of clients through a fault, and compares what each policy costs.
    Storm(storm::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Replay(args) => replay::run(&args),
        Command::Storm(args) => storm::run(&args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // `redrive-sim ... | head` is no failure.
    if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("redrive-sim: {error:#}");
    ExitCode::FAILURE
}

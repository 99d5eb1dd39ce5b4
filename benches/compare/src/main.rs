//! Prints `{"name", "ours", "peer"}` for each row. Lower is better.
//!
//! With no argument it prints the headline rows: three in instructions, which need valgrind, and
//! the rest in nanoseconds. `more` prints everything else, and a group's name prints that group.

mod budget;
mod download;
mod futures;
mod layers;
mod loopback;
mod measure;
mod middleware;
mod parts;
mod sleepers;

use std::process::{Command, ExitCode};

const HEADLINE: [(&str, fn()); 7] = [
    ("instructions", instructions),
    ("tokio", futures::run),
    ("tower", layers::run),
    ("reqwest", middleware::run),
    ("ureq", loopback::run),
    ("budget", budget::run),
    ("key", parts::key),
];

const MORE: [(&str, fn()); 9] = [
    ("tokio_more", futures::more),
    ("tower_more", layers::more),
    ("reqwest_more", middleware::more),
    ("ureq_more", loopback::more),
    ("download", download::run),
    ("threads", budget::threads),
    ("routes", parts::routes),
    ("snapshots", parts::snapshots),
    ("sleepers", sleepers::run),
];

/// They are counted in a program of their own, which links nothing else.
fn instructions() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--release", "--package", "redrive-bench-instructions"]);
    let status = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status();
    assert!(status.is_ok_and(|status| status.success()), "the instructions could not be counted");
}

fn main() -> ExitCode {
    if cfg!(debug_assertions) {
        eprintln!("compare: build with --release");
        return ExitCode::FAILURE;
    }
    let all = || HEADLINE.into_iter().chain(MORE);
    let groups: Vec<_> = match std::env::args().nth(1).as_deref() {
        None => HEADLINE.into(),
        Some("more") => MORE.into(),
        Some(name) if name.starts_with(sleepers::CHILD) => return sleepers::child(name),
        Some(name) => all().filter(|group| group.0 == name).collect(),
    };
    if groups.is_empty() {
        let names: Vec<_> = all().map(|group| group.0).collect();
        eprintln!("usage: compare [more | {}]", names.join(" | "));
        return ExitCode::FAILURE;
    }
    groups.into_iter().for_each(|(_, run)| run());
    ExitCode::SUCCESS
}

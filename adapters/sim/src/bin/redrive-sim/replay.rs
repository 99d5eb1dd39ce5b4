//! `redrive-sim replay`: reads cases and prints what each did.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use crate::case::{Case, Played};
use crate::input;

const MAX_LINE: u64 = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cases, or `-` for standard input.
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Print one JSON result a line instead of timelines.
    #[arg(long)]
    json: bool,
    /// Decides the jitter. Each case draws its own from it.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// A bad line is reported with its number, and the lines after it still run.
pub(crate) fn run(args: &Args) -> Result<()> {
    let mut input = BufReader::new(input::open(&args.file)?);
    let mut output = BufWriter::new(io::stdout().lock());
    let (mut line, mut cases, mut bad) = (Vec::new(), 0u32, 0u64);
    for number in 1u64.. {
        line.clear();
        if input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        ensure!((line.len() as u64) < MAX_LINE, "line {number} is longer than 16 MiB");
        let text = line.trim_ascii_end();
        if text.is_empty() {
            continue;
        }
        let starts_document = matches!(text.trim_ascii_start(), [b'[', ..] | b"{");
        ensure!(
            cases > 0 || !starts_document,
            "this is one JSON document, but each case needs a line of its own, and no list"
        );
        cases = cases.wrapping_add(1);
        let seed = (args.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        match parse(text).and_then(|case| Ok((case.play(seed.wrapping_add(cases))?, case))) {
            Ok((played, case)) if args.json => writeln!(output, "{}", result(&case, &played))?,
            Ok((played, case)) => timeline(&mut output, &case, &played)?,
            Err(error) => {
                output.flush()?;
                eprintln!("redrive-sim: line {number}: {error:#}");
                bad += 1;
            }
        }
    }
    output.flush()?;
    ensure!(bad == 0, "{bad} of {cases} cases could not be read");
    Ok(())
}

fn parse(line: &[u8]) -> Result<Case> {
    let text = std::str::from_utf8(line).context("it is not UTF-8 text")?;
    serde_json::from_str(text).map_err(|error| {
        // serde_json counts lines too, and here it always says 1.
        anyhow!("{}", error.to_string().replace(" at line 1 column ", " at column "))
    })
}

fn result(case: &Case, Played { run, keyed, .. }: &Played) -> serde_json::Value {
    let waits: Vec<u128> = run.waits().iter().map(|wait| wait.as_millis()).collect();
    let mut result = json!({
        "id": case.id,
        "ok": run.is_ok(),
        "attempts": run.attempts(),
        "waits_ms": waits,
        "status": run.status(),
        "keyed": keyed,
        "effect": run.effect(),
    });
    if let Some(failure) = run.failure() {
        result["reason"] = json!(failure.reason());
        result["retry_after_ms"] = json!(failure.hint().map(|hint| hint.as_millis()));
    }
    result
}

fn timeline(output: &mut impl Write, case: &Case, played: &Played) -> io::Result<()> {
    if !case.id.is_null() {
        write!(output, "{}: ", case.id)?;
    }
    let method = case.method.trim().to_ascii_uppercase();
    let path = case.path.as_deref().and_then(|path| path.split('?').next()).unwrap_or("/");
    writeln!(output, "{method} {} ({:?})\n{}\n", path.escape_debug(), played.safety, played.run)
}

//! Turns a path into text, and a settings file into a value.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

const MAX_SETTINGS: u64 = 1 << 20;

/// Opens a file, or standard input for `-`. A byte order mark picks the encoding.
pub(crate) fn open(path: &Path) -> Result<impl Read + use<>> {
    let bytes: Box<dyn Read> = match path.as_os_str() == "-" {
        true => Box::new(io::stdin().lock()),
        false => Box::new(File::open(path).with_context(|| path.display().to_string())?),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Reads a JSON object or a TOML document.
pub(crate) fn settings<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let name = if path.as_os_str() == "-" { Path::new("standard input") } else { path };
    parse(open(path)?).with_context(|| name.display().to_string())
}

fn parse<T: DeserializeOwned>(input: impl Read) -> Result<T> {
    let mut bytes = Vec::new();
    input.take(MAX_SETTINGS + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_SETTINGS, "it is larger than 1 MiB");
    // Any other encoding can only have reached a comment.
    let text = String::from_utf8_lossy(&bytes);
    ensure!(!text.trim().is_empty(), "it is empty");
    if text.trim_start().starts_with('{') {
        return Ok(serde_json::from_str(&text)?);
    }
    let toml = toml::from_str(&text).map_err(|error| anyhow!("{}", error.to_string().trim_end()));
    toml.context("read as TOML, since it does not start with `{`")
}

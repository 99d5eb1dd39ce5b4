//! Turns a path into text, and a settings file into a value.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_SETTINGS: u64 = 1 << 20;

/// Opens a file, or standard input for `-`. A byte order mark picks the encoding.
pub(crate) fn open(path: &Path) -> Result<impl Read + use<>> {
    let bytes: Box<dyn Read> = match path.as_os_str() == "-" {
        true => Box::new(io::stdin().lock()),
        false => Box::new(File::open(path).with_context(|| path.display().to_string())?),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Reads the JSON object or TOML document at a path that was not the name of a built-in `kind` of
/// thing. Gives what it means, and what it says.
pub(crate) fn settings<T: DeserializeOwned>(
    path: &Path,
    kind: &str,
    names: &str,
) -> Result<(T, Value)> {
    let is_piped = path.as_os_str() == "-";
    ensure!(
        is_piped || path.exists(),
        "{path:?} is neither a file nor a built-in {kind}; those are {names}"
    );
    let name = if is_piped { Path::new("standard input") } else { path };
    let both = text(open(path)?).and_then(|text| Ok((parse(&text)?, parse(&text)?)));
    both.with_context(|| name.display().to_string())
}

/// A name that is safe on a terminal and in a picture.
pub(crate) fn label(path: &Path) -> String {
    let name = path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy();
    name.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "?")
}

fn text(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(MAX_SETTINGS + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_SETTINGS, "it is larger than 1 MiB");
    // Any other encoding can only have reached a comment.
    let text = String::from_utf8_lossy(&bytes);
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.into_owned())
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    if text.trim_start().starts_with('{') {
        return Ok(serde_json::from_str(text)?);
    }
    let toml = toml::from_str(text).map_err(|error| anyhow!("{}", error.to_string().trim_end()));
    toml.context("read as TOML, since it does not start with `{`")
}

//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use redrive::{Policy, Safety};
use redrive_server::delivery::Provider;
use reqwest::Url;

use super::Result;

pub(super) const USAGE: &str = "\
usage: mail_service --data DIR [--listen ADDRESS] [--provider URL]... [--keyless-provider URL]...

  --data DIR              where keys and messages are kept
  --listen ADDRESS        default: 127.0.0.1:0
  --provider URL          a provider that honours Idempotency-Key; messages are POSTed to URL
  --keyless-provider URL  one that does not, and so never gets a second copy

Providers are tried in the order given. The default is two local flaky ones.";

pub(super) struct Options {
    pub(super) listen: String,
    pub(super) data: PathBuf,
    pub(super) providers: Vec<(Provider, Url)>,
}

impl Options {
    pub(super) fn parse(arguments: Vec<String>) -> Result<Self> {
        let (mut listen, mut data) = ("127.0.0.1:0".to_owned(), None);
        let mut providers = Vec::new();
        let mut arguments = arguments.into_iter();
        while let Some(option) = arguments.next() {
            let value = arguments.next().ok_or_else(|| format!("{option} needs a value"));
            match &*option {
                "--listen" => listen = value?,
                "--data" => data = Some(value?.into()),
                "--provider" => add(&mut providers, &value?, Safety::Keyed)?,
                "--keyless-provider" => add(&mut providers, &value?, Safety::Once)?,
                _ => return Err(format!("unknown option {option}\n{USAGE}").into()),
            }
        }
        Ok(Self { listen, data: data.ok_or(format!("--data is missing\n{USAGE}"))?, providers })
    }
}

/// Few retries, since a backup is waiting.
pub(super) fn provider(name: &str, safety: Safety) -> Provider {
    let policy = Policy::DEFAULT.retries(2).attempt_timeout(Duration::from_secs(10));
    Provider { policy, ..Provider::new(name, safety) }
}

fn add(providers: &mut Vec<(Provider, Url)>, url: &str, safety: Safety) -> Result<()> {
    let url = Url::parse(url).map_err(|error| format!("a provider's URL is invalid: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("a provider's URL must start with http:// or https://".into());
    }
    // The name is stored and shown, so it leaves out credentials and the query.
    let name = url.origin().ascii_serialization() + url.path();
    if providers.iter().any(|(other, _)| other.name == name) {
        return Err(format!("the provider {name} is given twice").into());
    }
    providers.push((provider(&name, safety), url));
    Ok(())
}

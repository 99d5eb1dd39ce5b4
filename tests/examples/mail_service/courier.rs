//! Drives each message's `Delivery`: it stores, sends and waits, and decides nothing.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use redrive::{Effect, Key, Outcome, UnixTime};
use redrive_server::delivery::{Delivery, Provider, Rules, Step};
use reqwest::{Client, Response, Url};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::Result;
use super::outbox::Outbox;

const MAX_IN_FLIGHT: usize = 32;

#[derive(Clone)]
pub(super) struct Courier(Arc<Shared>);

struct Shared {
    outbox: Outbox,
    rules: Rules,
    urls: Vec<Url>,
    client: Client,
    turns: Semaphore,
}

impl Courier {
    pub(super) fn new(outbox: Outbox, providers: Vec<(Provider, Url)>) -> Result<Self> {
        let (providers, urls): (Vec<_>, _) = providers.into_iter().unzip();
        let rules = Rules { first_hold: Duration::from_secs(1), ..Rules::new(providers) };
        // This package builds reqwest without a TLS provider of its own.
        redrive_tests::crypto();
        // After a redirect or a hidden retry, a refused connection would not mean "never sent".
        let client = Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.retry(reqwest::retry::never()).no_proxy().build()?;
        let turns = Semaphore::new(MAX_IN_FLIGHT);
        Ok(Self(Arc::new(Shared { outbox, rules, urls, client, turns })))
    }

    /// Takes up what the last process left.
    pub(super) async fn resume(&self) -> Result<()> {
        for (id, content, delivery) in self.0.outbox.pending().await? {
            match serde_json::from_str(&delivery) {
                Ok(delivery) => self.start(delivery, content),
                Err(error) => eprintln!("message {id} is left as it is: {error}"),
            }
        }
        Ok(())
    }

    pub(super) fn start(&self, mut delivery: Delivery, content: String) {
        let shared = self.0.clone();
        tokio::spawn(async move {
            loop {
                match shared.turn(&mut delivery, &content).await {
                    Ok(Some(wait)) => sleep(wait).await,
                    Ok(None) => break,
                    Err(error) => {
                        eprintln!("message {} waits for the disk: {error}", delivery.key());
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        });
    }
}

impl Shared {
    /// Runs the delivery up to its next wait, or to its end.
    async fn turn(&self, delivery: &mut Delivery, content: &str) -> Result<Option<Duration>> {
        let _turn = self.turns.acquire().await?;
        let mut step = delivery.poll(&self.rules, now());
        loop {
            self.outbox.save(delivery, step != Step::End).await?;
            step = match step {
                Step::Send { provider, attempt, timeout } => {
                    let outcome = self.send(provider, delivery.key(), content, timeout).await;
                    delivery.report(&self.rules, attempt, outcome, now())
                }
                Step::WaitUntil(time) => {
                    let wait = u64::try_from(time.as_millis() - now().as_millis()).unwrap_or(0);
                    return Ok(Some(Duration::from_millis(wait)));
                }
                Step::End => return Ok(None),
            };
        }
    }

    async fn send(&self, index: usize, key: &Key, content: &str, timeout: Duration) -> Outcome {
        let request = self.client.post(self.urls[index].clone()).timeout(timeout);
        let request = request.header(Key::HEADER, key.as_str());
        let request = request.header("content-type", "application/json").body(content.to_owned());
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Outcome::transient(Effect::NotApplied),
            Err(_) => return Outcome::transient(Effect::Unknown),
        };
        let body = read(&mut response).await;
        let (status, headers) = (response.status().as_u16(), response.headers());
        self.rules.providers[index].classify(status, headers, body.as_deref().ok(), now())
    }
}

async fn read(response: &mut Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= Provider::MAX_ERROR_BODY
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn now() -> UnixTime {
    SystemTime::now().into()
}

//! A blocking HTTP client over the core alone, with redirects and resume. ureq only moves bytes.
//!
//! `cargo run --example core_client URL` prints how many bytes the URL has.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Error, Result};
use redrive::{
    Answer, Call, Exchange, Hop, Location, Origin, Outcome, Policy, Redirects, Safety, Step, Tick,
};
use url::Url;

/// Keep one for each server.
pub(crate) struct Client {
    agent: ureq::Agent,
    policy: Policy,
    origin: Origin,
    epoch: Instant,
}

impl Client {
    pub(crate) fn new(policy: Policy) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        Self { agent: config.build().into(), policy, origin: Origin::new(), epoch: Instant::now() }
    }

    pub(crate) fn get(&self, first: &Url) -> Result<Vec<u8>> {
        let now = || Tick(self.epoch.elapsed().as_millis() as u32);
        let mut exchange =
            Exchange::new(Call::new(&self.policy, Safety::Read, getrandom::u32()?), "GET");
        exchange.set_redirects(Redirects::Followed { most: 10 });
        let (mut response, mut location, mut error) =
            (None, first.clone(), Error::msg("no response"));
        let (mut file, mut complaint, mut chunk) = (Vec::new(), Vec::new(), vec![0; 64 << 10]);
        loop {
            let result: Result<()> = match (exchange.poll(&mut &self.origin, now()), &mut response)
            {
                (Step::Send { hop, timeout }, _) => {
                    let url =
                        if matches!(hop, Hop::First | Hop::Restart) { first } else { &location };
                    complaint.clear();
                    self.send(url, &exchange, timeout.into())
                        .and_then(|got| {
                            let (head, body) = got.into_parts();
                            let to = head
                                .headers
                                .get("location")
                                .and_then(|to| url.join(to.to_str().ok()?).ok());
                            let place = |to: &Url| match to.origin() == url.origin() {
                                true => Location::SameOrigin,
                                false => Location::OtherOrigin,
                            };
                            let path = body.content_length().map(|_| url.path().as_bytes());
                            let answer =
                                Answer::new(head.status.as_u16(), &head.headers).resumable_at(path);
                            let taken = exchange.head(
                                &self.policy,
                                &answer.location(to.as_ref().map(place)),
                                now(),
                            );
                            // What the exchange does not hold on to is void.
                            file.truncate(exchange.held() as usize);
                            response = Some((head, body.into_reader()));
                            taken?;
                            Ok(to)
                        })
                        .map(|to| location = to.unwrap_or_else(|| first.clone()))
                }
                (Step::Read { .. }, Some((_, body))) => match body.read(&mut chunk) {
                    Ok(0) => exchange.end().map_err(Error::from),
                    Ok(count) => {
                        let into = if exchange.outcome().is_success() {
                            &mut file
                        } else {
                            &mut complaint
                        };
                        exchange.call_mut().progress(count, now());
                        exchange
                            .received(count)
                            .map(|kept| into.extend(&chunk[kept]))
                            .map_err(Error::from)
                    }
                    Err(broken) => Err(broken.into()),
                },
                (Step::Judge, Some((head, _))) => {
                    let answer = Answer::new(head.status.as_u16(), &head.headers).body(&complaint);
                    error = Error::msg(head.status);
                    Ok(exchange.judge(
                        &self.policy,
                        &answer.at(Some(SystemTime::now().into())),
                        None,
                        now(),
                    )?)
                }
                (Step::Sleep(wait), _) => {
                    std::thread::sleep(wait.into());
                    continue;
                }
                (Step::GiveUp(failure), _) => return Err(error.context(failure)),
                _ => return Ok(file),
            };
            if let Err(met) = result {
                // This changes nothing if it was the exchange that found the fault.
                exchange.fault(Outcome::UNCLASSIFIED);
                error = met;
            }
        }
    }

    fn send(
        &self,
        url: &Url,
        exchange: &Exchange,
        timeout: Duration,
    ) -> Result<http::Response<ureq::Body>> {
        let mut request = self.agent.get(url.as_str());
        if let Some(download) = exchange.download() {
            request = request.header("range", download.range().to_string());
            for &name in download.conditions() {
                request = request.header(name, download.validator());
            }
        }
        let limited =
            request.config().timeout_recv_response(Some(timeout)).timeout_per_read(Some(timeout));
        Ok(limited.timeout_connect(Some(self.policy.connect_timeout())).build().call()?)
    }
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).ok_or(Error::msg("give a URL"))?;
    println!("{} bytes", Client::new(Policy::DEFAULT).get(&url.parse()?)?.len());
    Ok(())
}

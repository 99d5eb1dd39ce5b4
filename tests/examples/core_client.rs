//! A blocking HTTP client over the core alone, with redirects and resume. ureq only moves bytes.
//!
//! `cargo run --example core_client URL` prints how many bytes the URL has.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Error, Result};
use redrive::Location::{OtherOrigin, SameOrigin};
use redrive::{Answer, Call, Exchange, Hop, Origin, Outcome, Policy, Redirects, Safety, Step};
use url::Url;

/// Keep one for each server.
pub(crate) struct Client {
    agent: ureq::Agent,
    policy: Policy,
    origin: Origin,
    epoch: Instant,
}

struct Response {
    head: http::response::Parts,
    body: ureq::BodyReader<'static>,
    location: Option<Url>,
    error_body: Vec<u8>,
}

impl Client {
    pub(crate) fn new(policy: Policy) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        Self { agent: config.build().into(), policy, origin: Origin::new(), epoch: Instant::now() }
    }

    pub(crate) fn get(&self, url: &Url) -> Result<Vec<u8>> {
        let call = Call::new(&self.policy, Safety::Read, getrandom::u32()?);
        let mut exchange = Exchange::new(call, "GET");
        exchange.set_redirects(Redirects::Followed { most: 10 });
        let (mut file, mut last, mut error) = (Vec::new(), None::<Response>, Error::msg("unsent"));
        loop {
            let result = match (exchange.poll(&mut &self.origin, self.now()), &mut last) {
                (Step::Send { hop, timeout }, _) => {
                    let location = last.take().and_then(|response| response.location);
                    let to = location.filter(|_| !matches!(hop, Hop::First | Hop::Restart));
                    let sent = self.send(&mut exchange, to.as_ref().unwrap_or(url), timeout.into());
                    file.truncate(exchange.held() as usize);
                    sent.map(|response| last = Some(response))
                }
                (Step::Read { .. }, Some(last)) => self.read(&mut exchange, last, &mut file),
                (Step::Judge, Some(Response { head, error_body, .. })) => {
                    error = Error::msg(head.status);
                    let answer = Answer::new(head.status.as_u16(), &head.headers).body(error_body);
                    let answer = answer.at(Some(SystemTime::now().into()));
                    exchange.judge(&self.policy, &answer, None, self.now()).map_err(Error::from)
                }
                (Step::Sleep(wait), _) => {
                    std::thread::sleep(wait.into());
                    continue;
                }
                (Step::GiveUp(failure), _) => return Err(error.context(failure)),
                _ => return Ok(file),
            };
            if let Err(cause) = result {
                // This changes nothing if it was the exchange that found the fault.
                exchange.fault(Outcome::UNCLASSIFIED);
                error = cause;
            }
        }
    }

    fn send(&self, exchange: &mut Exchange, url: &Url, timeout: Duration) -> Result<Response> {
        let mut request = self.agent.get(url.as_str());
        if let Some(download) = exchange.download() {
            request = request.header("range", download.range().to_string());
            for &name in download.conditions() {
                request = request.header(name, download.validator());
            }
        }
        let config = request.config().timeout_connect(Some(self.policy.connect_timeout()));
        let config = config.timeout_recv_response(Some(timeout)).timeout_per_read(Some(timeout));
        let (head, body) = config.build().call()?.into_parts();

        let location = head.headers.get("location").and_then(|to| url.join(to.to_str().ok()?).ok());
        let place = |to: &Url| if to.origin() == url.origin() { SameOrigin } else { OtherOrigin };
        let answer = Answer::new(head.status.as_u16(), &head.headers)
            .location(location.as_ref().map(place))
            .resumable_at(body.content_length().map(|_| url.path().as_bytes()));
        exchange.head(&self.policy, &answer, self.now())?;
        Ok(Response { head, body: body.into_reader(), location, error_body: Vec::new() })
    }

    fn read(&self, exchange: &mut Exchange, from: &mut Response, file: &mut Vec<u8>) -> Result<()> {
        let mut chunk = [0; 16 << 10];
        let count @ 1.. = from.body.read(&mut chunk)? else { return Ok(exchange.end()?) };
        let into = if exchange.outcome().is_success() { file } else { &mut from.error_body };
        exchange.call_mut().progress(count, self.now());
        into.extend(&chunk[exchange.received(count)?]);
        Ok(())
    }

    fn now(&self) -> redrive::Tick {
        redrive::Tick(self.epoch.elapsed().as_millis() as u32)
    }
}

fn main() -> Result<()> {
    let url = std::env::args().nth(1).ok_or(Error::msg("give a URL"))?;
    println!("{} bytes", Client::new(Policy::DEFAULT).get(&url.parse()?)?.len());
    Ok(())
}

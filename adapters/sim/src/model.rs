//! The server that a scenario describes.

use std::time::Duration;

use fastrand::Rng;

use crate::{Met, Overload, QuotaHeaders, Reply, Request, Scenario, StormError};

/// The server that a [`Scenario`] describes: its fault, then its quota, then its queue.
///
/// Every [`Storm`](crate::Storm) has one. Use it directly to put that server behind a socket.
#[derive(Clone, Debug)]
pub struct ServerModel {
    scenario: Scenario,
    rng: Rng,
    /// When the queue will be empty.
    free_at: f64,
    /// What was left of the quota at `metered_at`.
    tokens: f64,
    metered_at: f64,
}

fn span(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

impl ServerModel {
    /// An idle server with its whole quota.
    ///
    /// # Errors
    /// If one of the scenario's numbers makes no sense.
    pub fn new(scenario: Scenario, seed: u64) -> Result<Self, StormError> {
        scenario.check()?;
        let (rng, tokens) = (Rng::with_seed(seed), scenario.quota.into());
        Ok(Self { scenario, rng, free_at: 0.0, tokens, metered_at: 0.0 })
    }

    /// How a request that arrives `at` this time ends for a client with this `timeout`, and how
    /// long that takes. Times must not go back.
    pub fn meet(&mut self, at: Duration, timeout: Duration) -> (Met, Duration) {
        let luck = self.rng.f64();
        let request = Request { call: 0, attempt: 1, at, timeout, luck, broken: false };
        self.reply(&request).within(timeout)
    }

    pub(crate) fn reply(&mut self, request: &Request) -> Reply {
        let now = request.at.as_secs_f64();
        let in_fault = self.scenario.in_fault(now);
        let (to_serve, to_refuse) = self.latencies(in_fault);
        let Scenario { failing, silent, refused, fault_status, .. } = self.scenario;
        if in_fault && (request.broken || failing == 1.0 || self.rng.f64() < failing) {
            return match (silent, refused) {
                (true, _) => Reply::DROPPED,
                (_, true) => Reply::REFUSED.after(to_refuse),
                _ => self.refusal(fault_status).after(to_refuse),
            };
        }
        let (over_quota, quota) = self.meter(now);
        let reply = match over_quota {
            Some(refusal) => refusal.after(to_refuse),
            None => self.enqueue(request, in_fault, to_serve, to_refuse),
        };
        Reply { quota, ..reply }
    }

    /// How long it takes to serve this request, and to turn it away.
    fn latencies(&mut self, in_fault: bool) -> (Duration, Duration) {
        let Scenario { latency, refusal_latency, uneven, spread, slower, .. } = self.scenario;
        let noise = match uneven {
            true if self.rng.u8(..100) == 0 => 2.0 + 3.0 * self.rng.f64(),
            true => 0.6 + 0.8 * self.rng.f64(),
            false => 1.0,
        };
        let kind = if spread > 1.0 { libm::pow(spread, -self.rng.f64()) } else { 1.0 };
        let to_serve = latency * kind * if in_fault { slower } else { 1.0 };
        let to_refuse = if refusal_latency > 0.0 { refusal_latency } else { latency };
        (span(to_serve * noise), span(to_refuse * noise))
    }

    fn refusal(&self, status: u16) -> Reply {
        match self.scenario.retry_after {
            0.0 => Reply::status(status),
            hint => Reply::status(status).retry_after(span(hint)),
        }
    }

    /// Takes a token. Returns the refusal if there was none, and what the response advertises.
    fn meter(&mut self, now: f64) -> (Option<Reply>, Option<QuotaHeaders>) {
        let Scenario { quota, window, bucket, quota_status, quota_hints, .. } = self.scenario;
        if quota == 0 {
            return (None, None);
        }
        let (limit, per_token) = (f64::from(quota), window / f64::from(quota));
        let window_end = |time: f64| ((time / window).floor() + 1.0) * window;
        if bucket {
            self.tokens = limit.min(self.tokens + (now - self.metered_at) / per_token);
        } else if window_end(now) > window_end(self.metered_at) {
            self.tokens = limit;
        }
        self.metered_at = now;
        // A client that keeps exactly to the rate must not be refused for a rounding error.
        let admitted = self.tokens > 1.0 - 1e-6;
        self.tokens -= f64::from(admitted);
        let until = |tokens: f64| match bucket {
            true => (tokens - self.tokens) * per_token,
            false => window_end(now) - now,
        };
        let refusal = (!admitted).then(|| match quota_hints {
            true => Reply::status(quota_status).retry_after(span(until(1.0).ceil())),
            false => self.refusal(quota_status),
        });
        let headers = self.scenario.quota_headers.then(|| QuotaHeaders {
            limit: quota,
            remaining: self.tokens as u32,
            reset_at: span((now + until(limit)).ceil()),
        });
        (refusal, headers)
    }

    fn enqueue(
        &mut self,
        request: &Request,
        in_fault: bool,
        mut latency: Duration,
        to_refuse: Duration,
    ) -> Reply {
        let Scenario { capacity, brownout, overload, queue, shed_cost, .. } = self.scenario;
        if capacity > 0.0 {
            let now = request.at.as_secs_f64();
            let work = 1.0 / (capacity * if in_fault { 1.0 - brownout } else { 1.0 });
            self.free_at = self.free_at.max(now);
            let wait = self.free_at - now;
            let full = queue > 0.0 && wait > queue;
            latency = latency.saturating_add(span(self.free_at + work - now));
            match overload {
                Overload::Shed if full => {
                    // Past twice the queue, something in front of the server does the refusing.
                    self.free_at += if wait < 2.0 * queue { work * shed_cost } else { 0.0 };
                    return Reply::status(503).after(to_refuse);
                }
                Overload::Cancel if latency > request.timeout => return Reply::DROPPED,
                _ if full => return Reply::DROPPED,
                _ => self.free_at += work,
            }
        }
        if request.luck < self.scenario.flaky {
            self.refusal(503).after(latency)
        } else if self.rng.f64() < self.scenario.lossy {
            Reply::LOST
        } else {
            Reply::status(200).after(latency)
        }
    }
}

//! Random scenarios, in families. A few fixed scenarios can be tuned to; thousands cannot.

use std::time::Duration;

use fastrand::Rng;

use crate::{Overload, Scenario, Storm};

/// A kind of trouble, from which any number of scenarios can be drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// Nothing is overloaded, but latency varies widely, or rises for a reason of its own.
    Calm,
    /// Up to 70% of requests fail at once.
    Flaky,
    /// Up to 30% of requests get no answer.
    Lossy,
    /// Every request fails at once, for up to two minutes.
    Down,
    /// No request gets an answer, for up to two minutes.
    Hang,
    /// The server's capacity falls below the load.
    Brownout,
    /// One of the five before, with clients that each call every 2 s to every 5 minutes.
    Fleet,
    /// One of those five, with a new process for each call.
    Crowd,
    /// One endpoint is broken. Only the calls to the others count.
    Partial,
    /// A batch meets a rate limit, with or without hints and quota headers.
    Quota,
    /// New processes make one call each to a server with room to spare.
    Lone,
}

/// One scenario of a [`Family`], with the fleet and the seed that go with it.
///
/// ```
/// use std::time::Duration;
/// use redrive::Policy;
/// use redrive_sim::Family;
///
/// let weather = Family::Flaky.draw(1, 0, Duration::from_secs(30));
/// let report = weather.storm().run(&Policy::DEFAULT)?;
/// assert!(report.sends > report.calls);
/// # Ok::<(), redrive_sim::StormError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Weather {
    /// The load and the fault. It sets no timeout.
    pub scenario: Scenario,
    /// How many clients share the load.
    pub clients: u32,
    /// The seed of the run.
    pub seed: u32,
}

impl Weather {
    /// The storm that plays it.
    pub fn storm<'a>(&self) -> Storm<'a> {
        Storm::new(self.scenario).clients(self.clients).seed(self.seed.into())
    }
}

impl Family {
    /// Every family.
    pub const ALL: &[Self] = &[
        Self::Calm,
        Self::Flaky,
        Self::Lossy,
        Self::Down,
        Self::Hang,
        Self::Brownout,
        Self::Fleet,
        Self::Crowd,
        Self::Partial,
        Self::Quota,
        Self::Lone,
    ];

    /// Its name in reports.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Calm => "calm",
            Self::Flaky => "flaky",
            Self::Lossy => "lossy",
            Self::Down => "down",
            Self::Hang => "hang",
            Self::Brownout => "brownout",
            Self::Fleet => "fleet",
            Self::Crowd => "crowd",
            Self::Partial => "partial",
            Self::Quota => "quota",
            Self::Lone => "lone",
        }
    }

    /// This family's scenario `number` under `seed`.
    ///
    /// People choose a timeout to suit their server, so the server's latency and queue are drawn
    /// to suit `timeout`, taken as at least 0.1 s and at most a minute.
    pub fn draw(self, seed: u64, number: u32, timeout: Duration) -> Weather {
        let place = (self as u64) << 32 | u64::from(number);
        let mut dice = Dice(Rng::with_seed(Rng::with_seed(seed).u64(..) ^ place).fork());
        let (scenario, clients) = dice.family(self, timeout.as_secs_f64().clamp(0.1, 60.0));
        let scenario = Scenario { warm_up: scenario.fault.0, ..scenario };
        Weather { scenario, clients, seed: dice.0.u32(..) }
    }
}

/// The healthy time before a fault, in which clients learn what is usual.
const LEAD: f64 = 90.0;
const FAULTS: [Family; 5] =
    [Family::Flaky, Family::Lossy, Family::Down, Family::Hang, Family::Brownout];

/// Three digits, so that the scenario reads well as a file.
fn short(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

struct Dice(Rng);

impl Dice {
    fn even(&mut self, least: f64, most: f64) -> f64 {
        short(least + self.0.f64() * (most - least))
    }

    /// Evenly on a logarithmic scale.
    fn wide(&mut self, least: f64, most: f64) -> f64 {
        short(least * libm::pow(most / least, self.0.f64()))
    }

    fn one_of<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.0.usize(..N)]
    }

    fn family(&mut self, family: Family, timeout: f64) -> (Scenario, u32) {
        let rate = self.wide(10.0, 100.0);
        let mut clients = self.wide(1.0, rate) as u32;
        let latency = self.wide(0.01, timeout / 8.0);
        let roomy = answering(latency, Scenario { rate, ..Scenario::DEFAULT });
        let busy = self.with_capacity(roomy, timeout);
        let scenario = match family {
            Family::Calm => {
                let (slower, spread) =
                    (self.one_of([1.0, 3.0, 10.0]), self.one_of([1.0, 8.0, 64.0]));
                let latency = self.even(0.1 * timeout / slower, 0.6 * timeout / slower);
                let calm = Scenario { failing: 0.005, slower, spread, ..self.refusing(roomy) };
                self.lasting(answering(latency, calm))
            }
            Family::Flaky => {
                let flaky = Scenario { failing: self.wide(0.02, 0.7), ..self.refusing(busy) };
                self.lasting(flaky)
            }
            Family::Lossy => {
                let failing = self.wide(0.005, 0.3);
                self.lasting(Scenario { failing, silent: true, ..busy })
            }
            Family::Down => {
                let down = self.refusing(busy);
                self.passing(down)
            }
            Family::Hang => self.passing(Scenario { silent: true, ..busy }),
            Family::Brownout => {
                let brownout = short(1.0 - self.even(0.3, 0.9) * rate / busy.capacity);
                self.passing(Scenario { failing: 0.0, brownout, ..busy })
            }
            Family::Fleet => {
                let (fault, period) = (self.one_of(FAULTS), self.wide(2.0, 300.0));
                let (quiet, _) = self.family(fault, timeout);
                clients = (quiet.rate * period) as u32;
                // Most clients have made a few calls when the fault begins.
                let lead = (3.0 * period).round();
                let fault = (quiet.fault.0 + lead, quiet.fault.1 + lead);
                Scenario { fault, length: quiet.length + lead, ..quiet }
            }
            Family::Crowd => {
                let fault = self.one_of(FAULTS);
                clients = 1;
                Scenario { one_shot: true, ..self.family(fault, timeout).0 }
            }
            Family::Partial => {
                let throttled = Scenario { fault_status: 429, retry_after: self.hint(), ..busy };
                let ways = [self.refusing(busy), throttled, Scenario { silent: true, ..busy }];
                let (way, broken) = (self.one_of(ways), self.even(0.05, 0.5));
                self.lasting(Scenario { broken, failing: 0.02, ..way })
            }
            Family::Quota => {
                clients = self.one_of([1, 1, 1, 4]);
                self.limited_batch()
            }
            Family::Lone => {
                clients = 1;
                self.lone(roomy)
            }
        };
        (scenario, clients)
    }

    /// From 30% to 93% busy, with one of the ways to meet overload.
    fn with_capacity(&mut self, scenario: Scenario, timeout: f64) -> Scenario {
        let busy = Scenario { capacity: short(scenario.rate / self.even(0.3, 0.93)), ..scenario };
        let (queue, shed_cost) = (self.wide(0.05 * timeout, 0.5 * timeout), self.even(0.0, 0.2));
        self.one_of([
            Scenario { queue: short(2.0 * timeout), ..busy },
            Scenario { queue: short(10.0 * timeout), ..busy },
            Scenario { overload: Overload::Cancel, ..busy },
            Scenario { overload: Overload::Shed, queue, shed_cost, ..busy },
        ])
    }

    fn hint(&mut self) -> f64 {
        self.wide(1.0, 30.0).round()
    }

    /// Fails quickly: by refusing connections, or by a 503 with or without a hint.
    fn refusing(&mut self, scenario: Scenario) -> Scenario {
        let hinted = Scenario { retry_after: self.hint(), ..scenario };
        self.one_of([Scenario { refused: true, ..scenario }, scenario, hinted])
    }

    /// A fault that ends, and five minutes in which to recover from it.
    fn passing(&mut self, scenario: Scenario) -> Scenario {
        let end = LEAD + self.wide(1.0, 120.0).round();
        Scenario { fault: (LEAD, end), length: end + 300.0, ..scenario }
    }

    /// A fault that clients have to live with.
    fn lasting(&mut self, scenario: Scenario) -> Scenario {
        let end = LEAD + self.even(60.0, 200.0).round();
        Scenario { fault: (LEAD, end), length: end + 60.0, ..scenario }
    }

    fn limited_batch(&mut self) -> Scenario {
        let (rate, bucket) = (self.wide(5.0, 200.0), self.0.bool());
        // A bucket that holds one request is nginx's `limit_req` with no burst.
        let window = self.one_of([if bucket { short(1.0 / rate) } else { 1.0 }, 1.0, 10.0, 60.0]);
        let quota_status = self.one_of([429, 429, 429, 503]);
        let least_time = window + self.wide(10.0, 80.0);
        let workers = self.wide(8.0, 256.0) as u32;
        let batch = Scenario {
            rate: 0.0,
            burst: (rate * least_time) as u32,
            concurrency: self.one_of([0, workers, workers, workers]),
            length: (2.0 * least_time).round(),
            quota: (rate * window).round() as u32,
            window,
            bucket,
            quota_status,
            quota_hints: self.0.bool(),
            quota_headers: quota_status == 429 && window >= 1.0 && self.0.bool(),
            ..Scenario::DEFAULT
        };
        answering(self.wide(0.01, 0.3), batch)
    }

    fn lone(&mut self, roomy: Scenario) -> Scenario {
        let calls = Scenario { rate: 0.0, burst: 200, one_shot: true, fault: (0.0, 1e3), ..roomy };
        let ways = [
            Scenario { failing: self.wide(0.05, 0.3), silent: true, ..calls },
            Scenario { failing: self.even(0.1, 0.6), ..self.refusing(calls) },
            Scenario { fault: (0.0, self.even(1.0, 8.0)), ..self.refusing(calls) },
        ];
        self.one_of(ways)
    }
}

/// A server whose answers take about `latency`, and which turns a request away within 50 ms.
fn answering(latency: f64, scenario: Scenario) -> Scenario {
    Scenario { latency, refusal_latency: latency.min(0.05), uneven: true, ..scenario }
}

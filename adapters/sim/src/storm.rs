//! Sets up a fleet of clients against one server.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use redrive::{Breaker, Origin, Policy, Safety, Uplink};

use crate::line::Line;
use crate::member::{Member, Memory, Redrive};
use crate::world::{Server, Setup, World};
use crate::{Client, Reply, Report, Request, Scenario, ServerModel, StormError};

/// A fleet of clients that call one server through a [`Scenario`].
///
/// ```
/// use redrive::{Policy, Safety};
/// use redrive_sim::{Scenario, Storm};
///
/// let lossy = Scenario { length: 10.0, lossy: 0.2, ..Scenario::DEFAULT };
/// let report = Storm::new(lossy).clients(5).safety(Safety::Once).seed(7).run(&Policy::DEFAULT)?;
/// assert_eq!((report.duplicates, report.misreported), (0, 0), "{report}");
/// # Ok::<(), redrive_sim::StormError>(())
/// ```
#[must_use]
pub struct Storm<'a> {
    scenario: Scenario,
    seed: u64,
    safety: Safety,
    honours_keys: bool,
    progress: Box<dyn FnMut(f64) + 'a>,
    clients: u32,
    kind: Kind,
    server: Option<Server<'a>>,
}

/// What the clients are.
#[derive(Clone, Copy)]
enum Kind {
    Host,
    WithBreaker(Breaker),
    Device,
}

impl<'a> Storm<'a> {
    /// The most clients in one run.
    pub const MAX_CLIENTS: u32 = 1_000_000;

    /// One client that makes keyed calls, with seed 1.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            seed: 1,
            safety: Safety::Keyed,
            honours_keys: true,
            progress: Box::new(|_| ()),
            clients: 1,
            kind: Kind::Host,
            server: None,
        }
    }

    /// Spreads the calls over this many clients, each with an [`Origin`] that it keeps from call
    /// to call.
    pub fn clients(self, clients: u32) -> Self {
        Self { clients, ..self }
    }

    /// Decides the arrivals, the faults and the jitter. Every policy meets the same arrivals.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// What a second copy of each request would do.
    pub fn safety(self, safety: Safety) -> Self {
        Self { safety, ..self }
    }

    /// Makes the server do a keyed request's work each time that it arrives.
    pub fn ignoring_keys(self) -> Self {
        Self { honours_keys: false, ..self }
    }

    /// Gives each client a circuit breaker.
    pub fn breaker(self, breaker: Breaker) -> Self {
        Self { kind: Kind::WithBreaker(breaker), ..self }
    }

    /// Makes each client a device, which keeps an [`Uplink`] in place of an [`Origin`], as
    /// `redrive-embedded` does. It has no breaker.
    pub fn devices(self) -> Self {
        Self { kind: Kind::Device, ..self }
    }

    /// Scripts the server, in place of the scenario's faults, latency, capacity and quota.
    ///
    /// ```
    /// use std::time::Duration;
    /// use redrive::Policy;
    /// use redrive_sim::{Reply, Scenario, Storm};
    ///
    /// let batch = Scenario { rate: 0.0, burst: 200, ..Scenario::DEFAULT };
    /// let storm = Storm::new(batch).server(|request| match request.attempt {
    ///     1 => Reply::status(429).retry_after(Duration::from_secs(1)),
    ///     _ if request.luck < 0.05 => Reply::status(503),
    ///     _ => Reply::status(200).after(Duration::from_millis(30)),
    /// });
    /// assert_eq!(storm.run(&Policy::DEFAULT).unwrap().failed, 0);
    /// ```
    pub fn server(self, reply: impl FnMut(&Request) -> Reply + 'a) -> Self {
        Self { server: Some(Box::new(reply)), ..self }
    }

    /// Is told now and then how much of the scenario's length has passed, from 0 to 1.
    pub fn progress(self, tell: impl FnMut(f64) + 'a) -> Self {
        Self { progress: Box::new(tell), ..self }
    }

    /// Runs redrive's rules under `policy`, with the scenario's attempt timeout if it sets one.
    ///
    /// # Errors
    /// If a number is out of range, or the run outgrows the simulator.
    pub fn run(self, policy: &Policy) -> Result<Report, StormError> {
        self.scenario.check()?;
        let policy = match self.scenario.timeout {
            0.0 => *policy,
            timeout => policy.attempt_timeout(Duration::from_secs_f64(timeout)),
        };
        let (safety, mut clocks) = (self.safety, Rng::with_seed(!self.seed));
        let (kind, host) = (self.kind, |origin| Memory::Origin(Line::new(origin).into()));
        self.run_fleet(|| Redrive {
            policy: &policy,
            safety,
            memory: match kind {
                Kind::Host => host(Origin::new()),
                Kind::WithBreaker(breaker) => host(Origin::with_breaker(breaker)),
                Kind::Device => Memory::Uplink(Uplink::new()),
            },
            epoch: clocks.u32(..),
        })
    }

    /// Runs other rules than redrive's. `client` makes each member of the fleet.
    ///
    /// # Errors
    /// If a number is out of range, or the run outgrows the simulator.
    pub fn run_clients<C: Client>(self, client: impl FnMut() -> C) -> Result<Report, StormError> {
        self.run_fleet(client)
    }

    fn run_fleet<M: Member>(mut self, client: impl FnMut() -> M) -> Result<Report, StormError> {
        let mut rng = Rng::with_seed(self.seed);
        let mut model = ServerModel::new(self.scenario, rng.fork().get_seed())?;
        StormError::unless_within("`clients`", self.clients.into(), 1.0, Self::MAX_CLIENTS.into())?;
        self.scenario.check_calls(self.clients)?;
        let server = self.server.take().unwrap_or(Box::new(move |request| model.reply(request)));
        let repeats_count = match self.safety {
            Safety::Read | Safety::Repeatable => false,
            Safety::Keyed => !self.honours_keys,
            Safety::Once => true,
        };
        let Self { scenario, seed, clients, progress, .. } = self;
        let setup = Setup { scenario, seed, clients, repeats_count, server, progress };
        World::new(setup, client, rng).run()
    }
}

impl fmt::Debug for Storm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storm")
            .field("scenario", &self.scenario)
            .field("clients", &self.clients)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

//! Sets up a fleet of clients against one server.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use redrive::{Breaker, Origin, Policy, Safety};

use crate::client::Redrive;
use crate::world::World;
use crate::{Client, Reply, Report, Request, Scenario, StormError, server};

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
    pub(crate) scenario: Scenario,
    pub(crate) seed: u64,
    pub(crate) safety: Safety,
    pub(crate) honours_keys: bool,
    pub(crate) progress: Box<dyn FnMut(f64) + 'a>,
    clients: u32,
    breaker: Option<Breaker>,
    server: Option<Server<'a>>,
}

pub(crate) type Server<'a> = Box<dyn FnMut(&Request) -> Reply + 'a>;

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
            breaker: None,
            server: None,
        }
    }

    /// Spreads the calls over this many clients, each with its own [`Origin`].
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
        Self { breaker: Some(breaker), ..self }
    }

    /// Scripts the server, in place of the scenario's faults, latency, capacity and quota.
    pub fn server(self, reply: impl FnMut(&Request) -> Reply + 'a) -> Self {
        Self { server: Some(Box::new(reply)), ..self }
    }

    /// Is told now and then how much of the scenario's length has passed, from 0 to 1.
    pub fn progress(self, tell: impl FnMut(f64) + 'a) -> Self {
        Self { progress: Box::new(tell), ..self }
    }

    /// Runs redrive's rules under `policy`, with the scenario's attempt timeout.
    ///
    /// # Errors
    /// If a number is out of range, or the run outgrows the simulator.
    pub fn run(self, policy: &Policy) -> Result<Report, StormError> {
        self.scenario.check()?;
        let policy = policy.attempt_timeout(Duration::from_secs_f64(self.scenario.timeout));
        let (safety, breaker, mut clocks) = (self.safety, self.breaker, Rng::with_seed(!self.seed));
        self.run_clients(|| Redrive {
            policy: &policy,
            safety,
            origin: breaker.map_or_else(Origin::new, Origin::with_breaker),
            epoch: clocks.u32(..),
        })
    }

    /// Runs other rules than redrive's. `client` makes each member of the fleet.
    ///
    /// # Errors
    /// If a number is out of range, or the run outgrows the simulator.
    pub fn run_clients<C: Client>(
        mut self,
        client: impl FnMut() -> C,
    ) -> Result<Report, StormError> {
        self.scenario.check()?;
        StormError::unless_within("`clients`", self.clients.into(), 1.0, Self::MAX_CLIENTS.into())?;
        let fleet = std::iter::repeat_with(client).take(self.clients as usize).collect();
        let mut rng = Rng::with_seed(self.seed);
        let model = Box::new(server::model(self.scenario, rng.fork()));
        let server = self.server.take().unwrap_or(model);
        World::new(self, fleet, server, rng).run()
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

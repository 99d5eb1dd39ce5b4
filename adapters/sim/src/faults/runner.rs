//! Runs a user's code against the server, once for each seed.

use std::sync::Arc;
use std::thread;

use super::check::violations;
use super::journal::Journal;
use super::panics::Quiet;
use super::plan::Plan;
use super::play::play;
use super::search::Search;
use super::settings::Settings;
use super::shrink::shrink;
use super::{Check, Coverage, FaultTest, FaultyServer, Reported, ServerFault, Trace};
use crate::seeds::{chosen_seed, variable};

impl FaultTest {
    /// Runs `client` under each seed, and prints its [`Coverage`].
    ///
    /// `REDRIVE_SEED` and `REDRIVE_FAULTS`, if they are set, choose the seed and the script.
    ///
    /// # Panics
    /// If a check fails, with the shrunk [`Trace`] and the command that replays it. Also if one of
    /// those variables cannot be read.
    #[track_caller]
    pub fn run<R: Reported>(&self, client: impl AsyncFn(FaultyServer) -> R) {
        let mut test = self.clone();
        if let Some(seed) = chosen_seed() {
            test.seeds = seed..=seed;
        }
        if let Some(list) = variable("REDRIVE_FAULTS") {
            let script: Result<_, _> = list.split(',').map(str::parse).collect();
            test.script = Some(script.unwrap_or_else(|error| panic!("in REDRIVE_FAULTS, {error}")));
        }
        match test.check(client) {
            Ok(coverage) => println!("{coverage}"),
            Err(trace) => {
                // The test harness names each thread after its test.
                let thread = thread::current();
                let name = thread.name().filter(|name| *name != "main");
                panic!("{trace} cargo test {}", name.unwrap_or_default());
            }
        }
    }

    /// As [`FaultTest::run`], but it returns what it finds and reads no variable.
    ///
    /// # Errors
    /// The first run that fails a check, shrunk to the fewest faults unless they were scripted.
    pub fn check<R: Reported>(
        &self,
        client: impl AsyncFn(FaultyServer) -> R,
    ) -> Result<Coverage, Box<Trace>> {
        let (healthy, plan) = self.healthy(*self.seeds.start(), &client);
        // A scripted test may assert what only its faults bring about.
        if !healthy.violations.is_empty() && (self.script.is_none() || plan.requests == 0) {
            return Err(healthy.into());
        }
        let (search, mut coverage) = (self.search(&plan), Coverage::default());
        for seed in self.seeds.clone() {
            let script = self.script.clone().unwrap_or_else(|| search.script(seed));
            let (trace, plan) = self.confirmed(seed, &script, &plan, &client);
            let play = |script: &[ServerFault]| self.faulty(seed, script, &plan, &client);
            match (trace.violations.is_empty(), &self.script) {
                (true, _) => coverage.add(&trace),
                (false, Some(_)) => return Err(trace.into()),
                (false, None) => return Err(shrink(&search, trace, play).into()),
            }
        }
        Ok(coverage)
    }

    /// The run of one seed, whether or not it fails a check.
    pub fn trace<R: Reported>(&self, seed: u64, client: impl AsyncFn(FaultyServer) -> R) -> Trace {
        let (_, plan) = self.healthy(seed, &client);
        let script = self.script.clone().unwrap_or_else(|| self.search(&plan).script(seed));
        self.faulty(seed, &script, &plan, &client)
    }

    fn search(&self, plan: &Plan) -> Search {
        Search::new(plan, &self.extra, self.settings.key_lifetime)
    }

    fn healthy<R: Reported>(
        &self,
        seed: u64,
        client: &impl AsyncFn(FaultyServer) -> R,
    ) -> (Trace, Arc<Plan>) {
        assert!(
            tokio::runtime::Handle::try_current().is_err(),
            "a FaultTest starts its own runtimes: use #[test] instead of #[tokio::test]"
        );
        let _quiet = Quiet::new();
        let mut journal = play(self.settings_in_force(), seed, &[], None, client);
        if journal.trace.exchanges.is_empty() {
            journal.spoil("the test sent nothing to the server, so nothing was checked".into());
        }
        let plan = Plan::of(&journal);
        (self.judge(journal, &plan), Arc::new(plan))
    }

    fn faulty<R: Reported>(
        &self,
        seed: u64,
        script: &[ServerFault],
        plan: &Arc<Plan>,
        client: &impl AsyncFn(FaultyServer) -> R,
    ) -> Trace {
        let _quiet = self.script.is_none().then(Quiet::new);
        let mut journal =
            play(self.settings_in_force(), seed, script, Some(Arc::clone(plan)), client);
        if plan.awaits == 0 && script.iter().any(|it| matches!(it, ServerFault::Crash { .. })) {
            journal.spoil("the script has a crash, but no client is in `server.restarting`".into());
        }
        self.judge(journal, plan)
    }

    /// What a client means to send may depend on its seed, so a failure under the first seed's
    /// plan stands only if it does under its own. Returns the plan that was used.
    fn confirmed<R: Reported>(
        &self,
        seed: u64,
        script: &[ServerFault],
        plan: &Arc<Plan>,
        client: &impl AsyncFn(FaultyServer) -> R,
    ) -> (Trace, Arc<Plan>) {
        let trace = self.faulty(seed, script, plan, client);
        if !trace.violations.is_empty() {
            let (_, own) = self.healthy(seed, client);
            if own != *plan {
                return (self.faulty(seed, script, &own, client), own);
            }
        }
        (trace, Arc::clone(plan))
    }

    fn settings_in_force(&self) -> Settings {
        let mut settings = self.settings.clone();
        if self.skipped.contains(&Check::RequestBound) {
            settings.max_requests = usize::MAX;
        }
        settings
    }

    fn judge(&self, journal: Journal, plan: &Plan) -> Trace {
        let found = violations(&journal, plan, self.settings.max_requests);
        let mut trace = journal.trace;
        trace.violations.splice(..0, found);
        trace.violations.retain(|violation| !self.skipped.contains(&violation.check));
        trace
    }
}

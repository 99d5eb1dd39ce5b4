//! A storm's event loop, in virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;
use redrive::{Effect, Safety};

use crate::storm::Server;
use crate::{Client, Met, Next, Report, Request, Scenario, Slice, Storm, StormError};

const MOST_AT_ONCE: usize = 4_000_000;
const MOST_STEPS_A_CALL: u64 = 1000;
/// Steps between two looks at progress and size.
const STRIDE: u64 = 1 << 16;
/// The least time from a worker's call to its next, so that failing at once is no endless loop.
const WORKER_TURN: u64 = 1_000_000;

/// Times are nanoseconds since the run began.
pub(crate) struct World<'a, C: Client> {
    storm: Storm<'a>,
    fleet: Vec<C>,
    server: Server<'a>,
    arrivals: Rng,
    luck: Rng,
    length: u64,
    /// Equal times run in the order in which they were scheduled.
    agenda: BinaryHeap<Reverse<(u64, u64, Event)>>,
    scheduled: u64,
    calls: Vec<Underway<C::Call>>,
    vacant: Vec<u32>,
    report: Report,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrival,
    /// A worker of this client starts its next call.
    Worker(u32),
    /// The call in this slot wakes, or learns how its attempt ended.
    Step(u32),
}

struct Underway<Call> {
    call: Call,
    number: u64,
    client: u32,
    by_worker: bool,
    began: u64,
    attempts: u32,
    /// How many of its requests the server carried out.
    applied: u32,
    coming: Option<Met>,
}

fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl<'a, C: Client> World<'a, C> {
    pub(crate) fn new(storm: Storm<'a>, fleet: Vec<C>, server: Server<'a>, mut rng: Rng) -> Self {
        let length = Duration::from_secs_f64(storm.scenario.length);
        let slice = match length.as_secs() {
            0..10 => Duration::from_millis(100),
            seconds => Duration::from_secs(seconds.div_ceil(1000)),
        };
        let timeline = vec![Slice::default(); (nanos(length) / nanos(slice)) as usize];
        Self {
            report: Report { seed: storm.seed, slice, timeline, ..Report::default() },
            storm,
            fleet,
            server,
            arrivals: rng.fork(),
            luck: rng.fork(),
            length: nanos(length),
            agenda: BinaryHeap::new(),
            scheduled: 0,
            calls: Vec::new(),
            vacant: Vec::new(),
        }
    }

    pub(crate) fn run(mut self) -> Result<Report, StormError> {
        let Scenario { burst, workers, .. } = self.storm.scenario;
        let clients = self.fleet.len() as u32;
        if u64::from(burst) + u64::from(workers) > MOST_AT_ONCE as u64 {
            return Err(StormError::TooManyAtOnce { most: MOST_AT_ONCE });
        }
        (0..burst).for_each(|call| self.begin(call % clients, false, 0));
        (0..workers).for_each(|worker| self.begin(worker % clients, true, 0));
        self.plan_arrival(0);
        let mut steps = 0u64;
        while let Some(Reverse((now, _, event))) = self.agenda.pop() {
            match event {
                Event::Arrival => {
                    let client = self.arrivals.u32(..clients);
                    self.begin(client, false, now);
                    self.plan_arrival(now);
                }
                Event::Worker(client) => self.begin(client, true, now),
                Event::Step(slot) => self.step(slot, now),
            }
            steps += 1;
            if steps.is_multiple_of(STRIDE) {
                self.check_size(steps)?;
                (self.storm.progress)((now as f64 / self.length as f64).min(1.0));
            }
        }
        self.report.most_at_once = self.calls.len();
        Ok(self.report)
    }

    fn check_size(&self, steps: u64) -> Result<(), StormError> {
        let calls = self.report.calls;
        if self.calls.len() > MOST_AT_ONCE {
            return Err(StormError::TooManyAtOnce { most: MOST_AT_ONCE });
        }
        let most = Scenario::MAX_CALLS as f64;
        StormError::unless_within("the number of calls", calls as f64, 0.0, 2.0 * most)?;
        if steps > MOST_STEPS_A_CALL * calls.max(1000) {
            return Err(StormError::TooManySteps { most: MOST_STEPS_A_CALL });
        }
        Ok(())
    }

    fn schedule(&mut self, at: u64, event: Event) {
        self.scheduled += 1;
        self.agenda.push(Reverse((at, self.scheduled, event)));
    }

    fn plan_arrival(&mut self, now: u64) {
        // `libm`, because the platforms' own logarithms differ in the last bit.
        let gap = -libm::log(1.0 - self.arrivals.f64()) / self.storm.scenario.rate;
        let at = now.saturating_add((gap * 1e9 + 0.5) as u64);
        if gap.is_finite() && at < self.length {
            self.schedule(at, Event::Arrival);
        }
    }

    fn begin(&mut self, client: u32, by_worker: bool, now: u64) {
        let underway = Underway {
            call: self.fleet[client as usize].call(self.luck.u32(..)),
            number: self.report.calls,
            client,
            by_worker,
            began: now,
            attempts: 0,
            applied: 0,
            coming: None,
        };
        self.report.calls += 1;
        self.report.calls_in_fault += u64::from(self.is_down(now));
        let slot = self.vacant.pop().unwrap_or(self.calls.len() as u32);
        match self.calls.get_mut(slot as usize) {
            Some(vacant) => *vacant = underway,
            None => self.calls.push(underway),
        }
        self.step(slot, now);
    }

    fn step(&mut self, slot: u32, now: u64) {
        let Underway { call, client, coming, .. } = &mut self.calls[slot as usize];
        let (client, at) = (&mut self.fleet[*client as usize], Duration::from_nanos(now));
        let next = match coming.take() {
            Some(met) => client.met(call, met, at),
            None => client.wake(call, at),
        };
        let wait = match next {
            Next::Send(timeout) => self.send(slot, timeout, now),
            Next::Sleep(wait) => wait,
            Next::Done => return self.end(slot, Ok(()), now),
            Next::GiveUp(effect) => return self.end(slot, Err(effect), now),
        };
        self.schedule(now.saturating_add(nanos(wait)), Event::Step(slot));
    }

    /// Returns how long the attempt takes.
    fn send(&mut self, slot: u32, timeout: Duration, now: u64) -> Duration {
        self.report.sends += 1;
        self.report.sends_in_fault += u64::from(self.is_down(now));
        if let Some(slice) = self.slice(now) {
            slice.sends += 1;
        }
        let underway = &mut self.calls[slot as usize];
        underway.attempts += 1;
        let reply = (self.server)(&Request {
            call: underway.number,
            attempt: underway.attempts,
            at: Duration::from_nanos(now),
            luck: self.luck.f64(),
        });
        underway.applied += u32::from(reply.applied);
        underway.coming = Some(if reply.after > timeout { Met::Silence } else { reply.met });
        reply.after.min(timeout)
    }

    fn end(&mut self, slot: u32, result: Result<(), Effect>, now: u64) {
        let Underway { client, by_worker, began, applied, .. } = self.calls[slot as usize];
        self.vacant.push(slot);
        let repeats_count = match self.storm.safety {
            Safety::Read | Safety::Repeatable => false,
            Safety::Keyed => !self.storm.honours_keys,
            Safety::Once => true,
        };
        let report = &mut self.report;
        report.applied += u64::from(applied > 0);
        report.duplicates += if repeats_count { applied.saturating_sub(1).into() } else { 0 };
        report.misreported += u64::from(match result.err().unwrap_or(Effect::Applied) {
            Effect::NotApplied => applied > 0,
            Effect::Unknown => false,
            Effect::Applied => applied == 0,
        });
        *report.took.entry((now - began) / 1_000_000).or_default() += 1;
        report.failed += u64::from(result.is_err());
        if let Some(slice) = self.slice(now) {
            slice.successes += u64::from(result.is_ok());
        }
        let next_turn = now.max(began + WORKER_TURN);
        if by_worker && next_turn < self.length {
            self.schedule(next_turn, Event::Worker(client));
        }
    }

    fn slice(&mut self, now: u64) -> Option<&mut Slice> {
        self.report.timeline.get_mut(usize::try_from(now / nanos(self.report.slice)).ok()?)
    }

    fn is_down(&self, now: u64) -> bool {
        self.storm.scenario.is_down(now as f64 / 1e9)
    }
}

//! A storm's event loop, in virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;
use redrive::Effect;

use crate::line::Ticket;
use crate::member::{Ending, Member};
use crate::{Met, Next, Reply, Report, Request, Scenario, Slice, StormError};

const MOST_AT_ONCE: usize = 4_000_000;
const MOST_STEPS_A_CALL: u64 = 1000;
/// Steps between two looks at progress and size.
const STRIDE: u64 = 1 << 16;
/// The least time from a worker's call to its next, so that failing at once is no endless loop.
const WORKER_TURN: u64 = 1_000_000;

pub(crate) type Server<'a> = Box<dyn FnMut(&Request) -> Reply + 'a>;

pub(crate) struct Setup<'a> {
    pub(crate) scenario: Scenario,
    pub(crate) seed: u64,
    pub(crate) clients: u32,
    /// Whether work that is done twice for one call is a duplicate.
    pub(crate) repeats_count: bool,
    pub(crate) server: Server<'a>,
    pub(crate) progress: Box<dyn FnMut(f64) + 'a>,
}

/// Times are nanoseconds since the run began.
pub(crate) struct World<'a, C: Member, New> {
    setup: Setup<'a>,
    new_client: New,
    /// By number or, where each call has a client of its own, by the call's slot.
    fleet: Vec<C>,
    arrivals: Rng,
    luck: Rng,
    length: u64,
    /// Equal times run in the order in which they were scheduled.
    agenda: BinaryHeap<Reverse<(u64, u64, Event)>>,
    scheduled: u64,
    begun: u64,
    /// How many of the burst's calls have had their turn.
    burst_taken: u32,
    calls: Vec<Underway<C::Call>>,
    vacant: Vec<u32>,
    report: Report,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// This client starts a call.
    Begin(Source, u32),
    /// The call in this slot wakes, or learns how its attempt ended.
    Step(u32),
}

/// Which part of the load a call belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Rate,
    Burst,
    Worker,
    Period,
}

struct Underway<Call> {
    call: Call,
    number: u64,
    client: u32,
    source: Source,
    broken: bool,
    counted: bool,
    began: u64,
    attempts: u32,
    /// How many of its requests the server carried out.
    applied: u32,
    coming: Option<Ending>,
    /// Which entry of the agenda is its next step. A call that is woken early leaves a stale one.
    next_step: u64,
}

fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

impl<'a, C: Member, New: FnMut() -> C> World<'a, C, New> {
    pub(crate) fn new(setup: Setup<'a>, mut new_client: New, mut rng: Rng) -> Self {
        let length = Duration::from_secs_f64(setup.scenario.length);
        let slice = match length.as_secs() {
            0..10 => Duration::from_millis(100),
            seconds => Duration::from_secs(seconds.div_ceil(1000)),
        };
        let timeline = vec![Slice::default(); (nanos(length) / nanos(slice)) as usize];
        let lasting = if setup.scenario.one_shot { 0 } else { setup.clients };
        Self {
            report: Report { seed: setup.seed, slice, timeline, ..Report::default() },
            setup,
            fleet: (0..lasting).map(|_| new_client()).collect(),
            new_client,
            arrivals: rng.fork(),
            luck: rng.fork(),
            length: nanos(length),
            agenda: BinaryHeap::new(),
            scheduled: 0,
            begun: 0,
            burst_taken: 0,
            calls: Vec::new(),
            vacant: Vec::new(),
        }
    }

    pub(crate) fn run(mut self) -> Result<Report, StormError> {
        self.plan_load()?;
        let mut steps = 0u64;
        while let Some(Reverse((now, entry, event))) = self.agenda.pop() {
            match event {
                Event::Begin(source, client) => self.begin(source, client, now),
                Event::Step(slot) if self.calls[slot as usize].next_step != entry => continue,
                Event::Step(slot) => self.step(slot, now),
            }
            steps += 1;
            if steps.is_multiple_of(STRIDE) {
                self.check_size(steps)?;
                (self.setup.progress)((now as f64 / self.length as f64).min(1.0));
            }
        }
        self.report.most_at_once = self.calls.len();
        Ok(self.report)
    }

    fn plan_load(&mut self) -> Result<(), StormError> {
        let Scenario { burst, concurrency, workers, every, aligned, .. } = self.setup.scenario;
        let (clients, at_once) =
            (self.setup.clients, if concurrency > 0 { concurrency.min(burst) } else { burst });
        if u64::from(at_once) + u64::from(workers) > MOST_AT_ONCE as u64 {
            return Err(StormError::TooManyAtOnce { most: MOST_AT_ONCE });
        }
        (0..at_once).for_each(|_| self.plan_burst(0));
        (0..workers).for_each(|worker| self.plan(0, Source::Worker, worker % clients));
        for client in (0..clients).take_while(|_| every > 0.0) {
            let first = if aligned { 0.0 } else { every * self.arrivals.f64() };
            self.plan((first * 1e9) as u64, Source::Period, client);
        }
        self.plan_arrival(0);
        Ok(())
    }

    fn check_size(&self, steps: u64) -> Result<(), StormError> {
        let calls = self.begun;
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

    fn plan(&mut self, at: u64, source: Source, client: u32) {
        if at < self.length {
            self.schedule(at, Event::Begin(source, client));
        }
    }

    fn plan_arrival(&mut self, now: u64) {
        // `libm`, because the platforms' own logarithms differ in the last bit.
        let gap = -libm::log(1.0 - self.arrivals.f64()) / self.setup.scenario.rate;
        if gap.is_finite() {
            let client = self.arrivals.u32(..self.setup.clients);
            self.plan(now.saturating_add((gap * 1e9 + 0.5) as u64), Source::Rate, client);
        }
    }

    /// The burst was due at time zero, so its calls start however late their turn comes.
    fn plan_burst(&mut self, now: u64) {
        if self.burst_taken < self.setup.scenario.burst {
            self.schedule(now, Event::Begin(Source::Burst, self.burst_taken % self.setup.clients));
            self.burst_taken += 1;
        }
    }

    fn begin(&mut self, source: Source, client: u32, now: u64) {
        let Scenario { one_shot, broken, warm_up, every, .. } = self.setup.scenario;
        let slot = self.vacant.pop().unwrap_or(self.calls.len() as u32);
        let member = if one_shot { slot } else { client };
        if one_shot {
            put(&mut self.fleet, slot, (self.new_client)());
        }
        let broken = broken > 0.0 && self.arrivals.f64() < broken;
        let counted = !broken && seconds(now) >= warm_up;
        let underway = Underway {
            call: self.fleet[member as usize]
                .begin(self.luck.u32(..), Ticket { number: self.begun, slot }),
            number: self.begun,
            client: member,
            source,
            broken,
            counted,
            began: now,
            attempts: 0,
            applied: 0,
            coming: None,
            next_step: 0,
        };
        put(&mut self.calls, slot, underway);
        self.begun += 1;
        self.report.calls += u64::from(counted);
        self.report.calls_in_fault += u64::from(counted && self.in_fault(now));
        self.step(slot, now);
        self.report.held += u64::from(counted && self.calls[slot as usize].attempts == 0);
        match source {
            Source::Rate => self.plan_arrival(now),
            Source::Period => self.plan(now + (every * 1e9) as u64, source, client),
            Source::Burst | Source::Worker => {}
        }
    }

    fn step(&mut self, slot: u32, now: u64) {
        let Underway { call, client, coming, .. } = &mut self.calls[slot as usize];
        let (client, at) = (&mut self.fleet[*client as usize], Duration::from_nanos(now));
        let next = client.step(call, coming.take(), at);
        if let Some(head) = client.advanced() {
            self.schedule_step(now, head.slot);
        }
        let wait = match next {
            Next::Send(timeout) => self.send(slot, timeout, now),
            Next::Sleep(wait) => wait,
            Next::Done => return self.end(slot, Ok(()), now),
            Next::GiveUp(effect) => return self.end(slot, Err(effect), now),
        };
        self.schedule_step(now.saturating_add(nanos(wait)), slot);
    }

    fn schedule_step(&mut self, at: u64, slot: u32) {
        self.schedule(at, Event::Step(slot));
        self.calls[slot as usize].next_step = self.scheduled;
    }

    /// Returns how long the attempt takes.
    fn send(&mut self, slot: u32, timeout: Duration, now: u64) -> Duration {
        if self.report.timeout.is_zero() {
            self.report.timeout = timeout;
        }
        if self.calls[slot as usize].counted {
            self.report.sends += 1;
            self.report.sends_in_fault += u64::from(self.in_fault(now));
        }
        if let Some(slice) = self.slice(now) {
            slice.sends += 1;
        }
        let underway = &mut self.calls[slot as usize];
        underway.attempts += 1;
        let reply = (self.setup.server)(&Request {
            call: underway.number,
            attempt: underway.attempts,
            at: Duration::from_nanos(now),
            timeout,
            luck: self.luck.f64(),
            broken: underway.broken,
        });
        let (met, took) = reply.within(timeout);
        underway.applied += u32::from(reply.applied);
        underway.coming = Some((met, reply.quota.filter(|_| matches!(met, Met::Response(..)))));
        took
    }

    fn end(&mut self, slot: u32, result: Result<(), Effect>, now: u64) {
        let Underway { client, source, counted, began, applied, .. } = self.calls[slot as usize];
        self.vacant.push(slot);
        if counted {
            let (report, repeats) = (&mut self.report, u64::from(applied.saturating_sub(1)));
            report.applied += u64::from(applied > 0);
            report.duplicates += if self.setup.repeats_count { repeats } else { 0 };
            report.misreported += u64::from(match result.err().unwrap_or(Effect::Applied) {
                Effect::NotApplied => applied > 0,
                Effect::Unknown => false,
                Effect::Applied => applied == 0,
            });
            *report.took.entry((now - began) / 1_000_000).or_default() += 1;
            if result.is_err() {
                report.failed += 1;
                report.time_to_fail += Duration::from_nanos(now - began);
            }
        }
        if let Some(slice) = self.slice(now) {
            slice.successes += u64::from(result.is_ok());
        }
        match source {
            Source::Worker => self.plan(now.max(began + WORKER_TURN), source, client),
            Source::Burst => self.plan_burst(now),
            Source::Rate | Source::Period => {}
        }
    }

    fn slice(&mut self, now: u64) -> Option<&mut Slice> {
        self.report.timeline.get_mut(usize::try_from(now / nanos(self.report.slice)).ok()?)
    }

    fn in_fault(&self, now: u64) -> bool {
        self.setup.scenario.in_fault(seconds(now))
    }
}

/// `slot` is at most one past the end.
fn put<T>(slots: &mut Vec<T>, slot: u32, value: T) {
    match slots.get_mut(slot as usize) {
        Some(vacant) => *vacant = value,
        None => slots.push(value),
    }
}

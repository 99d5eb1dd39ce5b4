//! One message from client to provider, through crashes, in virtual time.
//!
//! The client's `Call` and `Snapshot`, the ledger's `Rules` and `Delivery` are the real ones. The
//! network, the disks and the providers are modelled. The service is joined as `mail_service` is.
//! A process dies at one step in twelve, for up to 25 hours. The network loses one packet in eight,
//! and delays others past every timeout.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use redrive::{
    Action, Answer, Call, Effect, Key, Outcome, Policy, Safety, Snapshot, Tick, UnixTime,
};
use redrive_server::delivery::{self, Delivery, Health, Provider, Status, Step};
use redrive_server::ledger::{Admission, Change, Claim, Fingerprint, Record, Refusal};
use redrive_server::ledger::{Rules, Slot, Stored, Table, Ticket, Verdict};

mod client;
mod courier;
mod intake;

const START: i64 = 1_800_000_000_000;
const HOUR: i64 = 3_600_000;
const LEDGER: Rules = Rules::DEFAULT;
const REFUSED: Outcome = Outcome::transient(Effect::NotApplied);
const LOST: Outcome = Outcome::transient(Effect::Unknown);
const PROVIDERS: [&str; 2] = ["main", "backup"];

/// A precaution left out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ClientSavesNothing,
    OutboxDoesNotFence,
    DoubtFreesTheKey,
    CourierSendsBeforeSaving,
}

/// Who an answer is for: a process's incarnation and its attempt.
#[derive(Clone, Copy)]
struct Caller(u32, u32);

enum Event {
    ClientPolls(u32),
    ClientHears(Caller, Outcome, Option<Ticket>),
    RequestArrives(Caller),
    Handler(u32, Caller, Claim, Stage),
    ServiceStarts,
    CourierPolls(u32, Ticket),
    CourierHears(Caller, Ticket, Outcome),
    MailArrives(Caller, Ticket, usize),
}

enum Stage {
    Resolve(Ticket, Verdict),
    Store,
    Finish(Verdict),
}

struct World {
    dice: fastrand::Rng,
    flaw: Option<Flaw>,
    now: i64,
    events: BTreeMap<(i64, u32), Event>,
    serial: u32,
    key: Key,

    policy: Policy,
    client: u32,
    call: Option<Call>,
    saved_call: Option<Snapshot>,
    result: Option<Result<Ticket, Effect>>,

    /// Odd while the service is down.
    service: u32,
    slot: Slot,
    ledger: Table<Record>,
    /// `None` is a voided ticket.
    outbox: BTreeMap<Ticket, Option<Delivery>>,
    couriers: BTreeMap<Ticket, Delivery>,
    rules: delivery::Rules,
    ended_at: i64,

    down_until: [i64; 2],
    /// Each provider's keys, and when it forgets them.
    known: BTreeMap<(usize, Ticket), i64>,
    delivered_by: Vec<&'static str>,
}

fn answer(status: u16, headers: &[(&str, &str)], safety: Safety) -> Outcome {
    Policy::DEFAULT.classify(safety, &Answer::new(status, headers))
}

fn accepted(ticket: Ticket) -> Verdict {
    Verdict::Answered(Stored::new(StatusCode::ACCEPTED, ticket.0.to_vec()))
}

impl World {
    fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (now, key) = (START, Key::new("invoice:42").unwrap());
        let providers = PROVIDERS.map(|name| Provider {
            policy: Policy::DEFAULT.retries(1),
            ..Provider::new(name, if dice.u8(..4) == 0 { Safety::Once } else { Safety::Keyed })
        });
        let outages = [0, 0, 0, 0, 10_000, HOUR / 4, 30 * HOUR];
        Self {
            policy: if dice.bool() { Policy::DEFAULT } else { Policy::DEFAULT.no_deadline() },
            down_until: [(); 2].map(|()| now + dice.choice(outages).unwrap()),
            rules: delivery::Rules {
                longest_hold: Duration::from_secs(4 * 3600),
                max_age: Duration::from_secs(3600 * dice.choice([24, 72]).unwrap()),
                ..delivery::Rules::new(providers)
            },
            events: BTreeMap::from([((now, 0), Event::ClientPolls(0))]),
            slot: Slot::item("ada", &key),
            dice,
            flaw,
            now,
            key,
            serial: 0,
            client: 0,
            call: None,
            saved_call: None,
            result: None,
            service: 0,
            ledger: Table::default(),
            outbox: BTreeMap::new(),
            couriers: BTreeMap::new(),
            ended_at: now,
            known: BTreeMap::new(),
            delivered_by: Vec::new(),
        }
    }

    fn wall(&self) -> UnixTime {
        UnixTime::from_millis(self.now)
    }

    fn after(&mut self, millis: i64, event: Event) {
        self.serial += 1;
        self.events.insert((self.now + millis, self.serial), event);
    }

    /// Usually at once, but sometimes after every timeout and lease.
    fn soon(&mut self, event: Event) {
        let longest = if self.dice.u8(..8) == 0 { 90_000 } else { 50 };
        let delay = self.dice.i64(0..longest);
        self.after(delay, event);
    }

    /// Over the network, which loses some.
    fn transmit(&mut self, event: Event) {
        if self.dice.u8(..8) != 0 {
            self.soon(event);
        }
    }

    fn downtime(&mut self) -> i64 {
        self.dice.choice([10, 10, 500, 500, 5_000, 40_000, HOUR, 25 * HOUR]).unwrap()
    }

    fn kills_client(&mut self) -> bool {
        let killed = self.dice.u8(..12) == 0;
        if killed {
            (self.client, self.call) = (self.client + 1, None);
            let downtime = self.downtime();
            self.after(downtime, Event::ClientPolls(self.client));
        }
        killed
    }

    fn kills_service(&mut self) -> bool {
        let killed = self.dice.u8(..12) == 0;
        if killed {
            self.service += 1;
            self.couriers.clear();
            let downtime = self.downtime();
            self.after(downtime, Event::ServiceStarts);
        }
        killed
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::ClientPolls(client) if client == self.client => self.drive_client(None),
            Event::ClientHears(Caller(client, attempt), outcome, id) if client == self.client => {
                self.drive_client(Some((attempt, outcome, id)));
            }
            Event::RequestArrives(caller) if self.service % 2 == 1 => {
                self.soon(Event::ClientHears(caller, REFUSED, None));
            }
            Event::RequestArrives(caller) => {
                let ticket = Ticket(self.dice.u128(..).to_le_bytes());
                self.reserve(caller, Claim { fingerprint: Fingerprint::of(&[]), ticket });
            }
            Event::Handler(service, caller, claim, stage) if service == self.service => {
                self.run_handler(caller, claim, stage);
            }
            Event::ServiceStarts => {
                self.service += 1;
                for provider in &mut self.rules.providers {
                    provider.health = Health::new();
                }
                for (id, saved) in self.outbox.clone() {
                    let Some(saved) = saved else { continue };
                    let bytes = postcard::to_allocvec(&saved).unwrap();
                    self.start_courier(id, postcard::from_bytes(&bytes).unwrap());
                }
            }
            Event::CourierPolls(service, id) if service == self.service => {
                self.drive_courier(id, None)
            }
            Event::CourierHears(Caller(service, attempt), id, outcome)
                if service == self.service =>
            {
                self.drive_courier(id, Some((attempt, outcome)));
            }
            Event::MailArrives(caller, id, provider) => {
                let outcome = self.provide(id, provider);
                self.transmit(Event::CourierHears(caller, id, outcome));
            }
            // Its process has been killed.
            _ => {}
        }
    }

    /// Runs until nothing is left to happen. Gives how it ended, or the promise that broke.
    fn run(mut self) -> Result<(&'static str, &'static str), &'static str> {
        self.kills_service();
        for _ in 0..100_000 {
            let Some(((time, _), event)) = self.events.pop_first() else { return self.judge() };
            self.now = time;
            self.handle(event);
        }
        Err("it never ends")
    }

    fn judge(&self) -> Result<(&'static str, &'static str), &'static str> {
        let mut messages =
            self.outbox.iter().filter_map(|(id, saved)| Some((*id, saved.as_ref()?)));
        let message = messages.next();
        if messages.next().is_some() {
            return Err("accepted twice");
        }
        let client = match (self.result.ok_or("the client learnt nothing")?, message) {
            (Ok(id), Some((stored, _))) if id == stored => "accepted",
            (Ok(_), _) => return Err("an accepted message was lost"),
            (Err(Effect::NotApplied), Some(_)) => return Err("the client was misled"),
            (Err(effect), _) => effect.as_str(),
        };
        let Some((_, delivery)) = message else { return Ok((client, "never stored")) };
        let keyless =
            |name| self.rules.providers.iter().any(|p| p.name == name && p.safety == Safety::Once);
        let early = self.ended_at < START + 19 * HOUR;
        match (delivery.status(), &self.delivered_by[..]) {
            (_, [_, _, ..]) => Err("delivered twice"),
            (Status::Unknown { provider, .. }, _) if early && !keyless(provider) => {
                Err("given up too soon")
            }
            (Status::Expired, _) if early => Err("given up too soon"),
            (Status::Delivered { provider } | Status::Unknown { provider, .. }, [by])
                if provider == *by =>
            {
                Ok((client, delivery.status().as_str()))
            }
            (status @ (Status::Unknown { .. } | Status::Expired), []) => {
                Ok((client, status.as_str()))
            }
            _ => Err("the status is untrue"),
        }
    }
}

#[test]
#[ignore = "takes about 20 seconds"]
fn over_100_000_seeds_no_message_is_lost_or_delivered_twice() {
    check(100_000);
}

#[test]
fn over_5_000_seeds_no_message_is_lost_or_delivered_twice() {
    check(5_000);
}

fn check(seeds: u64) {
    let mut endings = BTreeMap::<_, u64>::new();
    for seed in 0..seeds {
        let ending = World::new(seed, None).run();
        *endings
            .entry(ending.unwrap_or_else(|broken| panic!("seed {seed}: {broken}")))
            .or_default() += 1;
    }
    println!("(what the client learnt, the message's status): {endings:?}");
    for status in ["delivered", "unknown", "expired"] {
        assert!(endings[&("accepted", status)] > seeds / 1000, "the seeds reach {status}");
    }
    assert!(endings[&("accepted", "delivered")] > seeds / 3);
}

#[test]
fn the_simulation_notices_each_precaution_that_is_left_out() {
    for (flaw, broken) in [
        (Flaw::ClientSavesNothing, "accepted twice"),
        (Flaw::OutboxDoesNotFence, "accepted twice"),
        (Flaw::DoubtFreesTheKey, "accepted twice"),
        (Flaw::CourierSendsBeforeSaving, "delivered twice"),
    ] {
        assert!(
            (0..20_000).any(|seed| World::new(seed, Some(flaw)).run() == Err(broken)),
            "{flaw:?}"
        );
    }
}

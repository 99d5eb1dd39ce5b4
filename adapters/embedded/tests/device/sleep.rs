//! One call that goes on through deep sleep, with no wall clock.

use std::cell::Cell;
use std::time::Duration;

use redrive_embedded::Effect::{NotApplied, Unknown};
use redrive_embedded::http::Request;
use redrive_embedded::http::reqwless::request::Method;
use redrive_embedded::{Checkpoint, Elapsed, Key, Options, Policy, Reason, Retry, Safety, Tick};

use crate::hub::{HOUR, Hub, Link, Reply, URL};
use crate::queues::Failed;
use crate::time::summary;

const READING: (Method, &str, &[u8]) = (Method::POST, URL, b"21.5");

struct Sleeper<'a, 'h> {
    hub: &'a Hub<'h>,
    retained: Cell<[u8; Checkpoint::LEN]>,
    slept: Elapsed,
    wakes: u8,
    request: (Method, &'static str, &'static [u8]),
}

impl<'a, 'h> Sleeper<'a, 'h> {
    fn new(hub: &'a Hub<'h>) -> Self {
        Self {
            hub,
            retained: Cell::new([0; Checkpoint::LEN]),
            slept: Elapsed::Unknown,
            wakes: 0,
            request: READING,
        }
    }

    /// One attempt at most. Gives `None` if the power fails.
    fn wake(&mut self, safety: Safety) -> Option<Result<u32, Failed>> {
        let (Hub { time, power, .. }, boot) = (self.hub, self.hub.time.now());
        self.wakes += 1;
        let retry = Retry::new(time.clone(), || Tick((time.now() - boot) as u32), 7);
        let mut retry = retry.policy(Policy::DEVICE.retries(0)).keys(|| Some([self.wakes; 16]));
        if let Ok(checkpoint) = Checkpoint::from_bytes(&self.retained.get()) {
            retry.restore(&checkpoint, self.slept);
        }
        let (method, url, body) = self.request;
        let request =
            Request::new(method, url).body(body).options(Options::new(safety).resumable());
        let request = request.before_attempt(async |attempt| {
            self.retained.set(attempt.checkpoint().to_bytes());
            Ok::<_, ()>(())
        });
        let (mut client, buffer) = (self.hub.client(), vec![0; 256].leak());
        let result = time.run(power.during(retry.send(&mut client, request, buffer)))?;
        self.retained.set(retry.checkpoint().to_bytes());
        Some(result.map(|response| response.attempts()))
    }

    fn fails(&mut self, safety: Safety) -> Failed {
        self.wake(safety).unwrap().unwrap_err()
    }

    fn sleep(&mut self, span: Duration) {
        self.hub.time.run(self.hub.time.sleep(span.as_millis() as u64));
        self.slept = Elapsed::Slept(span);
    }
}

#[test]
fn each_wait_is_slept_once_and_the_key_stays_the_same() {
    let hint = Reply::new(503, "retry-after: 900\r\n", b"");
    let hub = Hub::playing([Reply::LOST, Reply::status(502), hint, Reply::LOST]);
    let (mut device, mut waits) = (Sleeper::new(&hub), Vec::new());
    let attempts = loop {
        match device.wake(Safety::Keyed).unwrap() {
            Ok(attempts) => break attempts,
            Err(error) => waits.extend(error.retry_in()),
        }
        device.sleep(*waits.last().unwrap());
    };
    assert_eq!((attempts, hub.stored().len()), (5, 1));
    assert_eq!(u128::from(hub.time.now()), waits.iter().sum::<Duration>().as_millis());
    for (wait, range) in waits.iter().zip([1..=2, 4..=8, 900..=990, 64..=128]) {
        assert!(range.contains(&wait.as_secs()), "{waits:?}");
    }
    // That call is over, so the next one is a new write.
    assert_eq!((device.wake(Safety::Keyed).unwrap().unwrap(), hub.stored().len()), (1, 2));
}

#[test]
fn waking_early_sends_nothing_and_loses_nothing() {
    let hub = Hub::playing([Reply::new(503, "retry-after: 900\r\n", b"")]);
    let mut device = Sleeper::new(&hub);
    let first = device.fails(Safety::Keyed);
    device.sleep(Duration::from_secs(300));
    let early = device.fails(Safety::Keyed);
    assert_eq!(summary(&early), (1, Unknown, Reason::HintTooLong));
    assert_eq!(early.retry_in(), first.retry_in().map(|wait| wait - Duration::from_secs(300)));
    assert_eq!((early.generated_key(), hub.connections.get()), (first.generated_key(), 1));
}

#[test]
fn a_write_that_was_never_sent_goes_out_after_any_sleep() {
    for safety in [Safety::Once, Safety::Keyed] {
        for slept in [Elapsed::Unknown, Elapsed::Slept(Duration::from_secs(100 * 86_400))] {
            let hub = Hub::playing([]);
            let mut device = Sleeper::new(&hub);
            hub.link.set(Link::Refusing);
            assert_eq!(device.fails(safety).effect(), NotApplied);
            hub.link.set(Link::Up);
            device.slept = slept;
            assert_eq!(device.wake(safety).unwrap().unwrap(), 2);
        }
    }
}

#[test]
fn a_key_ages_only_from_when_the_server_may_have_seen_it() {
    for (hours, goes_on) in [(22, true), (23, false)] {
        let hub = Hub::playing([Reply::LOST]);
        let mut device = Sleeper::new(&hub);
        hub.link.set(Link::Refusing);
        device.fails(Safety::Keyed);
        device.sleep(Duration::from_millis(72 * HOUR));
        hub.link.set(Link::Up);
        assert_eq!(device.fails(Safety::Keyed).effect(), Unknown);
        device.sleep(Duration::from_millis(hours * HOUR));
        let ended = device.wake(Safety::Keyed).unwrap().map_err(|e| (e.reason(), e.retry_in()));
        assert_eq!(ended, if goes_on { Ok(3) } else { Err((Reason::KeyExpired, None)) });
    }
}

#[test]
fn a_write_in_flight_at_a_reset_goes_again_only_under_a_key_of_known_age() {
    let soon = Elapsed::Slept(Duration::from_secs(5));
    for (safety, slept, ended) in [
        (Safety::Keyed, soon, Ok(2)),
        (Safety::Keyed, Elapsed::Unknown, Err((1, Unknown, Reason::KeyExpired))),
        (Safety::Once, soon, Err((1, Unknown, Reason::UnsafeToRepeat))),
    ] {
        let hub = Hub::playing([]);
        let mut device = Sleeper::new(&hub);
        hub.power.steps_left.set(Some(3));
        assert!(device.wake(safety).is_none() && hub.seen.borrow().len() == 1);
        device.slept = slept;
        assert_eq!(device.wake(safety).unwrap().map_err(|error| summary(&error)), ended);
    }
}

#[test]
fn the_unfinished_call_is_not_taken_for_another() {
    let (time, draws) = (crate::time::Time::default(), Cell::new(0));
    let retry = time.retry().policy(Policy::DEVICE.retries(0).shared_pause(false));
    let mut retry = retry.keys(|| Some([draws.replace(draws.get() + 1); 16]));
    let [a, b] = ["a", "b"].map(|text| Key::new(text).unwrap());
    let keyed = || Options::new(Safety::Keyed);
    let mut attempts = |options| retry.call_blocking(options, |_| Err::<(), ()>(())).unwrap_err();
    assert_eq!(attempts(keyed().resumable()).attempts(), 1);
    // Neither a read nor a write that is not resumable disturbs it.
    assert_eq!(attempts(Options::new(Safety::Read).resumable()).attempts(), 1);
    assert_eq!(attempts(keyed()).retry_in(), None);
    assert_eq!(attempts(keyed().resumable()).generated_key(), Some(Key::from_entropy([0; 16])));

    // A write with its own key goes, and leaves the place to the one that has none.
    assert_eq!(attempts(keyed().key(&a).resumable()).attempts(), 1);
    assert_eq!(attempts(keyed().resumable()).generated_key(), Some(Key::from_entropy([0; 16])));
    assert_eq!(retry.abandon(), Some(Unknown));

    let mut attempts = |options| retry.call_blocking(options, |_| Err::<(), ()>(())).unwrap_err();
    let own = [&a, &a, &b].map(|key| attempts(keyed().key(key).resumable()).attempts());
    assert_eq!(own, [1, 2, 1]);
    assert_eq!([retry.abandon(), retry.abandon()], [Some(Unknown), None]);
}

#[test]
fn another_request_neither_takes_the_unfinished_call_s_key_nor_makes_it_lose_it() {
    let hub = Hub::playing([Reply::LOST]);
    let mut device = Sleeper::new(&hub);
    device.fails(Safety::Keyed);
    device.sleep(Duration::from_secs(60));
    let alarm = (Method::POST, "http://hub.test/alarms", READING.2);
    for other in [alarm, (Method::POST, URL, b"21.6"), (Method::PATCH, URL, READING.2)] {
        device.request = other;
        let error = device.fails(Safety::Keyed);
        assert_eq!(summary(&error), (0, NotApplied, Reason::Rejected));
        assert!(error.to_string().contains("another resumable write is unfinished"));
    }
    for (request, attempts, stored) in [(READING, 2, 1), (alarm, 1, 2)] {
        device.request = request;
        assert_eq!(
            (device.wake(Safety::Keyed).unwrap().unwrap(), hub.stored().len()),
            (attempts, stored)
        );
    }
}

#[test]
fn a_device_that_never_knows_the_time_neither_hammers_its_server_nor_goes_silent() {
    for hint in ["", "retry-after: 86400\r\n"] {
        let hub = Hub::new(|_| Reply::new(503, hint, b""));
        let mut device = Sleeper::new(&hub);
        let sent = Vec::from_iter((0..1000).map(|_| {
            device.wakes = 0;
            device.fails(Safety::Read);
            hub.connections.get()
        }));
        let longest = sent.chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap();
        println!(
            "{hint:?}: {} connections in 1000 boots, at most {longest} boots apart",
            sent[999]
        );
        assert!(sent[999] <= 40 && longest <= 65);
    }
}

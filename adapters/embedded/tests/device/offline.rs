//! A sensor that wakes every five minutes, and keeps only flash and a checkpoint while it sleeps.

use std::time::Duration;

use redrive_embedded::{Checkpoint, Elapsed, Retry, Tick};
use sensor::{Readings, StorageError, report};

use crate::board::Flash;
use crate::hub::{HOUR, Hub, Link, MINUTE, Reply, URL};

pub(crate) struct Sensor<'a, 'h> {
    hub: &'a Hub<'h>,
    flash: Flash,
    retained: [u8; Checkpoint::LEN],
    seed: u32,
    entropy: fastrand::Rng,
    wakes: u32,
    /// The readings whose storing has ended.
    pub(crate) taken: Vec<String>,
    awake: u64,
    knows_time: bool,
}

impl<'a, 'h> Sensor<'a, 'h> {
    pub(crate) fn new(hub: &'a Hub<'h>, pages: usize, seed: u32) -> Self {
        let (flash, entropy) = (Flash::new(pages, &hub.power), fastrand::Rng::with_seed(1));
        let (retained, taken) = ([0; Checkpoint::LEN], Vec::new());
        Self { hub, flash, retained, seed, entropy, wakes: 0, taken, awake: 0, knows_time: true }
    }

    /// Takes a reading, reports, and sleeps. Gives whether all were sent, unless the power fails.
    pub(crate) fn wake(&mut self) -> Option<bool> {
        let (time, boot) = (&self.hub.time, self.hub.time.now());
        let uptime = || Duration::from_millis(time.now());
        let clock = || Tick((time.now() - boot) as u32);
        let mut retry = Retry::new(time.clone(), clock, self.seed);
        if let Ok(checkpoint) = Checkpoint::from_bytes(&self.retained) {
            retry.restore(
                &checkpoint,
                if self.knows_time { Elapsed::Uptime(uptime()) } else { Elapsed::Unknown },
            );
        }
        self.wakes += 1;
        let left = time.run(self.hub.power.during(async {
            let mut readings = Readings::open(self.flash.clone());
            let (body, entropy) = (self.wakes.to_string(), self.entropy.u128(..).to_le_bytes());
            match readings.push(entropy, body.as_bytes()).await {
                Ok(()) => self.taken.push(body),
                Err(error) => assert_eq!(error, StorageError::<Flash>::FullStorage),
            }
            report(&mut retry, &mut self.hub.client(), URL, &mut readings).await.unwrap()
        }));
        self.retained = match left {
            Some(_) => retry.checkpoint().at(uptime()).to_bytes(),
            None => std::array::from_fn(|_| self.entropy.u8(..)),
        };
        self.awake += time.now() - boot;
        time.run(time.sleep(5 * MINUTE - time.now() % (5 * MINUTE)));
        left.map(|wait| wait.is_none())
    }
}

#[test]
fn a_day_offline_takes_few_connections_and_then_every_reading_arrives_once() {
    for (link, seed) in [Link::Refusing, Link::Silent].into_iter().cycle().zip(0..6) {
        let hub = Hub::playing([]);
        let mut sensor = Sensor::new(&hub, 32, seed);
        hub.link.set(link);
        (0..288).for_each(|_| assert_eq!(sensor.wake(), Some(false)));
        let (offline, awake) = (hub.connections.take(), sensor.awake);
        println!("{link:?}: {offline} connections, {} s awake", awake / 1000);
        assert!(offline <= 60 && awake <= if link == Link::Silent { 3 * HOUR } else { MINUTE });

        hub.link.set(Link::Up);
        while sensor.wake() != Some(true) {}
        assert!((289..=288 + 13).contains(&sensor.taken.len()), "it is back within an hour");
        assert_eq!(
            (hub.stored(), hub.seen.borrow().len()),
            (sensor.taken.clone(), sensor.taken.len())
        );
        assert_eq!(hub.connections.get(), 1);
    }
}

#[test]
fn a_reading_whose_answer_was_lost_before_two_days_offline_is_stored_once() {
    let hub = Hub::new(|seen| if seen.at < 48 * HOUR { Reply::HANG } else { Reply::status(201) });
    let mut sensor = Sensor::new(&hub, 64, 1);
    while sensor.wake() != Some(true) {}
    assert!(hub.connections.get() <= 100);
    assert_eq!(hub.stored(), sensor.taken);
}

#[test]
fn nothing_is_sent_during_a_hinted_hour() {
    let dated =
        "date: Fri, 15 Jan 2027 08:00:00 GMT\r\nretry-after: Fri, 15 Jan 2027 09:00:00 GMT\r\n";
    for (status, hint) in [(429, "retry-after: 3600\r\n"), (503, dated)] {
        let hub = Hub::playing([Reply::new(status, hint, b"")]);
        let mut sensor = Sensor::new(&hub, 4, 1);
        while sensor.wake() != Some(true) {}
        assert!((HOUR..=70 * MINUTE).contains(&hub.seen.borrow()[1].at));
        assert_eq!((hub.connections.get(), hub.stored()), (2, sensor.taken));
    }
}

#[test]
fn only_a_reading_that_the_server_will_never_take_is_dropped() {
    let hub = Hub::playing([401, 422].map(Reply::status));
    let mut sensor = Sensor::new(&hub, 4, 1);
    assert_eq!([sensor.wake(), sensor.wake()], [Some(false), Some(true)]);
    assert_eq!(Vec::from_iter(hub.seen.borrow().iter().map(|seen| &seen.body)), ["1", "1", "2"]);
}

#[test]
fn no_reading_is_lost_to_503s_however_long_they_last_or_the_power_is_off() {
    for (down, off, knows_time) in
        [(MINUTE, 0, false), (48 * HOUR, 0, true), (MINUTE, 2000 * HOUR, true)]
    {
        let hub = Hub::new(|seen| Reply::status(if seen.at < down { 503 } else { 201 }));
        let mut sensor = Sensor { knows_time, ..Sensor::new(&hub, 64, 1) };
        assert_eq!(sensor.wake(), Some(false));
        hub.time.run(hub.time.sleep(off));
        if !knows_time {
            sensor.wake();
            sensor.knows_time = true;
        }
        assert!((0..600).any(|_| sensor.wake() == Some(true)));
        let seen = hub.seen.borrow();
        let accepted = seen.iter().filter(|seen| seen.at >= down).map(|seen| seen.body.clone());
        assert_eq!(Vec::from_iter(accepted), sensor.taken);
    }
}

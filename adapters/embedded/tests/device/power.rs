//! The power fails at every step in turn.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::hub::{Hub, Link, Reply};
use crate::offline::Sensor;
use crate::updates::{Installer, file, serve};

/// Enough readings to wrap round the flash, in weather that `seed` decides. Power fails after each
/// of `cuts` steps. Says whether the first cut came before the end.
fn readings_survive(seed: u64, cuts: impl IntoIterator<Item = u32>) -> bool {
    let (mut weather, mut cuts) = (Rng::with_seed(seed), cuts.into_iter());
    let mut luck = weather.fork();
    // The server stores each reading that it sees, even if its answer does not say so.
    let hub = Hub::new(move |_| match luck.u8(..12) {
        0 => Reply::LOST,
        1 => Reply::HANG,
        2 => Reply::status(502),
        3 => Reply::status(201).cut_after(20),
        _ => Reply::status(201),
    });
    let (mut sensor, mut was_cut) = (Sensor::new(&hub, 2, seed as u32), false);
    hub.power.steps_left.set(cuts.next());
    loop {
        hub.link.set(if weather.u8(..6) == 0 { Link::Refusing } else { Link::Up });
        match sensor.wake() {
            Some(true) if sensor.taken.len() > 45 => break,
            Some(_) => {}
            None => {
                was_cut = true;
                hub.power.steps_left.set(cuts.next());
            }
        }
    }
    // A reading that the power failed in the middle of storing may arrive too, but only once.
    let stored = hub.stored();
    assert_eq!(BTreeSet::from_iter(&stored).len(), stored.len(), "doubled in {stored:?}");
    let arrived = Vec::from_iter(stored.into_iter().filter(|body| sensor.taken.contains(body)));
    assert_eq!(arrived, sensor.taken);
    was_cut
}

#[test]
fn no_reading_is_lost_or_doubled_whichever_step_the_power_fails_at() {
    let steps = (0..).take_while(|&step| readings_survive(1, [step])).count();
    println!("{steps} steps");
    assert!(steps > 500);
}

#[test]
fn no_reading_is_lost_or_doubled_when_the_power_fails_again_and_again() {
    for seed in 0..50 {
        let mut cuts = Rng::with_seed(seed);
        assert!(readings_survive(seed, (0..20).map(|_| cuts.u32(..60))));
    }
}

#[test]
fn an_update_is_whole_or_not_ready_whichever_step_the_power_fails_at() {
    let (old, new) = (file(1, 1500), file(2, 3333));
    let survives = |&step: &u32| {
        let version = std::cell::Cell::new(&old);
        let hub = Hub::new(|seen| serve(version.get(), seen).cut_after(2000));
        let installer = Installer::new(&hub, 4);
        assert_eq!(installer.wake(), Some(true));

        version.set(&new);
        hub.power.steps_left.set(Some(step));
        let was_cut = installer.wake().is_none();
        assert!(installer.ready().is_none_or(|image| image == old || image == new));
        hub.power.steps_left.set(None);
        assert_eq!((installer.wake(), installer.ready().as_ref()), (Some(true), Some(&new)));
        was_cut
    };
    assert!((0..).take_while(survives).count() > 400);
}

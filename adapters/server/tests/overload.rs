//! Many deliveries at providers that fail, in virtual time and with the default rules.

use std::collections::BTreeMap;
use std::time::Duration;

use redrive::{Key, Policy, Safety, UnixTime};
use redrive_server::delivery::{Delivery, Health, Provider, Rules, Status, Step};

const START: i64 = 1_800_000_000_000;
const HOUR: i64 = 3_600_000;

fn at(time: i64) -> UnixTime {
    UnixTime::from_millis(START + time)
}

fn rules(names: &[&str]) -> Rules {
    Rules::new(names.iter().map(|name| Provider::new(*name, Safety::Keyed)).collect::<Vec<_>>())
}

fn read_back(delivery: &Delivery) -> Delivery {
    serde_json::from_str(&serde_json::to_string(delivery).unwrap()).unwrap()
}

struct Request {
    time: i64,
    message: usize,
    provider: usize,
}

/// [`run_spaced`] for messages that are accepted 10 ms apart.
fn run(
    rules: &Rules,
    count: usize,
    between: fn(&Delivery) -> Delivery,
    status: impl Fn(usize, i64) -> u16,
) -> (Vec<Request>, Vec<Delivery>) {
    run_spaced(rules, count, 10, between, status)
}

/// A provider that is given this status never answers.
const SILENT: u16 = 0;
/// A 429 that asks for 30 s.
const HINTED: u16 = 1429;

/// Runs `count` messages, accepted `spacing` ms apart, to their ends. `status` is given the
/// provider and the time. `between` is what the driver keeps of a delivery.
fn run_spaced(
    rules: &Rules,
    count: usize,
    spacing: i64,
    between: fn(&Delivery) -> Delivery,
    status: impl Fn(usize, i64) -> u16,
) -> (Vec<Request>, Vec<Delivery>) {
    let new = |n| Delivery::new(Key::derive(n).unwrap(), at(spacing * n as i64), n as u32);
    let mut messages: Vec<_> = (0..count).map(new).collect();
    let mut due: BTreeMap<_, _> = (0..count).map(|n| ((spacing * n as i64, n), None)).collect();
    let mut requests = Vec::new();
    for _ in 0..1_000_000 {
        let Some(((time, message), heard)) = due.pop_first() else { return (requests, messages) };
        let delivery = &mut messages[message];
        let step = match heard {
            Some((attempt, outcome)) => delivery.report(rules, attempt, outcome, at(time)),
            None => delivery.poll(rules, at(time)),
        };
        *delivery = between(delivery);
        match step {
            Step::Send { provider, attempt, timeout } => {
                requests.push(Request { time, message, provider });
                let status = status(provider, time);
                if status == SILENT {
                    due.insert((time + timeout.as_millis() as i64, message), None);
                    continue;
                }
                let headers = &[("retry-after", "30")][..usize::from(status == HINTED)];
                let status = status % 1000;
                let outcome =
                    rules.providers[provider].classify(status, headers, Some(b""), at(time));
                due.insert((time + 5, message), Some((attempt, outcome)));
            }
            Step::WaitUntil(until) => _ = due.insert((until.as_millis() - START, message), None),
            Step::End => {}
        }
    }
    panic!("it never ends");
}

fn all_delivered(messages: &[Delivery]) -> bool {
    messages.iter().all(|message| matches!(message.status(), Status::Delivered { .. }))
}

#[test]
fn a_provider_that_is_down_gets_only_probes_and_then_every_message() {
    for between in [Delivery::clone, read_back] {
        let status = |_, time| if time < HOUR / 4 { 503 } else { 202 };
        let (requests, messages) = run(&rules(&["a"]), 200, between, status);
        let before = |end| requests.iter().filter(|request| request.time < end).count();
        println!("{} in 20 s, {} in 15 min", before(20_000), before(HOUR / 4));
        assert!(before(20_000) <= 25 && before(HOUR / 4) <= 30);
        assert!(all_delivered(&messages) && before(HOUR) == requests.len());
    }
}

#[test]
fn a_lone_message_is_sent_about_once_a_round_through_a_long_outage() {
    let (requests, _) = run(&rules(&["a"]), 1, Delivery::clone, |_, _| 503);
    println!("{} in a day", requests.len());
    assert!((100..200).contains(&requests.len()));
}

#[test]
fn one_message_s_hint_holds_back_the_others() {
    let status = |_, time| if time < 30_000 { HINTED } else { 202 };
    let (requests, messages) = run(&rules(&["a"]), 51, Delivery::clone, status);
    assert!(requests[1].time >= 30_000 && requests.len() == 52 && all_delivered(&messages));
}

#[test]
fn the_backup_gets_only_what_the_failing_provider_cannot_have() {
    let status = |provider, time| if provider == 0 && time < HOUR { 503 } else { 202 };
    let (requests, messages) = run(&rules(&["a", "b"]), 200, Delivery::clone, status);
    let mut first = BTreeMap::new();
    for Request { message, provider, .. } in requests {
        assert_eq!(*first.entry(message).or_insert(provider), provider);
    }
    assert!(first.values().sum::<usize>() >= 180 && all_delivered(&messages));
}

#[test]
fn attempts_lost_in_a_crash_are_no_failures_of_the_provider() {
    let (before, after) = (rules(&["a"]), rules(&["a"]));
    let new = || Delivery::new(Key::new("k").unwrap(), at(0), 7);
    let mut in_flight = new();
    _ = in_flight.poll(&before, at(0));
    for _ in 0..50 {
        _ = read_back(&in_flight).poll(&after, at(10));
    }
    assert!(matches!(new().poll(&after, at(10)), Step::Send { .. }));
}

fn keyless() -> Rules {
    let policy = Policy::DEFAULT.attempt_timeout(Duration::from_secs(10));
    Rules::new(["a", "b"].map(|name| Provider { policy, ..Provider::new(name, Safety::Once) }))
}

/// How many messages end unknown when the first provider answers `status` for `hours`, with a
/// message every 10 s. All the others must be delivered.
fn unknown_after(rules: &Rules, status: u16, hours: i64) -> usize {
    let answer = |provider, time| if provider == 0 && time < hours * HOUR { status } else { 202 };
    let (_, messages) = run_spaced(rules, 360 * hours as usize, 10_000, Delivery::clone, answer);
    let (unknown, rest): (Vec<_>, Vec<_>) =
        messages.into_iter().partition(|message| message.status().as_str() == "unknown");
    assert!(all_delivered(&rest));
    unknown.len()
}

#[test]
fn a_failing_provider_without_keys_is_probed_ever_more_rarely() {
    for status in [503, 429, 500, 501, SILENT] {
        let (hour, day) =
            (unknown_after(&keyless(), status, 1), unknown_after(&keyless(), status, 24));
        println!("{status}: {hour} unknown in an hour, {day} in a day");
        assert!(hour <= 16 && (hour + 20..=40).contains(&day));
    }
}

#[test]
fn a_provider_that_vouches_for_its_refusals_leaves_no_message_unknown() {
    let mut rules = keyless();
    rules.providers[0] = rules.providers[0].clone().not_applied(&[503]);
    assert_eq!((unknown_after(&rules, 503, 1), unknown_after(&keyless(), HINTED, 1)), (0, 0));
}

#[test]
fn a_provider_whose_health_is_ignored_gets_every_message() {
    let mut rules = keyless();
    rules.providers[0].health = Health::ignored();
    assert_eq!(unknown_after(&rules, 503, 1), 360);
}

#[test]
fn with_no_backup_messages_are_held_and_a_probe_s_success_ends_the_pauses() {
    let mut rules = keyless();
    rules.providers.pop();
    assert!(unknown_after(&rules, 503, 1) <= 16);

    let answer = |provider, time| if provider == 0 && time < HOUR { 503 } else { 202 };
    let (requests, _) = run_spaced(&keyless(), 3 * 360, 10_000, Delivery::clone, answer);
    assert!(requests.iter().all(|request| request.time < 2 * HOUR || request.provider == 0));
}

//! Many deliveries at providers that fail, in virtual time and with the default rules.

use std::collections::BTreeMap;

use redrive::{Key, Safety, UnixTime};
use redrive_server::delivery::{Delivery, Provider, Rules, Status, Step};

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

/// Runs `count` messages, accepted 10 ms apart, to their ends. `status` is given the provider and
/// the time, and a 429 asks for 30 s. `between` is what the driver keeps of a delivery.
fn run(
    rules: &Rules,
    count: usize,
    between: fn(&Delivery) -> Delivery,
    status: impl Fn(usize, i64) -> u16,
) -> (Vec<Request>, Vec<Delivery>) {
    let new = |n| Delivery::new(Key::derive(n).unwrap(), at(10 * n as i64), n as u32);
    let mut messages: Vec<_> = (0..count).map(new).collect();
    let mut due: BTreeMap<_, _> = (0..count).map(|n| ((10 * n as i64, n), None)).collect();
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
            Step::Send { provider, attempt, .. } => {
                requests.push(Request { time, message, provider });
                let status = status(provider, time);
                let headers = &[("retry-after", "30")][..usize::from(status == 429)];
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
        assert!(before(20_000) <= 25 && before(HOUR / 4) <= 20 + 15 * 12);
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
    let status = |_, time| if time < 30_000 { 429 } else { 202 };
    let (requests, messages) = run(&rules(&["a"]), 51, Delivery::clone, status);
    assert!(requests[1].time >= 30_000 && requests.len() == 52 && all_delivered(&messages));
}

#[test]
fn an_open_breaker_sends_to_the_backup_only_what_the_first_provider_cannot_have() {
    let status = |provider, time| if provider == 0 && time < HOUR { 503 } else { 202 };
    let (requests, messages) = run(&rules(&["a", "b"]), 200, Delivery::clone, status);
    let mut first = BTreeMap::new();
    for Request { message, provider, .. } in requests {
        assert_eq!(*first.entry(message).or_insert(provider), provider);
    }
    assert!(first.values().sum::<usize>() >= 180 && all_delivered(&messages));
}

#[test]
fn attempts_lost_in_a_crash_do_not_open_the_breaker() {
    let (before, after) = (rules(&["a"]), rules(&["a"]));
    let new = || Delivery::new(Key::new("k").unwrap(), at(0), 7);
    let mut in_flight = new();
    _ = in_flight.poll(&before, at(0));
    for _ in 0..50 {
        _ = read_back(&in_flight).poll(&after, at(10));
    }
    assert!(matches!(new().poll(&after, at(10)), Step::Send { .. }));
}

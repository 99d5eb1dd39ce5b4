//! The waits that servers ask for: their spellings, and what a call does with them.

use std::collections::BTreeSet;

use redrive::{Answer, Effect, Millis, Policy, Reason, Safety, UnixTime};
use redrive_sim::Script;

use crate::scene::{NOW, POLICIES, STEADY, ms, secs, waits_ms};

const IN_30_S: &str = "Fri, 15 Jan 2027 08:00:30 GMT";
const USED_UP: [(&str, &str); 2] =
    [("X-RateLimit-Remaining", "0"), ("X-RateLimit-Reset", "1800000020")];

fn hint(
    policy: &Policy,
    status: u16,
    headers: &[(&str, &str)],
    wall: Option<UnixTime>,
) -> Option<u32> {
    let outcome = policy.classify(Safety::Read, &Answer::new(status, headers).at(wall));
    outcome.hint().map(|hint| Millis::from(hint).0)
}

fn of(headers: &[(&str, &str)]) -> Option<u32> {
    hint(&Policy::DEFAULT, 429, headers, Some(NOW))
}

#[track_caller]
fn spellings(table: &[(&str, u32)]) {
    for &(value, millis) in table {
        assert_eq!(of(&[("Retry-After", value)]), Some(millis), "{value:?}");
    }
}

fn asks(value: &str) -> Script {
    Script::new().status(429).header("retry-after", value)
}

#[test]
fn a_number_is_seconds_rounded_up_to_a_millisecond() {
    spellings(&[("0", 0), ("45", 45_000), ("007", 7000), (" \t3 ", 3000), ("2.5", 2500)]);
    spellings(&[("0.123", 123), ("0.12300", 123), ("0.1230001", 124), ("1.9999", 2000)]);
}

#[test]
fn a_duration_may_have_units() {
    spellings(&[("40s", 40_000), ("75ms", 75), ("2m5s", 125_000), ("1h0m1.5s", 3_601_500)]);
    spellings(&[("1.5m", 90_000), ("0.5h", 1_800_000), ("20 S", 20_000), ("1m 1s", 61_000)]);
    spellings(&[("1.2ms", 2), ("2000us", 2), ("2001µs", 3), ("2000.5us", 3), ("2001.001us", 3)]);
    spellings(&[("1µS", 1), ("0ns", 0), ("999999ns", 1), ("3000000ns", 3)]);
}

#[test]
fn of_a_list_or_a_repeated_header_the_longest_valid_one_counts() {
    spellings(&[
        ("3,9", 9000),
        ("9 , 3", 9000),
        ("soon, 4", 4000),
        ("4,,x", 4000),
        ("99x,2s", 2000),
    ]);
    spellings(&[(&format!("5, {IN_30_S}"), 30_000), (&format!("{IN_30_S}, 50"), 50_000)]);
    // An item takes nothing from the one before it.
    spellings(&[("0.5, 7", 7000), ("1h?, 7", 7000), (&format!("0.5, {IN_30_S}"), 30_000)]);
    spellings(&[("2027-01-15T08:00:00+01:00, Fri Jan 15 08:00:30 2027", 30_000)]);
    assert_eq!(of(&[("retry-after", "8"), ("RETRY-AFTER", "2"), ("retry-after", "?")]), Some(8000));
}

#[test]
fn values_saturate() {
    spellings(&[("4294967.294", u32::MAX - 1), ("4294967.296", u32::MAX), ("4294968", u32::MAX)]);
    spellings(&[(&"9".repeat(40), u32::MAX), ("1000h1000h", u32::MAX)]);
    spellings(&[("9999-12-31T23:59:59Z", u32::MAX)]);
}

#[test]
fn a_count_of_small_units_that_is_too_large_to_hold_is_not_read_as_a_shorter_wait() {
    spellings(&[("4294967294ns", 4295), ("9999999999ms", u32::MAX)]);
    for value in ["60000000000ns", "7200000000us"] {
        assert_eq!(of(&[("retry-after", value)]), None, "{value}");
    }
}

#[test]
fn anything_else_is_no_hint() {
    let values = ["", " ", "-1", "+1", "1e3", "0x10", "1.", ".5", "1.2.3", "1 2", "NaN", "٣", "s"];
    for value in values.into_iter().chain(["5d", "5 seconds", "1m30", "5;x=1", "\"5\"", "Fri"]) {
        assert_eq!(of(&[("retry-after", value)]), None, "{value:?}");
    }
}

#[test]
fn a_date_with_other_text_after_it_is_no_hint() {
    assert_eq!(of(&[("retry-after", &format!("{IN_30_S} or so"))]), None);
    assert_eq!(of(&[("retry-after", "Fri, 31 Feb 2027 08:00:30 GMT 5")]), None);
}

#[test]
fn a_large_number_within_a_day_of_the_clock_is_unix_time() {
    spellings(&[("1800000012", 12_000), ("1800000012.25", 12_250), ("1800086400", 86_400_000)]);
    spellings(&[("1799913600", 0), ("1799913599", u32::MAX), ("1800086401", u32::MAX)]);
    let at = |value, wall| hint(&Policy::DEFAULT, 429, &[("retry-after", value)], wall);
    assert_eq!(at("1800000012", None), Some(u32::MAX));
    assert_eq!(at("1000000000", Some(UnixTime::from_secs(999_999_999))), Some(1000));
    assert_eq!(at("30", Some(UnixTime::from_secs(10))), Some(30_000));
}

#[test]
fn an_instant_is_measured_against_the_responses_date_before_the_wall_clock() {
    let date = ("Date", "Fri, 15 Jan 2027 08:00:20 GMT");
    for wall in [None, Some(NOW), Some(UnixTime::from_secs(0))] {
        for instant in [IN_30_S, "1800000030"] {
            let headers = [("retry-after", instant), date];
            assert_eq!(hint(&Policy::DEFAULT, 503, &headers, wall), Some(10_000));
        }
    }
    assert_eq!(of(&[("retry-after", IN_30_S)]), Some(30_000));
    assert_eq!(of(&[("date", "yesterday"), ("retry-after", IN_30_S)]), Some(30_000));
}

#[test]
fn each_form_of_a_date_serves_as_a_hint_and_as_the_responses_date() {
    for date in [
        "Fri, 15 Jan 2027 08:00:20 GMT",
        "Friday, 15-Jan-27 08:00:20 GMT",
        "Fri Jan 15 08:00:20 2027",
        "2027-01-15T08:00:20Z",
    ] {
        assert_eq!(of(&[("retry-after", date)]), Some(20_000), "{date}");
        assert_eq!(of(&[("date", date), ("retry-after", IN_30_S)]), Some(10_000), "{date}");
    }
}

#[test]
fn a_past_instant_is_zero() {
    spellings(&[("Fri, 15 Jan 2027 07:59:59 GMT", 0), ("0001-01-01T00:00:00Z", 0)]);
}

#[test]
fn an_instant_with_no_clock_waits_the_backoffs_cap() {
    let waits = |policy| waits_ms(&asks(IN_30_S).status(200).run(&policy, Safety::Read));
    assert_eq!(waits(Policy::OPENEMAIL), [8000]);
    assert!((10_000..=11_000).contains(&waits(Policy::DEFAULT)[0]));
}

#[test]
fn the_millisecond_headers_come_before_retry_after() {
    for name in ["Retry-After-Ms", "x-ms-retry-after-ms"] {
        assert_eq!(of(&[("retry-after", "9"), (name, "250")]), Some(250));
        assert_eq!(of(&[(name, "0.2")]), Some(1));
        assert_eq!(of(&[(name, "1800000012")]), Some(1_800_000_012));
        assert_eq!(of(&[(name, "2s"), ("retry-after", "9")]), Some(9000));
    }
}

#[test]
fn a_used_up_rate_limit_is_a_429_with_its_reset_as_the_hint() {
    for status in [403, 429] {
        let first = Script::new().wall_clock(NOW).status(status);
        let script =
            USED_UP.iter().fold(first, |script, (name, value)| script.header(*name, *value));
        let run = script.status(201).run(&Policy::DEFAULT, Safety::Keyed);
        assert!(run.is_ok() && (20_000..=22_000).contains(&waits_ms(&run)[0]), "{run}");
    }
}

#[test]
fn a_reset_counts_only_with_nothing_remaining_on_a_429_or_403_with_no_other_hint() {
    let [remaining, reset] = USED_UP;
    assert_eq!(of(&USED_UP), Some(20_000));
    assert_eq!(of(&[reset]), None);
    assert_eq!(of(&[(remaining.0, "10"), reset, ("age", "0")]), None);
    assert_eq!(of(&[remaining, reset, ("retry-after", "1")]), Some(1000));
    assert_eq!(hint(&Policy::DEFAULT, 503, &USED_UP, Some(NOW)), None);
}

#[test]
fn a_lone_reset_belongs_to_the_last_count_whether_repeated_or_joined() {
    let [(remaining, _), reset] = USED_UP;
    let used_up = [["5", "0"], ["0", "0"], ["0", ""], ["?", " 0.0 "]].map(|counts| (counts, true));
    let not = [["0", "5"], ["0", "0.4"], ["5", "0s"], ["true", ""]].map(|counts| (counts, false));
    for ([first, last], is_used_up) in used_up.into_iter().chain(not) {
        let (joined, expected) = (format!("{first}, {last}"), is_used_up.then_some(20_000));
        assert_eq!(of(&[(remaining, first), (remaining, last), reset]), expected, "{joined}");
        assert_eq!(of(&[(remaining, &joined), reset]), expected, "{joined}");
    }
}

#[test]
fn each_header_takes_only_its_own_spellings() {
    for value in [IN_30_S, "30s", "false"] {
        assert_eq!(of(&[("retry-after-ms", value)]), None, "{value}");
    }
    assert_eq!(of(&[("retry-after", "false")]), None);
    assert_eq!(of(&[("date", "1800000020"), ("retry-after", IN_30_S)]), Some(30_000));
}

#[test]
fn a_header_whose_name_is_only_like_a_hints_is_none() {
    for name in ["", "retry", "retry-after-", "retry-after-msec", "x-retry-after", "retry\rafter"] {
        assert_eq!(of(&[(name, "5")]), None, "{name:?}");
    }
}

#[test]
fn dates_that_a_proxy_joined_are_read_like_repeated_headers() {
    let dates = "Fri, 15 Jan 2027 08:00:10 GMT, Fri, 15 Jan 2027 08:00:20 GMT";
    assert_eq!(of(&[("retry-after", IN_30_S), ("date", dates)]), Some(10_000));
}

#[test]
fn the_presets_read_only_retry_after() {
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL] {
        let headers = [("retry-after-ms", "250"), ("retry-after", "9")];
        assert_eq!(hint(&policy, 429, &headers, Some(NOW)), Some(9000));
        assert_eq!(hint(&policy, 429, &USED_UP, Some(NOW)), None);
    }
}

#[test]
fn the_default_waits_a_hint_plus_up_to_a_tenth() {
    let wait = |seed| {
        let script = asks("0.05").status(200).seed(seed);
        waits_ms(&script.run(&STEADY.base_delay(ms(1)), Safety::Read))[0]
    };
    assert_eq!((0..200).map(wait).collect::<BTreeSet<_>>(), (50..=55).collect());
}

#[test]
fn the_default_waits_at_least_the_backoff() {
    assert_eq!(waits_ms(&asks("0").run(&STEADY.retries(3), Safety::Read)), [300, 600, 1200]);
}

#[test]
fn the_presets_wait_exactly_the_hint_which_the_cap_does_not_cut() {
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL] {
        let script = asks("0").status(503).header("retry-after", "60").status(200);
        assert_eq!(waits_ms(&script.run(&policy, Safety::Read)), [0, 60_000]);
    }
}

#[test]
fn a_hint_uses_up_a_retry_and_advances_the_backoff() {
    let policy = Policy::FRONTMAIL.jitter(redrive::Jitter::None);
    assert_eq!(waits_ms(&asks("5").lost().run(&policy, Safety::Read)), [5000, 600, 1200]);
}

#[test]
fn a_hint_over_the_limit_gives_up_and_is_reported() {
    for policy in POLICIES {
        assert!(asks("60").status(200).run(&policy, Safety::Read).is_ok());
        let failure = asks("60.001").status(200).run(&policy, Safety::Read).failure().unwrap();
        assert_eq!((failure.reason(), failure.effect()), (Reason::HintTooLong, Effect::NotApplied));
        assert_eq!(failure.hint(), Some(ms(60_001)));
        assert!(asks("90").status(200).run(&policy.max_hint(secs(90)), Safety::Read).is_ok());
    }
}

//! `Retry-After` and its kin, against exact arithmetic and `httpdate`. Each line is one header.
#![no_main]

use redrive::{Answer, Policy, Safety, UnixTime};

const NOW: i64 = 1_800_000_000_000;
const MOST: u128 = u32::MAX as u128;
const NANOS: [(&str, u128); 6] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1000),
    ("ns", 1),
];

fn hint(headers: &[(&str, &[u8])], wall: Option<i64>) -> Option<u128> {
    let answer = Answer::new(429, headers).at(wall.map(UnixTime::from_millis));
    Policy::DEFAULT.classify(Safety::Read, &answer).hint().map(|hint| hint.as_millis())
}

fn retry_after(value: &[u8]) -> Option<u128> {
    hint(&[("retry-after", value)], Some(NOW))
}

/// A decimal number of units of `nanos` each, in milliseconds, rounded up.
fn exact(number: &str, nanos: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    (digits(whole) && digits(fraction) && number.len() <= 24).then(|| {
        let scaled: u128 = format!("{whole}{fraction}").parse().unwrap();
        (scaled * nanos).div_ceil(10u128.pow(fraction.len() as u32 + 6)).min(MOST)
    })
}

fn check_against_oracles(text: &str) {
    let (value, ours) = (text.as_bytes(), retry_after(text.as_bytes()));
    if let Some(millis) = exact(text, 1_000_000_000) {
        assert_eq!(hint(&[("retry-after", value)], None), Some(millis));
        assert_eq!(hint(&[("retry-after-ms", value)], Some(NOW)), exact(text, 1_000_000));
    }
    for (unit, nanos) in NANOS {
        if let Some(millis) = text.strip_suffix(unit).and_then(|number| exact(number, nanos)) {
            // A fraction is rounded up to a thousandth of its unit.
            let allowed = millis..=millis + nanos / 1_000_000_000;
            let too_many = nanos < 1_000_000 && millis >= MOST * nanos / 1_000_000;
            assert!(
                ours.map_or(too_many, |ours| allowed.contains(&ours)),
                "{ours:?}, not {millis}"
            );
        }
    }
    // An RFC 850 date's century depends on the clock.
    if let (Ok(date), false) = (httpdate::parse_http_date(text), text.contains('-')) {
        let wait = (UnixTime::from(date).as_millis() - NOW).max(0);
        assert_eq!(ours, Some((wait as u128).min(MOST)));
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = input.split(|&byte| byte == b'\n').take(4).collect();
    for &line in &lines {
        assert_eq!(
            retry_after(line),
            retry_after(&[b" ", &*line.to_ascii_uppercase(), b"\t"].concat())
        );
        if let Ok(text) = str::from_utf8(line) {
            check_against_oracles(text);
        }
    }
    let longest = lines.iter().filter_map(|line| retry_after(line)).max();
    let repeated: Vec<_> = lines.iter().map(|&line| ("retry-after", line)).collect();
    assert_eq!(hint(&repeated, Some(NOW)), longest);
    // Joining can also complete a date, whose weekday ends with a comma.
    assert!(retry_after(&lines.join(&b',')) >= longest);

    for names in [
        ["x-ratelimit-reset", "date", "x-ratelimit-remaining", "retry-after"],
        ["ratelimit", "ratelimit-policy", "x-amzn-errortype", "grpc-retry-pushback-ms"],
    ] {
        let mixed: Vec<_> = names.into_iter().zip(lines.iter().copied()).collect();
        let shouted: Vec<_> = mixed.iter().map(|(n, v)| (*n, v.to_ascii_uppercase())).collect();
        let shouted: Vec<_> = shouted.iter().map(|(name, value)| (*name, &value[..])).collect();
        for wall in [None, Some(i64::MIN), Some(i64::MAX)] {
            assert_eq!(hint(&mixed, wall), hint(&shouted, wall));
        }
    }
});

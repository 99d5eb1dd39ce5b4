//! The date parser, against `httpdate` in both directions.
#![no_main]

use std::time::{Duration, UNIX_EPOCH};

use redrive::UnixTime;

const YEAR_10_000: u64 = 253_402_300_800;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let parse = |text: &[u8]| UnixTime::parse(text, None);
    let ours = parse(text);
    if let Ok(Ok(theirs)) = str::from_utf8(text).map(httpdate::parse_http_date) {
        assert_eq!(ours, Some(theirs.into()));
    }
    assert_eq!(ours, parse(&text.to_ascii_uppercase()));
    if let Some(Ok(secs @ ..YEAR_10_000)) = ours.map(|time| u64::try_from(time.as_millis() / 1000))
    {
        let written = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(secs));
        assert_eq!(parse(written.as_bytes()), Some(UnixTime::from_secs(secs as i64)));
    }
    // A clock only ever moves a date by whole centuries, so one in 2019 moves none.
    let at = |millis| UnixTime::parse(text, Some(UnixTime::from_millis(millis)));
    assert_eq!(at(1_577_836_799_999), ours);
    assert!(at(i64::MAX).is_none() || at(i64::MIN) <= at(i64::MAX));
});

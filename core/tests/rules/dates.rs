//! The date parser, with `httpdate` as its oracle.

use std::time::{Duration, UNIX_EPOCH};

use proptest::prelude::*;
use redrive::UnixTime;

use crate::scene::{NOW, seeded};

const END_OF_9999: u64 = 253_402_300_799;

fn parse(text: &str) -> Option<UnixTime> {
    UnixTime::parse(text.as_bytes(), None)
}

fn written(secs: u64) -> String {
    httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(secs))
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn every_form_of_a_date_that_httpdate_wrote_reads_back(secs in 0..=END_OF_9999) {
        let expected = UnixTime::from_secs(secs as i64);
        let fixdate = written(secs);
        let (weekday, day, month) = (&fixdate[..3], &fixdate[5..7], &fixdate[8..11]);
        let (year, time) = (&fixdate[12..16], &fixdate[17..25]);
        let number = "JanFebMarAprMayJunJulAugSepOctNovDec".find(month).unwrap() / 3 + 1;

        let asctime = format!("{weekday} {month} {:>2} {time} {year}", day.trim_start_matches('0'));
        prop_assert_eq!(UnixTime::from(httpdate::parse_http_date(&asctime).unwrap()), expected);
        let rfc_3339 = format!("{year}-{number:02}-{day}T{time}Z");
        for text in [&fixdate, &asctime, &rfc_3339] {
            prop_assert_eq!(parse(text), Some(expected), "{}", text);
        }
        let rfc_850 = format!("Someday, {day}-{month}-{} {time} GMT", &year[2..]);
        prop_assert_eq!(UnixTime::parse(rfc_850.as_bytes(), Some(expected)), Some(expected));
    }
}

#[test]
fn a_day_exists_only_if_httpdates_calendar_has_it() {
    const MONTHS: [&str; 12] =
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    for year in [2000, 2027, 2028, 2100] {
        for (month, day) in
            MONTHS.into_iter().flat_map(|month| (0..=32).map(move |day| (month, day)))
        {
            let on = |weekday| format!("{weekday}, {day:02} {month} {year} 00:00:00 GMT");
            let oracle = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
                .into_iter()
                .find_map(|weekday| httpdate::parse_http_date(&on(weekday)).ok());
            assert_eq!(parse(&on("Mon")), oracle.map(UnixTime::from), "{}", on("Mon"));
        }
    }
}

#[test]
fn the_spellings_that_servers_really_send_are_read() {
    for text in [
        "FRI, 15 JAN 2027 08:00:00 gmt",
        "  Fri, 15 Jan 2027 08:00:00 UTC\t",
        "Mon, 15 Jan 2027 08:00:00 GMT",
        "Fri, 15 Jan 2027 09:30:00 +0130",
        "Thu, 14 Jan 2027 23:00:00 -0900",
        "Fri, 15 Jan 2027 07:59:60 GMT",
        "friday, 15-jan-27 08:00:00 utc",
        "fri jan 15 08:00:00 2027",
        "2027-01-15t08:00:00z",
        "2027-01-15 08:00:00Z",
        "2027-01-16T07:59:00+23:59",
        "2027-01-15T02:30:00.000-05:30",
    ] {
        assert_eq!(parse(text), Some(NOW), "{text}");
    }
    assert_eq!(parse("Tue, 5 Jan 2027 08:00:00 GMT"), parse("2027-01-05T08:00:00Z"));
    assert_eq!(parse("2027-01-15T08:00:00.2501Z"), Some(UnixTime::from_millis(1_800_000_000_251)));
    assert_eq!(parse("1969-12-31T23:59:59Z"), Some(UnixTime::from_secs(-1)));
    assert_eq!(parse("0127-01-15T08:00:00Z"), Some(UnixTime::from_secs(-58158230400)));
    assert_eq!(parse("0000-01-01T00:00:00Z"), Some(UnixTime::from_secs(-62_167_219_200)));
}

#[test]
fn a_date_that_is_incomplete_or_impossible_is_refused() {
    for text in [
        "",
        "Fri, 15 Jan 2027 08:00:00",
        "Fri, 15 Jan 2027 08:00:00 PST",
        "Fri, 15 Jan 2027 08:00:00 GMT.",
        "Fri, 15 Jan 2027 08:00 GMT",
        "Fri, 15 Jan 2027 24:00:00 GMT",
        "Fri, 15 Jan 2027 08:60:00 GMT",
        "Fri, 15 Jan 2027 08:00:61 GMT",
        "Fri, 15 Jan 2027 08:00:00 +2400",
        "Fri, 15 Jan 2027 08:00:00 +0060",
        "Fri, 15 Jam 2027 08:00:00 GMT",
        "Fri, 15-Jan 2027 08:00:00 GMT",
        "Fri, 115 Jan 2027 08:00:00 GMT",
        "Fri Jan 1508:00:00 2027",
        "Fri, 15 Jan 2027 8:0:0 GMT",
        "2027-1-15T08:00:00Z",
        "2027+01+15T08:00:00Z",
        "2027-01-15",
        "2027-01-15T08:00:00",
        "2027-01-15X08:00:00Z",
        "2027-01-15T08:00:00.Z",
        "2027-00-15T08:00:00Z",
        "2027-13-15T08:00:00Z",
    ] {
        assert_eq!(parse(text), None, "{text}");
    }
}

#[test]
fn a_two_digit_year_is_at_most_50_years_ahead_of_the_clock() {
    let at = |text: &str| UnixTime::parse(text.as_bytes(), Some(NOW));
    assert_eq!(at("Friday, 15-Jan-77 08:00:00 GMT"), parse("2077-01-15T08:00:00Z"));
    assert_eq!(at("Friday, 15-Jan-77 08:00:01 GMT"), parse("1977-01-15T08:00:01Z"));
}

#[test]
fn without_a_clock_a_two_digit_year_is_from_1970_to_2069() {
    assert_eq!(parse("Thursday, 01-Jan-70 00:00:00 GMT"), Some(UnixTime::from_secs(0)));
    assert_eq!(parse("Tuesday, 31-Dec-69 23:59:59 GMT"), parse("2069-12-31T23:59:59Z"));
}

#[test]
fn a_two_digit_year_stays_within_four_digits_under_any_clock() {
    let at = |millis| {
        UnixTime::parse(b"Friday, 01-Jan-00 00:00:00 GMT", Some(UnixTime::from_millis(millis)))
    };
    assert_eq!(at(i64::MAX), parse("9900-01-01T00:00:00Z"));
    assert_eq!(at(i64::MIN), parse("1900-01-01T00:00:00Z"));
}

//! Policies from config files.

use redrive::{Jitter, Policy, Settings};

use crate::scene::{ms, secs};

const DEFAULT: Policy = Policy::DEFAULT;

#[track_caller]
fn json(text: &str) -> Policy {
    serde_json::from_str(text).unwrap()
}

#[track_caller]
fn refused(text: &str, says: &str) {
    let error = serde_json::from_str::<Policy>(text).unwrap_err().to_string();
    assert!(error.contains(says), "{text} gave: {error}");
}

#[test]
fn what_a_file_does_not_set_stays_as_it_is() {
    assert_eq!(json("{}"), Policy::default());
    assert_eq!(json(r#"{"retries": 2}"#), DEFAULT.retries(2));
    let settings: Settings = serde_json::from_str(r#"{"max_delay": "1s"}"#).unwrap();
    assert_eq!(settings.apply(Policy::OPENEMAIL), Policy::OPENEMAIL.max_delay(secs(1)));
}

#[test]
fn every_setting_can_be_written_in_toml_with_a_bom_crlf_and_blank_lines() {
    let file = r#"
        retries = 4
        base_delay = "250ms"
        max_delay = "1m30s"

        attempt_timeout = "2.5 s"
        deadline = "10m"
        max_hint_ms = 5000
        key_lifetime = "48h"
        jitter = "full"
        budget = false
        shared_pause = false
    "#;
    let expected = DEFAULT
        .retries(4)
        .base_delay(ms(250))
        .max_delay(secs(90))
        .attempt_timeout(ms(2500))
        .deadline(secs(600))
        .max_hint(secs(5))
        .key_lifetime(secs(48 * 3600))
        .jitter(Jitter::Full)
        .budget(false)
        .shared_pause(false);
    for text in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        assert_eq!(toml::from_str::<Policy>(&text).unwrap(), expected);
    }
}

#[test]
fn the_budget_and_the_shared_pause_are_separate_switches() {
    assert_eq!(json(r#"{"budget": false}"#), DEFAULT.budget(false));
    assert_eq!(json(r#"{"shared_pause": true}"#), DEFAULT.shared_pause(true));
    assert_ne!(DEFAULT.budget(false), DEFAULT.shared_pause(true));
    assert_eq!(json(r#"{"budget": true, "shared_pause": false}"#), DEFAULT);
    assert_eq!(DEFAULT.budget(false).budget(false).budget(true), DEFAULT);
    assert_eq!(json(r#"{"preset": "frontmail", "budget": false}"#), Policy::FRONTMAIL);
    assert_eq!(json(r#"{"preset": "frontmail", "budget": true}"#), Policy::FRONTMAIL.budget(true));
}

#[test]
fn frontmails_own_options_work_as_they_are() {
    let options = r#"{"retries": 5, "baseDelayMs": 100, "maxDelayMs": 2000}"#;
    let expected = DEFAULT.retries(5).base_delay(ms(100)).max_delay(secs(2));
    assert_eq!(json(options), expected);
    assert_eq!(json(&format!(r#"{{"retry": {options}}}"#)), expected);
}

#[test]
fn retry_false_turns_retries_off_whatever_else_is_set() {
    for text in
        ["false", r#""False""#, r#"{"retry": false}"#, r#"{"retry": "false", "retries": 9}"#]
    {
        assert_eq!(json(text), DEFAULT.retries(0), "{text}");
    }
    assert_eq!(json(r#"{"retry": true}"#), DEFAULT);
}

#[test]
fn a_preset_is_named_in_any_letter_case_and_applies_before_the_other_settings() {
    assert_eq!(json(r#"" OpenEmail ""#), Policy::OPENEMAIL);
    assert_eq!(json(r#"{"retry": "frontmail"}"#), Policy::FRONTMAIL);
    assert_eq!(json(r#"{"retries": 9, "preset": "FRONTMAIL"}"#), Policy::FRONTMAIL.retries(9));
    assert_eq!((Policy::preset("Default"), Policy::preset("other")), (Some(DEFAULT), None));
}

#[test]
fn names_may_be_in_any_case_style() {
    for name in
        ["attempt_timeout_ms", "attemptTimeoutMs", "ATTEMPT_TIMEOUT_MS", "attempt-timeout-ms"]
    {
        assert_eq!(json(&format!(r#"{{"{name}": 900}}"#)), DEFAULT.attempt_timeout(ms(900)));
    }
    assert_eq!(
        json(r#"{"maxRetries": 1, "jitter": "None"}"#),
        DEFAULT.retries(1).jitter(Jitter::None)
    );
    assert_eq!(
        json(r#"{"preset": "frontmail", "jitter": "upperHalf"}"#),
        Policy::FRONTMAIL.jitter(Jitter::UpperHalf)
    );
}

#[test]
fn any_value_may_be_text_as_it_is_in_an_environment_variable() {
    let text = r#"{"retries": " 3 ", "base_delay_ms": "50", "budget": "FALSE"}"#;
    assert_eq!(json(text), DEFAULT.retries(3).base_delay(ms(50)).budget(false));
}

#[test]
fn a_whole_number_may_have_a_point_and_zero_needs_no_unit() {
    assert_eq!(json(r#"{"retries": 2.0, "base_delay": 0}"#), DEFAULT.retries(2).base_delay(ms(0)));
    assert_eq!(
        json(r#"{"max_delay": "0s", "max_hint_ms": 0}"#),
        DEFAULT.max_delay(ms(0)).max_hint(ms(0))
    );
}

#[test]
fn the_deadline_can_be_removed() {
    for value in [r#""none""#, r#""None""#, "false", "null"] {
        assert_eq!(json(&format!(r#"{{"deadline": {value}}}"#)), DEFAULT.no_deadline());
    }
}

#[test]
fn a_misspelt_setting_is_named_beside_the_real_ones() {
    refused(
        r#"{"retrys": 1}"#,
        "unknown setting `retrys`; the settings are preset, retries, base_delay,",
    );
    refused(r#"{"retry": {"retries_ms": 1}}"#, "unknown setting `retries_ms`");
    refused(r#"{"a\nb": 1}"#, r"unknown setting `a\nb`");
    let error = toml::from_str::<Policy>("retries = 1\ntimeout = \"1s\"").unwrap_err().to_string();
    assert!(error.contains("line 2") && error.contains("unknown setting `timeout`"), "{error}");
}

#[test]
fn an_impossible_value_gets_an_error_that_names_its_setting() {
    for value in ["-1", "1.5", "4294967296", "1e99", "true", "null", "[]", "{}", r#""3s""#] {
        refused(&format!(r#"{{"retries": {value}}}"#), "`retries` to be a whole number");
    }
    for value in
        ["300", r#""300""#, r#""-1s""#, r#""1d""#, r#""1s?""#, r#""1s,2s""#, r#""none""#, "false"]
    {
        refused(
            &format!(r#"{{"base_delay": {value}}}"#),
            "`base_delay` to be a duration with a unit",
        );
    }
    refused(r#"{"maxDelayMs": 0.5}"#, "`max_delay_ms` to be a whole number of milliseconds");
    refused(r#"{"deadline": true}"#, "`deadline` to be a duration");
    refused(r#"{"jitter": 0}"#, "`jitter` to be upper_half, full or none");
    refused(r#"{"jitter": "1s"}"#, "`jitter` to be upper_half, full or none");
    refused(r#"{"budget": "yes"}"#, "`budget` to be true or false");
    refused(r#"{"preset": "gmail"}"#, "`preset` to be default, device, frontmail or openemail");
    refused(r#"{"retry": 3}"#, "`retry` to be a table of settings");
    refused(r#"{"retry": {"retry": {}}}"#, "`retry` to be true or false");
    refused("[]", "the retry policy to be a table of settings");
}

#[test]
fn a_time_that_would_let_nothing_through_is_refused() {
    for name in ["attempt_timeout", "deadline", "key_lifetime"] {
        refused(&format!(r#"{{"{name}": "0s"}}"#), "above zero and at most 24 days");
    }
}

#[test]
fn a_time_over_24_days_is_refused_rather_than_cut() {
    assert_eq!(json(r#"{"max_hint": "576h"}"#), DEFAULT.max_hint(Policy::MAX_TIME));
    refused(r#"{"max_hint": "576h1ms"}"#, ", of at most 24 days");
}

#[test]
fn a_setting_that_is_set_twice_is_refused() {
    refused(r#"{"retries": 1, "max_retries": 2}"#, "`retries` is set twice");
    refused(r#"{"deadline": "1s", "retry": {"deadlineMs": 5}}"#, "`deadline` is set twice");
}

#[test]
fn a_base_delay_above_the_max_delay_is_refused_as_a_slip() {
    refused(
        r#"{"base_delay": "2s", "max_delay": "1s"}"#,
        "`base_delay` is 2 s, above the `max_delay` of 1 s",
    );
    assert_eq!(
        json(r#"{"base_delay": "1s", "max_delay": "1s"}"#),
        DEFAULT.base_delay(secs(1)).max_delay(secs(1))
    );
}

#[test]
fn growth_is_a_number_from_1_to_100() {
    let read = |value: &str| serde_json::from_str::<Policy>(&format!(r#"{{"growth":{value}}}"#));
    for (value, factor) in [("1", 1.0), ("1.5", 1.5), (r#"" 2.5""#, 2.5), ("100.0", 100.0)] {
        assert_eq!(read(value).unwrap(), Policy::DEFAULT.growth(factor), "{value}");
    }
    for value in ["0", "0.5", "101", "-2", r#""NaN""#, r#""2s""#, "true"] {
        let error = read(value).unwrap_err().to_string();
        assert!(error.contains("`growth` to be a number from 1 to 100"), "{error}");
    }
}

#[test]
fn the_attempt_timeout_can_be_turned_off() {
    for value in [r#""none""#, "false", "null"] {
        let policy = serde_json::from_str::<Policy>(&format!(r#"{{"attempt_timeout":{value}}}"#));
        assert_eq!(policy.unwrap(), Policy::DEFAULT.no_attempt_timeout());
    }
}

#[test]
fn a_rate_is_read_as_people_write_it() {
    let rate = |text| json(&format!(r#"{{"rate": "{text}"}}"#));
    for text in ["50 a second", "50/s", " 50 / sec ", "50r/s", "50 requests per Second", "50/1s"] {
        assert_eq!(rate(text), DEFAULT.rate(50, secs(1)), "{text}");
    }
    assert_eq!(rate("5,000 an hour"), DEFAULT.rate(5000, secs(3600)));
    assert_eq!(rate("100 every 15 minutes"), DEFAULT.rate(100, secs(900)));
    assert_eq!(rate("1 per 250ms"), DEFAULT.rate(1, ms(250)));
    let off: Settings = serde_json::from_str(r#"{"rate": "none"}"#).unwrap();
    assert_eq!(off.apply(DEFAULT.rate(1, secs(1))), DEFAULT);
}

#[test]
fn a_rate_with_no_period_or_an_unclear_count_is_refused() {
    for value in ["50", r#""50""#, r#""50/1""#, r#""0/s""#, r#""1,5/s""#, r#""1.5/s""#, r#""5/0s""#]
    {
        refused(&format!(r#"{{"rate": {value}}}"#), "`rate` to be requests in a period");
    }
}

#[test]
fn only_the_word_forever_says_that_keys_never_expire() {
    assert_eq!(json(r#"{"key_lifetime": "forever"}"#), DEFAULT.keys_never_expire());
    for unclear in [r#""none""#, "false", "null"] {
        refused(&format!(r#"{{"key_lifetime": {unclear}}}"#), "key_lifetime");
    }
}

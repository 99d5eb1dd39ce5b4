//! Numbers, times and switches as people type them. An error says what was expected.

use redrive_sim::Overload;
use serde_json::Value;

pub(crate) fn number(value: &Value) -> Result<f64, &'static str> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number| number.is_finite()).ok_or("a number")
}

pub(crate) fn count(value: &Value) -> Result<u32, &'static str> {
    let whole = number(value).ok().filter(|number| f64::from(*number as u32) == *number);
    whole.map(|number| number as u32).ok_or("a whole number from 0 to 4294967295")
}

pub(crate) fn seconds(value: &Value) -> Result<f64, &'static str> {
    // Not lower-cased: to `humantime`, and to the people who know it, `M` is a month.
    let with_unit = || humantime::parse_duration(value.as_str()?.trim()).ok();
    let seconds = number(value).ok().or_else(|| Some(with_unit()?.as_secs_f64()));
    seconds.ok_or("seconds, or a time such as \"500ms\" or \"2m\"")
}

pub(crate) fn chance(value: &Value) -> Result<f64, &'static str> {
    let percent = || value.as_str()?.trim().strip_suffix('%')?.trim().parse::<f64>().ok();
    let chance = number(value).ok().or_else(|| Some(percent()? / 100.0));
    chance.filter(|chance| (0.0..=1.0).contains(chance)).ok_or("from 0 to 1, or such as \"30%\"")
}

pub(crate) fn window(value: &Value) -> Result<(f64, f64), &'static str> {
    match value.as_array().map(Vec::as_slice) {
        Some([start, end]) => Ok((seconds(start)?, seconds(end)?)),
        _ => Err("a start and an end, such as [20, 30]"),
    }
}

pub(crate) fn status(value: &Value) -> Result<u16, &'static str> {
    count(value).ok().and_then(|status| status.try_into().ok()).ok_or("a status, such as 503")
}

pub(crate) const OVERLOADS: [(&str, Overload); 3] =
    [("queue", Overload::Queue), ("cancel", Overload::Cancel), ("shed", Overload::Shed)];

pub(crate) fn overload(value: &Value) -> Result<Overload, &'static str> {
    let text = value.as_str().unwrap_or_default().trim();
    let known = OVERLOADS.iter().find(|known| known.0.eq_ignore_ascii_case(text));
    known.map(|known| known.1).ok_or("\"queue\", \"cancel\" or \"shed\"")
}

pub(crate) fn switch(value: &Value) -> Result<bool, &'static str> {
    let spelled = || value.as_str()?.trim().to_ascii_lowercase().parse().ok();
    value.as_bool().or_else(spelled).ok_or("true or false")
}

/// A figure as JSON shows it.
pub(crate) fn rounded(figure: f64) -> f64 {
    (figure * 1e4).round() / 1e4
}

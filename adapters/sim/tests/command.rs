//! The `redrive-sim storm` command, as a user runs it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

/// Standard output, or standard error if it failed.
fn sim(args: &[&str], input: &[u8]) -> Result<String, String> {
    let mut child = Command::new(env!("CARGO_BIN_EXE_redrive-sim"))
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may refuse its arguments without reading.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn figures(scenario: &[u8]) -> Value {
    let output = sim(&["storm", "--json", "--policy", "default", "-"], scenario).unwrap();
    serde_json::from_str(&output).unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_scenario_reads_the_same_however_it_is_typed() {
    let json = r#"{"rate": 50, "length": 60, "flaky": 0.3, "fault": [2, 4.5], "retry_after": 1}"#;
    let toml = "\u{feff}# ours\r\n\r\nRate = \"50\"\r\nlength = \"1m\"\r\nflaky = \"30 %\"\r\n\
                fault = [\"2s\", \"4500ms\"]\r\nretryAfter = 1\r\nsilent = \"FALSE\"\r\n";
    let expected = figures(json.as_bytes());
    assert!((1.4..1.5).contains(&expected["sends_per_call"].as_f64().unwrap()), "{expected}");
    assert_eq!(figures(toml.as_bytes()), expected);
    assert_eq!(figures(&utf16(json)), expected);
}

#[test]
fn a_batch_brings_no_other_calls_and_no_fault_load() {
    let figures = figures(b"burst = 12");
    assert_eq!((&figures["calls"], &figures["fault_load"]), (&12.into(), &Value::Null));
}

#[test]
fn a_bad_scenario_is_refused_with_its_cause() {
    for (scenario, cause) in [
        ("", "it is empty"),
        ("rat = 5", "unknown field `rat`"),
        ("flaky = 30", "`flaky` is 30, but must be from 0 to 1"),
        ("length = \"soon\"", "must be seconds"),
        ("fault = 20", "a start and an end"),
        ("burst = 1.5", "a whole number"),
        (r#"{"rate": 5, "RATE": 6}"#, "`RATE` is set twice"),
        (r#"{"rate": 5,}"#, "trailing comma at line 1"),
        ("rate = 1e6\nlength = \"30d\"", "the number of calls is 2592000000000"),
        ("[policy]\nretrys = 2", "unknown setting `retrys`"),
    ] {
        let error = sim(&["storm", "-"], scenario.as_bytes()).unwrap_err();
        assert!(error.contains(cause), "{scenario}: {error}");
    }
    assert!(sim(&["storm", "blipp"], b"").unwrap_err().contains("flaky80, blip, outage"));
    assert!(sim(&["storm", "--policy", "x"], b"").unwrap_err().contains("built-in policy"));
    assert!(sim(&["storm", "--plot", "x.png"], b"").unwrap_err().contains("must end in .svg"));
}

#[test]
fn a_scenario_may_bring_its_own_policy_and_fleet() {
    let scenario = b"burst = 4\nclients = 4\nflaky = 1\n[policy]\nretries = 1";
    let table = sim(&["storm", "-"], scenario).unwrap();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1][1..7], ["own", "4", "1", "s", "100.00%", "2.00"], "{table}");
    assert_eq!((rows[2][1], rows[2][6], rows.len()), ("default", "7.00", 7));
}

#[cfg(unix)]
#[test]
fn a_file_name_stays_text_in_the_plot() {
    let scratch = |name| std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let (policy, plot) = (scratch("<b>&\u{1}.toml"), scratch("plot.svg"));
    std::fs::write(&policy, "retries = 0").unwrap();
    let args =
        ["storm", "-", "--policy", policy.to_str().unwrap(), "--plot", plot.to_str().unwrap()];
    sim(&args, b"length = 5\nflaky = 1").unwrap();
    assert!(
        std::fs::read_to_string(plot).unwrap().contains("&lt;b&gt;&amp;?: 100.0% of calls fail")
    );
}

#[test]
fn a_replay_file_may_be_utf_16_with_numbers_as_text() {
    let case =
        "{\"method\": \"GET\", \"script\": [{\"status\": \"503\"}, {\"status\": 200.0}]}\r\n";
    let result = sim(&["replay", "--json"], &utf16(case)).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&result).unwrap()["attempts"], 2);
}

#[test]
fn a_replay_file_that_is_one_json_list_gets_one_error() {
    let error = sim(&["replay"], b"[\n  {\n    \"method\": \"GET\"\n  }\n]").unwrap_err();
    assert!(error.lines().count() == 1 && error.contains("a line of its own"), "{error}");
}

//! The `redrive-sim` command, as a user runs it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

/// The exit status, standard output and standard error.
fn run(args: &[&str], input: &[u8]) -> (i32, String, String) {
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
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Standard output, or standard error if it failed.
fn sim(args: &[&str], input: &[u8]) -> Result<String, String> {
    let (status, output, errors) = run(args, input);
    if status == 0 { Ok(output) } else { Err(errors) }
}

fn scratch(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"))
}

fn lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn figures(scenario: &[u8]) -> Value {
    let output =
        sim(&["storm", "--json", "--policy", "default", "--clients", "1", "-"], scenario).unwrap();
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
        ("overload = \"drop\"", "must be \"queue\", \"cancel\" or \"shed\""),
        ("quota_status = 200\nquota = 5", "`quota_status` is 200, but must be from 400 to 599"),
        ("brownout = 0.5", "`brownout` needs a `fault` and a `capacity`"),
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
    assert_eq!(rows[1][1..7], ["own", "4", "600", "s", "100.00%", "2.00"], "{table}");
    assert_eq!((rows[2][1], rows[2][6], rows.len()), ("default", "7.00", 7));
}

#[cfg(unix)]
#[test]
fn a_file_name_stays_text_in_the_plot() {
    let (policy, plot) = (scratch("<b>&\u{1}.toml"), scratch("plot.svg"));
    std::fs::write(&policy, "retries = 0").unwrap();
    let args = ["storm", "-", "--policy", &policy, "--plot", &plot];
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

#[test]
fn several_fleets_are_shown_unless_one_is_given() {
    let fleets = |scenario: &str, more: &[&str]| {
        let args = [&["storm", "-", "--json", "--policy", "none"], more].concat();
        let rows = lines(&sim(&args, scenario.as_bytes()).unwrap());
        rows.iter().map(|row| row["clients"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(fleets("length = 1", &[]), [1, 100, 10_000]);
    assert_eq!(fleets("burst = 12", &[]), [1, 12]);
    assert_eq!(fleets("length = 1\nclients = 7", &[]), [7]);
    assert_eq!(fleets("length = 1\nclients = 7", &["--clients", "3"]), [3]);
}

#[test]
fn the_timeout_that_was_used_is_shown() {
    let timeouts = |scenario: &str| {
        let args = ["storm", "-", "--json", "--policy", "default,frontmail,none"];
        let rows = lines(&sim(&args, scenario.as_bytes()).unwrap());
        rows.iter().map(|row| row["timeout_s"].as_f64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(timeouts("burst = 1"), [600.0, 15.0, 30.0]);
    assert_eq!(timeouts("burst = 1\ntimeout = \"2s\""), [2.0; 3]);
}

#[test]
fn a_file_means_only_the_load_and_the_fault_that_it_names() {
    assert_eq!(figures(b"every = \"30s\"")["calls"], 4);
    let slow = figures(b"burst = 9\nfault = [0, 1]\nslower = 10");
    assert_eq!((&slow["sends_per_call"], &slow["p99_s"]), (&1.0.into(), &0.2.into()));
}

const EAGER: &[u8] = b"budget = false\nshared_pause = false\nattempt_timeout = \"1s\"";

#[test]
fn weather_fails_a_harmful_policy_and_its_worst_scenario_plays_the_same_in_storm() {
    let (worst, policy, plot) =
        (scratch("worst.toml"), scratch("eager.toml"), scratch("worst.svg"));
    std::fs::write(&policy, EAGER).unwrap();
    let (status, card, _) =
        run(&["weather", &policy, "--only", "hang", "--each", "8", "--worst", &worst], b"");
    assert!(
        status == 3 && card.contains("attempt timeout 1 s") && card.contains("FAIL\n  hang: "),
        "{card}"
    );

    let policies = format!("{policy},default,none");
    let rows = lines(
        &sim(&["storm", &worst, "--json", "--policy", &policies, "--plot", &plot], b"").unwrap(),
    );
    let failed: Vec<_> = rows.iter().map(|row| row["failed_percent"].as_f64().unwrap()).collect();
    let claim = format!(
        "{:.2}% of calls fail; {:.2}% under the default, {:.2}% with",
        failed[0], failed[1], failed[2]
    );
    assert!(std::fs::read_to_string(worst).unwrap().contains(&claim), "{claim}");
    assert!(failed[0] > failed[2] + 2.0 && std::fs::read_to_string(plot).unwrap().contains("<svg"));
}

#[test]
fn the_worst_scenario_of_each_family_plays_the_same_in_storm() {
    for family in redrive_sim::Family::ALL {
        let args = ["weather", "none", "--json", "--each", "1", "--only", family.as_str()];
        let card = &lines(&sim(&args, b"").unwrap())[0];
        let again = sim(
            &["storm", "-", "--json", "--policy", "none"],
            card["worst"].as_str().unwrap().as_bytes(),
        );
        let graded = &card["families"][family.as_str()]["yours"]["failed_percent"];
        assert_eq!(&lines(&again.unwrap())[0]["failed_percent"], graded, "{card}");
    }
}

#[test]
fn weather_takes_the_users_own_limits() {
    let status = |policy: &[u8], limit: &[&str]| {
        run(&[&["weather", "-", "--only", "lone", "--each", "5"], limit].concat(), policy).0
    };
    assert_eq!(status(b"retries = 8", &["--max-failed", "10%"]), 0);
    assert_eq!(status(b"retries = 0", &[]), 0);
    assert_eq!(status(b"retries = 0", &["--max-failed", "10"]), 3);
    assert_eq!(status(b"retrys = 0", &[]), 1);
    assert_eq!(status(b"retries = 0", &["--max-harmed", "101"]), 2);
}

#[test]
fn the_device_preset_runs_on_devices_however_it_is_named() {
    let scenario = "every = 300\naligned = true\nlength = 900\nfault = [0, 1]\nretry_after = 7200\nclients = 1\n";
    let policy = scratch("sensor.toml");
    std::fs::write(&policy, "Preset = \"Device\"\nretries = 1").unwrap();
    for (own, args) in [
        ("", &["--policy", "device"][..]),
        ("", &["--policy", &policy]),
        ("policy = \"device\"", &[]),
    ] {
        let output =
            sim(&[&["storm", "-", "--json"], args].concat(), format!("{scenario}{own}").as_bytes());
        assert_eq!(lines(&output.unwrap())[0]["sends_per_call"], 0.3333, "{args:?}");
    }
}

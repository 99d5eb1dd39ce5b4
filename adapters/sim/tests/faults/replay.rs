//! One seed is one trace, and the line that a failure prints plays it again.

use std::collections::HashSet;
use std::process::Command;

use redrive_sim::faults::{FaultTest, FaultyServer, ServerFault};

use crate::shop::{Bug, buy_and_return};
use crate::{driver, keyed_order, post};

#[test]
fn one_seed_is_one_trace_with_its_keys_and_waits() {
    let trace =
        |seed| FaultTest::new().trace(seed, async |s| keyed_order(&s, &driver(&s), "7").await);
    let mut keys = HashSet::new();
    for seed in 1..=100 {
        assert_eq!(trace(seed), trace(seed));
        assert!(keys.insert(trace(seed).exchanges[0].key.as_ref().unwrap().to_string()));
    }
}

#[test]
fn the_seeds_draw_every_kind_of_fault_and_each_reads_back_from_its_text() {
    let mut kinds = HashSet::new();
    let test = FaultTest::new().duplicating_requests().expiring_tokens();
    let client =
        async |s: FaultyServer| s.restarting(async |s| buy_and_return(s, None).await).await;
    for seed in 1..=100 {
        for step in test.trace(seed, client).script {
            assert_eq!(format!(" {step}").to_uppercase().parse(), Ok(step));
            kinds.insert(std::mem::discriminant(&step));
        }
    }
    assert_eq!(kinds.len(), 15);
    for text in
        ["", "lost", "slow", "slow:-1", "slow:nan", "200-after", "refused:1", "ok:x", "crash:1"]
    {
        let error = text.parse::<ServerFault>().unwrap_err();
        assert!(error.to_string().starts_with(&format!("{text:?} is not a fault")));
    }
}

/// Passes, unless the test below runs it with the bug.
#[test]
fn an_order_is_placed_once() {
    let bug = std::env::var_os("PLANT_A_BUG").map(|_| Bug::NestedRetries);
    FaultTest::new().seeds(200).run(async |server| buy_and_return(server, bug).await);
}

/// As above.
#[test]
fn an_assertion_holds() {
    FaultTest::new().seeds(20).run(async |server| {
        let result = post(&server, "/charges", None, "7").await;
        assert!(result.is_ok() || std::env::var_os("PLANT_A_BUG").is_none(), "it was not charged");
    });
}

fn output_with_the_bug(test: &str, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--test-threads=2"]);
    command.env("PLANT_A_BUG", "1").env("RUST_BACKTRACE", "0").envs(variables.iter().copied());
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn shrinking_prints_one_trace_and_no_panic_but_the_last() {
    let output = output_with_the_bug("replay::an_assertion_holds", &[]);
    let counts = ["panicked at", "it was not charged", "replay with"];
    assert_eq!(counts.map(|text| output.matches(text).count()), [1; 3], "{output}");
}

#[test]
fn the_line_that_a_failure_prints_replays_it() {
    const TEST: &str = "replay::an_order_is_placed_once";
    let run = |variables: &[(&str, &str)]| {
        let output = output_with_the_bug(TEST, variables);
        let message = output.lines().skip_while(|line| !line.contains("panicked at")).skip(1);
        message.take_while(|line| !line.starts_with("note:")).collect::<Vec<_>>().join("\n")
    };
    let first = run(&[]);
    let line = first.rsplit_once("replay with: ").unwrap().1;
    assert!(
        first.contains("request 2: POST /orders") && line.ends_with(&format!("cargo test {TEST}")),
        "{first}"
    );
    let variables: Vec<_> = line.split(' ').filter_map(|word| word.split_once('=')).collect();
    assert_eq!(run(&variables), first);
    assert_eq!(run(&[("REDRIVE_FAULTS", "ok")]), "");
    assert!(run(&[("REDRIVE_FAULTS", "ok,lsot-after")]).contains("\"lsot-after\" is not a fault"));
}

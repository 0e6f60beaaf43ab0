//! What a release stored must open whole in every later one. Never change the files under `tests/stored`: add a
//! folder for each new format.

use serde_json::Value;

use crate::harness::{Run, highwater, text};

const FORMAT_1: &str = "tests/stored/format-1";

/// Every key of `old` is in `new` with the same value. Explanations may be reworded.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| !["explanation", "detail"].contains(&&***key))
            {
                assert_kept(value, &new[key], &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), new.as_array().map(Vec::len), "{path}");
            items.iter().zip(0..).for_each(|(item, index)| assert_kept(item, &new[index], path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn a_format_1_history_gives_its_stored_result() {
    let output = highwater(&format!("check --json {FORMAT_1}")).output().unwrap();
    let stored = include_str!("../stored/format-1/result.json");
    assert_eq!(output.status.code(), Some(1));
    assert_kept(&serde_json::from_str(stored).unwrap(), &serde_json::from_slice(&output.stdout).unwrap(), "");
}

#[test]
fn format_1_runs_with_groups_transactions_and_retention_give_their_results_and_run_again() {
    for workload in ["group", "exactly-once", "retention"] {
        let folder = format!("{}/tests/stored/workloads-format-1/{workload}", env!("CARGO_MANIFEST_DIR"));
        let output = highwater("check --json").arg(format!("{folder}/history.jsonl.gz")).output().unwrap();
        let stored = std::fs::read(format!("{folder}/result.json")).unwrap();
        assert_kept(
            &serde_json::from_slice(&stored).unwrap(),
            &serde_json::from_slice(&output.stdout).unwrap(),
            workload,
        );
        Run::of(&format!("tests/stored/workloads-format-1/{workload}/plan.toml")).assert_verdict("pass");
    }
}

#[test]
fn a_format_1_scenario_still_runs() {
    Run::of(&format!("{FORMAT_1}/scenario.toml")).assert_verdict("violation");
}

#[test]
fn the_summary_says_what_happened_and_what_to_change_on_one_screen() {
    let summary = text(&highwater(&format!("check {FORMAT_1}")).output().unwrap().stdout);
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "last-replica-standing",
        "lost-write (unflushed-leader)",
        "flush.messages=1",
        "simulated",
        "VIOLATION",
    ] {
        assert!(words.contains(expected), "{expected} is not in:\n{summary}");
    }
    assert!(summary.lines().count() <= 30 && summary.lines().all(|line| line.len() <= 100), "{summary}");
}

#[test]
fn another_guarantee_can_be_applied_afterwards() {
    let output = highwater(&format!("check --guarantee kafka {FORMAT_1}/history.jsonl")).output().unwrap();
    assert_eq!(output.status.code(), Some(0));
}

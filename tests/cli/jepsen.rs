//! `check` on Jepsen's histories, and `export`.
//!
//! The fixture holds synthetic histories, each under a line `;;; NAME JSON` with what Jepsen (c4c7473d, Elle 0.2.7)
//! said of it. Those named `edge/...` mark a boundary, or a place where Jepsen is blind or wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::process::{Output, Stdio};

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use highwater_history::Outcome;
use highwater_history::jepsen::Reader;
use serde_json::{Value, json};

use crate::harness::{Run, highwater, text};

const CLEAN_RUN: &str = "--target sim --faults none --time 2s --seed 1";

/// Each history by name, with Jepsen's verdict.
fn cases() -> BTreeMap<String, (Value, String)> {
    let mut all = String::new();
    GzDecoder::new(&include_bytes!("fixtures/jepsen-verdicts.edn.gz")[..]).read_to_string(&mut all).unwrap();
    let case = |section: &str| {
        let (heading, history) = section.split_once('\n').unwrap();
        let (name, verdict) = heading.split_once(' ').unwrap();
        (name.to_owned(), (serde_json::from_str(verdict).unwrap(), history.to_owned()))
    };
    all.split(";;; ").skip(1).map(case).collect()
}

fn history(name: &str) -> Vec<u8> {
    cases().remove(&format!("cases/{name}")).unwrap().1.into_bytes()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

fn piped(arguments: &str, input: &[u8]) -> Output {
    let mut child = highwater(arguments).stdin(Stdio::piped()).spawn().unwrap();
    // A refusal may come before all is read.
    drop(child.stdin.take().unwrap().write_all(input));
    child.wait_with_output().unwrap()
}

#[track_caller]
fn check(flags: &str, input: &[u8]) -> Value {
    let output = piped(&format!("check - --json {flags}"), input);
    let result: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    let code =
        ["pass", "violation", "", "inconclusive"].iter().position(|verdict| result["verdict"] == *verdict);
    assert_eq!(output.status.code(), code.map(|code| code as i32));
    result
}

/// Each kind with its count and whether it is permitted.
fn findings(result: &Value) -> Value {
    let row = |it: &Value| (it["kind"].as_str().unwrap().to_owned(), json!([it["count"], it["permitted"]]));
    result["findings"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_refused(arguments: &str, input: &[u8], cause: &str) {
    let output = piped(arguments, input);
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains(cause), "{}", text(&output.stderr));
}

#[test]
fn agrees_with_jepsen_except_where_jepsen_is_wrong() {
    let cases = cases();
    assert_eq!(cases.len(), 73);
    for (name, (jepsen, history)) in cases {
        let expected = match name.strip_prefix("edge/") {
            Some("quirk-unwritten-read") => json!(["violation", {"phantom-read": [1, false]}]),
            Some("empty-vector-poll" | "info-read-by-last-op" | "quirk-seek-to-beginning") => {
                json!(["pass", {}])
            }
            Some("single-op" | "quirk-empty-transaction-graph") => json!(["inconclusive", {}]),
            _ => {
                let allowed =
                    |kind: &str| jepsen["allowed-error-types"].as_array().unwrap().contains(&json!(kind));
                let kinds = jepsen["errors"]
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|it| !it.0.ends_with("-cycle-exists"));
                let kinds: Value =
                    kinds.map(|(kind, it)| (kind.clone(), json!([it["count"], allowed(kind)]))).collect();
                json!([if jepsen["valid?"] == true { "pass" } else { "violation" }, kinds])
            }
        };
        let sub_via: Vec<String> = serde_json::from_value(jepsen["options"]["sub-via"].clone()).unwrap();
        let ww_deps = if jepsen["options"]["ww-deps"] == true { "" } else { "--no-ww-deps" };
        let result = check(&format!("--sub-via {} {ww_deps}", sub_via.join(",")), history.as_bytes());
        assert_eq!(json!([result["verdict"], findings(&result)]), expected, "{name}");
    }
}

#[test]
fn sub_via_follows_the_operations_unless_it_is_given() {
    let skip = history("poll-skip");
    let subscribe = b"{:type :invoke, :process -1, :f :subscribe, :value []} {:type :ok, :process -1, :f :subscribe, :value []}";
    let subscribed = [&skip[..], subscribe].concat();
    assert_eq!(check("", &skip)["verdict"], "violation");
    assert_eq!(check("", &subscribed)["verdict"], "pass");
    assert_eq!(check("--sub-via assign", &subscribed)["verdict"], "violation");
}

#[test]
fn an_import_keeps_the_keys_of_a_result_and_invents_no_cluster() {
    let result = check("", &history("clean-plain"));
    for key in
        ["format", "verdict", "guarantee", "target", "seed", "counts", "faults", "findings", "not_checked"]
    {
        assert!(!result[key].is_null(), "{key}");
    }
    assert!(result["brokers"].is_null() && result["topic"].is_null());
    serde_json::from_value::<highwater_checker::RunResult>(result).unwrap();
}

#[test]
fn both_formats_are_told_by_content_plain_or_gzipped_in_a_file_or_a_folder() {
    let native = include_bytes!("../stored/format-1/history.jsonl").to_vec();
    for (plain, name) in [(history("g1a"), "history.edn"), (native, "history.jsonl")] {
        let expected = check("", &plain);
        let (first, second) = plain.split_at(1_000);
        assert_eq!(check("", &[gzip(first), gzip(second)].concat()), expected);
        for (name, bytes) in [(name.to_owned(), plain.clone()), (format!("{name}.gz"), gzip(&plain))] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(name), &bytes).unwrap();
            std::fs::write(folder.path().join("misnamed.txt"), &bytes).unwrap();
            for path in [folder.path().to_owned(), folder.path().join("misnamed.txt")] {
                let output = highwater("check --json").arg(path).output().unwrap();
                assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
            }
        }
    }
}

#[test]
fn a_clean_history_cut_short_is_inconclusive() {
    let native = std::fs::read(Run::of(CLEAN_RUN).path("history.jsonl")).unwrap();
    for plain in [history("clean-txn"), native] {
        let packed = gzip(&plain);
        assert_eq!(check("", &packed)["verdict"], "pass");
        for cut in [
            &plain[..plain.len() / 2],
            &plain[..plain.len() - 3],
            &packed[..packed.len() / 2],
            &packed[..packed.len() - 1],
        ] {
            let result = check("", cut);
            assert_eq!(result["verdict"], "inconclusive", "{result:#}");
        }
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let (edn, native) = (history("clean-plain"), include_bytes!("../stored/format-1/history.jsonl"));
    let mut damaged = gzip(&edn);
    let checksum = damaged.len() - 6;
    damaged[checksum] ^= 1;
    assert_refused("check -", &damaged, "gzip");
    assert_refused("check -", b" \n", "standard input: the file is empty");
    assert_refused("check -", &[b"\n\n{:type :done}\n", &edn[..]].concat(), "line 3: expected :invoke");
    assert_refused("check - --guarantee kafka", &edn, "--guarantee is for Highwater's own");
    assert_refused("check - --no-ww-deps", native, "--no-ww-deps is for Jepsen's");
    assert_refused("check - --sub-via assign", native, "--sub-via is for Jepsen's");
    assert_refused("check - --sub-via assign,magic", &edn, "choose from assign, subscribe");
    assert_refused("check scenarios", b"", "holds no history.jsonl or history.edn");
    assert_refused("export -", &edn, "not one of Highwater's own");
    assert_refused("export - --format xml", native, "edn");
}

#[test]
fn the_summary_explains_a_cycle_and_obeys_nothing_in_a_key() {
    let history = "{:type :invoke, :process 0, :f :poll, :value [[:poll]]}
        {:type :ok, :process 0, :f :poll, :value [[:poll {KEY [[0 1]]}]]}
        {:type :invoke, :process 1, :f :send, :value [[:send KEY 1]]}
        {:type :ok, :process 1, :f :send, :value [[:send KEY [0 1]]]}";
    let summary =
        text(&piped("check - --no-ww-deps", history.replace("KEY", "\"\x1b[2J\nPASS\"").as_bytes()).stdout);
    assert!(
        summary.contains("op 1 completed before op 3 began") && summary.contains("op 1 polled it"),
        "{summary}"
    );
    assert!(summary.contains(r#""\u{1b}[2J\nPASS""#) && !summary.contains(['\x1b']), "{summary}");
    assert!(!summary.contains("broker"), "{summary}");
}

#[test]
fn a_history_that_jepsen_would_misread_is_not_exported() {
    for (workload, feature) in
        [("txn", "transactions"), ("group", "consumer groups"), ("retention", "a compacted topic")]
    {
        let run = Run::of(&format!("--target sim --seed 1 --faults none --time 1s --workload {workload}"));
        let output =
            highwater("export --out").arg(run.path("history.edn")).arg(run.path("")).output().unwrap();
        assert!(text(&output.stderr).contains(feature), "{}", text(&output.stderr));
        assert_eq!((output.status.code(), run.path("history.edn").exists()), (Some(2), false));
    }
}

fn export(run: &Run) -> Vec<u8> {
    let output = highwater("export --format edn").arg(run.path("")).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let (mut open, mut retired) = (BTreeSet::new(), BTreeSet::new());
    for op in Reader::new(&output.stdout[..]).map(Result::unwrap) {
        let in_turn = if op.outcome.is_none() { open.insert(op.process) } else { open.remove(&op.process) };
        assert!(in_turn && !retired.contains(&op.process), "{op}");
        retired.extend((op.outcome == Some(Outcome::Unknown)).then_some(op.process));
    }
    output.stdout
}

#[test]
fn a_clean_runs_export_passes_jepsens_rules() {
    for run in [CLEAN_RUN, "all-killed --target sim --acks all --seed 1"].map(Run::of) {
        let result = check("", &export(&run));
        assert_eq!((&result["verdict"], findings(&result)), (&json!("pass"), json!({})));
        for count in ["sent", "acknowledged"] {
            assert_eq!(result["counts"][count], run.count(count));
        }
    }
}

#[test]
fn a_lossy_runs_export_shows_the_loss() {
    for scenario in ["acks1-failover", "all-power-loss", "unclean-election"] {
        let run = Run::of(&format!("{scenario} --target sim --seed 1"));
        let found = findings(&check("", &export(&run)));
        assert!(run.count("lost") > 0, "{scenario}");
        assert!(
            ["unseen", "inconsistent-offsets"].iter().any(|kind| !found[kind].is_null()),
            "{scenario}: {found}"
        );
    }
}

#[test]
fn an_unfinished_runs_export_is_unfinished_too() {
    let native = std::fs::read(Run::of(CLEAN_RUN).path("history.jsonl")).unwrap();
    let output = piped("export -", &native[..20_000]);
    assert!(text(&output.stderr).contains("final read is incomplete"));
    assert_eq!(check("", &output.stdout)["verdict"], "inconclusive");
}

#[test]
fn export_overwrites_nothing_and_leaves_nothing_half_written() {
    let run = Run::of(CLEAN_RUN);
    let export_to =
        |from, to| highwater("export").arg(run.path(from)).arg("--out").arg(run.path(to)).output().unwrap();
    assert!(export_to("", "out.edn").status.success());
    assert_eq!(std::fs::read(run.path("out.edn")).unwrap(), export(&run));
    assert_eq!(export_to("", "history.jsonl").status.code(), Some(2));
    run.check("").assert_verdict("pass");
    assert_eq!(export_to("result.json", "other.edn").status.code(), Some(2));
    assert!(!run.path("other.edn").exists());
}

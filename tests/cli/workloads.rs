//! Each workload tests its own promise, on every target and under every fault.

use highwater_history::FaultKind;
use serde_json::json;

use crate::harness::Run;

/// Each with the counts that show that it did its work.
pub const WORKLOADS: [(&str, &[&str]); 5] = [
    ("idempotent", &["acknowledged"]),
    ("group", &["assignments", "offset_commits"]),
    ("txn", &["transactions_committed", "transactions_aborted"]),
    ("exactly-once", &["transformed"]),
    ("retention", &["deleted", "compacted"]),
];

#[track_caller]
pub fn passes(workload: &str, counts: &[&str], flags: &str) -> Run {
    eprintln!("--workload {workload} {flags}");
    let run = Run::of(&format!("--workload {workload} --guarantee kafka {flags}"));
    run.assert_verdict("pass");
    for count in counts.iter().chain(&["consumed"]) {
        assert!(run.count(count) > 0, "{count}: {:#}", run.result);
    }
    run
}

#[test]
fn pass_in_the_simulator_under_overlapping_faults() {
    for (workload, counts) in WORKLOADS {
        for seed in 1..=8 {
            passes(workload, counts, &format!("--target sim --overlap 3 --seed {seed}"));
        }
    }
}

#[test]
fn get_every_fault_in_the_simulator_and_replay_to_the_same_history() {
    for (workload, counts) in WORKLOADS {
        let run = passes(workload, counts, "--target sim --faults all --time 60s --seed 1");
        for kind in FaultKind::ALL.iter().filter(|kind| !kind.needs_real_kafka()) {
            assert!(run.result["faults"][kind.to_string()].as_u64() > Some(0), "no {kind}: {:#}", run.result);
        }
        assert_eq!(run.check("").result, run.result);
        assert!(run.again("replay").read("history.jsonl") == run.read("history.jsonl"), "{workload}");
    }
}

#[test]
fn pass_without_the_sandbox() {
    for (workload, counts) in WORKLOADS {
        passes(workload, counts, "--sandbox off --time 8s --seed 1");
    }
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_pass_under_every_fault() {
    // A round of every fault is long, and spent waiting.
    std::thread::scope(|scope| {
        for (seed, (workload, counts)) in (1..).zip(WORKLOADS) {
            scope
                .spawn(move || passes(workload, counts, &format!("--sandbox on --faults all --seed {seed}")));
        }
    });
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_pass_on_real_kafka() {
    for (workload, counts) in WORKLOADS {
        let run = passes(workload, counts, "--target kafka:4.1.2 --faults kill,request --time 8s --seed 1");
        assert_eq!(run.result["faults"].as_object().unwrap().len(), 2, "{:#}", run.result);
    }
}

#[test]
fn each_planted_bug_is_found_and_shrinks() {
    for (bug, workload, kind) in [
        ("no-dedup", "idempotent", "duplicate"),
        ("read-past-lso", "txn", "open-txn-read"),
        ("forget-aborts", "txn", "G1a"),
        ("drop-offset-commit", "group", "group-offset-lost"),
    ] {
        let run =
            Run::of(&format!("--target sim --seed 1 --guarantee kafka --workload {workload} --bug {bug}"));
        run.assert_verdict("violation");
        assert!(!run.findings(kind, false).is_empty(), "{bug}: {:#}", run.result);
        assert!(run.read("report.html").contains(kind));
        let shrunk = run.again("shrink");
        assert!(shrunk.result["shrink"]["faults"].as_u64().unwrap() <= 3, "{bug}: {:#}", shrunk.result);
    }
}

pub fn a_lost_ack_duplicates_only_without_idempotence(target: &str) {
    for (workload, duplicates) in [("log", 1), ("idempotent", 0)] {
        let run = Run::of(&format!("lost-ack --workload {workload} {target}"));
        run.assert_verdict("pass");
        assert_eq!(run.result["faults"], json!({ "request": 1 }));
        assert_eq!(run.findings("duplicate", true).len(), duplicates, "{:#}", run.result);
    }
}

pub fn a_late_end_tears_a_transaction(target: &str) {
    let run = Run::of(&format!("late-endtxn {target}"));
    run.assert_verdict("violation");
    assert_eq!(run.findings("torn-transaction", false)[0]["cause"], "KAFKA-17754", "{:#}", run.result);
    run.check("--guarantee kafka").assert_verdict("pass");
    let page = run.read("report.html");
    for step in [
        "EndTxn request held",
        "asked to commit its transaction",
        "aborted by the marker",
        "committed by the marker",
    ] {
        assert!(page.contains(step), "the story lacks {step:?}");
    }
}

#[test]
fn scripted_request_faults_on_the_bundled_broker() {
    for target in ["--target sim --seed 1", "--seed 1"] {
        a_lost_ack_duplicates_only_without_idempotence(target);
        a_late_end_tears_a_transaction(target);
    }
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_scripted_request_faults() {
    a_lost_ack_duplicates_only_without_idempotence("--target kafka:4.1.2 --seed 1");
    a_late_end_tears_a_transaction("--target kafka:4.1.2 --seed 1");
}

#[test]
fn a_fault_can_strike_the_broker_that_has_just_answered() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("after-the-ack.toml");
    let scenario = r#"acks = ["1"]
        steps = [
            { fault = "request", api = "Produce", message = "response", action = "pass" },
            { fault = "power-loss", on = "trigger" },
            { heal = "all" },
            { until = "recovered" },
        ]"#;
    std::fs::write(&file, scenario).unwrap();
    let run = Run::of(&format!("{} --target sim --seed 1 --guarantee kafka", file.display()));
    run.assert_verdict("pass");
    let history = run.read("history.jsonl");
    let events: Vec<serde_json::Value> =
        history.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let caught = events.iter().find(|event| event["type"] == "intercepted").unwrap();
    let cut = events.iter().find(|event| event["kind"] == "power-loss").unwrap();
    assert_eq!(cut["nodes"], json!([caught["node"]]));
}

#[test]
fn a_group_that_the_cluster_refuses_makes_the_run_inconclusive() {
    let run = Run::of(
        "--target sim --workload group --faults none --time 2s --broker-config group.min.session.timeout.ms=60000",
    );
    run.assert_verdict("inconclusive");
    assert!(
        run.result["inconclusive"][0].as_str().unwrap().contains("InvalidSessionTimeout"),
        "{:#}",
        run.result
    );
}

#[test]
fn a_producer_that_sends_its_newest_records_first_is_no_violation() {
    let run = Run::of(
        "--faults none --time 1s --client-config queuing.strategy=lifo --client-config linger.ms=100",
    );
    run.assert_verdict("pass");
    let reordered = run.findings("nonmonotonic-send", true);
    assert_eq!([&reordered[0]["cause"], &reordered[0]["blame"]], ["newest-first", "settings"]);
}

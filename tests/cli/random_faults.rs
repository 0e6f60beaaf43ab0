//! The main job, on real processes.

use serde_json::json;

use crate::harness::{Run, Running};

/// `--time 0s` is one round of faults.
fn two_runs_at_once_pass(sandbox: &str) -> Run {
    let started = [1, 2].map(|seed| Running::start(&format!("--time 0s --seed {seed} --sandbox {sandbox}")));
    let [first, second] = started.map(Running::finish);
    for run in [&first, &second] {
        run.assert_verdict("pass");
        assert_eq!(run.result["faults"], json!({ "kill": 1, "pause": 1, "power-loss": 1, "partition": 2 }));
        assert!(run.count("discarded_bytes") > 0 && run.count("consumed") > 0, "{:#}", run.result);
        assert!(run.path("logs/node-1.log").exists() && !run.path("nodes/1/data").exists());
        let stored: serde_json::Value =
            serde_json::from_slice(&std::fs::read(run.path("result.json")).unwrap()).unwrap();
        assert_eq!(stored, run.result);
    }
    first
}

#[test]
fn without_the_sandbox_some_faults_are_emulated() {
    assert_eq!(
        two_runs_at_once_pass("off").result["emulated"],
        json!(["power-loss", "partition", "disk-full", "slow-disk", "delay"])
    );
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_no_fault_is_emulated() {
    assert_eq!(two_runs_at_once_pass("on").result["emulated"], json!([]));
}

pub const BUGS: [(&str, &str); 3] = [
    ("read-past-hw", "above-high-watermark"),
    ("early-hw", "above-high-watermark"),
    ("ack-before-replication", "lost-write"),
];

#[test]
fn each_planted_bug_is_found() {
    for (bug, kind) in BUGS {
        let run = Run::of(&format!("--bug {bug} --faults partition --time 4s --seed 1"));
        run.assert_verdict("violation");
        assert!(!run.findings(kind, false).is_empty(), "{bug}: {:#}", run.result);
    }
}

#[test]
fn an_idempotent_producer_at_full_rate_leaves_no_duplicate() {
    let run =
        Run::of("--acks all --client-config enable.idempotence=true --faults kill --time 0s --rate max");
    run.assert_verdict("pass");
    assert_eq!(run.result["findings"], json!([]));
}

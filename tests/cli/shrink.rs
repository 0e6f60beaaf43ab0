//! `highwater shrink`.

use serde_json::Value;

use crate::harness::Run;

/// Time never ends these searches, so a slow machine gives the same outcome.
const SHRINK: &str = "shrink --time-limit 1h";

fn faults(run: &Run) -> u64 {
    run.result["faults"].as_object().unwrap().values().filter_map(Value::as_u64).sum()
}

#[test]
fn each_planted_bug_shrinks_to_a_short_test_that_fails_only_with_the_bug() {
    for (bug, kind) in [
        ("ack-before-replication", "lost-write"),
        ("early-hw", "above-high-watermark"),
        ("read-past-hw", "above-high-watermark"),
    ] {
        let run = Run::of(&format!("--target sim --bug {bug} --faults all --time 60s --rate 100 --seed 2"));
        let shrunk = run.again(SHRINK);
        shrunk.assert_verdict("violation");
        assert!(faults(&run) > 10 && faults(&shrunk) <= 3, "{bug}: {} to {}", faults(&run), faults(&shrunk));
        assert_eq!(shrunk.result["topic"]["partitions"], 1);

        let mut printed = shrunk.result.clone();
        assert_eq!(printed.as_object_mut().unwrap().remove("shrink").unwrap()["finding"]["kind"], kind);
        assert_eq!(printed, serde_json::from_str::<Value>(&shrunk.read("result.json")).unwrap());
        assert_eq!(printed, shrunk.check("").result);

        let scenario = shrunk.path("scenario.toml").display().to_string();
        assert!(shrunk.read("scenario.toml").lines().count() < 50, "{}", shrunk.read("scenario.toml"));
        assert!(!Run::of(&scenario).findings(kind, false).is_empty(), "{bug}");
        Run::of(&format!("{scenario} --bug none")).assert_verdict("pass");
        let left: Vec<_> =
            std::fs::read_dir(shrunk.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert!(left.iter().all(|name| !name.to_string_lossy().starts_with('.')), "{left:?}");
    }
}

#[test]
fn faults_that_matter_only_together_are_kept_and_the_rest_go() {
    let folder = tempfile::tempdir().unwrap();
    let noise = "{ fault = 'pause', on = 'controller' }, { wait = '100ms' }, { heal = 'all' }, { until = 'recovered' },";
    let padded = include_str!("../../scenarios/last-replica-standing.toml")
        .replace("steps = [", &format!("steps = [{noise}{noise}"));
    std::fs::write(folder.path().join("padded.toml"), padded).unwrap();
    let run = Run::of(&format!("{}/padded.toml --elr off --target sim --seed 1", folder.path().display()));
    let shrunk = run.again(SHRINK);
    assert_eq!(shrunk.findings("lost-write", false)[0]["cause"], "unflushed-leader");
    let applied = &shrunk.result["faults"];
    assert!(applied["pause"].is_null() && applied["power-loss"] == 1 && faults(&shrunk) > 1, "{applied}");
}

#[test]
fn only_the_extras_that_the_finding_needs_are_kept() {
    let extras = "--extras compaction,each-leader,seeks --workload txn";
    let shrunk = Run::of(&format!("missed-marker --target sim {extras} --seed 1")).again(SHRINK);
    let scenario = shrunk.read("scenario.toml");
    assert!(scenario.contains("\"compaction\"") && !scenario.contains("seeks"), "{scenario}");
}

#[test]
fn a_run_that_passed_or_no_longer_fails_is_not_shrunk() {
    let refused = Run::of("--target sim --time 1s --seed 1").again(SHRINK);
    assert!(refused.code == Some(2) && refused.stderr.contains("nothing to shrink"), "{}", refused.stderr);

    let run = Run::of("all-power-loss --target sim --seed 1");
    let mended = run.again(&format!("{SHRINK} --topic-config flush.messages=1"));
    assert!(mended.code == Some(3) && mended.stderr.contains("did not recur"), "{}", mended.stderr);
    assert!(!mended.path("result.json").exists());
}

#[test]
fn a_failure_of_real_processes_shrinks() {
    let run = Run::of(
        "--bug read-past-hw --faults partition --partitions 1 --acks 1 --consumers 1 --time 1s --seed 1",
    );
    let shrunk = run.again(SHRINK);
    assert!(!shrunk.findings("above-high-watermark", false).is_empty());
    assert!(faults(&shrunk) < faults(&run), "{}", shrunk.stderr);
}

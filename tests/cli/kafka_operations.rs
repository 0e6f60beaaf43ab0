//! Upgrades, log folders, quorums and tiered storage.

use serde_json::Value;

use crate::campaign::Desk;
use crate::harness::{Run, Running, highwater, succeed, without_java};

fn changes(run: &Run, kind: &str) -> Vec<String> {
    let of_kind = run.result["changes"].as_array().unwrap().iter().filter(|change| change["kind"] == kind);
    of_kind.map(|change| change["detail"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn what_cannot_work_is_refused_before_any_release_is_fetched() {
    for (arguments, cause) in [
        ("--target sim --tiered", "--tiered needs a kafka: target, not sim"),
        ("--log-dirs 2", "--log-dirs needs a kafka: target, not bundled"),
        ("--target sim --faults upgrade", "upgrade needs a kafka: target"),
        ("--faults move-log-dir", "move-log-dir needs a kafka: target"),
        ("rolling-upgrade --target sim", "--upgrade-to needs a kafka: target"),
        ("--target kafka:4.1.2 --upgrade-to bundled", "--upgrade-to takes kafka:VERSION or kafka:DIR"),
        ("--target kafka:4.1.2 --upgrade-to kafka:4.1.2", "is the target already"),
        ("--target kafka:4.1.2 --upgrade-to kafka:3.9.2 --elr on", "Kafka 3.9.2 has no eligible leader"),
        ("--target kafka:3.6.2 --log-dirs 2", "--log-dirs needs Kafka 3.7 or later, and this is 3.6.2"),
        ("--target kafka:4.1.2 --log-dirs 2 --metadata-version 3.6", "this cluster is formatted at 3.6"),
        ("--target kafka:4.1.2 --log-dirs 0", "--log-dirs must be from 1 to 16"),
        ("--target kafka:3.5.2 --tiered", "--tiered needs Kafka 3.6"),
        ("--target kafka:3.9.2 --metadata-version 4.0", "is newer than Kafka 3.9.2"),
        ("--target kafka:3.9.2 --metadata-version 3.6/..", "must be such as 3.6 or 3.6-IV2"),
        ("--target kafka:4.1.2 --combined --controllers 3", "leave --controllers out"),
    ] {
        let run = Running::spawn(without_java(&mut highwater(&format!("run {arguments}")))).finish();
        assert_eq!(run.code, Some(2), "{arguments}: {}", run.stderr);
        assert!(run.stderr.contains(cause), "{arguments}: {}", run.stderr);
    }
}

#[test]
fn all_leaves_them_out_of_a_campaign_on_the_simulator() {
    let desk = Desk::new();
    let flags = "--target sim --faults all --workload log --time 1s --runs 1 --seed 1 --tiered=false";
    let result: Value =
        serde_json::from_str(&succeed(&mut desk.command(&format!("campaign {flags} --json")))).unwrap();
    assert!(
        result.to_string().contains("--tiered=false") && !result.to_string().contains("needs a kafka"),
        "{result:#}"
    );
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_a_fault_names_the_flag_that_it_needs() {
    for (flags, cause) in [
        ("--faults upgrade", "upgrade needs a second release"),
        ("--faults move-log-dir", "move-log-dir needs --log-dirs 2"),
        ("--faults fail-log-dir --log-dirs 2 --sandbox off", "fail-log-dir needs the sandbox's disk"),
        ("--faults change-quorum", "change-quorum needs three voters"),
        ("--faults change-quorum --combined --metadata-version 3.8", "metadata.version 3.9 or later"),
        ("--faults disk-loss --combined", "disk-loss cannot be made with --combined"),
    ] {
        let run = Run::of(&format!("--target kafka:4.1.2 {flags}"));
        assert_eq!(run.code, Some(2), "{flags}: {}", run.stderr);
        assert!(run.stderr.contains(cause), "{flags}: {}", run.stderr);
    }
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_a_rolling_upgrade_of_combined_nodes_ends_with_the_features_raised() {
    let run =
        Run::of("rolling-upgrade --target kafka:3.9.2 --upgrade-to kafka:4.1.2 --combined --workload txn");
    run.assert_verdict("pass");
    assert_eq!(changes(&run, "release"), [1, 2, 3].map(|node| format!("node {node} changed to Kafka 4.1.2")));
    for raised in ["metadata.version was raised to level 27", "transaction.version was raised to level 2"] {
        assert!(changes(&run, "feature").contains(&raised.to_owned()), "{:#}", run.result["changes"]);
    }
    assert!(run.read("logs/node-3.log").contains("Kafka version: 4.1.2"));
    assert!(!run.read("history.jsonl").contains("controller-unreadable"));
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_folders_and_voters_change_under_a_remote_tier() {
    let flags = "--target kafka:4.4.0 --combined --log-dirs 2 --tiered --workload txn --time 1s --seed 1";
    let faults = ["move-log-dir", "change-quorum", "fail-log-dir"];
    let run = Run::of(&format!("{flags} --faults {}", faults.join(",")));
    run.assert_verdict("pass");
    assert!(faults.iter().all(|kind| run.result["faults"][kind] != Value::Null), "{:#}", run.result);
    assert_eq!(changes(&run, "voters").last().unwrap(), "the quorum's voters became [1, 2, 3]");
    assert!(run.count("remote_reads") > 0);
    assert!(!run.path("remote").exists());
}

//! A workload's extras happen, are judged, and raise no false alarm.

use highwater_runner::scenario::Workload;

use crate::harness::Run;

/// Faults that leave every extra a chance, and that make a producer give up.
const FAULTS: &str = "--faults kill,pause,partition,client-crash";

#[track_caller]
fn all_happen(workload: Workload, flags: &str) -> Run {
    // Stamped and large records have no key, so a compacted topic would not take them.
    let names = workload.extras().iter().map(|extra| extra.name());
    let names = Vec::from_iter(names.filter(|name| *name != "compaction" || workload == Workload::Txn));
    let run = Run::of(&format!(
        "--workload {workload} --extras {} --guarantee kafka {FAULTS} {flags}",
        names.join(",")
    ));
    run.assert_verdict("pass");
    for name in names {
        assert!(run.result["counts"]["extras"][name].as_u64() > Some(0), "no {name}: {:#}", run.result);
    }
    run
}

#[test]
fn happen_in_the_simulator_and_replay_to_the_same_history() {
    for workload in Workload::USUAL {
        let run = all_happen(*workload, "--target sim --time 10s --seed 1");
        assert_eq!(run.check("").result, run.result);
        assert!(run.again("replay").read("history.jsonl") == run.read("history.jsonl"), "{workload}");
    }
}

#[test]
fn happen_with_librdkafka() {
    for workload in [Workload::Idempotent, Workload::Txn, Workload::ExactlyOnce] {
        all_happen(workload, "--sandbox off --time 8s --seed 1");
    }
}

#[test]
fn old_records_go_only_beyond_the_retention() {
    let deleted = |retention: &str| {
        let run = Run::of(&format!(
            "--target sim --seed 1 --partitions 1 --faults none --time 3s --extras old-timestamps {retention}"
        ));
        run.assert_verdict("pass");
        run.count("deleted")
    };
    let hours = |hours| format!("--broker-config log.retention.hours={hours}");
    assert_eq!([deleted(&hours(168)), deleted(""), deleted(&hours(2000))], [6, 3, 0]);
}

#[track_caller]
fn shows_kafkas_defect(scenario: &str, kind: &str, target: &str) {
    let run = Run::of(&format!("{scenario} {target}"));
    run.assert_verdict("violation");
    assert_eq!(run.findings(kind, false)[0]["cause"], scenario, "{:#}", run.result);
    run.check("--guarantee kafka").assert_verdict("pass");
}

#[test]
fn compaction_overtakes_a_replica_unless_delete_retention_outlasts_its_absence() {
    for (scenario, kind) in [("missed-tombstone", "resurrected-key"), ("missed-marker", "G1a")] {
        shows_kafkas_defect(scenario, kind, "--target sim --seed 1");
        let run =
            Run::of(&format!("{scenario} --target sim --seed 1 --topic-config delete.retention.ms=600000"));
        run.assert_verdict("pass");
    }
}

#[test]
fn the_bundled_broker_is_free_of_the_defects_of_kafka_3_7() {
    for scenario in ["large-metadata", "torn-checkpoint"] {
        Run::of(&format!("{scenario} --target sim --seed 1")).assert_verdict("pass");
    }
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_serves_aborted_records_from_a_replica_that_missed_their_marker() {
    shows_kafkas_defect("missed-marker", "G1a", "--target kafka:4.4.0");
}

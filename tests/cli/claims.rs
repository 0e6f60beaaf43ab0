//! `highwater claims`: the bundled broker, the simulator and Kafka settle each belief alike.

use crate::harness::{Run, Running, highwater, without_java};

/// As Kafka settles them.
const HOLD: &str = "flush-default-off flush-one-survives flush-costs-throughput acks0-silent acks1-loses acks-all-full-isr \
    min-isr-rejects min-isr-equals-rf min-isr-one-loses rf3-survives-one committed-survives strict-min-isr-hw \
    idempotence-dedups batch-linger consume-keeps-records deletion-paths producer-defaults share-groups";

fn claims(arguments: &str) -> Run {
    let mut command = highwater(&format!("claims {arguments}"));
    Running::spawn(if arguments.contains("kafka:") { &mut command } else { without_java(&mut command) })
        .finish()
}

#[track_caller]
fn assert_settled(arguments: &str, how_many: usize) {
    let run = claims(arguments);
    run.assert_verdict("pass");
    let claims = run.result["claims"].as_object().unwrap();
    let settled: Vec<_> = claims.iter().filter(|(_, claim)| claim["outcome"] != "not-applicable").collect();
    assert_eq!(settled.len(), how_many, "{:#}", run.result);
    for (id, claim) in settled {
        let holds = HOLD.split_whitespace().any(|holding| holding == id);
        assert_eq!(claim["outcome"], if holds { "holds" } else { "refuted" }, "{id}: {claim:#}");
    }
}

#[test]
fn the_simulator_settles_those_that_need_no_real_client_or_time() {
    assert_settled("--target sim --seed 1", 27);
}

#[test]
fn the_bundled_cluster_settles_all_that_need_no_java() {
    assert_settled("", 32);
}

#[test]
fn a_slow_disk_is_slow_from_the_first_write_without_the_sandbox_too() {
    assert_settled("flush-ack-independent flush-costs-throughput --sandbox off", 2);
}

/// Those that need Java, and one each about the disk, replication and deletion. `scripts/measure claims` compares them all.
#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_settles_them_alike() {
    let chosen = "min-isr-from-brokers producer-defaults buffer-full-blocks flush-ms-alone min-isr-rejects deletion-paths";
    assert_settled(&format!("{chosen} --target kafka:4.1.2 --jobs 1"), 6);
    let without_elr = claims("min-isr-from-brokers --target kafka:4.1.2 --elr off").result;
    assert_eq!(without_elr["claims"]["min-isr-from-brokers"]["outcome"], "holds", "{without_elr:#}");
    assert_settled("share-groups --target kafka:4.4.0", 1);
}

#[test]
fn an_unknown_claim_lists_the_known_ones() {
    let run = claims("flush-default");
    assert!(run.code == Some(2) && run.stderr.contains("choose from flush-default-off"), "{}", run.stderr);
}

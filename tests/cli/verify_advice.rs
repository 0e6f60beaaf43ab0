//! What `verify` advises does no harm, and what it has not shown never passes.

mod tier_kafka_elr;

use serde_json::{Value, json};

use crate::harness::{Run, Running, highwater, text};
use crate::verify::{hazards_where, losing, verify};

const SIM: &str = "--target sim --seed 1";
const QUICK: &str = "--target sim --seed 1 --no-proposals";
const TWO_REPLICAS: &str = "default.replication.factor=2\n";
const ONE_NODE_IN_COMPOSE: &str = "
services:
  kafka:
    image: apache/kafka:3.9.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_DEFAULT_REPLICATION_FACTOR: REPLICAS
    volumes:
      - data:/var/lib/kafka/data
";

pub fn verify_file(name: &str, contents: &str, flags: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    Running::spawn(highwater(&format!("verify {flags}")).arg(folder.path().join(name))).finish()
}

fn first_proposal(run: &Run) -> &Value {
    run.result["proposals"].get(0).unwrap_or_else(|| panic!("{:#}\n{}", run.result, run.stderr))
}

/// Each step's command, or else its text.
fn steps(proposal: &Value) -> Vec<&str> {
    let steps = proposal["steps"].as_array().unwrap().iter();
    steps.map(|step| step["command"].as_str().or(step["text"].as_str()).unwrap()).collect()
}

#[track_caller]
fn assert_warns(run: &Run, warning: &str) {
    assert!(run.result["warnings"].to_string().contains(warning), "{:#}\n{}", run.result, run.stderr);
}

#[test]
fn a_proposal_keeps_writes_going_through_a_restart() {
    let both = json!({"min.insync.replicas": "2", "replication.factor": "3"});
    for (broker, producer, hazard, changes) in [
        ("default.replication.factor=2\nmin.insync.replicas=1", "", "lone-leader-destroyed", both),
        (TWO_REPLICAS, "acks=1", "leader-killed", json!({"acks": "all", "replication.factor": "3"})),
        (
            "min.insync.replicas=3",
            "acks=1",
            "leader-killed",
            json!({"acks": "all", "min.insync.replicas": "2"}),
        ),
    ] {
        let run = verify(broker, producer, &format!("{SIM} --hazards {hazard}"));
        assert_eq!(first_proposal(&run)["changes"], changes, "{broker}");
    }
}

#[test]
fn a_proposal_says_where_writes_then_stop() {
    let run = verify("min.insync.replicas=1", "", &format!("{SIM} --hazards lone-leader-destroyed"));
    assert_eq!(first_proposal(&run)["stops_writes"], json!(["two-brokers-down"]));
    assert!(run.read("summary.md").contains("writes then stop under two-brokers-down"));
}

#[test]
fn a_proposal_makes_no_other_hazard_lose() {
    let alone = "default.replication.factor=1\nmin.insync.replicas=1\nunclean.leader.election.enable=true";
    let run = verify(alone, "", &format!("{SIM} --hazards leader-disk-loss"));
    // Three replicas are enough for this hazard, and one of them could then be elected while it is stale.
    let changes = json!({"replication.factor": "3", "unclean.leader.election.enable": "false"});
    assert_eq!(first_proposal(&run)["changes"], changes);
}

#[test]
fn more_replicas_come_with_the_brokers_that_they_need() {
    let compose = ONE_NODE_IN_COMPOSE.replace("REPLICAS", "1");
    let run = verify_file("compose.yml", &compose, &format!("{SIM} --hazards leader-disk-loss"));
    assert_eq!(
        first_proposal(&run)["changes"],
        json!({"brokers": "3", "controllers": "3", "replication.factor": "3"})
    );
}

#[test]
fn the_disk_of_the_only_voter_is_not_taken_to_be_survived() {
    let broker = "process.roles=broker,controller\ncontroller.quorum.voters=1@node.invalid:9093";
    verify(broker, "", &format!("{QUICK} --hazards leader-disk-loss")).assert_verdict("inconclusive");
}

#[test]
fn acks_all_is_advised_after_the_other_topics_can_bear_it() {
    let topics = [("wide", 3), ("narrow", 2)].map(|(name, replicas)| {
        format!("Topic: {name}\tPartitionCount: 1\tReplicationFactor: {replicas}\tConfigs: min.insync.replicas=2\n")
    });
    let run =
        verify_file("topics.txt", &topics.concat(), &format!("{SIM} --set acks=0 --hazards leader-killed"));
    let [others, acks, retries] = steps(first_proposal(&run))[..] else { panic!("{:#}", run.result) };
    assert!(
        others.starts_with("Give narrow three replicas") && acks.starts_with("Only then"),
        "{others} {acks}"
    );
    assert!(retries.contains("enable.idempotence=true"), "{retries}");
    assert!(run.read("summary.md").contains("held 100 ms behind"));
}

#[test]
fn an_explanation_names_only_a_remedy_that_is_enough() {
    let (broker, flags) =
        ("min.insync.replicas=1", format!("{SIM} --hazards all-power-loss,lone-leader-destroyed"));
    let (run, bare) =
        (verify(broker, "acks=1", &flags), verify(broker, "acks=1", &format!("{flags} --no-proposals")));
    for hazard in ["all-power-loss", "lone-leader-destroyed"] {
        let named = |run: &Run| {
            let words = run.result["hazards"][hazard]["explanation"].as_str().unwrap().split_whitespace();
            Vec::from_iter(words.filter(|word| word.contains('=')).map(str::to_owned))
        };
        assert_eq!(named(&bare), [""; 0]);
        let (of_producer, of_topic): (Vec<_>, Vec<_>) =
            named(&run).into_iter().partition(|it| it.starts_with("acks"));
        let of_brokers = of_topic.join("\n").replace("flush.messages", "log.flush.interval.messages");
        let producer = of_producer.first().map_or("acks=1", String::as_str);
        verify(&format!("{broker}\n{of_brokers}"), producer, &format!("{QUICK} --hazards {hazard}"))
            .assert_verdict("pass");
    }
}

#[test]
fn the_advice_to_turn_elr_on_first_keeps_the_minimum_that_topics_get() {
    let flags = format!("{SIM} --hazards last-replica-standing");
    let run = verify("", "", &flags);
    let [keep, files, raise] = steps(first_proposal(&run))[..] else { panic!("{:#}", run.result) };
    assert!(
        keep.ends_with("--entity-type brokers --entity-default --add-config min.insync.replicas=2"),
        "{keep}"
    );
    assert!(files.contains("min.insync.replicas=2 in every controller's file"), "{files}");
    assert!(raise.ends_with("upgrade --feature eligible.leader.replicas.version=1"), "{raise}");

    // A topic's own value says nothing of what the others get.
    let topic = "Topic: orders\tPartitionCount: 1\tReplicationFactor: 3\tConfigs: min.insync.replicas=2\n";
    let run = verify_file("topic.txt", topic, &flags);
    assert!(steps(first_proposal(&run))[0].ends_with("min.insync.replicas=N"), "{:#}", run.result);
}

#[test]
fn with_elr_on_the_minimum_is_advised_where_it_takes_effect() {
    let run = verify("min.insync.replicas=1", "", &format!("{SIM} --elr on --hazards lone-leader-destroyed"));
    assert_eq!(run.result["elr_source"], "--elr");
    assert!(steps(first_proposal(&run))[0].contains("--entity-type topics"), "{:#}", run.result);
    let summary = run.read("summary.md");
    assert!(
        summary.contains("files have no effect on it") && summary.contains("are on (--elr)"),
        "{summary}"
    );
}

#[test]
fn a_command_is_printed_on_one_line() {
    let mut command = highwater(&format!("verify {SIM} --hazards last-replica-standing --out"));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("server.properties");
    std::fs::write(&file, "default.replication.factor=3\nmin.insync.replicas=2").unwrap();
    let shown = text(&command.arg(folder.path().join("out")).arg(file).output().unwrap().stdout);
    let is_whole = |line: &str| line.trim().starts_with("kafka-configs.sh") && line.ends_with("replicas=2");
    assert!(shown.lines().any(is_whole), "{shown}");
}

#[test]
fn a_minimum_above_the_replicas_passes_only_where_kafka_is_known_to_cap_it() {
    let above = "min.insync.replicas=4";
    for (producer, flags, verdict) in [
        ("", "--kafka-version 3.1.1", "violation"),
        ("", "--kafka-version 3.6.2", "violation"),
        ("", "", "inconclusive"),
        ("", "--kafka-version 3.7", "pass"),
        ("acks=1", "--kafka-version 3.6.2", "pass"),
    ] {
        let run = verify(above, producer, &format!("{QUICK} --hazards lost-ack {flags}"));
        run.assert_verdict(verdict);
        assert_eq!(run.result["gates"]["writable"]["verdict"], verdict);
        let junit = run.read("junit.xml");
        assert_eq!(junit.contains("<failure") || junit.contains("<error"), verdict != "pass", "{junit}");
    }
    let shown = verify(above, "", "--kafka-version 3.1.1 --no-run");
    assert_eq!(shown.code, Some(0));
    assert_warns(&shown, "Nothing can be written");
}

#[test]
fn a_proposal_never_leaves_an_old_kafka_refusing_every_write() {
    let broker = "default.replication.factor=1\nmin.insync.replicas=4";
    let run = verify(broker, "acks=0", &format!("{SIM} --kafka-version 3.6 --hazards leader-disk-loss"));
    let changes = json!({"acks": "all", "min.insync.replicas": "2", "replication.factor": "3"});
    assert_eq!(first_proposal(&run)["changes"], changes);
}

#[test]
fn more_replicas_than_brokers_never_pass() {
    let compose = ONE_NODE_IN_COMPOSE.replace("REPLICAS", "3");
    let run = verify_file("compose.yml", &compose, &format!("{SIM} --hazards lost-ack"));
    run.assert_verdict("violation");
    assert_eq!(run.result["not_tested"]["lost-ack"], "nothing can be written");
    assert!(run.read("summary.md").contains("needs 3 brokers, and the files have 1"));
}

#[test]
fn a_required_hazard_that_is_not_run_never_passes() {
    for (producer, flags, verdict) in [
        ("", "--require all --hazards leader-killed", "inconclusive"),
        ("", "--require default --hazards leader-killed", "inconclusive"),
        ("", "--require all --hazards all-power-loss", "violation"),
        ("", "--hazards leader-killed,zone-power-loss", "inconclusive"),
        ("", "--require availability --hazards leader-killed", "inconclusive"),
        ("", "--require default --hazards default", "pass"),
    ] {
        verify("", producer, &format!("{QUICK} {flags}")).assert_verdict(verdict);
    }
    let run = verify("", "acks=0", &format!("{QUICK} --require default --hazards leader-killed"));
    let missing = run.result["gates"]["complete"]["reason"].as_str().unwrap();
    assert!(missing.contains("all-killed") && !missing.contains("lost-ack"), "{missing}");
}

#[test]
fn combined_nodes_take_no_writes_without_their_quorum() {
    let stopping = |roles: &str, voters: u32| {
        let voters = Vec::from_iter((1..=voters).map(|id| format!("{id}@node-{id}.invalid:9093"))).join(",");
        let broker =
            format!("min.insync.replicas=1\nprocess.roles={roles}\ncontroller.quorum.voters={voters}");
        let run =
            verify(&broker, "", &format!("{QUICK} --hazards leader-killed,rolling-restart,two-brokers-down"));
        hazards_where(&run, |hazard| hazard["unavailable_because"].to_string().contains("quorum (derived"))
    };
    assert_eq!(stopping("broker,controller", 3), "two-brokers-down");
    assert_eq!(stopping("broker,controller", 2), "leader-killed two-brokers-down");
    assert_eq!(stopping("broker,controller", 5), "");
    assert_eq!(stopping("broker", 3), "");
}

#[test]
fn writes_that_stop_for_one_broker_are_a_warning_and_can_be_a_gate() {
    assert_warns(&verify(TWO_REPLICAS, "", "--no-run"), "one broker's restart stops writes");
    verify(TWO_REPLICAS, "", &format!("{QUICK} --hazards rolling-restart")).assert_verdict("pass");
    let gated = format!("{QUICK} --require availability");
    let run = verify(TWO_REPLICAS, "", &gated);
    run.assert_verdict("violation");
    assert!(run.result["gates"]["availability"]["reason"].to_string().contains("rolling-restart"));
    let run = verify("", "", &gated);
    run.assert_verdict("pass");
    assert!(!run.result["warnings"].to_string().contains("restart"));

    // The gate adds to the usual hazards.
    let run = verify("min.insync.replicas=1", "", &gated);
    run.assert_verdict("violation");
    assert!(run.result["gates"]["availability"]["verdict"] == "pass" && losing(&run).contains("lone-leader"));
}

#[test]
fn weak_internal_topics_can_be_a_gate() {
    let weak = "offsets.topic.replication.factor=1";
    for (broker, require, verdict) in [
        (weak, "lost-ack", "pass"),
        (weak, "internal-topics", "violation"),
        ("offsets.topic.replication.factor=${REPLICAS}", "internal-topics", "inconclusive"),
        ("", "internal-topics", "pass"),
    ] {
        verify(broker, "", &format!("{QUICK} --hazards lost-ack --require {require}"))
            .assert_verdict(verdict);
    }
}

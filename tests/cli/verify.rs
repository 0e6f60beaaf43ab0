//! `highwater verify`: each answer comes from a run, and is the same on every target.

use serde_json::{Value, json};

use crate::harness::{Run, Running, highwater, text, without_java};

const USUAL: &str = "default.replication.factor=3\nmin.insync.replicas=2\n";

/// `broker` is laid over three replicas with a minimum of two.
pub fn verify(broker: &str, producer: &str, flags: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let files =
        [write("server.properties", &format!("{USUAL}{broker}")), write("producer.properties", producer)];
    let mut command = highwater(&format!("verify {flags}"));
    let has_java = flags.contains("kafka:") || flags.contains("--client java");
    Running::spawn(if has_java { &mut command } else { without_java(&mut command) }.args(files)).finish()
}

/// In alphabetical order.
pub fn hazards_where(run: &Run, holds: impl Fn(&Value) -> bool) -> String {
    let hazards = run.result["hazards"].as_object().unwrap_or_else(|| panic!("{}", run.stderr));
    assert!(hazards.values().all(|hazard| hazard["outcome"] != "inconclusive"), "{:#}", run.result);
    let mut names: Vec<_> =
        hazards.iter().filter(|(_, hazard)| holds(hazard)).map(|(name, _)| &**name).collect();
    names.sort();
    names.join(" ")
}

pub fn losing(run: &Run) -> String {
    hazards_where(run, |hazard| hazard["lost"] != 0)
}

fn usual_settings_survive_every_required_hazard(target: &str) {
    let run = verify("", "acks=all", &format!("--no-proposals --zones 3 {target}"));
    run.assert_verdict("pass");
    assert_eq!(losing(&run), "all-power-loss last-replica-standing");
    assert_eq!(
        hazards_where(&run, |hazard| hazard["available"] == true),
        "leader-disk-loss leader-isolated leader-killed leader-paused leader-power-loss lost-ack rolling-restart zone-power-loss"
    );
    assert_eq!(run.result["not_tested"]["consumer-crash"], "the files have no consumer's settings");
    assert_ran_an_idempotent_producer(&run, target);
}

/// It is the Java client's where there is Java.
fn assert_ran_an_idempotent_producer(run: &Run, target: &str) {
    assert_eq!(run.result["hazards"]["lost-ack"]["duplicated"], 0);
    let (ran, has_java) = (&run.result["ran"], target.contains("kafka:"));
    assert_eq!(ran["client"] == "kafka-clients 4.1.2", has_java, "{ran}");
    assert_eq!(ran["differences"].to_string().contains("librdkafka stands in"), !has_java, "{ran}");
}

fn weak_settings_lose(target: &str) {
    for (broker, producer, hazard) in [
        ("", "acks=1", "leader-isolated"),
        ("", "acks=1", "all-killed"),
        ("min.insync.replicas=1", "", "lone-leader-destroyed"),
        ("unclean.leader.election.enable=true", "", "stale-replica-returns"),
    ] {
        let run = verify(broker, producer, &format!("--no-proposals --hazards {hazard} {target}"));
        run.assert_verdict("violation");
        assert_eq!(losing(&run), hazard);
    }
}

#[test]
fn the_table_holds_in_the_simulator() {
    for seed in 1..=3 {
        let target = format!("--target sim --seed {seed}");
        usual_settings_survive_every_required_hazard(&target);
        weak_settings_lose(&target);
        let flushed =
            verify("log.flush.interval.messages=1", "group.id=g", &format!("--require all {target}"));
        flushed.assert_verdict("pass");
        let unclean = verify("unclean.leader.election.enable=true", "", &format!("--no-proposals {target}"));
        assert_eq!(losing(&unclean), "all-power-loss last-replica-standing stale-replica-returns");
        let hasty = verify("", "acks=1", &format!("--no-proposals {target}"));
        let hazards = hasty.result["hazards"].as_object().unwrap();
        let survived = hazards.iter().filter(|(_, hazard)| hazard["lost"] == 0).map(|(name, _)| name);
        assert_eq!(Vec::from_iter(survived), ["lost-ack"]);
        let strict = verify("min.insync.replicas=3", "", &format!("--no-proposals {target}"));
        assert_eq!(
            strict.result["hazards"]["leader-killed"]["unavailable_because"],
            "too few in-sync replicas"
        );
        assert_eq!(losing(&strict), "all-power-loss last-replica-standing");
    }
}

#[test]
fn the_table_holds_without_the_sandbox() {
    usual_settings_survive_every_required_hazard("--sandbox off");
    weak_settings_lose("--sandbox off");
}

/// Hazards that are survived, and one that is not. `scripts/measure verify` compares the whole table.
#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_the_table_holds() {
    let target = "--target kafka:4.1.2 --jobs 1 --no-proposals";
    let usual = verify("", "acks=all", &format!("--zones 3 --hazards lost-ack,zone-power-loss {target}"));
    usual.assert_verdict("pass");
    let is_unharmed = |hazard: &Value| hazard["lost"] == 0 && hazard["available"] == true;
    assert_eq!(hazards_where(&usual, is_unharmed), "lost-ack zone-power-loss");
    assert_ran_an_idempotent_producer(&usual, target);

    let weak = verify("", "acks=1", &format!("--hazards leader-isolated {target}"));
    weak.assert_verdict("violation");
    assert_eq!(losing(&weak), "leader-isolated");
}

const OF_CONSUMERS: &str = "--hazards consumer-crash,offset-reset --seed 1";

#[test]
fn librdkafkas_default_consumer_skips_records_and_the_proposals_prevent_that() {
    let run = verify("", "group.id=g", &format!("--client librdkafka {OF_CONSUMERS}"));
    run.assert_verdict("violation");
    assert_eq!(losing(&run), "consumer-crash offset-reset");
    for (place, hazard, change) in [
        (0, "consumer-crash", json!({"enable.auto.commit": "false"})),
        (1, "offset-reset", json!({"auto.offset.reset": "earliest"})),
    ] {
        let proposal = &run.result["proposals"][place];
        assert_eq!((&proposal["changes"], &proposal["proofs"][hazard]["lost"]), (&change, &json!(0)));
    }
    assert_ne!(run.result["proposals"][1]["proofs"]["offset-reset"]["duplicated"], 0);
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_javas_default_consumer_skips_records_only_when_its_offsets_are_gone() {
    let run = verify("", "group.id=g", &format!("--client java --no-proposals {OF_CONSUMERS}"));
    assert_eq!(
        (losing(&run), &run.result["ran"]["client"]),
        ("offset-reset".to_owned(), &json!("kafka-clients 4.1.2"))
    );
}

#[test]
fn proposes_the_fewest_changes() {
    for (broker, producer, flags, changes) in [
        ("", "acks=0", "leader-killed", json!({"acks": "all"})),
        ("min.insync.replicas=1", "", "lone-leader-destroyed", json!({"min.insync.replicas": "2"})),
        (
            "unclean.leader.election.enable=true",
            "",
            "stale-replica-returns",
            json!({"unclean.leader.election.enable": "false"}),
        ),
        ("", "", "last-replica-standing", json!({"eligible.leader.replicas.version": "1"})),
        ("", "", "last-replica-standing --kafka-version 3.9", json!({"flush.messages": "1"})),
        ("", "", "zone-power-loss --zones 1", json!({"zones": "3"})),
        (
            "default.replication.factor=1",
            "acks=1",
            "leader-disk-loss",
            json!({"acks": "all", "replication.factor": "3"}),
        ),
    ] {
        let run = verify(broker, producer, &format!("--target sim --seed 1 --hazards {flags}"));
        assert_eq!(run.result["proposals"][0]["changes"], changes, "{:#}\n{}", run.result, run.stderr);
    }
}

#[test]
fn a_proposal_is_proved_and_priced_on_real_processes() {
    let run = verify("", "", "--hazards all-power-loss");
    run.assert_verdict("violation");
    let proposal = &run.result["proposals"][0];
    let proof = &proposal["proofs"]["all-power-loss"];
    assert_eq!((&proposal["changes"], &proof["lost"]), (&json!({"flush.messages": "1"}), &json!(0)));
    assert!(
        run.read(&format!("{}/scenario.toml", proof["run"].as_str().unwrap()))
            .contains("\"flush.messages\" = \"1\"")
    );
    let rate = |of: &str| proposal["cost"][of]["records_per_second"].as_u64().unwrap();
    assert!(rate("after") > 0, "{proposal:#}");
    let is_costly = proposal["cost"]["lowers_throughput"] == true;
    assert!(!is_costly || rate("after") + rate("noise") < rate("before"), "{proposal:#}");
    assert_eq!(run.read("summary.md").contains("throughput goes from"), is_costly);
}

#[test]
fn a_hazard_that_is_chosen_by_name_decides_unless_others_are_required() {
    for (flags, verdict) in [
        ("all-power-loss", "violation"),
        ("all-power-loss,zone-power-loss", "violation"),
        ("all-power-loss,leader-killed --require leader-killed", "pass"),
        ("all", "pass"),
        ("default --strict", "pass"),
        ("all --require default,all-power-loss", "violation"),
        ("all --require lost-ack --storage ephemeral", "pass"),
        ("all --require default,lost-ack --storage ephemeral", "violation"),
    ] {
        verify("", "", &format!("--target sim --seed 1 --no-proposals --hazards {flags}"))
            .assert_verdict(verdict);
    }
}

#[test]
fn without_idempotence_a_lost_answer_duplicates() {
    let run = verify("", "", "--target sim --seed 1 --client librdkafka --hazards lost-ack");
    run.assert_verdict("pass");
    assert_ne!(run.result["hazards"]["lost-ack"]["duplicated"], 0);
}

#[test]
fn writeback_keeps_what_is_older_than_its_interval() {
    let run = verify("", "", "--target sim --seed 1 --no-proposals --hazards all-power-loss --writeback 5s");
    let count = |name: &str| run.result["hazards"]["all-power-loss"][name].as_u64().unwrap();
    assert!((1..count("acknowledged") / 2).contains(&count("lost")), "{:#}", run.result);
    assert!(run.read("summary.md").contains("flushed every 5s"));
}

#[test]
fn ephemeral_storage_turns_a_kill_into_a_loss() {
    let file = "settings/tests/fixtures/strimzi-zookeeper.yaml settings/tests/fixtures/cloud.config";
    let run =
        Running::spawn(&mut highwater(&format!("verify {file} --target sim --seed 1 --hazards all-killed")))
            .finish();
    run.assert_verdict("violation");
    assert_eq!(run.result["hazards"]["all-killed"]["cause"], "disk-loss");
    assert_eq!(run.result["proposals"][0]["changes"], json!({"storage.type": "persistent-claim"}));
    assert!(run.read("summary.md").contains("your Kafka is 2.8.1, and this one is 4.1"));
}

#[test]
fn the_configuration_that_loses_decides() {
    let flags = "--target sim --seed 1 --no-proposals --hazards lone-leader-destroyed";
    let run =
        Running::spawn(&mut highwater(&format!("verify settings/tests/fixtures/kafka-topics.txt {flags}")))
            .finish();
    run.assert_verdict("violation");
    assert_eq!(run.result["topics"], json!(["logs"]));
    assert_eq!(run.result["configurations"][0]["hazards"]["lone-leader-destroyed"]["lost"], 0);
}

#[test]
fn the_verdict_names_every_topic_that_loses() {
    let flags = "--target sim --seed 1 --no-proposals --hazards all-power-loss";
    let run =
        Running::spawn(&mut highwater(&format!("verify settings/tests/fixtures/kafka-topics.txt {flags}")))
            .finish();
    let summary = run.read("summary.md");
    let verdict = summary.lines().find(|line| line.contains("are lost under")).unwrap();
    assert!(["orders", "refunds", "logs"].iter().all(|topic| verdict.contains(topic)), "{verdict}");
}

#[test]
fn the_reports_open_with_the_findings_and_keep_secrets_out() {
    let run = verify(
        "ssl.key.password=hunter2",
        "acks=1\nssl.key.password=hunter2",
        "--target sim --seed 1 --no-proposals",
    );
    let digest = run.result["inputs"][0]["sha256"].as_str().unwrap();
    for page in [run.read("summary.md"), run.read("report.html")] {
        let places = [
            "Survived",
            "Loses data",
            "Not tested",
            "Effective settings",
            digest,
            "broker.session.timeout.ms=",
        ]
        .map(|text| page.find(text).unwrap());
        assert!(places.is_sorted(), "{page}");
    }
    let junit = run.read("junit.xml");
    assert!(
        junit.contains("<failure type=\"lost-write\"")
            && junit.contains("does not affect the exit code: Every broker loses power"),
        "{junit}"
    );
    let found =
        std::process::Command::new("grep").args(["-r", "hunter2"]).arg(run.path("")).output().unwrap();
    assert_eq!((found.status.code(), run.stderr.contains("hunter2")), (Some(1), false));
    let page = run.result["hazards"]["leader-isolated"]["page"].as_str().unwrap();
    assert!(run.read("report.html").contains(&format!("href=\"{page}\"")) && run.path(page).exists());
}

#[test]
fn no_run_shows_where_each_value_comes_from() {
    let run = verify("", "# safe\n\nacks=-1", "--no-run");
    assert_eq!(
        (run.code, &run.result["hazards"], &run.result["verdict"]),
        (Some(0), &json!({}), &Value::Null)
    );
    assert_eq!(run.result["settings"]["acks"], json!({"value": "all", "source": "producer.properties:3"}));
    let shown = highwater("verify --no-run settings/tests/fixtures/rdkafka.conf").output().unwrap();
    assert!(text(&shown.stdout).contains("librdkafka, the only client that has"), "{}", text(&shown.stdout));
}

#[test]
fn refuses_before_anything_starts() {
    for (producer, flags, cause) in [
        ("acks=1\nenable.idempotence=true", "--no-run", "refuses acks=1 with enable.idempotence=true"),
        ("", "--require zone-power-loss", "no zones are known"),
        ("", "--require leader-kiled", "choose from leader-killed"),
        ("", "--elr on --kafka-version 3.9", "needs Kafka 4.0"),
        ("", "--hazards zone-power-loss", "none of the chosen hazards applies"),
        ("", "--target nowhere", "nowhere"),
        ("group.id=g", "--target sim --hazards offset-reset", "which sim lacks"),
        ("", "--require default --hazards all-power-loss", "leaves out every required hazard"),
        ("ack=1", "--strict", "producer.properties:1: ack is not a setting"),
    ] {
        let run = verify("", producer, flags);
        assert!(
            run.code == Some(2) && run.stderr.contains(cause) && !run.path("runs").exists(),
            "{flags}: {}",
            run.stderr
        );
    }
}

#[test]
fn a_required_hazard_of_the_consumer_is_never_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("consumer.properties");
    for (consumer, target, cause) in [
        ("group.id=g", "sim", "the consumer workload needs real clients"),
        ("group.id=g\nenable.auto.commit=${UNSET}", "bundled", "a consumer's setting could not be read"),
    ] {
        std::fs::write(&file, consumer).unwrap();
        let run = verify("", "", &format!("{} --target {target} --require all", file.display()));
        let refusal = format!("consumer-crash cannot be tested: {cause}");
        assert!(run.code == Some(2) && run.stderr.contains(&refusal), "{}", run.stderr);
    }
}

//! Real Kafka that its owner changes while runs go on.

use nix::sys::signal::Signal;
use serde_json::json;

use super::inventory::Inventory;
use super::own_kafka::OwnKafka;
use super::start;
use crate::harness::{Running, highwater, succeed, wait_until};

const REASSIGN: &str = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand";

/// Moves every partition of these topics, and waits until they are there and in sync.
fn reassign(kafka: &OwnKafka, servers: &str, is_meant: impl Fn(&str) -> bool, to: &[i32]) {
    let inventory = Inventory::of(servers);
    let partitions = || inventory.replicas().into_iter().filter(|(topic, ..)| is_meant(topic));
    let moves =
        partitions().map(|(topic, index, _)| json!({ "topic": topic, "partition": index, "replicas": to }));
    let plan = kafka.folder().join("reassignment.json");
    std::fs::write(&plan, json!({ "version": 1, "partitions": Vec::from_iter(moves) }).to_string()).unwrap();
    let mut tool = kafka.distribution.tool(REASSIGN);
    succeed(tool.args(["--bootstrap-server", servers, "--execute", "--reassignment-json-file"]).arg(plan));
    wait_until(&format!("the move to {to:?}"), || partitions().all(|(.., replicas)| replicas == to));
}

/// Waits until the run has had a record acknowledged since its history last had this text.
fn wait_for_writes_after(run: &Running, text: &str) {
    wait_until(text, || {
        let history = std::fs::read_to_string(run.folder().join("history.jsonl")).unwrap_or_default();
        history.rsplit_once(text).is_some_and(|(_, later)| later.contains(r#""outcome":"ok""#))
    });
}

#[test]
#[ignore = "needs Java and Maven"]
fn runs_pass_and_clean_up_while_replicas_settings_and_every_broker_change() {
    let mut kafka = OwnKafka::prepare();
    kafka.start(2, &[], "transaction.state.log.min.isr=1", &[]);
    let first = kafka.address("OPEN").to_owned();
    let inventory = Inventory::of(&first);
    let before = inventory.contents();
    let mut runs = ["--topic-prefix plain", "--topic-prefix grouped --workload exactly-once"]
        .map(|flags| start(&first, &format!("--time 8h {flags}")));
    runs.iter_mut().for_each(|run| run.wait_for_event("sent"));
    let own =
        inventory.replicas().into_iter().map(|(topic, ..)| topic).find(|it| it.starts_with("plain")).unwrap();

    // With one replica Kafka demands one copy, whatever min.insync.replicas says.
    reassign(&kafka, &first, |topic| topic == own, &[1]);
    wait_for_writes_after(&runs[0], r#""replicas":[1],"#);
    reassign(&kafka, &first, |topic| topic == own, &[1, 2]);
    inventory.set_settings(&own, &[("min.insync.replicas", "1"), ("segment.ms", "600000")]);
    inventory.add_partitions(&own, 4);
    wait_for_writes_after(&runs[0], r#""segment.ms":"600000""#);

    let successors = kafka.add_brokers(&[3, 4]);
    reassign(&kafka, &first, |_| true, &[3, 4]);
    [1, 2].into_iter().for_each(|broker| kafka.stop(broker));
    for run in &runs {
        [1, 2]
            .into_iter()
            .for_each(|node| wait_for_writes_after(run, &format!(r#""broker-left","node":{node}"#)));
        run.signal(Signal::SIGINT);
    }
    let runs = runs.map(Running::finish);
    for run in &runs {
        run.assert_verdict("pass");
        assert_eq!(run.count("outages"), 0, "{:#}", run.result);
    }
    Inventory::of(&successors).assert_holds(&before);
    let summary = succeed(highwater("check").arg(runs[0].path("")));
    let summary = Vec::from_iter(summary.split_whitespace()).join(" ");
    for change in [
        "reassigned from brokers [1, 2] to [1]",
        "changed to min.insync.replicas=1 and segment.ms=600000",
        "grew to 4 partitions",
        "broker 4 joined",
        "to [3, 4]",
        "broker 1 left",
    ] {
        assert!(summary.contains(change), "{change:?} is not in: {summary}");
    }
}

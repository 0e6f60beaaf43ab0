//! Creating, growing, configuring and deleting topics.

use anyhow::Result;
use highwater_interfaces::WireError;
use highwater_wire::kraft::{BROKER_RESOURCE, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use highwater_wire::protocol::messages::create_topics_request::CreatableTopic;
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use highwater_wire::protocol::messages::*;

use super::MIN_ISR_2;
use crate::lab::{Lab, assignment, creatable, topic_name, until};
use crate::probe::batch;
use crate::transcript::{error_name, sorted};

const TOPIC_SETTINGS: &[&str] = &[
    "cleanup.policy",
    "compression.type",
    "flush.messages",
    "flush.ms",
    "max.message.bytes",
    "message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms",
    "message.timestamp.type",
    "min.insync.replicas",
    "retention.bytes",
    "retention.ms",
    "segment.bytes",
    "segment.ms",
    "unclean.leader.election.enable",
];

const BROKER_SETTINGS: &[&str] = &[
    "auto.create.topics.enable",
    "log.flush.interval.messages",
    "message.max.bytes",
    "min.insync.replicas",
    "num.partitions",
    "replica.lag.time.max.ms",
    "unclean.leader.election.enable",
];

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("topics");
    lab.create("admin_topic", &[1, 2, 3], MIN_ISR_2).await?;
    creation(lab).await;
    growth_and_deletion(lab).await?;
    auto_creation(lab).await?;
    configs(lab).await;
    Ok(())
}

async fn create(lab: &Lab, label: &str, topics: Vec<CreatableTopic>, dry_run: bool) {
    let request = CreateTopicsRequest::default().with_topics(topics).with_validate_only(dry_run);
    lab.note_answer(&format!("create {label}"), lab.ask(1, 7, request).await, |response| {
        let results = response.topics.iter().map(|it| {
            format!(
                "{} partitions={} factor={}",
                error_name(it.error_code),
                it.num_partitions,
                it.replication_factor
            )
        });
        results.collect::<Vec<_>>().join("; ")
    });
}

async fn creation(lab: &Lab) {
    let named = |name| creatable(name, &[]);
    let assigned = |assignments: &[_]| named("new").with_assignments(assignments.to_vec());
    for (label, topic) in [
        ("with the defaults", named("defaults")),
        ("existing", named("admin_topic")),
        ("colliding", named("admin.topic")),
        ("empty name", named("")),
        ("illegal name", named("a/b")),
        ("two dots", named("..")),
        ("the metadata topic", named("__cluster_metadata")),
        ("no partitions", named("new").with_num_partitions(0)),
        ("too many partitions", named("new").with_num_partitions(100_000)),
        ("no replicas", named("new").with_replication_factor(0)),
        ("too many replicas", named("new").with_replication_factor(4)),
        ("count and assignment", assigned(&[assignment(0, &[1])]).with_num_partitions(1)),
        ("unknown broker", assigned(&[assignment(0, &[1, 9])])),
        ("repeated broker", assigned(&[assignment(0, &[1, 1])])),
        ("empty assignment", assigned(&[assignment(0, &[])])),
        ("uneven assignment", assigned(&[assignment(0, &[1, 2]), assignment(1, &[1])])),
        ("assignment with a gap", assigned(&[assignment(1, &[1])])),
        ("unknown setting", creatable("new", &[("no.such.setting", "1")])),
        ("setting out of range", creatable("new", &[("min.insync.replicas", "0")])),
        ("setting of the wrong type", creatable("new", &[("flush.ms", "soon")])),
        ("tiny segments", creatable("new", &[("segment.bytes", "1000")])),
    ] {
        create(lab, label, vec![topic], false).await;
    }
    create(lab, "one name twice", vec![named("new"), named("new")], false).await;
    create(lab, "as a dry run", vec![named("new")], true).await;
    create(lab, "after the dry run", vec![named("new").with_num_partitions(1)], false).await;
}

async fn growth_and_deletion(lab: &Lab) -> Result<()> {
    let doomed = lab.create("doomed", &[1, 2, 3], &[]).await?;
    for (name, count) in [("doomed", 1), ("doomed", 3), ("doomed", 2), ("unknown", 3)] {
        let wanted = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count);
        let request = CreatePartitionsRequest::default().with_topics(vec![wanted.with_assignments(None)]);
        let answer = lab.ask(1, 3, request.with_timeout_ms(60_000)).await;
        lab.note_answer(&format!("grow {name} to {count}"), answer, |it| {
            error_name(it.results[0].error_code)
        });
    }
    let names = ["doomed", "unknown"].map(topic_name).into();
    let answer =
        lab.ask(1, 5, DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(60_000)).await;
    lab.note_answer("delete", answer, |response| {
        let results = response.responses.into_iter();
        sorted(results.map(|it| (it.name.unwrap_or_default().to_string(), error_name(it.error_code))))
    });
    until("the topic is gone", async || doomed.look_up(false).await.is_ok_and(|it| it.error_code != 0))
        .await?;
    doomed.produce("produce after deletion", 1, batch("a")).await;
    doomed.version(13).fetch("fetch by id after deletion", 0).await;
    Ok(())
}

async fn auto_creation(lab: &Lab) -> Result<()> {
    lab.begin("auto-creation");
    let (topic, illegal) = (lab.probe("automatic"), lab.probe("a/b"));
    for probe in [topic, illegal] {
        probe.metadata(&format!("{} without leave to create", probe.topic)).await;
        probe.describe(&format!("{} described", probe.topic)).await;
        let answer = probe.look_up(true).await;
        lab.note_answer(&format!("{} on first use", probe.topic), answer, |it| error_name(it.error_code));
    }
    until("the topic exists", async || topic.look_up(false).await.is_ok_and(|it| it.error_code == 0)).await?;
    // Placement is random, so only the shape is compared.
    lab.note_answer("replicas of each partition", topic.look_up(false).await, |topic| {
        format!("{:?}", topic.partitions.iter().map(|it| it.isr_nodes.len()).collect::<Vec<_>>())
    });
    Ok(())
}

pub async fn describe(lab: &Lab, label: &str, (kind, name): (i8, &'static str), key: &'static str) {
    let resource =
        DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(name.into());
    let resources = vec![resource.with_configuration_keys(Some(vec![key.into()]))];
    let answer = lab.ask(1, 4, DescribeConfigsRequest::default().with_resources(resources)).await;
    lab.note_answer(label, answer, |response| {
        let configs = response.results[0].configs.iter().map(|it| {
            let (value, source) = (it.value.as_deref().unwrap_or("null"), it.config_source);
            format!(" value={value} source={source} type={} read_only={}", it.config_type, it.read_only)
        });
        error_name(response.results[0].error_code) + &configs.collect::<String>()
    });
}

async fn configs(lab: &Lab) {
    lab.begin("configs");
    for key in TOPIC_SETTINGS.iter().chain(&["no.such.setting"]) {
        describe(lab, key, (TOPIC_RESOURCE, "admin_topic"), key).await;
    }
    for key in BROKER_SETTINGS {
        describe(lab, &format!("the broker's {key}"), (BROKER_RESOURCE, "1"), key).await;
    }
    for (label, resource) in [
        ("the cluster's default", (BROKER_RESOURCE, "")),
        ("another broker", (BROKER_RESOURCE, "2")),
        ("an unknown topic", (TOPIC_RESOURCE, "unknown")),
        ("an illegal topic", (TOPIC_RESOURCE, "a/b")),
    ] {
        describe(lab, label, resource, "min.insync.replicas").await;
    }
    for (topic, key, value) in [
        ("admin_topic", "flush.messages", "1"),
        ("admin_topic", "flush.messages", "0"),
        ("admin_topic", "no.such.setting", "1"),
        ("unknown", "flush.messages", "1"),
    ] {
        alter(lab, topic, key, value).await;
    }
}

pub async fn alter(lab: &Lab, topic: &'static str, key: &'static str, value: &'static str) {
    let outcome = change(lab, (TOPIC_RESOURCE, topic), key, Some(value)).await;
    lab.note_answer(&format!("set {key}={value} on {topic}"), outcome, error_name);
}

/// Through broker 1. No value deletes the setting.
pub async fn change(
    lab: &Lab,
    (kind, name): (i8, &'static str),
    key: &'static str,
    value: Option<&'static str>,
) -> Result<i16, WireError> {
    let config = AlterableConfig::default().with_name(key.into()).with_value(value.map(Into::into));
    let configs = vec![config.with_config_operation(value.is_none().into())];
    let resource = AlterConfigsResource::default().with_resource_type(kind);
    let resources = vec![resource.with_resource_name(name.into()).with_configs(configs)];
    let answer = lab.ask(1, 1, IncrementalAlterConfigsRequest::default().with_resources(resources)).await?;
    Ok(answer.responses[0].error_code)
}

//! Changing the settings of running brokers.

use anyhow::{Result, ensure};
use highwater_wire::kraft::{BROKER_RESOURCE, TOPIC_RESOURCE};

use super::admin::{change, describe};
use crate::lab::Lab;
use crate::probe::{ALL, batch};
use crate::transcript::error_name;

const TOPIC: (i8, &str) = (TOPIC_RESOURCE, "limited");
const EVERY_BROKER: (i8, &str) = (BROKER_RESOURCE, "");
const BROKER_1: (i8, &str) = (BROKER_RESOURCE, "1");
const LIMIT: &str = "message.max.bytes";

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("settings");
    for (resource, key, value) in [
        (BROKER_1, "min.insync.replicas", Some("2")),
        (EVERY_BROKER, "min.insync.replicas", None),
        (EVERY_BROKER, "log.retention.hours", Some("1")),
        (EVERY_BROKER, "log.segment.bytes", Some("1")),
        (EVERY_BROKER, "log.roll.ms", None),
        ((BROKER_RESOURCE, "2"), "log.roll.ms", Some("1")),
        (BROKER_1, "leader.replication.throttled.rate", Some("-1")),
        (BROKER_1, "leader.replication.throttled.rate", Some("1000000")),
        (EVERY_BROKER, "follower.replication.throttled.rate", Some("1000000")),
        ((TOPIC_RESOURCE, "admin_topic"), "leader.replication.throttled.replicas", Some("0-1")),
        ((TOPIC_RESOURCE, "admin_topic"), "leader.replication.throttled.replicas", Some("0:1,0:2")),
        ((TOPIC_RESOURCE, "admin_topic"), "follower.replication.throttled.replicas", Some("*")),
    ] {
        let label = format!("change {key} of {:?} to {value:?}", resource.1);
        lab.note_answer(&label, change(lab, resource, key, value).await, error_name);
    }

    // Each limit is below the one before, so that a refused write shows when it has taken effect.
    let topic = lab.create(TOPIC.1, &[1, 2, 3], &[]).await?;
    for (owner, resource, key, limit) in [
        ("cluster", EVERY_BROKER, LIMIT, "400"),
        ("broker", BROKER_1, LIMIT, "300"),
        ("topic", TOPIC, "max.message.bytes", "200"),
    ] {
        ensure!(change(lab, resource, key, Some(limit)).await? == 0, "cannot set {key}");
        let large = "x".repeat(limit.parse::<usize>()? - 50);
        topic.until_too_large(&large).await?;
        topic.produce(&format!("write above the {owner}'s limit"), ALL, batch(&large)).await;
        topic.produce(&format!("write below the {owner}'s limit"), ALL, batch(&large[30..])).await;
        describe(lab, &format!("from the {owner}"), TOPIC, "max.message.bytes").await;
    }
    describe(lab, "the broker's own limit", BROKER_1, LIMIT).await;
    describe(lab, "the cluster's limit", EVERY_BROKER, LIMIT).await;
    describe(lab, "the broker's rate", BROKER_1, "leader.replication.throttled.rate").await;
    describe(
        lab,
        "throttled replicas",
        (TOPIC_RESOURCE, "admin_topic"),
        "leader.replication.throttled.replicas",
    )
    .await;
    for resource in [BROKER_1, EVERY_BROKER] {
        lab.note_answer(
            &format!("delete the limit of {:?}", resource.1),
            change(lab, resource, LIMIT, None).await,
            error_name,
        );
    }
    Ok(())
}

//! DeleteRecords, retention and compaction.

use anyhow::Result;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::DeleteRecordsRequest;
use highwater_wire::protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use super::MIN_ISR_2;
use crate::lab::{Lab, MAX_WAIT, topic_name};
use crate::probe::{ALL, EARLIEST, Probe, TIMESTAMP, batch};
use crate::transcript::error_name;

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("cleanup");
    let topic = lab.create("trimmed", &[1, 2, 3], MIN_ISR_2).await?;
    topic.write(ALL, "a b c").await?;
    topic.write(ALL, "d").await?;
    for (label, node, before) in [
        ("at a follower", 2, 1),
        ("beyond the end", 1, 9),
        ("below zero", 1, -5),
        ("into a batch", 1, 2),
        ("below the start", 1, 1),
    ] {
        delete(lab, &format!("delete {label}"), (topic.topic, node), before).await;
    }
    topic.fetch("fetch below the start", 1).await;
    topic.fetch("fetch from the start", 2).await;
    topic.list_offset("earliest offset", EARLIEST).await;
    delete(lab, "delete all", (topic.topic, 1), -1).await;
    topic.produce("write after deleting all", ALL, batch("e")).await;
    delete(lab, "delete from an unknown topic", ("no-such-topic", 1), 0).await;

    // Its records are older than that from the start.
    let aged = lab.create("aged", &[1, 2, 3], &[("retention.ms", "1000")]).await?;
    aged.write(ALL, "a b").await?;
    aged.until_log_start(2).await?;
    aged.fetch("expired", 0).await;
    aged.fetch("after the expired", 2).await;

    compaction(lab).await
}

async fn compaction(lab: &Lab) -> Result<()> {
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "1000"), ("min.cleanable.dirty.ratio", "0")];
    let topic = lab.create("compacted", &[1, 2, 3], &settings).await?;
    topic.produce("no key for a compacted topic", ALL, batch("a")).await;
    write_keyed(topic, 0, &[("x", Some("x1")), ("y", Some("y1")), ("z", Some("z1"))]).await;
    write_keyed(topic, 1, &[("x", Some("x2")), ("y", None)]).await;
    write_keyed(topic, 2, &[("z", Some("z2"))]).await;
    topic.until_gone(0, "y1").await?;
    // One batch each, because a fetch from Kafka ends with its segment.
    for offset in [2, 3, 5] {
        topic.max_bytes(1).fetch(&format!("compacted, at {offset}"), offset).await;
    }
    delete(lab, "delete from a compacted topic", (topic.topic, 1), 1).await;
    Ok(())
}

/// Each minute starts a segment.
async fn write_keyed(topic: Probe<'_>, minute: i64, records: &[(&str, Option<&str>)]) {
    let mut builder = BatchBuilder::new(TIMESTAMP + minute * 60_000);
    records.iter().for_each(|(key, value)| builder.push(Some(key.as_bytes()), value.map(str::as_bytes)));
    topic.produce(&format!("keys in minute {minute}"), ALL, builder.finish().into_bytes()).await;
}

pub async fn delete(lab: &Lab, label: &str, (topic, node): (&'static str, i32), before: i64) {
    let partitions = vec![DeleteRecordsPartition::default().with_offset(before)];
    let topics = vec![DeleteRecordsTopic::default().with_name(topic_name(topic)).with_partitions(partitions)];
    let request =
        DeleteRecordsRequest::default().with_topics(topics).with_timeout_ms(MAX_WAIT.as_millis() as i32);
    lab.note_answer(label, lab.ask(node, 2, request).await, |answer| {
        let results = answer.topics.iter().flat_map(|topic| &topic.partitions);
        results.map(|it| format!("{} start={}", error_name(it.error_code), it.low_watermark)).collect()
    });
}

//! Fetch, ListOffsets and OffsetForLeaderEpoch on a healthy cluster, and requests that go astray.

use anyhow::Result;
use highwater_wire::batch::BatchBuilder;

use crate::lab::Lab;
use crate::probe::{ALL, CONSUMER, DEBUGGER, EARLIEST, LATEST, Probe, TIMESTAMP, batch, filled};

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("empty log");
    // Broker 3 holds no replica.
    let topic = lab.create("reading", &[1, 2], &[]).await?;
    topic.survey("leader").await;
    topic.on(2).survey("follower").await;
    each_timestamp("leader", topic).await;
    topic.end_of_epoch("end of epoch 0", 0).await;
    for (delay, words) in [(100, "a b"), (300, "c"), (200, "d e")] {
        topic
            .produce(&format!("write {words}"), ALL, filled(BatchBuilder::new(TIMESTAMP + delay), words))
            .await;
    }
    topic.until_high_watermark(&[1, 2], 5).await?;
    fetches(lab, topic).await;
    offsets(lab, topic).await;
    misdirected(lab, topic).await;
    Ok(())
}

async fn fetches(lab: &Lab, topic: Probe<'_>) {
    lab.begin("fetch");
    for (label, offset) in [
        ("from the start", 0),
        ("inside a batch", 4),
        ("at the log end", 5),
        ("beyond the log end", 6),
        ("before the start", -1),
    ] {
        topic.fetch(label, offset).await;
        topic.on(2).fetch(&format!("{label}, on a follower"), offset).await;
    }
    for version in [4, 10, 11, 13, 17] {
        topic.version(version).fetch(&format!("version {version}"), 2).await;
        topic.version(version).on(2).fetch(&format!("version {version}, on a follower"), 2).await;
    }
    topic.max_bytes(1).fetch("room for one byte", 0).await;
    topic.max_bytes(160).fetch("room for two batches", 0).await;
    topic.isolation_level(1).fetch("read_committed", 0).await;
    topic.as_replica(DEBUGGER).fetch("as replica -2", 0).await;
    topic.as_replica(DEBUGGER).on(2).fetch("as replica -2, on a follower", 0).await;
    topic.as_replica(3).fetch("as a broker with no replica", 0).await;
    topic.as_replica(3).in_epoch(0).fetch("as a broker with no replica, in epoch 0", 0).await;
    topic.after_epoch(0).fetch("from a longer log", 9).await;
    topic.after_epoch(4).fetch("from a later epoch", 2).await;
}

async fn each_timestamp(who: &str, probe: Probe<'_>) {
    for (what, timestamp) in [
        ("latest", LATEST),
        ("earliest", EARLIEST),
        ("largest timestamp", -3),
        ("earliest local", -4),
        ("latest tiered", -5),
        ("undefined query", -9),
        ("time 0", 0),
        ("between records", TIMESTAMP + 150),
        ("after all records", TIMESTAMP + 301),
    ] {
        probe.list_offset(&format!("{who}, {what}"), timestamp).await;
    }
}

async fn offsets(lab: &Lab, topic: Probe<'_>) {
    lab.begin("offsets");
    for replica_id in [CONSUMER, DEBUGGER] {
        for broker in [1, 2] {
            let probe = topic.on(broker).as_replica(replica_id);
            each_timestamp(&format!("broker {broker} for replica {replica_id}"), probe).await;
            probe.end_of_epoch(&format!("broker {broker} for replica {replica_id}, end of epoch 0"), 0).await;
        }
    }
    each_timestamp("version 1", topic.version(1)).await;
    topic.isolation_level(1).list_offset("read_committed", LATEST).await;
    for epoch in [-1, 1] {
        topic.end_of_epoch(&format!("end of epoch {epoch}"), epoch).await;
    }
}

async fn misdirected(lab: &Lab, topic: Probe<'_>) {
    lab.begin("misdirected");
    for (label, probe) in [
        ("follower", topic.on(2)),
        ("no replica", topic.on(3)),
        ("unknown partition", topic.partition(7)),
        ("negative partition", topic.partition(-1)),
        ("unknown topic", lab.probe("unknown")),
    ] {
        probe.produce(&format!("Produce, {label}"), 1, batch("refused")).await;
        probe.version(13).produce(&format!("Produce by id, {label}"), 1, batch("refused")).await;
        probe.version(13).fetch(&format!("Fetch by id, {label}"), 0).await;
        each_read(label, probe).await;
    }
    each_read("future epoch", topic.in_epoch(1)).await;
    each_read("future epoch on a follower", topic.on(2).in_epoch(1)).await;
    each_read("epoch -2", topic.in_epoch(-2)).await;
}

async fn each_read(label: &str, probe: Probe<'_>) {
    probe.fetch(&format!("Fetch, {label}"), 0).await;
    probe.list_offset(&format!("ListOffsets, {label}"), LATEST).await;
    probe.as_replica(DEBUGGER).list_offset(&format!("ListOffsets as replica -2, {label}"), LATEST).await;
    probe.end_of_epoch(&format!("OffsetForLeaderEpoch, {label}"), 0).await;
}

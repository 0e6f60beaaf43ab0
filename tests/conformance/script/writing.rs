//! Produce on a healthy cluster.

use anyhow::Result;
use bytes::Bytes;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::InitProducerIdRequest;

use super::MIN_ISR_2;
use crate::lab::{Lab, until};
use crate::probe::{ALL, CRC, TIMESTAMP, batch, filled};

/// Where a batch's header fields start.
const LENGTH: usize = 8;
const MAGIC: usize = 16;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const RECORD_COUNT: usize = 57;
/// In the first record of a batch.
const OFFSET_DELTA: usize = 64;

pub async fn run(lab: &Lab) -> Result<()> {
    each_acks(lab).await?;
    bad_batches(lab).await?;
    idempotence(lab).await
}

async fn each_acks(lab: &Lab) -> Result<()> {
    lab.begin("produce");
    let topic = lab.create("acks", &[1, 2, 3], MIN_ISR_2).await?;
    lab.note_state("a new topic", topic).await?;
    topic.produce("acks=all", ALL, batch("a b")).await;
    topic.produce("acks=1", 1, batch("c")).await;
    drop(topic.while_unanswered((0, "d"), 4, async { Ok(()) }).await?);
    for version in [3, 7, 9, 13] {
        topic.version(version).produce(&format!("version {version}"), ALL, batch("e")).await;
    }
    for acks in [2, -2] {
        topic.produce(&format!("acks={acks}"), acks, batch("refused")).await;
    }
    topic.on(2).produce("acks=2 to a follower", 2, batch("refused")).await;
    topic.partition(7).produce("acks=2 to an unknown partition", 2, batch("refused")).await;
    topic.on(2).produce("acks=0 to a follower", 0, batch("refused")).await;
    topic.fetch("the log", 0).await;

    let short = lab.create("short", &[1, 2], &[("min.insync.replicas", "3")]).await?;
    short.produce("acks=all with a minimum ISR above the replica count", ALL, batch("a")).await;
    Ok(())
}

/// A batch of two records with one byte changed, and a CRC that matches.
fn altered(position: usize, byte: u8) -> Bytes {
    let mut bytes = batch("a b").to_vec();
    bytes[position] = byte;
    let crc = crc32c::crc32c(&bytes[ATTRIBUTES..]);
    bytes[CRC..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

async fn bad_batches(lab: &Lab) -> Result<()> {
    lab.begin("bad batches");
    let topic = lab.create("bad-batches", &[1, 2, 3], &[("max.message.bytes", "200")]).await?;
    topic.write(ALL, "first").await?;
    let (good, builder) = (batch("a b"), || BatchBuilder::new(TIMESTAMP));
    let mut wrong_crc = good.to_vec();
    wrong_crc[CRC] ^= 1;
    for (label, records) in [
        ("wrong CRC", wrong_crc.into()),
        ("oversize", batch(&"x".repeat(200))),
        ("no bytes", Bytes::new()),
        ("half a header", good.slice(..40)),
        ("one byte short", good.slice(..good.len() - 1)),
        ("two batches", [&good[..], &good[..]].concat().into()),
        ("no records", batch("")),
        ("impossible length", altered(LENGTH + 3, 1)),
        ("format 1", altered(MAGIC, 1)),
        ("format 3", altered(MAGIC, 3)),
        ("unknown codec", altered(ATTRIBUTES + 1, 7)),
        ("gzip in name only", altered(ATTRIBUTES + 1, 1)),
        ("wrong last offset", altered(LAST_OFFSET_DELTA + 3, 5)),
        ("wrong record count", altered(RECORD_COUNT + 3, 3)),
        ("base offset 5", filled(builder().at(5, -1), "a")),
        ("control batch", filled(builder().control(), "a")),
        ("negative sequence", filled(builder().producer(1, 0, -1), "a")),
        ("far future", filled(BatchBuilder::new(i64::MAX / 2), "a")),
        ("LogAppendTime", altered(ATTRIBUTES + 1, 8)),
        ("records out of order", altered(OFFSET_DELTA, 6)),
    ] {
        topic.produce(label, ALL, records).await;
    }
    topic.version(6).produce("zstd in version 6", ALL, altered(ATTRIBUTES + 1, 4)).await;
    topic.on(2).produce("oversize to a follower", ALL, batch(&"x".repeat(200))).await;
    topic.survey("afterwards").await;
    Ok(())
}

async fn idempotence(lab: &Lab) -> Result<()> {
    lab.begin("idempotence");
    let topic = lab.create("idempotent", &[1, 2, 3], MIN_ISR_2).await?;
    let mut granted = None;
    until("a producer id is granted", async || {
        let answer = lab
            .ask(
                1,
                4,
                InitProducerIdRequest::default()
                    .with_transactional_id(None)
                    .with_transaction_timeout_ms(1000),
            )
            .await;
        granted = answer.ok().filter(|answer| answer.error_code == 0);
        granted.is_some()
    })
    .await?;
    let granted = granted.unwrap_or_default();
    let id = granted.producer_id.0;
    lab.note("a new producer's epoch", granted.producer_epoch);
    for (label, id, epoch, sequence, words) in [
        ("first", id, 0, 0, "a b"),
        ("second", id, 0, 2, "c"),
        ("duplicate", id, 0, 0, "a b"),
        ("overlap", id, 0, 1, "b c"),
        ("gap", id, 0, 4, "e"),
        ("third", id, 0, 3, "d"),
        ("fourth", id, 0, 4, "e"),
        ("fifth", id, 0, 5, "f"),
        ("sixth", id, 0, 6, "g"),
        ("duplicate of the oldest remembered", id, 0, 2, "c"),
        ("duplicate of a forgotten one", id, 0, 0, "a b"),
        ("new epoch from sequence 7", id, 1, 7, "h"),
        ("new epoch from sequence 0", id, 1, 0, "h"),
        ("old epoch", id, 0, 7, "i"),
        ("duplicate from the old epoch", id, 0, 6, "g"),
        ("unknown producer from sequence 9", id + 1, 0, 9, "j"),
    ] {
        let builder = BatchBuilder::new(TIMESTAMP).producer(id, epoch, sequence);
        topic.produce(label, ALL, filled(builder, words)).await;
    }
    topic.fetch("the log", 0).await;
    Ok(())
}

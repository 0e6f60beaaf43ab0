//! The first transaction protocol: markers, the last stable offset, fencing, and offsets in a transaction.

use anyhow::{Context, Result};
use highwater_history::NodeId;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use highwater_wire::protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use highwater_wire::protocol::messages::*;
use highwater_wire::{Call, ResponseError};

use super::groups::{Group, find_coordinator};
use crate::lab::{Lab, topic_name, until};
use crate::probe::{ALL, LATEST, Probe, TIMESTAMP, batch, filled};
use crate::transcript::error_name;

const ID: &str = "writer";
const TOPIC: &str = "transacted";
const READ_COMMITTED: i8 = 1;

#[derive(Clone, Copy)]
struct Writer<'a> {
    lab: &'a Lab,
    node: NodeId,
    id: ProducerId,
    epoch: i16,
}

fn transactional_id() -> TransactionalId {
    TransactionalId(ID.into())
}

impl Writer<'_> {
    /// Asks until the answer is not one that only says to ask again, and notes its error.
    async fn call<R: Call + Clone>(
        self,
        label: &str,
        (version, request): (i16, R),
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response> {
        use ResponseError::{ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable};
        let passing =
            [ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable].map(|it| it.code());
        let mut last = None;
        until(&format!("{label} is answered"), async || {
            last = self.lab.ask(self.node, version, request.clone()).await.ok();
            last.as_ref().is_some_and(|answer| !passing.contains(&code(answer)))
        })
        .await?;
        let answer = last.context("no answer")?;
        self.lab.note(label, error_name(code(&answer)));
        Ok(answer)
    }

    async fn init(self, label: &str, timeout_ms: i32) -> Result<Self> {
        let request = InitProducerIdRequest::default().with_transactional_id(Some(transactional_id()));
        let answer = self
            .call(label, (4, request.with_transaction_timeout_ms(timeout_ms)), |it| it.error_code)
            .await?;
        self.lab.note(&format!("{label}, epoch"), answer.producer_epoch);
        Ok(Self { id: answer.producer_id, epoch: answer.producer_epoch, ..self })
    }

    async fn add(self, label: &str, topic: &'static str) -> Result<()> {
        let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(topic)).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(transactional_id())
            .with_v3_and_below_producer_id(self.id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let code = |it: &AddPartitionsToTxnResponse| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        };
        self.call(label, (3, request), code).await.map(drop)
    }

    async fn write(self, label: &str, topic: Probe<'_>, sequence: i32, words: &str) {
        let builder = BatchBuilder::new(TIMESTAMP).producer(self.id.0, self.epoch, sequence).transactional();
        // From version 12 on, a write adds its partition by itself.
        topic.version(9).transactional_id(ID).produce(label, ALL, filled(builder, words)).await;
    }

    async fn end(self, label: &str, commit: bool) -> Result<()> {
        let request =
            EndTxnRequest::default().with_transactional_id(transactional_id()).with_committed(commit);
        let request = request.with_producer_id(self.id).with_producer_epoch(self.epoch);
        self.call(label, (3, request), |it| it.error_code).await.map(drop)
    }

    async fn send_offset(self, label: &str, group: Group<'_>, offset: i64) -> Result<()> {
        let request = AddOffsetsToTxnRequest::default().with_transactional_id(transactional_id());
        let request =
            request.with_producer_id(self.id).with_producer_epoch(self.epoch).with_group_id(group.id());
        self.call(&format!("{label}, added"), (3, request), |it| it.error_code).await?;
        let partitions = vec![TxnOffsetCommitRequestPartition::default().with_committed_offset(offset)];
        let topic =
            TxnOffsetCommitRequestTopic::default().with_name(topic_name(TOPIC)).with_partitions(partitions);
        let request = TxnOffsetCommitRequest::default().with_transactional_id(transactional_id());
        let request =
            request.with_producer_id(self.id).with_producer_epoch(self.epoch).with_group_id(group.id());
        let code = |it: &TxnOffsetCommitResponse| it.topics[0].partitions[0].error_code;
        Self { node: group.node, ..self }
            .call(label, (3, request.with_topics(vec![topic])), code)
            .await
            .map(drop)
    }
}

async fn survey(label: &str, topic: Probe<'_>, end: i64) -> Result<()> {
    topic.until_high_watermark(&[1], end).await?;
    topic.fetch(&format!("{label}, read_uncommitted"), 0).await;
    topic.isolation_level(READ_COMMITTED).fetch(&format!("{label}, read_committed"), 0).await;
    topic.isolation_level(READ_COMMITTED).list_offset(&format!("{label}, stable offset"), LATEST).await;
    Ok(())
}

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("transactions");
    // Markers bear the present time, so they would start a segment, and a fetch from Kafka ends with its segment.
    let topic = lab.create(TOPIC, &[1, 2, 3], &[("segment.ms", "9000000000000")]).await?;
    let unborn = Writer { lab, node: find_coordinator(lab, 1, ID).await?, id: ProducerId(-1), epoch: -1 };
    unborn.init("too long a timeout", i32::MAX).await?;
    Writer { node: unborn.node % 3 + 1, ..unborn }.init("init at another broker", 60_000).await?;
    // A coordinator that has yet to learn of its topic would answer that it is none.
    until("the coordinator knows that it is one", async || {
        let request = EndTxnRequest::default().with_transactional_id(transactional_id());
        let answer = lab.ask(unborn.node, 3, request).await;
        answer.is_ok_and(|it| it.error_code == ResponseError::InvalidProducerIdMapping.code())
    })
    .await?;
    let writer = unborn.init("init", 60_000).await?;
    writer.end("commit of nothing", true).await?;
    writer.write("write to a partition that was not added", topic, 0, "early").await;
    writer.add("add an unknown topic", "no-such-topic").await?;
    Writer { id: ProducerId(writer.id.0 + 1), ..writer }.add("add with another producer id", TOPIC).await?;

    writer.add("add", TOPIC).await?;
    writer.write("write", topic, 0, "a b").await;
    topic.produce("plain write", ALL, batch("c")).await;
    survey("open", topic, 3).await?;
    writer.end("commit", true).await?;
    survey("committed", topic, 4).await?;
    writer.end("commit again", true).await?;
    writer.end("abort after the commit", false).await?;

    writer.add("add for the second", TOPIC).await?;
    writer.write("write in the second", topic, 2, "d").await;
    writer.end("abort", false).await?;
    survey("aborted", topic, 6).await?;

    writer.add("add for the third", TOPIC).await?;
    writer.write("write in the third", topic, 3, "e").await;
    let successor = unborn.init("a successor", 60_000).await?;
    survey("fenced", topic, 8).await?;
    writer.write("write of the fenced", topic, 4, "f").await;
    writer.add("add of the fenced", TOPIC).await?;
    writer.end("commit of the fenced", true).await?;

    let group = Group::find(lab, "transformers").await?;
    for (name, offset, commit) in [("committed offset", 3, true), ("aborted offset", 5, false)] {
        successor.send_offset(name, group, offset).await?;
        lab.note(&format!("{name} while open"), group.offset(TOPIC, false).await);
        lab.note(&format!("{name} while open, if stable"), group.offset(TOPIC, true).await);
        successor.end(&format!("{name}, end"), commit).await?;
        until("the offset is stable", async || group.offset(TOPIC, true).await.starts_with("ok ok")).await?;
        lab.note(&format!("{name} afterwards"), group.offset(TOPIC, true).await);
    }

    let slow = unborn.init("a slow producer", 2_000).await?;
    slow.add("add of the slow", TOPIC).await?;
    slow.write("write of the slow", topic, 0, "g").await;
    survey("timed out", topic, 10).await?;
    slow.end("commit after the timeout", true).await
}

//! Fetch, ListOffsets and OffsetForLeaderEpoch.

use anyhow::Result;
use highwater_history::NodeId;
use highwater_interfaces::WireError;
use highwater_wire::batch::batches;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::fetch_response::PartitionData;
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use highwater_wire::protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use highwater_wire::protocol::messages::{FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest};

use super::{DEBUGGER, Probe, only};
use crate::lab::{topic_name, until};
use crate::transcript::error_name;

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

impl Probe<'_> {
    async fn read(self, offset: i64) -> Result<PartitionData, WireError> {
        let position = FetchPartition::default()
            .with_partition(self.partition)
            .with_fetch_offset(offset)
            .with_current_leader_epoch(self.leader_epoch)
            .with_last_fetched_epoch(self.last_fetched_epoch)
            .with_partition_max_bytes(self.max_bytes);
        let topic = FetchTopic::default().with_topic(topic_name(self.topic)).with_topic_id(self.topic_id);
        let request = FetchRequest::default()
            .with_replica_id(self.replica_id.into())
            .with_isolation_level(self.isolation_level)
            .with_topics(vec![topic.with_partitions(vec![position])]);
        only(self.ask(12, request).await?.responses.into_iter().flat_map(|topic| topic.partitions))
    }

    pub async fn fetch(self, label: &str, offset: i64) {
        self.lab.note_answer(label, self.read(offset).await, |answer| {
            let PartitionData { high_watermark, last_stable_offset, log_start_offset, .. } = answer;
            let (error, diverging) = (error_name(answer.error_code), &answer.diverging_epoch);
            let aborted =
                Vec::from_iter(answer.aborted_transactions.iter().flatten().map(|it| it.first_offset));
            format!(
                "{error} hw={high_watermark} stable={last_stable_offset} start={log_start_offset} \
                 diverges={}@{} aborted={aborted:?} records=[{}]",
                diverging.epoch,
                diverging.end_offset,
                describe_records(&answer).unwrap_or_else(|error| error.to_string())
            )
        });
    }

    pub(super) async fn find(self, timestamp: i64) -> Result<ListOffsetsPartitionResponse, WireError> {
        let wanted = ListOffsetsPartition::default()
            .with_partition_index(self.partition)
            .with_current_leader_epoch(self.leader_epoch)
            .with_timestamp(timestamp);
        let topic =
            ListOffsetsTopic::default().with_name(topic_name(self.topic)).with_partitions(vec![wanted]);
        let request = ListOffsetsRequest::default()
            .with_replica_id(self.replica_id.into())
            .with_isolation_level(self.isolation_level)
            .with_topics(vec![topic]);
        only(self.ask(9, request).await?.topics.into_iter().flat_map(|topic| topic.partitions))
    }

    pub async fn list_offset(self, label: &str, timestamp: i64) {
        self.lab.note_answer(label, self.find(timestamp).await, |answer| {
            let ListOffsetsPartitionResponse { offset, leader_epoch, timestamp, .. } = answer;
            format!("{} offset={offset} epoch={leader_epoch} time={timestamp}", error_name(answer.error_code))
        });
    }

    pub async fn end_of_epoch(self, label: &str, epoch: i32) {
        let wanted = OffsetForLeaderPartition::default()
            .with_partition(self.partition)
            .with_current_leader_epoch(self.leader_epoch)
            .with_leader_epoch(epoch);
        let topic = OffsetForLeaderTopic::default().with_topic(topic_name(self.topic));
        let request = OffsetForLeaderEpochRequest::default()
            .with_replica_id(self.replica_id.into())
            .with_topics(vec![topic.with_partitions(vec![wanted])]);
        let response = self.ask(4, request).await;
        let answer = response.and_then(|it| only(it.topics.into_iter().flat_map(|topic| topic.partitions)));
        self.lab.note_answer(label, answer, |answer| {
            format!(
                "{} epoch={} end={}",
                error_name(answer.error_code),
                answer.leader_epoch,
                answer.end_offset
            )
        });
    }

    /// Everything that one broker says about its copy of the log.
    pub async fn survey(self, label: &str) {
        self.fetch(&format!("{label}, fetch"), 0).await;
        self.list_offset(&format!("{label}, latest offset"), LATEST).await;
        self.as_replica(DEBUGGER).list_offset(&format!("{label}, log end"), LATEST).await;
    }

    pub async fn until_log_end(self, offset: i64) -> Result<()> {
        until(&format!("{} ends at {offset} on broker {}", self.topic, self.node), async || {
            self.as_replica(DEBUGGER).find(LATEST).await.is_ok_and(|answer| answer.offset == offset)
        })
        .await
    }

    pub async fn until_log_start(self, offset: i64) -> Result<()> {
        until(&format!("{} starts at {offset}", self.topic), async || {
            self.find(EARLIEST).await.is_ok_and(|answer| answer.offset == offset)
        })
        .await
    }

    pub async fn until_gone(self, from: i64, word: &str) -> Result<()> {
        until(&format!("{word} has left {}", self.topic), async || {
            let records = self.read(from).await.ok().and_then(|answer| describe_records(&answer).ok());
            records.is_some_and(|records| !records.is_empty() && !records.contains(word))
        })
        .await
    }

    /// Followers learn the high watermark one fetch after their leader.
    pub async fn until_high_watermark(self, brokers: &[NodeId], offset: i64) -> Result<()> {
        for broker in brokers {
            until(&format!("{} is committed up to {offset} on broker {broker}", self.topic), async || {
                self.on(*broker).read(0).await.is_ok_and(|answer| answer.high_watermark == offset)
            })
            .await?;
        }
        Ok(())
    }
}

/// Each record as `OFFSET/EPOCH:VALUE`.
fn describe_records(answer: &PartitionData) -> Result<String> {
    let mut described = Vec::new();
    for batch in batches(answer.records.clone().unwrap_or_default()) {
        let batch = batch?;
        anyhow::ensure!(batch.crc_is_valid(), "a batch with a bad CRC");
        for record in batch.records()? {
            let record = record?;
            // A marker says in its key how the transaction ended.
            let value = if batch.is_control() { record.key } else { record.value }.unwrap_or_default();
            described.push(format!("{}/{}:{}", record.offset, batch.leader_epoch(), value.escape_ascii()));
        }
    }
    Ok(described.join(" "))
}

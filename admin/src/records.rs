//! Requests that write, read and delete a partition's records, and that ask for its offsets.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use highwater_history::{Acks, Epoch, Offset, Partition, Position};
use highwater_interfaces::Topics;
use highwater_wire::batch::{Marker, Record, batches};
use highwater_wire::protocol::messages::delete_records_request::*;
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::fetch_response::PartitionData;
use highwater_wire::protocol::messages::list_offsets_request::*;
use highwater_wire::protocol::messages::produce_request::*;
use highwater_wire::protocol::messages::{ApiKey, BrokerId, FetchRequest, FetchResponse};
use highwater_wire::{CONSUMER_ID, DEBUGGING_ID, EARLIEST, LATEST, ResponseError, kraft};

use crate::error::{first, first_ok};
use crate::{AdminClient, Error, Result, Versions, check, millis, text};

/// Leader epochs came with v4. v5 only changes the error code of a new leader whose high watermark is still behind.
pub(crate) const LIST_OFFSETS: Versions = 4..=7;
/// Consumers can read from followers from v11 on. From v13 on, topics go by id.
pub(crate) const FETCH: Versions = 11..=12;

/// ListOffsets takes this timestamp from v8 on.
const EARLIEST_LOCAL: i64 = -4;
const METADATA_FETCH_BYTES: i32 = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum OffsetQuery {
    HighWatermark,
    LastStable,
    LogStart,
    /// Kafka's followers answer this and the next too, about their own copy.
    ReplicaLogStart,
    ReplicaLogEnd,
    /// The first offset on the replica's own disk. What lies below it is only in the remote tier.
    ReplicaLocalStart,
}

/// A fetch of one partition.
pub struct Fetch<'a> {
    pub topic: &'a str,
    pub index: i32,
    pub offset: Offset,
    /// With one, a broker that is in another leader epoch refuses.
    pub epoch: Option<Epoch>,
    /// Sends the debugging replica id, which any replica answers, in place of a consumer's. An id of 0 or more would
    /// pose as a follower and move the high watermark.
    pub as_debugger: bool,
    pub reads_committed: bool,
    pub max_bytes: i32,
    /// How long the broker may wait for a first record.
    pub max_wait: Duration,
}

/// What a consumer gets from one fetch.
pub struct Consumable {
    /// Each with the leader epoch of its batch.
    pub records: Vec<(Option<Epoch>, Record)>,
    /// The offset of its next fetch.
    pub next: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

impl<'a> Fetch<'a> {
    /// A consumer's fetch that does not wait.
    pub fn new(topic: &'a str, index: i32, offset: Offset) -> Self {
        let (epoch, as_debugger, max_bytes, max_wait) = (None, false, 4 << 20, Duration::ZERO);
        Self { topic, index, offset, epoch, as_debugger, reads_committed: false, max_bytes, max_wait }
    }
}

impl AdminClient<'_> {
    /// Never sends the batch twice. `max_wait` is how long the leader may wait for its followers. Returns the batch's
    /// first offset. Under acks=0 no answer comes, so it times out.
    pub async fn produce(
        self,
        topic: &str,
        index: i32,
        batch: Bytes,
        acks: Acks,
        max_wait: Duration,
    ) -> Result<Offset> {
        let acks = if acks == Acks::All { -1 } else { (acks == Acks::Leader).into() };
        let request = ProduceRequest::default().with_acks(acks).with_timeout_ms(millis(max_wait));
        self.send_batch(request, topic, index, batch).await
    }

    pub(crate) async fn send_batch(
        self,
        request: ProduceRequest,
        topic: &str,
        index: i32,
        batch: Bytes,
    ) -> Result<Offset> {
        let partition = PartitionProduceData::default().with_index(index).with_records(Some(batch));
        let topic = TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![partition]);
        let topics = self.send(3..=9, request.with_topic_data(vec![topic])).await?.responses;
        let answers = topics.iter().flat_map(|topic| &topic.partition_responses);
        Ok(first_ok(ApiKey::Produce, answers, |it| it.error_code)?.base_offset)
    }

    /// Returns the record batches, and that replica's high watermark.
    pub async fn fetch(self, fetch: Fetch<'_>) -> Result<(Bytes, Offset)> {
        let answer = self.fetch_by_name(&fetch).await?;
        Ok((answer.records.unwrap_or_default(), answer.high_watermark))
    }

    /// What this fetch gives a consumer. Markers and aborted records are left out, as Kafka's own consumer does it.
    pub async fn consume(self, fetch: Fetch<'_>) -> Result<Consumable> {
        let answer = self.fetch_by_name(&fetch).await?;
        let (mut listed, mut aborted) = (answer.aborted_transactions.unwrap_or_default(), BTreeSet::new());
        let (mut records, mut next) = (Vec::new(), fetch.offset);
        for batch in batches(answer.records.unwrap_or_default()).map_while(|batch| batch.ok()) {
            let begun = listed.extract_if(.., |it| it.first_offset <= batch.last_offset());
            aborted.extend(begun.map(|it| it.producer_id.0));
            if Marker::of(&batch).is_some_and(|marker| !marker.commit) {
                aborted.remove(&batch.producer_id());
            } else if !(batch.is_control()
                || batch.is_transactional() && aborted.contains(&batch.producer_id()))
            {
                let epoch = Some(batch.leader_epoch()).filter(|epoch| *epoch >= 0);
                let all = batch.records().into_iter().flatten().flatten();
                records.extend(all.filter(|it| it.offset >= fetch.offset).map(|record| (epoch, record)));
            }
            next = next.max(batch.next_offset());
        }
        Ok(Consumable {
            records,
            next,
            last_stable: answer.last_stable_offset,
            high_watermark: answer.high_watermark,
        })
    }

    async fn fetch_by_name(self, fetch: &Fetch<'_>) -> Result<PartitionData> {
        let topic = FetchTopic::default().with_topic(text(fetch.topic));
        let answer = self.fetch_partition(FETCH, topic, fetch, -1).await?;
        if answer.error_code == ResponseError::OffsetOutOfRange.code() {
            return Err(Error::OutOfRange(fetch.offset));
        }
        check(ApiKey::Fetch, answer.error_code).map(|()| answer)
    }

    /// Reads the KRaft log from a controller, as an observer. The partition's error code is left in the answer, since
    /// it comes with the quorum's current leader.
    pub async fn fetch_metadata_log(
        self,
        offset: Offset,
        last_fetched_epoch: Epoch,
        quorum_epoch: Epoch,
        max_wait: Duration,
    ) -> Result<PartitionData> {
        let (epoch, max_bytes) = (Some(quorum_epoch), METADATA_FETCH_BYTES);
        let fetch = Fetch { epoch, max_bytes, max_wait, ..Fetch::new(kraft::METADATA_TOPIC, 0, offset) };
        let topic = FetchTopic::default().with_topic_id(kraft::METADATA_TOPIC_ID);
        let client = self.with_timeout(max_wait + self.timeout);
        client.fetch_partition(13..=13, topic, &fetch, last_fetched_epoch).await
    }

    async fn fetch_partition(
        self,
        usable: Versions,
        topic: FetchTopic,
        fetch: &Fetch<'_>,
        last_epoch: Epoch,
    ) -> Result<PartitionData> {
        let partition = FetchPartition::default()
            .with_partition(fetch.index)
            .with_fetch_offset(fetch.offset)
            .with_current_leader_epoch(fetch.epoch.unwrap_or(-1))
            .with_last_fetched_epoch(last_epoch)
            .with_partition_max_bytes(fetch.max_bytes);
        let request = FetchRequest::default()
            .with_replica_id(BrokerId(if fetch.as_debugger { DEBUGGING_ID } else { CONSUMER_ID }))
            .with_isolation_level(fetch.reads_committed.into())
            .with_max_bytes(fetch.max_bytes)
            .with_min_bytes((!fetch.max_wait.is_zero()).into())
            .with_max_wait_ms(millis(fetch.max_wait))
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        // Kafka answers a throttled fetch with no partitions.
        let is_throttled = |it: &FetchResponse| it.throttle_time_ms > 0 && it.responses.is_empty();
        let response = self.resend_if_throttled(usable, request, is_throttled).await?;
        check(ApiKey::Fetch, response.error_code)?;
        first(ApiKey::Fetch, response.responses.into_iter().flat_map(|topic| topic.partitions))
    }

    /// Each partition's answer, or its own error.
    pub async fn list_offsets(
        self,
        topics: &Topics,
        partitions: impl Iterator<Item = Partition>,
        query: OffsetQuery,
    ) -> Result<Vec<Result<Position>>> {
        let (replica_id, timestamp) = match query {
            OffsetQuery::HighWatermark | OffsetQuery::LastStable => (CONSUMER_ID, LATEST),
            OffsetQuery::LogStart => (CONSUMER_ID, EARLIEST),
            OffsetQuery::ReplicaLogStart => (DEBUGGING_ID, EARLIEST),
            OffsetQuery::ReplicaLogEnd => (DEBUGGING_ID, LATEST),
            OffsetQuery::ReplicaLocalStart => (DEBUGGING_ID, EARLIEST_LOCAL),
        };
        let wanted = topics.by_topic(partitions.map(|partition| (partition, ())), |index, ()| {
            ListOffsetsPartition::default().with_partition_index(index).with_timestamp(timestamp)
        });
        let wanted = wanted.map(|(name, it)| ListOffsetsTopic::default().with_name(name).with_partitions(it));
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(replica_id))
            .with_isolation_level((query == OffsetQuery::LastStable).into())
            .with_topics(wanted.collect());
        let usable = if query == OffsetQuery::ReplicaLocalStart { 8..=8 } else { LIST_OFFSETS };
        let response = self.send(usable, request).await?;
        let answers =
            response.topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it)));
        let positions = answers.map(|(topic, answer)| {
            check(ApiKey::ListOffsets, answer.error_code)?;
            let partition = topics.number(topic, answer.partition_index).filter(|_| answer.offset >= 0);
            let (offset, epoch) = (answer.offset, Some(answer.leader_epoch).filter(|epoch| *epoch >= 0));
            Ok(Position { partition: partition.ok_or(Error::NoResult(ApiKey::ListOffsets))?, offset, epoch })
        });
        Ok(positions.collect())
    }

    /// The same for one partition.
    pub async fn position(self, topic: &str, index: i32, query: OffsetQuery) -> Result<Position> {
        let topics = Topics::new([topic], index.unsigned_abs() + 1);
        let answers = self.list_offsets(&topics, index..index + 1, query).await?;
        first(ApiKey::ListOffsets, answers)?
    }

    pub async fn offset(self, topic: &str, index: i32, query: OffsetQuery) -> Result<Offset> {
        Ok(self.position(topic, index, query).await?.offset)
    }

    /// The offset and timestamp of the first record that is at least this late. With an epoch, a leader that is in
    /// another refuses.
    pub async fn offset_for_time(
        self,
        topic: &str,
        index: i32,
        timestamp: i64,
        epoch: Option<Epoch>,
        reads_committed: bool,
    ) -> Result<Option<(Offset, i64)>> {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(index)
            .with_current_leader_epoch(epoch.unwrap_or(-1))
            .with_timestamp(timestamp);
        let topic = ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(CONSUMER_ID))
            .with_isolation_level(reads_committed.into())
            .with_topics(vec![topic]);
        let topics = self.send(LIST_OFFSETS, request).await?.topics;
        let answer =
            first_ok(ApiKey::ListOffsets, topics.iter().flat_map(|it| &it.partitions), |it| it.error_code)?;
        Ok((answer.offset >= 0).then_some((answer.offset, answer.timestamp)))
    }

    pub async fn delete_records(self, topic: &str, index: i32, before: Offset) -> Result<()> {
        let partition = DeleteRecordsPartition::default().with_partition_index(index).with_offset(before);
        let topic = DeleteRecordsTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default().with_timeout_ms(millis(self.timeout) / 2);
        let topics = self.send(0..=2, request.with_topics(vec![topic])).await?.topics;
        let answers = topics.iter().flat_map(|topic| &topic.partitions);
        first_ok(ApiKey::DeleteRecords, answers, |it| it.error_code).map(drop)
    }
}

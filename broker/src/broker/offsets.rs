//! ListOffsets and OffsetForLeaderEpoch.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use highwater_wire::protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use highwater_wire::protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use highwater_wire::{CONSUMER_ID, DEBUGGING_ID, EARLIEST, LATEST};

use super::Broker;
use super::fetch::READ_COMMITTED;
use crate::bug::Bug;

const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

impl Broker {
    pub(super) fn list_offsets(&self, request: &ListOffsetsRequest, version: i16) -> ListOffsetsResponse {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let mut answer = match self.list_offset(request, topic, wanted, version) {
                    Ok(found) => found.unwrap_or_default(),
                    Err(OffsetNotAvailable) if version < 5 => refusal(LeaderNotAvailable),
                    Err(error) => refusal(error),
                };
                if version < 4 {
                    answer.leader_epoch = -1;
                }
                answer.with_partition_index(wanted.partition_index)
            });
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }

    fn list_offset(
        &self,
        request: &ListOffsetsRequest,
        topic: &ListOffsetsTopic,
        wanted: &ListOffsetsPartition,
        version: i16,
    ) -> Result<Option<ListOffsetsPartitionResponse>, ResponseError> {
        if topic.partitions.iter().filter(|other| other.partition_index == wanted.partition_index).count() > 1
        {
            return Err(InvalidRequest);
        }
        if version < first_version_with(wanted.timestamp) {
            return Err(UnsupportedVersion);
        }
        let replica_id = request.replica_id.0;
        let partition = self.replicas.named(&self.image, &topic.name, wanted.partition_index)?;
        partition.check_access(wanted.current_leader_epoch, replica_id != DEBUGGING_ID)?;
        let (log, is_client) = (&partition.log, replica_id == CONSUMER_ID);
        let limit = match is_client {
            true if request.isolation_level == READ_COMMITTED => log.last_stable_offset(),
            true => log.high_watermark,
            false => log.end_offset(),
        };
        // Until a new leader's watermark reaches its epoch, it may be below what the last leader reported.
        let is_stale = is_client
            && !self.has_bug(Bug::StaleEndOffset)
            && partition.leadership.as_ref().is_some_and(|it| it.epoch_start > log.high_watermark);
        let found = match wanted.timestamp {
            EARLIEST | EARLIEST_LOCAL => return Ok(Some(found(log.start_offset(), -1, log.first_epoch()))),
            LATEST => (!is_stale).then(|| found(limit, -1, partition.state.leader_epoch)),
            LATEST_TIERED => None,
            time => {
                let record = if time == MAX_TIMESTAMP { log.newest() } else { log.first_since(time) };
                record
                    .filter(|it| it.offset < limit)
                    .map(|it| found(it.offset, it.timestamp, it.leader_epoch))
            }
        };
        if found.is_none() && is_stale { Err(OffsetNotAvailable) } else { Ok(found) }
    }

    pub(super) fn offsets_for_epochs(
        &self,
        request: &OffsetForLeaderEpochRequest,
    ) -> OffsetForLeaderEpochResponse {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let answer = EpochEndOffset::default().with_partition(wanted.partition);
                let end =
                    self.replicas.named(&self.image, &topic.topic, wanted.partition).and_then(|partition| {
                        partition.check_access(wanted.current_leader_epoch, true)?;
                        Ok(partition.log.end_of_epoch(wanted.leader_epoch))
                    });
                match end {
                    Ok(Some(end)) => answer.with_leader_epoch(end.epoch).with_end_offset(end.end_offset),
                    Ok(None) => answer,
                    Err(error) => answer.with_error_code(error.code()),
                }
            });
            OffsetForLeaderTopicResult::default()
                .with_topic(topic.topic.clone())
                .with_partitions(partitions.collect())
        });
        OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
    }
}

fn first_version_with(timestamp: i64) -> i16 {
    match timestamp {
        EARLIEST.. => 0,
        MAX_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        _ => i16::MAX,
    }
}

fn found(offset: i64, timestamp: i64, leader_epoch: i32) -> ListOffsetsPartitionResponse {
    ListOffsetsPartitionResponse::default()
        .with_offset(offset)
        .with_timestamp(timestamp)
        .with_leader_epoch(leader_epoch)
}

fn refusal(error: ResponseError) -> ListOffsetsPartitionResponse {
    ListOffsetsPartitionResponse::default().with_error_code(error.code())
}

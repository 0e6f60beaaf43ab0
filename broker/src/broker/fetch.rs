//! Fetch, for consumers and followers. A fetch that finds too little waits in the purgatory.

use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, PartitionData,
};
use highwater_wire::protocol::messages::{FetchRequest, FetchResponse};
use highwater_wire::{CONSUMER_ID, ResponseError, Uuid};

use super::Broker;
use super::partition::Partition;
use crate::Time;
use crate::bug::Bug;
use crate::context::{Caller, Context};
use crate::revised::Revision;

pub(super) const READ_COMMITTED: i8 = 1;
/// Kafka's id for a copy between a broker's own folders. It reads to the log end on any replica.
const FUTURE_REPLICA_ID: i32 = -3;

const FIRST_VERSION_TO_READ_FOLLOWERS: i16 = 11;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const FIRST_VERSION_WITH_REPLICA_STATE: i16 = 15;

pub(super) struct DelayedFetch {
    pub expires: Time,
    caller: Caller,
    request: FetchRequest,
    replica_id: i32,
    read_limit: ReadLimit,
    lists_aborts: bool,
    /// The revision of the partitions when it last checked them. New metadata changes the revision too.
    looked: Option<Revision>,
}

/// How far a fetch may read.
#[derive(Clone, Copy)]
enum ReadLimit {
    LogEnd,
    HighWatermark,
    LastStableOffset,
}

/// What a fetch finds in one partition.
enum Found<'a> {
    Records(&'a Partition),
    Divergence(&'a Partition, EpochEndOffset),
    /// The consumer is to fetch from this follower.
    Redirection(&'a Partition, i32),
}

impl DelayedFetch {
    fn is_from_follower(&self) -> bool {
        self.replica_id >= 0
    }

    fn positions(&self) -> impl Iterator<Item = (Uuid, &FetchPartition)> {
        self.request
            .topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|position| (topic.topic_id, position)))
    }
}

impl Broker {
    pub(super) fn fetch(&mut self, ctx: &mut Context, caller: Caller, mut request: FetchRequest) {
        // Sessions are declined, so there is none to continue.
        if request.session_epoch > 0 {
            let error = ResponseError::FetchSessionIdNotFound;
            return ctx.respond(caller, FetchResponse::default().with_error_code(error.code()));
        }
        if caller.version < FIRST_VERSION_WITH_TOPIC_IDS {
            for topic in &mut request.topics {
                topic.topic_id = self.image.topic_named(&topic.topic).map_or(Uuid::nil(), |(id, _)| id);
            }
        }
        let has_state = caller.version >= FIRST_VERSION_WITH_REPLICA_STATE;
        let replica_id = if has_state { request.replica_state.replica_id.0 } else { request.replica_id.0 };
        let reads_committed = request.isolation_level == READ_COMMITTED;
        let read_limit = match replica_id {
            0.. | FUTURE_REPLICA_ID => ReadLimit::LogEnd,
            CONSUMER_ID if ctx.has_bug(Bug::ReadPastHw) => ReadLimit::LogEnd,
            _ if reads_committed && !ctx.has_bug(Bug::ReadPastLso) => ReadLimit::LastStableOffset,
            _ => ReadLimit::HighWatermark,
        };
        let fetch = DelayedFetch {
            expires: ctx.after_ms(request.max_wait_ms),
            caller,
            request,
            replica_id,
            read_limit,
            lists_aborts: reads_committed && !ctx.has_bug(Bug::ForgetAborts),
            looked: None,
        };
        if fetch.is_from_follower() {
            self.record_follower_positions(ctx, &fetch);
        }
        self.delayed_fetches.push(fetch);
    }

    pub(super) fn complete_fetches(&mut self, ctx: &mut Context) {
        let mut waiting = std::mem::take(&mut self.delayed_fetches);
        let (now, revision) = (ctx.now, self.replicas.partitions.revision());
        waiting.retain_mut(|fetch| {
            let has_changed = fetch.looked.replace(revision) != Some(revision);
            let is_due = fetch.expires <= now || (has_changed && self.can_answer(fetch, now));
            if is_due {
                let response = self.read(fetch, now);
                if fetch.is_from_follower() {
                    self.quota.record(now, self.replicas.throttled_bytes(&response, fetch.replica_id));
                }
                ctx.respond(fetch.caller, response);
            }
            !is_due
        });
        self.delayed_fetches = waiting;
    }

    /// The offset below which a fetch may read now.
    fn limit(&self, fetch: &DelayedFetch, partition: &Partition, now: Time) -> i64 {
        let rate = partition.throttled_rate(fetch.replica_id);
        match fetch.read_limit {
            _ if rate.is_some_and(|rate| self.quota.until(now, rate).is_some()) => 0,
            ReadLimit::LogEnd => partition.log.end_offset(),
            ReadLimit::HighWatermark => partition.log.high_watermark,
            ReadLimit::LastStableOffset => partition.log.last_stable_offset(),
        }
    }

    fn record_follower_positions(&mut self, ctx: &mut Context, fetch: &DelayedFetch) {
        let broker_epoch = fetch.request.replica_state.replica_epoch;
        for (topic, position) in fetch.positions() {
            if matches!(self.find(fetch, topic, position), Ok(Found::Records(_)))
                && let Some(partition) = self.replicas.partitions.get_mut(&(topic, position.partition))
            {
                partition.on_follower_fetch(
                    ctx,
                    &self.image,
                    fetch.replica_id,
                    broker_epoch,
                    position.log_start_offset..position.fetch_offset,
                );
            }
        }
    }

    fn find(
        &self,
        fetch: &DelayedFetch,
        topic: Uuid,
        position: &FetchPartition,
    ) -> Result<Found<'_>, ResponseError> {
        let version = fetch.caller.version;
        let partition = self.replicas.get(&self.image, (topic, position.partition)).map_err(|error| {
            let is_unknown_id =
                version >= FIRST_VERSION_WITH_TOPIC_IDS && !self.image.topics.contains_key(&topic);
            if is_unknown_id { ResponseError::UnknownTopicId } else { error }
        })?;
        let is_old_consumer =
            version < FIRST_VERSION_TO_READ_FOLLOWERS && fetch.replica_id != FUTURE_REPLICA_ID;
        // In a Fetch, unlike other requests, every negative epoch means none.
        let mut leader_epoch = position.current_leader_epoch.max(-1);
        let mut last_epoch = position.last_fetched_epoch;
        if self.has_bug(Bug::UnfencedFetch) && leader_epoch < partition.state.leader_epoch {
            (leader_epoch, last_epoch) = (-1, -1);
        }
        partition.check_access(leader_epoch, fetch.is_from_follower() || is_old_consumer)?;
        if fetch.is_from_follower() {
            let broker_epoch = fetch.request.replica_state.replica_epoch;
            partition.check_follower(&self.image, fetch.replica_id, broker_epoch, leader_epoch)?;
        }
        let (log, offset) = (&partition.log, position.fetch_offset);
        let rack = &fetch.request.rack_id;
        if self.is_rack_aware
            && !rack.is_empty()
            && fetch.replica_id == CONSUMER_ID
            && let Some(follower) = partition.follower_in_rack(&self.image, rack, offset)
        {
            return Ok(Found::Redirection(partition, follower));
        }
        if last_epoch >= 0 && offset >= log.start_offset() {
            let mut end = log.end_of_epoch(last_epoch).ok_or(ResponseError::OffsetOutOfRange)?;
            if self.has_bug(Bug::EpochEndUnmatched) {
                end.epoch = last_epoch;
            }
            if end.epoch < last_epoch || end.end_offset < offset {
                let diverging =
                    EpochEndOffset::default().with_epoch(end.epoch).with_end_offset(end.end_offset);
                return Ok(Found::Divergence(partition, diverging));
            }
        }
        let is_in_range = (log.start_offset()..=log.end_offset()).contains(&offset);
        if is_in_range { Ok(Found::Records(partition)) } else { Err(ResponseError::OffsetOutOfRange) }
    }

    fn can_answer(&self, fetch: &DelayedFetch, now: Time) -> bool {
        let (mut available, wanted) = (0, fetch.request.min_bytes.max(0) as usize);
        for (topic, position) in fetch.positions() {
            let Ok(Found::Records(partition)) = self.find(fetch, topic, position) else { return true };
            // Only a new fetch can bring a follower into the ISR, so do not make it wait for one.
            if fetch.is_from_follower() && partition.can_expand_isr(&self.image, fetch.replica_id) {
                return true;
            }
            let max_bytes = position.partition_max_bytes.max(0) as usize;
            available += partition
                .log
                .read(position.fetch_offset, self.limit(fetch, partition, now), max_bytes, true)
                .size();
            if available >= wanted {
                return true;
            }
        }
        wanted == 0 || fetch.request.topics.is_empty()
    }

    fn read(&self, fetch: &DelayedFetch, now: Time) -> FetchResponse {
        let allowed = self.fetch_max_bytes.min(fetch.request.max_bytes.max(0) as usize);
        let mut used = 0;
        let read_topic = |topic: &FetchTopic| {
            let partitions = topic.partitions.iter().map(|position| {
                let answer = self.read_partition(
                    fetch,
                    topic.topic_id,
                    position,
                    allowed.saturating_sub(used),
                    used == 0,
                    now,
                );
                used += answer.records.as_ref().map_or(0, |records| records.len());
                answer
            });
            let named = FetchableTopicResponse::default()
                .with_topic(topic.topic.clone())
                .with_topic_id(topic.topic_id);
            named.with_partitions(partitions.collect())
        };
        FetchResponse::default().with_responses(fetch.request.topics.iter().map(read_topic).collect())
    }

    /// The first partition with data gets one batch however large, so that no reader is ever stuck.
    fn read_partition(
        &self,
        fetch: &DelayedFetch,
        topic: Uuid,
        position: &FetchPartition,
        room: usize,
        is_first: bool,
        now: Time,
    ) -> PartitionData {
        let mut answer = PartitionData::default().with_partition_index(position.partition);
        // Set in place from here on: the answer is large, and each `with_` would copy it.
        answer.aborted_transactions = (fetch.request.isolation_level == READ_COMMITTED).then(Vec::new);
        let log = match self.find(fetch, topic, position) {
            Err(error) => {
                // Kafka's follower sends ListOffsets once it is behind the log start. This answer saves that request.
                let partition = self.replicas.partitions.get(&(topic, position.partition));
                if let Some(partition) =
                    partition.filter(|_| fetch.is_from_follower() && error == ResponseError::OffsetOutOfRange)
                {
                    answer.log_start_offset = partition.log.start_offset();
                }
                return answer.with_error_code(error.code()).with_high_watermark(-1);
            }
            Ok(Found::Redirection(partition, follower)) => {
                answer.preferred_read_replica = follower.into();
                &partition.log
            }
            Ok(Found::Divergence(partition, diverging)) => {
                answer.diverging_epoch = diverging;
                &partition.log
            }
            Ok(Found::Records(partition)) => {
                let max_bytes = room.min(position.partition_max_bytes.max(0) as usize);
                let limit = self.limit(fetch, partition, now);
                let mut span = partition.log.read(position.fetch_offset, limit, max_bytes, is_first);
                if self.has_bug(Bug::FetchDropsRecords)
                    && !fetch.is_from_follower()
                    && span.next_offset < limit
                {
                    span = partition.log.read(span.next_offset, limit, max_bytes, is_first);
                }
                answer.records = Some(span.to_bytes());
                if fetch.lists_aborts && span.size() > 0 {
                    let aborted =
                        partition.log.transactions.aborted_between(position.fetch_offset, span.next_offset);
                    let listed = |(producer, first): (i64, i64)| {
                        AbortedTransaction::default()
                            .with_producer_id(producer.into())
                            .with_first_offset(first)
                    };
                    answer.aborted_transactions = Some(aborted.into_iter().map(listed).collect());
                }
                &partition.log
            }
        };
        (answer.high_watermark, answer.last_stable_offset) = (log.high_watermark, log.last_stable_offset());
        answer.log_start_offset = log.start_offset();
        answer
    }
}

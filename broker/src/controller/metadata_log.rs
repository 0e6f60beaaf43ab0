//! The metadata log of a quorum of one: a record is committed once it is on this node's disk.

use std::collections::VecDeque;

use highwater_wire::batch::BatchBuilder;
use highwater_wire::kraft::{METADATA_TOPIC, METADATA_TOPIC_ID, MetadataRecord};
use highwater_wire::protocol::messages::fetch_request::FetchPartition;
use highwater_wire::protocol::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, PartitionData,
};
use highwater_wire::protocol::messages::leader_change_message::Voter;
use highwater_wire::protocol::messages::{FetchRequest, FetchResponse, LeaderChangeMessage, TopicName};
use highwater_wire::protocol::protocol::Encodable;
use highwater_wire::{Response, ResponseError};

use crate::config::{Properties, TopicConfig};
use crate::context::{Caller, Context};
use crate::image::Image;
use crate::storage::{Log, logs_on_disk};
use crate::{Files, SyncId, Time, TopicPartition};

/// Version 0 of a control record of type LEADER_CHANGE.
const LEADER_CHANGE_KEY: [u8; 4] = [0, 0, 0, 2];
const MAX_FETCH_BYTES: usize = 8 * 1024 * 1024;

/// A response or log line that is held back until the records written before it are durable.
enum Held {
    Response(Caller, Box<Response>),
    Line(String),
}

pub(super) struct MetadataLog {
    log: Log,
    config: TopicConfig,
    epoch: i32,
    /// The records of the operation in progress. They go into one batch, so a crash keeps all or none.
    staged: Option<BatchBuilder>,
    /// Each with the offset that must be durable first.
    held: VecDeque<(i64, Held)>,
    polls: Vec<(Time, Caller, i64)>,
}

impl MetadataLog {
    /// Replays what is on disk into `image` and starts a new epoch.
    pub fn open(ctx: &mut Context, files: &Files, image: &mut Image) -> Self {
        let name = TopicPartition { topic: METADATA_TOPIC.into(), partition: 0 };
        let mut log = logs_on_disk(ctx, files).remove(&name).unwrap_or_else(|| Log::empty(ctx, name));
        if let Err(error) = log.batches().try_for_each(|batch| image.replay(&batch.copied(), &ctx.config)) {
            ctx.fail(format!("cannot read the metadata log: {error}"));
        }
        let defaults = image.layers(&Properties::new(), &ctx.config).resolve();
        let config =
            TopicConfig { flush_messages: 1, segment_bytes: 1 << 30, segment_ms: i64::MAX, ..defaults };
        if log.last_epoch() == i32::MAX {
            ctx.fail("cannot read the metadata log: its last epoch is damaged");
        }
        let epoch = log.last_epoch().max(0).saturating_add(1);
        let mut batch = BatchBuilder::new(ctx.now_ms()).at(log.end_offset(), epoch).control();
        batch.push(Some(&LEADER_CHANGE_KEY), Some(&leader_change(ctx.config.id)));
        log.append(ctx, batch.finish().into_bytes(), &config);
        Self { log, config, epoch, staged: None, held: VecDeque::new(), polls: Vec::new() }
    }

    /// The offset that the next staged record gets.
    pub fn next_offset(&self) -> i64 {
        self.log.end_offset() + self.staged.as_ref().map_or(0, |batch| i64::from(batch.record_count()))
    }

    pub fn is_durable(&self) -> bool {
        self.log.is_settled()
    }

    pub fn stage(&mut self, ctx: &Context, record: &MetadataRecord) {
        let new = || BatchBuilder::new(ctx.now_ms()).at(self.log.end_offset(), self.epoch);
        self.staged.get_or_insert_with(new).push(None, Some(&record.encode()));
    }

    pub fn commit(&mut self, ctx: &mut Context) {
        if let Some(batch) = self.staged.take() {
            self.log.append(ctx, batch.finish().into_bytes(), &self.config);
        }
    }

    pub fn hold_response(&mut self, caller: Caller, response: Response) {
        self.held.push_back((self.next_offset(), Held::Response(caller, Box::new(response))));
    }

    pub fn hold_line(&mut self, line: String) {
        self.held.push_back((self.next_offset(), Held::Line(line)));
    }

    pub fn on_synced(&mut self, ctx: &mut Context, id: SyncId) {
        self.log.on_synced(ctx, id);
    }

    /// Sends what has become durable. Fetches go first, so that brokers tend to know before clients do.
    pub fn release(&mut self, ctx: &mut Context) {
        let (durable, now) = (self.log.settled_offset(), ctx.now);
        let due: Vec<_> =
            self.polls.extract_if(.., |(until, _, offset)| *offset < durable || *until <= now).collect();
        for (_, caller, offset) in due {
            ctx.respond(caller, self.response(ctx, self.records_from(offset)));
        }
        while let Some((_, held)) = self.held.pop_front_if(|(offset, _)| *offset <= durable) {
            match held {
                Held::Response(caller, response) => ctx.respond(caller, *response),
                Held::Line(line) => ctx.log(line),
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.polls.iter().map(|(until, ..)| *until).min()
    }

    pub fn fetch(&mut self, ctx: &mut Context, caller: Caller, request: FetchRequest) {
        let wanted = match &request.topics[..] {
            [topic] if topic.topic_id == METADATA_TOPIC_ID || topic.topic.0 == *METADATA_TOPIC => {
                &topic.partitions[..]
            }
            _ => &[],
        };
        let [position @ FetchPartition { partition: 0, .. }] = wanted else {
            return ctx.respond(
                caller,
                FetchResponse::default().with_error_code(ResponseError::InvalidRequest.code()),
            );
        };
        match self.check_position(position) {
            Some(refusal) => ctx.respond(caller, self.response(ctx, refusal)),
            None => self.polls.push((ctx.after_ms(request.max_wait_ms), caller, position.fetch_offset)),
        }
    }

    fn check_position(&self, position: &FetchPartition) -> Option<PartitionData> {
        let FetchPartition { current_leader_epoch, fetch_offset, last_fetched_epoch, .. } = *position;
        let error = match current_leader_epoch.cmp(&self.epoch) {
            _ if fetch_offset < 0 || !(0..=current_leader_epoch).contains(&last_fetched_epoch) => {
                ResponseError::InvalidRequest
            }
            std::cmp::Ordering::Less => ResponseError::FencedLeaderEpoch,
            std::cmp::Ordering::Greater => ResponseError::UnknownLeaderEpoch,
            std::cmp::Ordering::Equal => {
                let end = self.log.end_of_epoch(last_fetched_epoch).filter(|_| fetch_offset > 0)?;
                let diverges = end.epoch != last_fetched_epoch || end.end_offset < fetch_offset;
                let diverging =
                    EpochEndOffset::default().with_epoch(end.epoch).with_end_offset(end.end_offset);
                return diverges.then(|| self.records_from(i64::MAX).with_diverging_epoch(diverging));
            }
        };
        Some(PartitionData::default().with_error_code(error.code()).with_high_watermark(-1))
    }

    fn records_from(&self, offset: i64) -> PartitionData {
        let durable = self.log.settled_offset();
        let records = self.log.read(offset, durable, MAX_FETCH_BYTES, true).to_bytes();
        PartitionData::default().with_high_watermark(durable).with_records(Some(records))
    }

    fn response(&self, ctx: &Context, partition: PartitionData) -> FetchResponse {
        let leader =
            LeaderIdAndEpoch::default().with_leader_id(ctx.config.id.into()).with_leader_epoch(self.epoch);
        let topic = FetchableTopicResponse::default()
            .with_topic(TopicName(METADATA_TOPIC.into()))
            .with_topic_id(METADATA_TOPIC_ID)
            .with_partitions(vec![partition.with_log_start_offset(0).with_current_leader(leader)]);
        FetchResponse::default().with_responses(vec![topic])
    }
}

fn leader_change(id: i32) -> Vec<u8> {
    let voters = vec![Voter::default().with_voter_id(id)];
    let message = LeaderChangeMessage::default()
        .with_leader_id(id.into())
        .with_voters(voters.clone())
        .with_granting_voters(voters);
    let mut value = Vec::new();
    message.encode(&mut value, 0).expect("version 0 has every field that is set");
    value
}

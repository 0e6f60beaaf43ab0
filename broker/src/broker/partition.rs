//! One replica of a partition: its log, and its role as leader or follower.

use bytes::Bytes;
use highwater_wire::ResponseError;
use highwater_wire::batch::{Batch, BatchBuilder, borrowed_batches};
use highwater_wire::kraft::{NO_LEADER, PartitionState};
use highwater_wire::protocol::messages::fetch_response::EpochEndOffset;

use super::leadership::Leadership;
use crate::bug::Bug;
use crate::config::TopicConfig;
use crate::context::Context;
use crate::image::Image;
use crate::storage::Log;
use crate::timer::Backoff;
use crate::{Action, Step};

pub(super) struct Partition {
    pub log: Log,
    pub config: TopicConfig,
    /// The newest state that the controller has confirmed, in its log or in an answer.
    pub state: PartitionState,
    pub leadership: Option<Leadership>,
    /// A follower's delay after its leader answered with an error.
    pub fetch_backoff: Backoff,
    /// Its throttles in bytes per second, for when it leads and for when it follows.
    pub leader_rate: Option<u64>,
    pub follower_rate: Option<u64>,
    /// Only a planted bug sets it.
    pub has_given_up: bool,
}

impl Partition {
    pub fn new(log: Log, config: TopicConfig) -> Self {
        let state =
            PartitionState { leader: NO_LEADER, leader_epoch: -1, partition_epoch: -1, ..Default::default() };
        Self {
            log,
            config,
            state,
            leadership: None,
            fetch_backoff: Backoff::default(),
            leader_rate: None,
            follower_rate: None,
            has_given_up: false,
        }
    }

    pub fn apply_state(&mut self, ctx: &mut Context, image: &Image, state: &PartitionState) {
        // An AlterPartition response can be ahead of the metadata log, whose record must not cancel a later proposal.
        if state.partition_epoch > self.state.partition_epoch {
            let is_new_epoch = state.leader_epoch > self.state.leader_epoch;
            self.state.clone_from(state);
            match &mut self.leadership {
                _ if is_new_epoch && state.leader == ctx.config.id => self.become_leader(ctx),
                _ if is_new_epoch => self.become_follower(ctx),
                Some(leadership) => {
                    leadership.proposal = None;
                    leadership.add_followers(ctx, state);
                }
                None => {}
            }
        }
        self.raise_high_watermark(ctx, image);
    }

    fn become_leader(&mut self, ctx: &mut Context) {
        let (epoch, start_offset) = (self.state.leader_epoch, self.log.end_offset());
        self.log.start_epoch(epoch);
        self.leadership = Some(Leadership::new(ctx, &self.state, start_offset));
        let Log { name, high_watermark, .. } = &self.log;
        ctx.log(format!(
            "{name}: leader in epoch {epoch} from offset {start_offset}, high watermark {high_watermark}"
        ));
    }

    /// The log is left as it is: the first fetch finds out where it diverges from the leader's.
    fn become_follower(&mut self, ctx: &mut Context) {
        self.leadership = None;
        (self.fetch_backoff, self.has_given_up) = (Backoff::default(), false);
        let PartitionState { leader, leader_epoch: epoch, .. } = self.state;
        let (name, end_offset) = (&self.log.name, self.log.end_offset());
        let role = if leader == NO_LEADER { "no leader" } else { &format!("following broker {leader}") };
        ctx.log(format!("{name}: {role} in epoch {epoch}, log end {end_offset}"));
        if ctx.has_bug(Bug::TruncateToHw) && leader != NO_LEADER && end_offset > self.log.high_watermark {
            self.truncate(ctx, self.log.high_watermark);
        }
    }

    /// The leader that this replica fetches from.
    pub fn followed_leader(&self) -> Option<i32> {
        Some(self.state.leader).filter(|leader| *leader != NO_LEADER && self.leadership.is_none())
    }

    /// The rate to which this replica, in its present role, holds a follower.
    pub fn throttled_rate(&self, follower: i32) -> Option<u64> {
        let rate = if self.leadership.is_some() { self.leader_rate } else { self.follower_rate };
        rate.filter(|_| follower >= 0 && !self.state.isr.contains(&follower))
    }

    pub fn min_isr(&self) -> usize {
        self.config.min_isr.min(self.state.replicas.len())
    }

    /// Checks the leader epoch in a request, where -1 means that it has none.
    pub fn check_access(&self, leader_epoch: i32, needs_leader: bool) -> Result<(), ResponseError> {
        match leader_epoch {
            epoch if epoch > self.state.leader_epoch => Err(ResponseError::UnknownLeaderEpoch),
            epoch if epoch != -1 && epoch < self.state.leader_epoch => Err(ResponseError::FencedLeaderEpoch),
            _ if needs_leader && self.leadership.is_none() => Err(ResponseError::NotLeaderOrFollower),
            _ => Ok(()),
        }
    }

    /// A leader's append of a batch that the broker made itself. Like one under acks=all, it needs enough replicas.
    pub fn append_own(
        &mut self,
        ctx: &mut Context,
        image: &Image,
        batch: BatchBuilder,
    ) -> Result<(), ResponseError> {
        if self.state.isr.len() < self.min_isr() {
            return Err(ResponseError::NotEnoughReplicas);
        }
        let batch = batch.at(self.log.end_offset(), self.state.leader_epoch).finish();
        self.log.append(ctx, batch.into_bytes(), &self.config);
        self.raise_high_watermark(ctx, image);
        Ok(())
    }

    /// Truncates to the end of the last epoch that both logs may share. The next fetch checks again.
    pub fn truncate_to_leader(&mut self, ctx: &mut Context, leader: &EpochEndOffset) {
        let offset = match self.log.end_of_epoch(leader.epoch) {
            Some(own) if own.epoch != leader.epoch => own.end_offset,
            Some(own) => own.end_offset.min(leader.end_offset),
            None => leader.end_offset,
        };
        self.truncate(ctx, offset);
    }

    fn truncate(&mut self, ctx: &mut Context, offset: i64) {
        let (from, high_watermark) = (self.log.end_offset(), self.log.high_watermark);
        self.log.truncate(ctx, offset);
        let (name, to) = (&self.log.name, self.log.end_offset());
        ctx.log(format!(
            "{name}: truncated from offset {from} to {to}; the high watermark was {high_watermark}"
        ));
        ctx.act(Action::Step(name.clone(), Step::Truncated));
    }

    pub fn append_from_leader(
        &mut self,
        ctx: &mut Context,
        mut records: Bytes,
        high_watermark: i64,
    ) -> Result<(), ResponseError> {
        records = self.align(ctx, records);
        let (mut next_offset, mut length) = (self.log.end_offset(), 0);
        for batch in borrowed_batches(&records) {
            let batch = batch.ok().filter(|batch| batch.base_offset() == next_offset && batch.crc_is_valid());
            let batch = batch.ok_or(ResponseError::CorruptMessage)?;
            (next_offset, length) = (batch.next_offset(), length + batch.bytes().len());
        }
        if length > 0 {
            records.truncate(length);
            self.log.append(ctx, records, &self.config);
        }
        self.log.high_watermark = high_watermark.max(self.log.start_offset()).min(self.log.settled_offset());
        Ok(())
    }

    /// The leader's first batch can begin below this log's end: its log may start inside that batch, or compaction
    /// may have put one filler in place of several.
    fn align(&mut self, ctx: &mut Context, records: Bytes) -> Bytes {
        let end = self.log.end_offset();
        let straddles =
            |first: &Batch<&[u8]>| (0..end).contains(&first.base_offset()) && first.next_offset() > end;
        let Some(first) = borrowed_batches(&records).next().and_then(Result::ok).filter(straddles) else {
            return records;
        };
        if first.record_count() == 0
            && let Some(rest) =
                Batch::filler(end, first.next_offset(), first.leader_epoch(), first.max_timestamp())
        {
            return [rest.bytes(), &records[first.bytes().len()..]].concat().into();
        }
        if self.log.is_empty() {
            self.log.restart_at(ctx, first.base_offset());
        }
        records
    }
}

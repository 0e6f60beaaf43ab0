//! One partition's log: its batches, its segment files and its high watermark.

use std::ops::Range;

use bytes::Bytes;
use highwater_wire::batch::{Batch, Marker, borrowed_batches};
use highwater_wire::{ResponseError, Uuid};

use super::checkpoint;
use super::compaction::Cleaner;
use super::content::Content;
use super::epochs::{EpochEnd, Epochs};
use super::flush::Flush;
use super::producers::{Producers, Stored};
use super::transactions::Transactions;
use crate::bug::Bug;
use crate::config::TopicConfig;
use crate::context::Context;
use crate::{DiskOp, FilePath, SyncId, TopicPartition};

#[derive(Default)]
pub(crate) struct Log {
    pub name: TopicPartition,
    pub high_watermark: i64,
    pub transactions: Transactions,
    /// Where the first segment begins.
    pub(super) base_offset: i64,
    /// Readers get nothing below this. DeleteRecords can put it inside a segment.
    pub(super) start_offset: i64,
    pub(super) cleaner: Cleaner,
    pub(super) content: Content,
    entries: Vec<Entry>,
    pub(super) segments: Vec<Segment>,
    epochs: Epochs,
    producers: Producers,
    flush: Flush,
    last_flush_ms: i64,
}

/// One batch.
struct Entry {
    next_offset: i64,
    /// The size of the whole log up to and including this batch.
    end_position: u64,
    leader_epoch: i32,
    has_producer: bool,
}

pub(super) struct Segment {
    pub path: FilePath,
    pub base_offset: i64,
    pub max_timestamp: i64,
    /// The index of its first entry.
    first: usize,
    /// The timestamp of its first entry, if there is one.
    first_timestamp: i64,
}

/// Some consecutive batches of a log.
pub(crate) struct Span<'a> {
    content: &'a Content,
    bytes: Range<u64>,
    /// The offset after the last of them, if there are any.
    pub next_offset: i64,
}

impl Span<'_> {
    pub fn size(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    pub fn to_bytes(&self) -> Bytes {
        if self.bytes.is_empty() { Bytes::new() } else { self.content.copy(self.bytes.clone()) }
    }
}

impl Log {
    pub fn empty(ctx: &Context, name: TopicPartition) -> Self {
        Self { name, last_flush_ms: ctx.now_ms(), ..Self::default() }
    }

    /// A new replica's log. A restart keeps it only once its topic id is on disk.
    pub fn create(ctx: &mut Context, name: TopicPartition, topic_id: Uuid) -> Self {
        let round = vec![checkpoint::write_topic_id(ctx, &name, topic_id)];
        Self { flush: Flush { round, awaits_topic_id: true, ..Flush::default() }, ..Self::empty(ctx, name) }
    }

    pub fn start_offset(&self) -> i64 {
        self.start_offset
    }

    pub fn end_offset(&self) -> i64 {
        self.entries.last().map_or(self.base_offset, |entry| entry.next_offset)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every transaction below this has a committed marker.
    pub fn last_stable_offset(&self) -> i64 {
        self.transactions.last_stable_offset(self.high_watermark).max(self.start_offset)
    }

    pub fn is_fenced(&self, producer_id: i64, epoch: i16) -> bool {
        self.producers.is_fenced(producer_id, epoch)
    }

    /// The end of what may be acknowledged, reported to the leader or counted in the high watermark. It
    /// trails the log end only while an fsync that `flush.messages` or a new log demands is running.
    pub fn settled_offset(&self) -> i64 {
        if self.flush.awaits_topic_id {
            return self.base_offset;
        }
        self.flush.blocked.front().map_or_else(|| self.end_offset(), |append| append.start)
    }

    pub fn is_settled(&self) -> bool {
        self.flush.blocked.is_empty() && !self.flush.awaits_topic_id
    }

    pub fn is_flushing(&self) -> bool {
        !self.flush.round.is_empty()
    }

    pub fn batches(&self) -> impl Iterator<Item = Batch<&[u8]>> {
        self.batches_in(0..self.size())
    }

    pub(super) fn batches_in(&self, bytes: Range<u64>) -> impl Iterator<Item = Batch<&[u8]>> {
        self.content.parts(bytes).flat_map(borrowed_batches).flatten()
    }

    /// The epoch of the last batch, or -1.
    pub fn last_epoch(&self) -> i32 {
        self.entries.last().map_or(-1, |entry| entry.leader_epoch)
    }

    pub fn first_epoch(&self) -> i32 {
        self.epochs.first().unwrap_or(-1)
    }

    pub fn end_of_epoch(&self, epoch: i32) -> Option<EpochEnd> {
        self.epochs.end_of(epoch, self.end_offset())
    }

    pub fn start_epoch(&mut self, epoch: i32) {
        self.epochs.assign(epoch, self.end_offset());
    }

    /// Returns the original, if the batch is a retry.
    pub fn check_sequence(&self, batch: &Batch) -> Result<Option<Stored>, ResponseError> {
        self.producers.check(batch)
    }

    /// Whole batches from the one that holds `offset`, all below `limit`, within `max_bytes`.
    pub fn read(&self, offset: i64, limit: i64, max_bytes: usize, at_least_one: bool) -> Span<'_> {
        if offset >= limit {
            return Span { content: &self.content, bytes: 0..0, next_offset: offset };
        }
        let first = self.index_of(offset);
        let start = self.position_of(first);
        let visible = &self.entries[first..self.index_of(limit)];
        let fitting = visible.partition_point(|entry| entry.end_position <= start + max_bytes as u64);
        let count = fitting.max(at_least_one.into()).min(visible.len());
        let next_offset = visible[..count].last().map_or(offset, |entry| entry.next_offset);
        Span { content: &self.content, bytes: start..self.position_of(first + count), next_offset }
    }

    /// Appends whole, checked batches that continue the log.
    pub fn append(&mut self, ctx: &mut Context, data: Bytes, config: &TopicConfig) {
        let start = self.end_offset();
        if self.should_roll(&data, config) {
            self.flush.wanted = self.flush.wanted.max(start);
            self.open_segment(self.segment_path(start));
        }
        borrowed_batches(&data).flatten().for_each(|batch| self.index(&batch));
        self.content.append(&data);
        let path = self.segments.last().expect("an empty log rolls").path.clone();
        ctx.disk(DiskOp::Append { path, data });
        self.apply_flush_messages(ctx, start, config.flush_messages);
    }

    /// Blocks the log from `start` on if enough records are unflushed.
    fn apply_flush_messages(&mut self, ctx: &mut Context, start: i64, flush_messages: i64) {
        let end = self.end_offset();
        let is_skipped = ctx.has_bug(Bug::SkipFsync) && !ctx.config.is_controller;
        if end - self.flush.wanted >= flush_messages && !is_skipped {
            self.flush.blocked.push_back(start..end);
            self.flush.wanted = end;
        }
        self.start_flush_round(ctx);
    }

    /// Syncs everything in the background if the last flush is at least `flush_ms` old.
    pub fn flush_if_older(&mut self, ctx: &mut Context, flush_ms: i64) {
        if ctx.now_ms() - self.last_flush_ms >= flush_ms {
            self.flush.wanted = self.end_offset();
            self.start_flush_round(ctx);
        }
    }

    /// For a log that was closed cleanly.
    pub fn assume_durable(&mut self) {
        (self.flush.durable, self.flush.wanted) = (self.end_offset(), self.end_offset());
    }

    /// False if the fsync was not this log's.
    pub fn on_synced(&mut self, ctx: &mut Context, id: SyncId) -> bool {
        let is_own = self.flush.complete(id) || self.finish_compaction(ctx, id);
        self.start_flush_round(ctx);
        is_own
    }

    /// Removes the batch that holds `offset` and all that follow. As in Kafka, this is not synced.
    pub fn truncate(&mut self, ctx: &mut Context, offset: i64) {
        if offset < self.base_offset {
            return self.restart_at(ctx, offset);
        }
        let keep = self.index_of(offset);
        if keep == self.entries.len() {
            return;
        }
        self.cleaner.abandon(ctx);
        let had_producers = self.entries.drain(keep..).any(|entry| entry.has_producer);
        self.content.truncate(self.size());
        while let Some(segment) = self.segments.pop_if(|segment| segment.first > keep) {
            ctx.disk(DiskOp::Remove { path: segment.path });
        }
        if let Some(active) = self.segments.last() {
            ctx.disk(DiskOp::Truncate { path: active.path.clone(), length: self.size_from(active) });
        }
        if let Some(active) = self.segments.len().checked_sub(1) {
            let kept = self.batches_in(self.bytes_of(active));
            self.segments[active].max_timestamp = kept.map(|batch| batch.max_timestamp()).fold(-1, i64::max);
        }
        if had_producers {
            let (mut producers, mut transactions) = Default::default();
            for batch in self.batches().filter(|batch| batch.producer_id() >= 0) {
                track_producer(&mut producers, &mut transactions, &batch);
            }
            (self.producers, self.transactions) = (producers, transactions);
        }
        let end = self.end_offset();
        self.start_offset = self.start_offset.min(end);
        self.epochs.truncate(end);
        self.flush.truncate(end);
        self.high_watermark = self.high_watermark.min(end);
    }

    pub fn remove_segments(&mut self, ctx: &mut Context) {
        self.cleaner.abandon(ctx);
        self.segments.drain(..).rev().for_each(|segment| ctx.disk(DiskOp::Remove { path: segment.path }));
    }

    /// Drops everything, and goes on from this offset.
    pub fn restart_at(&mut self, ctx: &mut Context, offset: i64) {
        self.remove_segments(ctx);
        *self = Self::empty(ctx, self.name.clone());
        self.begin_at(offset);
        self.roll_empty_segment(ctx);
        ctx.log(format!("{}: emptied the log, to go on from {offset}", self.name));
    }

    /// Only for a log without segments.
    pub(super) fn begin_at(&mut self, offset: i64) {
        (self.base_offset, self.start_offset, self.high_watermark) = (offset, offset, offset);
        self.flush = Flush::durable_below(offset);
    }

    /// After a restart, only the segment's file name shows where an empty log ends.
    pub(super) fn roll_empty_segment(&mut self, ctx: &mut Context) {
        let path = self.segment_path(self.end_offset());
        ctx.disk(DiskOp::Append { path: path.clone(), data: Bytes::new() });
        self.open_segment(path);
    }

    /// Rebuilds the log with `first` in place of its first `count` segments. The epochs and producer state are kept.
    pub(super) fn replace_segments(&mut self, count: usize, first: Option<Bytes>) {
        let kept = (count..self.segments.len()).map(|place| (place, self.content.copy(self.bytes_of(place))));
        let contents: Vec<_> = first.map(|data| (0, data)).into_iter().chain(kept).collect();
        let old = std::mem::take(&mut self.segments);
        (self.content, self.entries) = Default::default();
        self.base_offset = old[contents[0].0].base_offset;
        for (place, data) in contents {
            self.open_segment(old[place].path.clone());
            borrowed_batches(&data).flatten().for_each(|batch| self.place(&batch));
            self.content.append(&data);
        }
    }

    /// The part of `content` that the segment at this place holds.
    pub(super) fn bytes_of(&self, place: usize) -> Range<u64> {
        let end = self.segments.get(place + 1).map_or(self.entries.len(), |next| next.first);
        self.position_of(self.segments[place].first)..self.position_of(end)
    }

    /// The offset after the segment at this place.
    pub(super) fn end_of_segment(&self, place: usize) -> i64 {
        self.segments.get(place + 1).map_or(self.end_offset(), |next| next.base_offset)
    }

    fn segment_path(&self, base_offset: i64) -> FilePath {
        format!("{}/{base_offset:020}.log", self.name).into()
    }

    pub(super) fn open_segment(&mut self, path: FilePath) {
        let (base_offset, first) = (self.end_offset(), self.entries.len());
        self.segments.push(Segment { path, base_offset, first, first_timestamp: -1, max_timestamp: -1 });
    }

    /// The caller adds the batch's bytes to `content`.
    #[inline]
    pub(super) fn index(&mut self, batch: &Batch<&[u8]>) {
        self.epochs.assign(batch.leader_epoch(), batch.base_offset());
        if batch.producer_id() >= 0 {
            track_producer(&mut self.producers, &mut self.transactions, batch);
        }
        self.place(batch);
    }

    #[inline]
    fn place(&mut self, batch: &Batch<&[u8]>) {
        let (leader_epoch, has_producer) = (batch.leader_epoch(), batch.producer_id() >= 0);
        if let Some(active) = self.segments.last_mut() {
            active.max_timestamp = active.max_timestamp.max(batch.max_timestamp());
            if active.first == self.entries.len() {
                active.first_timestamp = batch.max_timestamp();
            }
        }
        let end_position = self.size() + batch.bytes().len() as u64;
        self.entries.push(Entry {
            next_offset: batch.next_offset(),
            end_position,
            leader_epoch,
            has_producer,
        });
    }

    fn should_roll(&self, data: &[u8], config: &TopicConfig) -> bool {
        let Some(active) = self.segments.last() else { return true };
        if active.first == self.entries.len() {
            return false;
        }
        let oldest = active.first_timestamp;
        let is_late = |batch: Batch<&[u8]>| {
            oldest >= 0 && batch.max_timestamp().saturating_sub(oldest) > config.segment_ms
        };
        self.size_from(active) + data.len() as u64 > config.segment_bytes
            || borrowed_batches(data).flatten().any(is_late)
    }

    fn start_flush_round(&mut self, ctx: &mut Context) {
        if !self.flush.needs_round() {
            return;
        }
        let ends = self.segments.iter().skip(1).map(|next| next.base_offset).chain([self.end_offset()]);
        for (segment, end) in self.segments.iter().zip(ends) {
            if end > self.flush.durable && segment.base_offset < self.flush.wanted {
                self.flush.round.push(ctx.sync(segment.path.clone()));
                self.flush.round_reaches = end;
            }
        }
        self.last_flush_ms = ctx.now_ms();
    }

    fn index_of(&self, offset: i64) -> usize {
        // Nearly every reader is within a few batches of the end, so search there first.
        let near_end = self.entries.len().saturating_sub(8);
        let is_before = |entry: &Entry| entry.next_offset <= offset;
        let from = if self.entries.get(near_end).is_some_and(is_before) { near_end } else { 0 };
        from + self.entries[from..].partition_point(is_before)
    }

    fn position_of(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(0, |before| self.entries[before].end_position)
    }

    pub(super) fn size(&self) -> u64 {
        self.position_of(self.entries.len())
    }

    fn size_from(&self, segment: &Segment) -> u64 {
        self.size() - self.position_of(segment.first)
    }
}

fn track_producer(producers: &mut Producers, transactions: &mut Transactions, batch: &Batch<&[u8]>) {
    producers.record(batch);
    if batch.is_control() {
        Marker::of(&batch.copied()).inspect(|marker| transactions.add_marker(*marker, batch.base_offset()));
    } else if batch.is_transactional() {
        transactions.add_batch(batch.producer_id(), batch.base_offset());
    }
}

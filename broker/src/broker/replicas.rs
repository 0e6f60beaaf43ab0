//! The partitions that this broker holds, and the periodic tasks on their logs.

use std::collections::BTreeMap;

use highwater_wire::ResponseError;
use highwater_wire::protocol::messages::FetchResponse;

use super::partition::Partition;
use crate::bug::Bug;
use crate::config::{FOLLOWER_THROTTLE, LEADER_THROTTLE};
use crate::context::Context;
use crate::image::{Image, PartitionKey};
use crate::revised::Revised;
use crate::storage::{Log, checkpoint, logs_on_disk};
use crate::timer::Periodic;
use crate::{Files, SyncId, Time};

pub(super) struct Replicas {
    pub partitions: Revised<BTreeMap<PartitionKey, Partition>>,
    /// What was on disk at boot, until the metadata says which of it is still wanted.
    recovered: BTreeMap<PartitionKey, Log>,
    checkpoint_timer: Periodic,
    flush_timer: Periodic,
    shrink_timer: Periodic,
    retention_timer: Periodic,
    cleaner_timer: Periodic,
    /// The log start offsets as last written to their checkpoint.
    start_offsets: checkpoint::Offsets,
}

impl Replicas {
    pub fn recover(ctx: &mut Context, files: &Files, was_clean: bool) -> Self {
        let mut recovered = identify_logs(ctx, files);
        let [high_watermarks, start_offsets] = [checkpoint::HIGH_WATERMARKS, checkpoint::START_OFFSETS]
            .map(|path| checkpoint::read_offsets(files, path));
        for (key, log) in &mut recovered {
            let [high_watermark, start] =
                [&high_watermarks, &start_offsets].map(|offsets| offsets.get(key).copied().unwrap_or(0));
            log.high_watermark = high_watermark.max(start).clamp(log.start_offset(), log.end_offset());
            log.raise_start_offset(start);
            if was_clean {
                log.assume_durable();
            }
        }
        let millis = |key| ctx.config.millis(key);
        let first_flush = ctx.after(millis("log.initial.task.delay.ms"));
        Self {
            partitions: Revised::default(),
            recovered,
            checkpoint_timer: Periodic::new(ctx.now, millis("replica.high.watermark.checkpoint.interval.ms")),
            flush_timer: Periodic::starting_at(first_flush, millis("log.flush.scheduler.interval.ms")),
            retention_timer: Periodic::starting_at(first_flush, millis("log.retention.check.interval.ms")),
            cleaner_timer: Periodic::new(ctx.now, millis("log.cleaner.backoff.ms")),
            start_offsets,
            shrink_timer: Periodic::new(ctx.now, millis("replica.lag.time.max.ms") / 2),
        }
    }

    /// The partition, or the error that Kafka gives when it is not here.
    pub fn get(&self, image: &Image, key: PartitionKey) -> Result<&Partition, ResponseError> {
        self.partitions.get(&key).ok_or_else(|| match image.partition(key) {
            Some(_) => ResponseError::NotLeaderOrFollower,
            None => ResponseError::UnknownTopicOrPartition,
        })
    }

    pub fn named(&self, image: &Image, topic: &str, index: i32) -> Result<&Partition, ResponseError> {
        let (id, _) = image.topic_named(topic).ok_or(ResponseError::UnknownTopicOrPartition)?;
        self.get(image, (id, index))
    }

    /// The partition if this broker leads it, or the error that Kafka gives.
    pub fn led(&mut self, image: &Image, topic: &str, index: i32) -> Result<&mut Partition, ResponseError> {
        let key = image.key_of(topic, index).ok_or(ResponseError::UnknownTopicOrPartition)?;
        let partition = self.partitions.get_mut(&key).filter(|partition| partition.leadership.is_some());
        partition.ok_or(ResponseError::NotLeaderOrFollower)
    }

    /// How much of an answer to this follower counts against a throttle.
    pub fn throttled_bytes(&self, response: &FetchResponse, follower: i32) -> usize {
        let answers = response.responses.iter().flat_map(|topic| {
            topic.partitions.iter().filter(|answer| {
                let partition = self.partitions.get(&(topic.topic_id, answer.partition_index));
                partition.is_some_and(|partition| partition.throttled_rate(follower).is_some())
            })
        });
        answers.filter_map(|answer| Some(answer.records.as_ref()?.len())).sum()
    }

    /// Makes the partitions match the metadata. Removals go first, since a name can be used again.
    pub fn reconcile(&mut self, ctx: &mut Context, image: &Image) {
        self.remove_strays(ctx, image);
        let own_id = ctx.config.id;
        for (key, topic, state) in image.partitions().filter(|(.., state)| state.replicas.contains(&own_id)) {
            let partition = self.partitions.entry(key).or_insert_with(|| {
                let log = self
                    .recovered
                    .remove(&key)
                    .unwrap_or_else(|| Log::create(ctx, topic.partition_name(key.1), key.0));
                Partition::new(log, topic.config)
            });
            if !ctx.has_bug(Bug::StaleLogSettings) {
                partition.config = topic.config;
            }
            let layers = image.layers(&topic.settings, &ctx.config);
            partition.leader_rate = layers.throttled_rate(&LEADER_THROTTLE, key.1);
            partition.follower_rate = layers.throttled_rate(&FOLLOWER_THROTTLE, key.1);
            partition.apply_state(ctx, image, state);
        }
    }

    /// Removes the logs of deleted topics and of replicas that have moved, also if that happened while it was down.
    fn remove_strays(&mut self, ctx: &mut Context, image: &Image) {
        let own_id = ctx.config.id;
        let is_own =
            |key: &PartitionKey| image.partition(*key).is_some_and(|it| it.replicas.contains(&own_id));
        let live = self.partitions.extract_if(.., |key, _| !is_own(key)).map(|(key, it)| (key, it.log));
        let strays: Vec<_> = live.chain(self.recovered.extract_if(.., |key, _| !is_own(key))).collect();
        for (key, mut log) in strays {
            let successor = image.key_of(&log.name.topic, key.1).filter(is_own);
            if let Some(successor) = successor.filter(|_| ctx.has_bug(Bug::StaleTopicLog)) {
                self.recovered.insert(successor, log);
                continue;
            }
            let owner =
                if image.partition(key).is_some() { "a replica that has moved" } else { "a deleted topic" };
            ctx.log(format!("{}: removed the log of {owner}", log.name));
            ctx.remove_file(checkpoint::topic_id_path(&log.name));
            log.remove_segments(ctx);
        }
    }

    pub fn on_synced(&mut self, ctx: &mut Context, image: &Image, id: SyncId) {
        for partition in self.partitions.values_mut() {
            if partition.log.on_synced(ctx, id) {
                return partition.raise_high_watermark(ctx, image);
            }
        }
        for log in self.recovered.values_mut() {
            log.on_synced(ctx, id);
        }
    }

    pub fn run_timers(&mut self, ctx: &mut Context, image: &Image) {
        if self.shrink_timer.fire(ctx.now) {
            self.partitions.values_mut().for_each(|partition| partition.shrink_isr(ctx, image));
        }
        if self.flush_timer.fire(ctx.now) {
            for Partition { log, config, .. } in self.partitions.values_mut() {
                log.flush_if_older(ctx, config.flush_ms);
            }
        }
        if self.retention_timer.fire(ctx.now) {
            self.partitions
                .values_mut()
                .for_each(|partition| partition.log.apply_retention(ctx, &partition.config));
        }
        if self.cleaner_timer.fire(ctx.now) {
            for Partition { log, config, .. } in self.partitions.values_mut().filter(|it| it.config.compacts)
            {
                log.start_compaction(ctx, config);
            }
        }
        if self.checkpoint_timer.fire(ctx.now) && !ctx.is_replacing_files() {
            self.write_checkpoints(ctx);
        }
    }

    pub fn deadline(&self) -> Time {
        let cleanup = self.retention_timer.due().min(self.cleaner_timer.due());
        self.shrink_timer.due().min(self.flush_timer.due()).min(self.checkpoint_timer.due()).min(cleanup)
    }

    pub fn flush_all(&mut self, ctx: &mut Context) {
        let active = self.partitions.values_mut().map(|partition| &mut partition.log);
        active.chain(self.recovered.values_mut()).for_each(|log| log.flush_if_older(ctx, 0));
    }

    pub fn is_flushing(&self) -> bool {
        self.logs().any(|(_, log)| log.is_flushing())
    }

    pub fn write_checkpoints(&mut self, ctx: &mut Context) {
        let high_watermarks = self.logs().map(|(key, log)| (key, log.high_watermark)).collect();
        checkpoint::write_offsets(ctx, checkpoint::HIGH_WATERMARKS, &high_watermarks);
        let starts = self.logs().filter_map(|(key, log)| Some((key, log.moved_start_offset()?))).collect();
        if starts != self.start_offsets {
            checkpoint::write_offsets(ctx, checkpoint::START_OFFSETS, &starts);
            self.start_offsets = starts;
        }
    }

    fn logs(&self) -> impl Iterator<Item = (PartitionKey, &Log)> {
        let live = self.partitions.iter().map(|(key, partition)| (*key, &partition.log));
        live.chain(self.recovered.iter().map(|(key, log)| (*key, log)))
    }
}

/// As in Kafka, segments without a topic id are removed: none of their records was acknowledged, or none synced.
fn identify_logs(ctx: &mut Context, files: &Files) -> BTreeMap<PartitionKey, Log> {
    let mut found = logs_on_disk(ctx, files);
    let identified = checkpoint::read_topic_ids(files).map(|(name, id)| {
        ((id, name.partition), found.remove(&name).unwrap_or_else(|| Log::empty(ctx, name)))
    });
    let identified = identified.collect();
    for (name, mut log) in found {
        ctx.log(format!("{name}: removed a log that has no topic id"));
        log.remove_segments(ctx);
    }
    identified
}

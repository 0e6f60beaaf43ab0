//! The partitions that this broker holds, and the periodic tasks on their logs.

use std::collections::BTreeMap;

use highwater_wire::{ResponseError, Uuid};

use super::partition::Partition;
use crate::context::Context;
use crate::image::{Image, PartitionKey};
use crate::revised::Revised;
use crate::storage::{Log, checkpoint, logs_on_disk};
use crate::timer::Periodic;
use crate::{Files, SyncId, Time, TopicPartition};

pub(super) struct Replicas {
    pub partitions: Revised<BTreeMap<PartitionKey, Partition>>,
    /// What was on disk at boot, until the metadata says which of it is still wanted.
    recovered: BTreeMap<TopicPartition, Log>,
    recovered_ids: BTreeMap<TopicPartition, Option<Uuid>>,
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
        let mut recovered = logs_on_disk(ctx, files);
        let [high_watermarks, start_offsets] = [checkpoint::HIGH_WATERMARKS, checkpoint::START_OFFSETS]
            .map(|path| checkpoint::read_offsets(files, path));
        for (name, log) in &mut recovered {
            let [high_watermark, start] =
                [&high_watermarks, &start_offsets].map(|offsets| offsets.get(name).copied().unwrap_or(0));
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
            recovered_ids: checkpoint::read_topic_ids(files),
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

    /// Makes the partitions match the metadata. Removals go first, since a name can be used again.
    pub fn reconcile(&mut self, ctx: &mut Context, image: &Image) {
        for (_, deleted) in self.partitions.extract_if(.., |key, _| image.partition(*key).is_none()) {
            ctx.remove_file(checkpoint::topic_id_path(&deleted.log.name));
            remove_log(ctx, deleted.log);
        }
        self.remove_strays(ctx, image);
        let own_id = ctx.config.id;
        for (key, topic, state) in image.partitions().filter(|(.., state)| state.replicas.contains(&own_id)) {
            let partition = self.partitions.entry(key).or_insert_with(|| {
                let name = topic.partition_name(key.1);
                if self.recovered_ids.remove(&name).flatten().is_none() {
                    checkpoint::write_topic_id(ctx, &name, key.0);
                }
                let log = self.recovered.remove(&name).unwrap_or_else(|| Log::empty(ctx, name));
                Partition::new(log, topic.config)
            });
            partition.config = topic.config;
            partition.apply_state(ctx, image, state);
        }
    }

    /// Removes what belongs to topics that were deleted while the broker was away.
    fn remove_strays(&mut self, ctx: &mut Context, image: &Image) {
        let own_id = ctx.config.id;
        let is_stray = |name: &TopicPartition, id: Option<Uuid>| {
            let topic =
                image.topic_named(&name.topic).filter(|(current, _)| id.is_none_or(|id| id == *current));
            let state = topic.and_then(|(_, topic)| topic.partition(name.partition));
            !state.is_some_and(|state| state.replicas.contains(&own_id))
        };
        let ids = &self.recovered_ids;
        for (_, log) in
            self.recovered.extract_if(.., |name, _| is_stray(name, ids.get(name).copied().flatten()))
        {
            remove_log(ctx, log);
        }
        for (name, _) in self.recovered_ids.extract_if(.., |name, id| is_stray(name, *id)) {
            ctx.remove_file(checkpoint::topic_id_path(&name));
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
        self.logs().any(Log::is_flushing)
    }

    pub fn write_checkpoints(&mut self, ctx: &mut Context) {
        let high_watermarks = self.logs().map(|log| (log.name.clone(), log.high_watermark)).collect();
        checkpoint::write_offsets(ctx, checkpoint::HIGH_WATERMARKS, &high_watermarks);
        let starts =
            self.logs().filter_map(|log| Some((log.name.clone(), log.moved_start_offset()?))).collect();
        if starts != self.start_offsets {
            checkpoint::write_offsets(ctx, checkpoint::START_OFFSETS, &starts);
            self.start_offsets = starts;
        }
    }

    fn logs(&self) -> impl Iterator<Item = &Log> {
        self.partitions.values().map(|partition| &partition.log).chain(self.recovered.values())
    }
}

fn remove_log(ctx: &mut Context, mut log: Log) {
    ctx.log(format!("{}: removed the log of a deleted topic", log.name));
    log.remove_segments(ctx);
}

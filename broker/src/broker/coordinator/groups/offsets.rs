//! A group's committed offsets, and those that wait for a transaction.

use std::collections::BTreeMap;

use highwater_wire::batch::Marker;
use highwater_wire::{StrBytes, Uuid};

use crate::TopicPartition;
use crate::bug::Bug;
use crate::context::Context;
use crate::image::Image;

const NO_PRODUCER: i64 = -1;

#[derive(Clone)]
pub(super) struct Committed {
    /// Of the topic that had this name when the offset was committed.
    pub topic_id: Uuid,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: StrBytes,
    /// Its own offset in the coordinator's log.
    pub written_at: i64,
}

/// One group's offsets.
#[derive(Default)]
pub(super) struct Offsets {
    stable: BTreeMap<TopicPartition, Committed>,
    /// By the producer whose transaction they wait for.
    pending: BTreeMap<i64, BTreeMap<TopicPartition, Committed>>,
}

impl Offsets {
    pub fn names(&self) -> impl Iterator<Item = &TopicPartition> {
        self.stable.keys()
    }

    pub fn get(&self, name: &TopicPartition) -> Option<&Committed> {
        self.stable.get(name)
    }

    pub fn is_pending(&self, name: &TopicPartition) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(name))
    }

    pub fn insert(&mut self, producer: Option<i64>, name: TopicPartition, committed: Committed) {
        producer.map_or(&mut self.stable, |id| self.pending.entry(id).or_default()).insert(name, committed);
    }

    pub fn forget_deleted_topics(&mut self, image: &Image) {
        for offsets in self.pending.values_mut().chain([&mut self.stable]) {
            offsets.retain(|_, committed| image.topics.contains_key(&committed.topic_id));
        }
    }

    /// What was written later wins, whichever transaction ends first.
    pub fn end_transaction(&mut self, ctx: &Context, marker: Marker) {
        if !marker.commit && ctx.has_bug(Bug::UnstableAfterAbort) {
            let aborted = self.pending.remove(&marker.producer_id).unwrap_or_default();
            return self.pending.entry(NO_PRODUCER).or_default().extend(aborted);
        }
        for (name, committed) in
            self.pending.remove(&marker.producer_id).filter(|_| marker.commit).unwrap_or_default()
        {
            if self.stable.get(&name).is_none_or(|other| other.written_at < committed.written_at) {
                self.stable.insert(name, committed);
            }
        }
    }
}

//! What the group coordinator writes to its topic, and how it reads that back.

use bytes::Bytes;
use highwater_wire::batch::{Batch, BatchBuilder, Marker};
use highwater_wire::{ResponseError, StrBytes, Uuid};

use super::super::encoding::{Decoder, Encoder};
use super::super::shard::ShardContext;
use super::offsets::Committed;
use super::{Group, Groups, Member, Phase};
use crate::context::Context;
use crate::{Time, TopicPartition};

const OFFSET: u8 = 1;
const GROUP: u8 = 2;

fn key(kind: u8, group: &StrBytes) -> Encoder {
    Encoder::default().number(kind).text(group)
}

/// Without an offset, this writes a tombstone.
pub(super) fn push_offset(
    batch: &mut BatchBuilder,
    group: &StrBytes,
    name: &TopicPartition,
    offset: Option<&Committed>,
) {
    let key = key(OFFSET, group).text(&name.topic).number(name.partition);
    let value = offset.map(|it| {
        Encoder::default().number(it.offset).number(it.leader_epoch).text(&it.metadata).bytes(it.topic_id).0
    });
    batch.push(Some(&key.0), value.as_deref());
}

impl Group {
    /// Writes its members and their assignments, so that they can carry on under another coordinator.
    pub(super) fn store(&self, shard_ctx: &mut ShardContext) -> Result<(), ResponseError> {
        let head = Encoder::default().number(self.generation).text(&self.protocol_type);
        let value =
            self.members.iter().fold(head.text(&self.protocol).text(&self.leader), |value, (id, member)| {
                let millis = |length: Time| length.as_millis() as i64;
                (value.text(id).text(member.instance.as_deref().unwrap_or_default()).text(&member.client_id))
                    .number(millis(member.session_timeout))
                    .number(millis(member.rebalance_timeout))
                    .bytes(member.subscription(&self.protocol).cloned().unwrap_or_default())
                    .bytes(&member.assignment)
            });
        let mut batch = shard_ctx.batch();
        batch.push(Some(&key(GROUP, &self.id).0), Some(&value.0));
        shard_ctx.write(batch)
    }

    pub(super) fn store_deletion(&self, shard_ctx: &mut ShardContext) -> Result<(), ResponseError> {
        let mut batch = shard_ctx.batch();
        self.offsets.names().for_each(|name| push_offset(&mut batch, &self.id, name, None));
        batch.push(Some(&key(GROUP, &self.id).0), None);
        shard_ctx.write(batch)
    }

    fn restore(&mut self, ctx: &Context, mut value: Decoder) -> Option<()> {
        (self.generation, self.protocol_type) = (value.number()?, value.text()?);
        (self.protocol, self.leader) = (value.text()?, value.text()?);
        self.members = value.rest(|value| {
            let id = value.text()?;
            let mut member = Member {
                instance: Some(value.text()?).filter(|instance| !instance.is_empty()),
                client_id: value.text()?,
                session_timeout: Time::from_millis(value.number()?),
                rebalance_timeout: Time::from_millis(value.number()?),
                protocols: vec![(self.protocol.clone(), value.bytes()?)],
                assignment: value.bytes()?,
                ..Member::default()
            };
            member.renew_session(ctx);
            Some((id, member))
        })?;
        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Stable };
        Some(())
    }
}

pub(super) fn replay(groups: &mut Groups, ctx: &Context, batch: &Batch) {
    if let Some(marker) = Marker::of(batch) {
        return groups.0.values_mut().for_each(|group| group.offsets.end_transaction(ctx, marker));
    }
    for record in batch.records().into_iter().flatten().flatten() {
        let producer = batch.is_transactional().then(|| batch.producer_id());
        let key = Decoder(record.key.unwrap_or_default());
        replay_record(groups, ctx, key, record.value, (record.offset, producer));
    }
}

fn replay_record(
    groups: &mut Groups,
    ctx: &Context,
    mut key: Decoder,
    value: Option<Bytes>,
    (written_at, producer): (i64, Option<i64>),
) -> Option<()> {
    let (kind, id) = (key.number()?, key.text()?);
    match (kind, value.map(Decoder)) {
        (GROUP, Some(value)) => groups.get_or_create(&id).restore(ctx, value),
        // Its offsets go with it.
        (GROUP, None) => groups.0.remove(&id).map(drop),
        (OFFSET, Some(mut value)) => {
            let name = TopicPartition { topic: key.text()?, partition: key.number()? };
            let (offset, leader_epoch, metadata) = (value.number()?, value.number()?, value.text()?);
            let topic_id = Uuid::from_slice(&value.bytes()?).ok()?;
            let committed = Committed { topic_id, offset, leader_epoch, metadata, written_at };
            groups.get_or_create(&id).offsets.insert(producer, name, committed);
            Some(())
        }
        _ => None,
    }
}

//! The group coordinator, for the classic protocol.

mod admin;
mod membership;
mod offset_commit;
mod offset_fetch;
mod offsets;
mod rebalance;
mod records;

use std::collections::BTreeMap;

use bytes::Bytes;
use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::batch::Batch;

use self::offsets::Offsets;
use super::OFFSETS_TOPIC;
use super::shard::{ShardContext, State};
use crate::Time;
use crate::broker::Broker;
use crate::context::{Caller, Context};
use crate::image::Image;

/// The groups of one partition.
pub(super) struct Groups(BTreeMap<StrBytes, Group>);

#[derive(Default)]
struct Group {
    id: StrBytes,
    phase: Phase,
    generation: i32,
    protocol_type: StrBytes,
    protocol: StrBytes,
    leader: StrBytes,
    members: BTreeMap<StrBytes, Member>,
    /// Member ids that were assigned but have not joined yet, each with its expiry time.
    pending_members: BTreeMap<StrBytes, Time>,
    offsets: Offsets,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    /// Waiting for members to join. A new group waits for more of them until `earliest`.
    Preparing {
        earliest: Option<Time>,
        deadline: Time,
    },
    /// Waiting for the leader to send the assignment.
    Completing {
        deadline: Time,
    },
    Stable,
}

#[derive(Default)]
struct Member {
    /// Its `group.instance.id`, if it is a static member.
    instance: Option<StrBytes>,
    client_id: StrBytes,
    session_timeout: Time,
    rebalance_timeout: Time,
    /// Each protocol with its subscription, in order of preference.
    protocols: Vec<(StrBytes, Bytes)>,
    assignment: Bytes,
    expires: Time,
    joining: Option<Caller>,
    syncing: Option<Caller>,
}

impl Member {
    fn subscription(&self, protocol: &StrBytes) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, subscription)| subscription)
    }

    fn renew_session(&mut self, ctx: &Context) {
        self.expires = ctx.after(self.session_timeout);
    }

    /// A member that waits for an answer cannot send heartbeats.
    fn deadline(&self) -> Option<Time> {
        (self.joining.is_none() && self.syncing.is_none()).then_some(self.expires)
    }
}

impl Group {
    /// The member, if it is of the present generation.
    fn member(
        &mut self,
        id: &StrBytes,
        instance: &Option<StrBytes>,
        generation: i32,
    ) -> Result<&mut Member, ResponseError> {
        self.check_instance(id, instance)?;
        let member = self.members.get_mut(id).ok_or(UnknownMemberId)?;
        if generation == self.generation { Ok(member) } else { Err(IllegalGeneration) }
    }

    /// The member id that a static member has now.
    fn holder_of(&self, instance: &Option<StrBytes>) -> Option<StrBytes> {
        let holder =
            self.members.iter().find(|(_, member)| instance.is_some() && member.instance == *instance);
        holder.map(|(id, _)| id.clone())
    }

    fn check_instance(&self, id: &StrBytes, instance: &Option<StrBytes>) -> Result<(), ResponseError> {
        match self.holder_of(instance) {
            Some(holder) if holder != *id => Err(FencedInstanceId),
            None if instance.is_some() => Err(UnknownMemberId),
            _ => Ok(()),
        }
    }
}

impl Groups {
    fn get_or_create(&mut self, id: &StrBytes) -> &mut Group {
        self.0.entry(id.clone()).or_insert_with(|| Group { id: id.clone(), ..Group::default() })
    }
}

impl State for Groups {
    const TOPIC: &str = OFFSETS_TOPIC;

    fn new(_: &Context) -> Self {
        Self(BTreeMap::new())
    }

    fn replay(&mut self, ctx: &Context, batch: &Batch) {
        records::replay(self, ctx, batch);
    }

    fn forget_deleted_topics(&mut self, image: &Image) {
        self.0.values_mut().for_each(|group| group.offsets.forget_deleted_topics(image));
    }

    fn advance(&mut self, shard_ctx: &mut ShardContext) {
        self.0.values_mut().for_each(|group| group.advance(shard_ctx));
    }

    fn deadline(&self) -> Option<Time> {
        self.0.values().filter_map(Group::deadline).min()
    }

    fn resign(self, ctx: &mut Context) {
        let members = self.0.into_values().flat_map(|group| group.members.into_values());
        members.for_each(|mut member| member.fail_waiting_requests(ctx, NotCoordinator));
    }
}

impl Broker {
    /// Runs `work` on the groups of this group's `__consumer_offsets` partition, if this broker leads it.
    fn with_groups<T>(
        &mut self,
        ctx: &mut Context,
        group: &str,
        work: impl FnOnce(&mut Groups, &mut ShardContext) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let (groups, mut shard_ctx) =
            self.coordinators.groups.open(ctx, &self.image, &mut self.replicas, group)?;
        work(groups, &mut shard_ctx)
    }
}

//! How a group moves from one generation to the next.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::JoinGroupResponse;
use highwater_wire::protocol::messages::join_group_response::JoinGroupResponseMember;

use super::super::shard::ShardContext;
use super::{Group, Member, Phase};
use crate::Time;
use crate::context::Context;

impl Group {
    pub(super) fn prepare_rebalance(&mut self, ctx: &mut Context) {
        if matches!(self.phase, Phase::Preparing { .. }) {
            return;
        }
        self.members.values_mut().for_each(|member| member.refuse_sync(ctx, RebalanceInProgress));
        let delay = ctx.config.millis("group.initial.rebalance.delay.ms");
        let earliest = (self.phase == Phase::Empty).then(|| ctx.after(delay));
        self.phase = Phase::Preparing { earliest, deadline: self.rebalance_deadline(ctx) };
    }

    pub(super) fn remove(&mut self, ctx: &mut Context, id: &StrBytes) -> Result<(), ResponseError> {
        if self.pending_members.remove(id).is_none() {
            self.members.remove(id).ok_or(UnknownMemberId)?.fail_waiting_requests(ctx, UnknownMemberId);
            self.prepare_rebalance(ctx);
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, shard_ctx: &mut ShardContext) {
        let now = shard_ctx.ctx.now;
        self.pending_members.retain(|_, expires| *expires > now);
        let is_late = matches!(self.phase, Phase::Completing { deadline } if deadline <= now);
        let is_gone =
            |_: &StrBytes, member: &mut Member| member.deadline().is_some_and(|it| it <= now || is_late);
        if self.members.extract_if(.., is_gone).count() > 0 || is_late {
            self.prepare_rebalance(shard_ctx.ctx);
        }
        let Phase::Preparing { earliest, deadline } = &mut self.phase else { return };
        earliest.take_if(|earliest| *earliest <= now);
        let all_are_here =
            self.pending_members.is_empty() && self.members.values().all(|member| member.joining.is_some());
        if *deadline <= now || (all_are_here && earliest.is_none()) {
            self.next_generation(shard_ctx);
        }
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        let phase = match self.phase {
            Phase::Preparing { earliest, deadline } => Some(deadline.min(earliest.unwrap_or(deadline))),
            Phase::Completing { deadline } => Some(deadline),
            Phase::Empty | Phase::Stable => None,
        };
        self.members
            .values()
            .filter_map(Member::deadline)
            .chain(self.pending_members.values().copied())
            .chain(phase)
            .min()
    }

    fn next_generation(&mut self, shard_ctx: &mut ShardContext) {
        // A static member keeps its place until its session ends, but only one that has joined can lead.
        self.members.retain(|_, member| member.joining.is_some() || member.instance.is_some());
        let mut candidates = self.members.get_key_value(&self.leader).into_iter().chain(&self.members);
        let leader = candidates.find(|(_, member)| member.joining.is_some()).map(|(id, _)| id.clone());
        if leader.is_none() && !self.members.is_empty() {
            self.phase =
                Phase::Preparing { earliest: None, deadline: self.rebalance_deadline(shard_ctx.ctx) };
            return;
        }
        self.generation = self.generation.wrapping_add(1);
        let (generation, members) = (self.generation, self.members.len());
        shard_ctx.ctx.log(format!("group {:?}: generation {generation} has {members} members", self.id));
        let Some(leader) = leader else {
            (self.phase, self.protocol, self.leader) = Default::default();
            // If this fails, the next coordinator merely waits for the old members' sessions to end.
            self.store(shard_ctx).ok();
            return;
        };
        self.leader = leader;
        self.protocol = self.select_protocol();
        self.phase = Phase::Completing { deadline: self.rebalance_deadline(shard_ctx.ctx) };
        let mut callers = Vec::new();
        for (id, member) in &mut self.members {
            member.renew_session(shard_ctx.ctx);
            callers.extend(member.joining.take().map(|caller| (id.clone(), caller)));
        }
        callers.into_iter().for_each(|(id, caller)| shard_ctx.ctx.respond(caller, self.join_response(&id)));
    }

    /// Each member votes for its preferred protocol among those that all members support.
    pub(super) fn select_protocol(&self) -> StrBytes {
        let is_shared =
            |name: &&StrBytes| self.members.values().all(|member| member.subscription(name).is_some());
        let votes: Vec<_> = self
            .members
            .values()
            .filter_map(|member| member.protocols.iter().map(|(name, _)| name).find(is_shared))
            .collect();
        let winner = votes.iter().max_by_key(|name| votes.iter().filter(|vote| vote == name).count());
        winner.map(|name| (*name).clone()).unwrap_or_default()
    }

    pub(super) fn join_response(&self, id: &StrBytes) -> JoinGroupResponse {
        let members = self.members.iter().filter(|_| *id == self.leader).map(|(id, member)| {
            let subscription = member.subscription(&self.protocol).cloned().unwrap_or_default();
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_metadata(subscription)
        });
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(Some(self.protocol.clone()))
            .with_leader(self.leader.clone())
            .with_member_id(id.clone())
            .with_members(members.collect())
    }

    fn rebalance_deadline(&self, ctx: &Context) -> Time {
        ctx.after(self.members.values().map(|member| member.rebalance_timeout).max().unwrap_or_default())
    }
}

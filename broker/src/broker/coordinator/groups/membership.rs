//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::leave_group_response::MemberResponse;
use highwater_wire::protocol::messages::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::super::shard::ShardContext;
use super::{Group, Member, Phase};
use crate::broker::Broker;
use crate::context::{Caller, Context};
use crate::{Time, api};

const FIRST_VERSION_TO_NEED_AN_ID: i16 = 4;
const FIRST_VERSION_TO_SKIP_ASSIGNMENT: i16 = 9;
const FIRST_VERSION_WITH_BATCH_LEAVE: i16 = 3;

impl Broker {
    pub(in crate::broker) fn join_group(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        client_id: &str,
        request: JoinGroupRequest,
    ) {
        let joined = check_join(ctx, &request).and_then(|()| {
            self.with_groups(ctx, &request.group_id, |groups, shard_ctx| {
                if !request.member_id.is_empty() && !groups.0.contains_key(&request.group_id.0) {
                    return Err(UnknownMemberId);
                }
                groups.get_or_create(&request.group_id).join(shard_ctx, caller, client_id, &request)
            })
        });
        if let Err(error) = joined {
            ctx.respond(caller, refused_join(error).with_member_id(request.member_id));
        }
    }

    pub(in crate::broker) fn sync_group(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: SyncGroupRequest,
    ) {
        let synced = self.with_groups(ctx, &request.group_id, |groups, shard_ctx| {
            groups.0.get_mut(&request.group_id.0).ok_or(UnknownMemberId)?.sync(shard_ctx, caller, &request)
        });
        if let Err(error) = synced {
            ctx.respond(caller, refused_sync(error));
        }
    }

    pub(in crate::broker) fn heartbeat(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: HeartbeatRequest,
    ) {
        let outcome = self.with_groups(ctx, &request.group_id, |groups, shard_ctx| {
            let group = groups.0.get_mut(&request.group_id.0).ok_or(UnknownMemberId)?;
            group
                .member(&request.member_id, &request.group_instance_id, request.generation_id)?
                .renew_session(shard_ctx.ctx);
            if matches!(group.phase, Phase::Preparing { .. }) { Err(RebalanceInProgress) } else { Ok(()) }
        });
        ctx.respond(caller, HeartbeatResponse::default().with_error_code(api::code(&outcome)));
    }

    pub(in crate::broker) fn leave_group(
        &mut self,
        ctx: &mut Context,
        caller: Caller,
        request: LeaveGroupRequest,
    ) {
        let mut leave = |id: &StrBytes, instance: &Option<StrBytes>| {
            self.with_groups(ctx, &request.group_id, |groups, shard_ctx| {
                let group = groups.0.get_mut(&request.group_id.0).ok_or(UnknownMemberId)?;
                // An administrator names a static member by its instance alone.
                let id = group.holder_of(instance).filter(|_| id.is_empty()).unwrap_or_else(|| id.clone());
                group.check_instance(&id, instance)?;
                group.remove(shard_ctx.ctx, &id)
            })
        };
        let mut response = LeaveGroupResponse::default();
        if caller.version < FIRST_VERSION_WITH_BATCH_LEAVE {
            response.error_code = api::code(&leave(&request.member_id, &None));
        }
        for member in &request.members {
            match leave(&member.member_id, &member.group_instance_id) {
                Err(NotCoordinator) => response.error_code = NotCoordinator.code(),
                left => {
                    let answer = MemberResponse::default().with_member_id(member.member_id.clone());
                    response.members.push(
                        answer
                            .with_group_instance_id(member.group_instance_id.clone())
                            .with_error_code(api::code(&left)),
                    );
                }
            }
        }
        ctx.respond(caller, response);
    }
}

impl Group {
    fn join(
        &mut self,
        shard_ctx: &mut ShardContext,
        caller: Caller,
        client_id: &str,
        request: &JoinGroupRequest,
    ) -> Result<(), ResponseError> {
        let ctx = &mut *shard_ctx.ctx;
        let protocols: Vec<_> =
            request.protocols.iter().map(|it| (it.name.clone(), it.metadata.clone())).collect();
        let others = || self.members.iter().filter(|(id, _)| **id != request.member_id);
        let is_shared =
            |(name, _): &(StrBytes, _)| others().all(|(_, other)| other.subscription(name).is_some());
        let is_same_type = self.members.is_empty() || self.protocol_type == request.protocol_type;
        if request.protocol_type.is_empty() || !is_same_type || !protocols.iter().any(is_shared) {
            return Err(InconsistentGroupProtocol);
        }
        let session_timeout = millis(request.session_timeout_ms);
        let (mut id, instance) = (request.member_id.clone(), &request.group_instance_id);
        let replaced = self.holder_of(instance).filter(|_| id.is_empty());
        if id.is_empty() {
            id = format!("{}-{}", instance.as_deref().unwrap_or(client_id), ctx.random_uuid()).into();
            if caller.version >= FIRST_VERSION_TO_NEED_AN_ID && instance.is_none() {
                self.pending_members.insert(id.clone(), ctx.after(session_timeout));
                ctx.respond(caller, refused_join(MemberIdRequired).with_member_id(id));
                return Ok(());
            }
        } else {
            self.check_instance(&id, instance)?;
            if self.pending_members.remove(&id).is_none() && !self.members.contains_key(&id) {
                return Err(UnknownMemberId);
            }
        }
        let earlier_leader = self.leader.clone();
        if let Some(replaced) = &replaced {
            self.replace(ctx, replaced, &id);
        }
        self.protocol_type = request.protocol_type.clone();
        let member = self.members.entry(id.clone()).or_default();
        member.fail_waiting_requests(ctx, RebalanceInProgress);
        let is_unchanged = member.protocols == protocols;
        let rebalance_timeout =
            if caller.version == 0 { session_timeout } else { millis(request.rebalance_timeout_ms) };
        let (client_id, assignment) = (client_id.to_owned().into(), member.assignment.clone());
        *member = Member {
            instance: instance.clone().or(member.instance.take()),
            client_id,
            session_timeout,
            rebalance_timeout,
            protocols,
            assignment,
            ..Member::default()
        };
        member.renew_session(ctx);
        // This member only missed the response. But a leader that rejoins a stable group wants a rebalance.
        let is_current = matches!(self.phase, Phase::Completing { .. })
            || (self.phase == Phase::Stable && id != self.leader);
        if replaced.is_none() && is_unchanged && is_current {
            ctx.respond(caller, self.join_response(&id));
        } else if replaced.is_some()
            && self.phase == Phase::Stable
            && self.select_protocol() == self.protocol
            && self.store(shard_ctx).is_ok()
        {
            self.resume(shard_ctx, caller, &id, earlier_leader);
        } else {
            self.members.entry(id).and_modify(|member| member.joining = Some(caller));
            self.prepare_rebalance(shard_ctx.ctx);
        }
        Ok(())
    }

    /// A static member's new process takes the place of its old one, and fences that.
    fn replace(&mut self, ctx: &mut Context, old: &StrBytes, new: &StrBytes) {
        if let Some(mut member) = self.members.remove(old) {
            member.fail_waiting_requests(ctx, FencedInstanceId);
            self.members.insert(new.clone(), member);
        }
        if self.leader == *old {
            self.leader = new.clone();
        }
    }

    /// Lets a static member go on with its assignment. It must not make a new one, so a client that cannot be told to
    /// skip that is not told that it leads.
    fn resume(&self, shard_ctx: &mut ShardContext, caller: Caller, id: &StrBytes, earlier_leader: StrBytes) {
        let response = if caller.version >= FIRST_VERSION_TO_SKIP_ASSIGNMENT {
            self.join_response(id).with_skip_assignment(*id == self.leader)
        } else {
            self.join_response(id).with_leader(earlier_leader).with_members(Vec::new())
        };
        shard_ctx.answer_when_committed(caller, |outcome| outcome.map_or_else(refused_join, |()| response));
    }

    fn sync(
        &mut self,
        shard_ctx: &mut ShardContext,
        caller: Caller,
        request: &SyncGroupRequest,
    ) -> Result<(), ResponseError> {
        let phase = self.phase;
        let member = self.member(&request.member_id, &request.group_instance_id, request.generation_id)?;
        if matches!(phase, Phase::Preparing { .. }) {
            return Err(RebalanceInProgress);
        }
        member.fail_waiting_requests(shard_ctx.ctx, RebalanceInProgress);
        member.syncing = Some(caller);
        if phase != Phase::Stable && request.member_id == self.leader {
            for (id, member) in &mut self.members {
                let given = request.assignments.iter().find(|assigned| assigned.member_id == *id);
                member.assignment = given.map(|assigned| assigned.assignment.clone()).unwrap_or_default();
            }
            match self.store(shard_ctx) {
                Ok(()) => self.phase = Phase::Stable,
                Err(_) => self.prepare_rebalance(shard_ctx.ctx),
            }
        }
        if self.phase == Phase::Stable {
            self.hand_out_assignments(shard_ctx);
        }
        Ok(())
    }

    fn hand_out_assignments(&mut self, shard_ctx: &mut ShardContext) {
        for member in self.members.values_mut() {
            let Some(caller) = member.syncing.take() else { continue };
            member.renew_session(shard_ctx.ctx);
            let response = SyncGroupResponse::default()
                .with_protocol_type(Some(self.protocol_type.clone()))
                .with_protocol_name(Some(self.protocol.clone()))
                .with_assignment(member.assignment.clone());
            shard_ctx
                .answer_when_committed(caller, |outcome| outcome.map_or_else(refused_sync, |()| response));
        }
    }
}

impl Member {
    pub(super) fn fail_waiting_requests(&mut self, ctx: &mut Context, error: ResponseError) {
        if let Some(caller) = self.joining.take() {
            ctx.respond(caller, refused_join(error));
        }
        self.refuse_sync(ctx, error);
    }

    pub(super) fn refuse_sync(&mut self, ctx: &mut Context, error: ResponseError) {
        if let Some(caller) = self.syncing.take() {
            self.renew_session(ctx);
            ctx.respond(caller, refused_sync(error));
        }
    }
}

fn check_join(ctx: &Context, request: &JoinGroupRequest) -> Result<(), ResponseError> {
    let [shortest, longest] =
        ["group.min.session.timeout.ms", "group.max.session.timeout.ms"].map(|key| ctx.config.number(key));
    match request {
        _ if request.group_id.is_empty() => Err(InvalidGroupId),
        _ if !(shortest..=longest).contains(&request.session_timeout_ms.into()) => Err(InvalidSessionTimeout),
        _ => Ok(()),
    }
}

fn millis(count: i32) -> Time {
    Time::from_millis(count.max(1) as u64)
}

fn refused_join(error: ResponseError) -> JoinGroupResponse {
    JoinGroupResponse::default().with_error_code(error.code())
}

fn refused_sync(error: ResponseError) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(error.code())
}

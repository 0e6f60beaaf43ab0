//! A subscribed consumer under the classic protocol, eager or cooperative. It joins and heartbeats when it is polled.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::{Either, LocalBoxFuture, select};
use highwater_history::{Coordinated, Partition};
use highwater_interfaces::{ConsumerReport, Member, Membership, Offsets, Topics};
use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::join_group_request::JoinGroupRequestProtocol;
use highwater_wire::protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use highwater_wire::protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use highwater_wire::protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use highwater_wire::protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, OffsetCommitRequest, OffsetFetchRequest,
    SyncGroupRequest,
};

use super::assignor::assign;
use super::consumer::Consuming;
use super::coordinator_requests::{CoordinatorRequest, CoordinatorRequests, first_code};
use super::{Client, Handle};
use crate::timeline::{MILLISECOND, NEVER, Nanos, nanos};

/// A member sends heartbeats only between polls, so the work on one poll must not outlast its session.
const MAX_POLL_RECORDS: usize = 500;

#[derive(Clone, Default)]
pub struct MemberIdentity {
    pub group: StrBytes,
    pub member: StrBytes,
    pub instance: Option<StrBytes>,
    pub generation: i32,
}

pub struct SimMember {
    fetching: Handle<Consuming>,
    reports: UnboundedReceiver<ConsumerReport>,
    requests: CoordinatorRequests,
    topics: Topics,
    identity: MemberIdentity,
    owned: BTreeSet<Partition>,
    /// The partitions that it knew of when it last joined.
    subscribed: Vec<Partition>,
    next: NextStep,
}

enum NextStep {
    Join,
    /// The group's leader has assigned it these, and it has not started to read them yet.
    Adopt(BTreeSet<Partition>),
    Heartbeat {
        at: Nanos,
    },
    /// Another process has taken its `group.instance.id`. As in librdkafka, that is fatal.
    Fenced {
        is_reported: bool,
    },
}

impl SimMember {
    pub(super) fn new(
        fetching: Handle<Consuming>,
        reports: UnboundedReceiver<ConsumerReport>,
        requests: CoordinatorRequests,
        topics: Topics,
    ) -> Self {
        let identity = MemberIdentity {
            group: requests.settings.group.clone().unwrap_or_default(),
            instance: requests.settings.instance.clone(),
            ..MemberIdentity::default()
        };
        Self {
            fetching,
            reports,
            requests,
            topics,
            identity,
            owned: BTreeSet::new(),
            subscribed: Vec::new(),
            next: NextStep::Join,
        }
    }

    /// A request may take one session timeout, after which the group has dropped the member anyway.
    fn request<R>(&self, version: i16, request: R, wait: Nanos) -> CoordinatorRequest<'_, R> {
        let deadline = self.requests.now() + wait + self.requests.settings.session_timeout;
        CoordinatorRequest {
            to: Some((Coordinated::Groups, &self.identity.group)),
            version,
            request,
            wait,
            deadline,
        }
    }

    /// Joins or sends a heartbeat if that is due, and reports any change of assignment.
    async fn maintain_membership(&mut self) -> Option<ConsumerReport> {
        match std::mem::replace(&mut self.next, NextStep::Join) {
            NextStep::Fenced { is_reported } => {
                self.next = NextStep::Fenced { is_reported: true };
                let error = "Broker: Static consumer fenced by other consumer with same group.instance.id";
                (!is_reported).then(|| ConsumerReport::Error(error.to_owned()))
            }
            NextStep::Join if !self.owned.is_empty() && !self.requests.settings.cooperative => {
                self.revoke(self.owned.clone())
            }
            NextStep::Join if self.fetching.client.borrow().session.metadata.answers == 0 => None,
            NextStep::Join => match self.join().await {
                Ok(partitions) => {
                    self.next = NextStep::Adopt(partitions);
                    None
                }
                Err(error @ ResponseError::InvalidSessionTimeout) => {
                    Some(ConsumerReport::Error(format!("JoinGroup answered with {error}")))
                }
                Err(error) => self.rejoin_after(error),
            },
            NextStep::Adopt(partitions) if !self.owned.is_subset(&partitions) => {
                self.revoke(&self.owned - &partitions)
            }
            NextStep::Adopt(partitions) => self.adopt(&partitions - &self.owned).await,
            NextStep::Heartbeat { at } if at > self.requests.now() => {
                self.next = NextStep::Heartbeat { at };
                None
            }
            // It joins again when the partitions change. That starts a rebalance if it is the group's leader.
            NextStep::Heartbeat { .. } if self.listed() != self.subscribed => None,
            NextStep::Heartbeat { .. } => {
                let request = HeartbeatRequest::default()
                    .with_group_id(self.identity.group.clone().into())
                    .with_generation_id(self.identity.generation)
                    .with_member_id(self.identity.member.clone())
                    .with_group_instance_id(self.identity.instance.clone());
                let answer = self.requests.run(self.request(3, request, 0), |answer| answer.error_code).await;
                match answer.and_then(|answer| outcome(answer.error_code)) {
                    Ok(()) => {
                        self.next = self.next_heartbeat();
                        None
                    }
                    Err(error) => self.rejoin_after(error),
                }
            }
        }
    }

    fn listed(&self) -> Vec<Partition> {
        self.fetching.client.borrow().session.metadata.listed()
    }

    fn next_heartbeat(&self) -> NextStep {
        NextStep::Heartbeat { at: self.requests.now() + self.requests.settings.heartbeat_interval }
    }

    /// After any error but REBALANCE_IN_PROGRESS, its partitions may already belong to another member.
    fn rejoin_after(&mut self, error: ResponseError) -> Option<ConsumerReport> {
        if error == UnknownMemberId {
            self.identity.member = StrBytes::default();
        }
        if error == FencedInstanceId {
            self.next = NextStep::Fenced { is_reported: false };
        }
        if error == RebalanceInProgress { None } else { self.revoke(self.owned.clone()) }
    }

    fn revoke(&mut self, partitions: BTreeSet<Partition>) -> Option<ConsumerReport> {
        Client::change(&self.fetching.client, |role| {
            partitions.iter().for_each(|partition| role.unassign(*partition))
        });
        self.owned = &self.owned - &partitions;
        (!partitions.is_empty()).then(|| ConsumerReport::Revoked(Vec::from_iter(partitions)))
    }

    async fn join(&mut self) -> Result<BTreeSet<Partition>, ResponseError> {
        let settings = &self.requests.settings;
        let name = if settings.cooperative { "cooperative-sticky" } else { "range" };
        let protocol =
            JoinGroupRequestProtocol::default().with_name(name.into()).with_metadata(encode(&self.owned));
        let wait = settings.rebalance_timeout;
        let request = JoinGroupRequest::default()
            .with_group_id(self.identity.group.clone().into())
            .with_member_id(self.identity.member.clone())
            .with_group_instance_id(self.identity.instance.clone())
            .with_session_timeout_ms((settings.session_timeout / MILLISECOND) as i32)
            .with_rebalance_timeout_ms((wait / MILLISECOND) as i32)
            .with_protocol_type("consumer".into())
            .with_protocols(vec![protocol]);
        let joined = self.requests.run(self.request(5, request, wait), |answer| answer.error_code).await?;
        if [0, MemberIdRequired.code()].contains(&joined.error_code) {
            self.identity.member = joined.member_id;
        }
        outcome(joined.error_code)?;
        self.identity.generation = joined.generation_id;
        self.subscribed = self.listed();
        let owned: Vec<_> = joined.members.iter().map(|member| decode(&member.metadata)).collect();
        let shares = joined.members.iter().zip(assign(&owned, &self.subscribed)).map(|(member, share)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(encode(&share))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(self.identity.group.clone().into())
            .with_generation_id(self.identity.generation)
            .with_member_id(self.identity.member.clone())
            .with_group_instance_id(self.identity.instance.clone())
            .with_assignments(shares.collect());
        let wait = self.requests.settings.session_timeout;
        let synced = self.requests.run(self.request(3, request, wait), |answer| answer.error_code).await?;
        outcome(synced.error_code).map(|()| BTreeSet::from_iter(decode(&synced.assignment)))
    }

    async fn adopt(&mut self, partitions: BTreeSet<Partition>) -> Option<ConsumerReport> {
        let topics =
            self.topics.by_topic(partitions.iter().map(|partition| (*partition, ())), |index, ()| index);
        let topics = topics.map(|(name, indexes)| {
            OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(indexes)
        });
        let request = OffsetFetchRequest::default()
            .with_group_id(self.identity.group.clone().into())
            .with_require_stable(self.requests.settings.read_committed)
            .with_topics(Some(topics.collect()));
        let fetched = self.requests.complete(self.request(7, request, 0), |answer| {
            let codes =
                answer.topics.iter().flat_map(|topic| &topic.partitions).map(|offset| offset.error_code);
            first_code([answer.error_code].into_iter().chain(codes))
        });
        let Ok(fetched) = fetched.await else { return self.rejoin_after(RequestTimedOut) };
        let offset_of = |partition| {
            let (name, index) = self.topics.locate(partition);
            let topic = fetched.topics.iter().find(|topic| topic.name == *name)?;
            let offset = topic.partitions.iter().find(|it| it.partition_index == index)?.committed_offset;
            (offset >= 0).then_some(offset)
        };
        Client::change(&self.fetching.client, |role| {
            partitions.iter().for_each(|partition| role.assign(*partition, offset_of(*partition)));
        });
        self.owned.extend(&partitions);
        self.next = self.next_heartbeat();
        Some(ConsumerReport::Assigned(Vec::from_iter(partitions)))
    }
}

impl Member for SimMember {
    fn poll(&mut self, wait: Duration) -> LocalBoxFuture<'_, Vec<ConsumerReport>> {
        Box::pin(async move {
            let timeline = self.requests.wire.timeline.clone();
            let mut reports = Vec::new();
            let change = self.maintain_membership().await;
            if change.is_none() {
                let due = match self.next {
                    NextStep::Heartbeat { at } => at,
                    NextStep::Fenced { is_reported: true } => NEVER,
                    NextStep::Join | NextStep::Adopt(_) | NextStep::Fenced { .. } => {
                        timeline.now() + MILLISECOND
                    }
                };
                if let Either::Left((first, _)) =
                    select(self.reports.next(), timeline.sleep(due.min(timeline.now() + nanos(wait)))).await
                {
                    reports.extend(first);
                }
            }
            // No record from before a change of assignment may be left for a later poll.
            let most = if change.is_some() { usize::MAX } else { MAX_POLL_RECORDS };
            reports.extend(std::iter::from_fn(|| self.reports.try_recv().ok()).take(most));
            reports.retain(
                |report| !matches!(report, ConsumerReport::Record(it) if !self.owned.contains(&it.partition)),
            );
            reports.extend(change);
            reports
        })
    }

    fn commit(&mut self, offsets: Offsets) -> LocalBoxFuture<'_, Result<(), String>> {
        let topics = self.topics.by_topic(offsets, |index, offset| {
            OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        });
        let topics = topics.map(|(name, offsets)| {
            OffsetCommitRequestTopic::default().with_name(name).with_partitions(offsets)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(self.identity.group.clone().into())
            .with_generation_id_or_member_epoch(self.identity.generation)
            .with_member_id(self.identity.member.clone())
            .with_group_instance_id(self.identity.instance.clone())
            .with_topics(topics.collect());
        Box::pin(async move {
            let committed = self.requests.complete(self.request(7, request, 0), |answer| {
                first_code(
                    answer.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code),
                )
            });
            committed.await.map(drop)
        })
    }

    fn membership(&self) -> Option<Membership> {
        Some(Membership(Arc::new(self.identity.clone())))
    }

    fn leave(mut self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        self.revoke(self.owned.clone());
        let request = LeaveGroupRequest::default().with_group_id(self.identity.group.clone().into());
        let request = request.with_member_id(self.identity.member.clone());
        Box::pin(async move {
            // A static member keeps its place for its next process.
            if self.identity.instance.is_none() {
                drop(self.requests.run(self.request(1, request, 0), |answer| answer.error_code).await)
            }
        })
    }
}

fn outcome(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

/// Subscriptions and assignments are opaque to the broker, and every member is simulated, so any encoding will do.
fn encode<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Bytes {
    partitions.into_iter().flat_map(|partition| partition.to_be_bytes()).collect()
}

fn decode(bytes: &[u8]) -> Vec<Partition> {
    bytes.as_chunks().0.iter().map(|number| Partition::from_be_bytes(*number)).collect()
}

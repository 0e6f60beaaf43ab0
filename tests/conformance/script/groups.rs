//! The classic group protocol, and committed offsets.

use anyhow::Result;
use bytes::Bytes;
use highwater_history::NodeId;
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::join_group_request::JoinGroupRequestProtocol;
use highwater_wire::protocol::messages::leave_group_request::MemberIdentity;
use highwater_wire::protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use highwater_wire::protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use highwater_wire::protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use highwater_wire::protocol::messages::*;

use super::MIN_ISR_2;
use crate::lab::{Lab, topic_name, until};
use crate::probe::ALL;
use crate::transcript::error_name;

const TOPIC: &str = "consumed";
const LONG_TIMEOUT_MS: i32 = 60_000;

/// A group at its coordinator.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    lab: &'a Lab,
    pub name: &'static str,
    pub node: NodeId,
    /// The `group.instance.id` in its members' requests.
    instance: Option<&'static str>,
}

pub async fn find_coordinator(lab: &Lab, key_type: i8, key: &'static str) -> Result<NodeId> {
    let mut found = -1;
    until(&format!("{key} has a coordinator"), async || {
        let request = FindCoordinatorRequest::default().with_key(key.into()).with_key_type(key_type);
        found =
            lab.ask(1, 3, request).await.ok().filter(|it| it.error_code == 0).map_or(-1, |it| it.node_id.0);
        found > 0
    })
    .await?;
    Ok(found)
}

impl<'a> Group<'a> {
    pub async fn find(lab: &'a Lab, name: &'static str) -> Result<Self> {
        let group = Self { lab, name, node: find_coordinator(lab, 0, name).await?, instance: None };
        until("its coordinator has loaded", async || group.offset(TOPIC, false).await.starts_with("ok ok"))
            .await?;
        Ok(group)
    }

    pub fn id(self) -> GroupId {
        GroupId(self.name.into())
    }

    pub async fn offset(self, topic: &'static str, stable: bool) -> String {
        let topic =
            OffsetFetchRequestTopic::default().with_name(topic_name(topic)).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default().with_group_id(self.id()).with_topics(Some(vec![topic]));
        let Ok(answer) = self.lab.ask(self.node, 7, request.with_require_stable(stable)).await else {
            return String::new();
        };
        let partitions = answer.topics.iter().flat_map(|topic| &topic.partitions).map(|it| {
            format!(
                " {} offset={} metadata={:?}",
                error_name(it.error_code),
                it.committed_offset,
                it.metadata
            )
        });
        error_name(answer.error_code) + &partitions.collect::<String>()
    }

    fn join_request(self, member: &StrBytes, protocol: &'static str) -> JoinGroupRequest {
        let protocol =
            JoinGroupRequestProtocol::default().with_name(protocol.into()).with_metadata("wish".into());
        JoinGroupRequest::default()
            .with_group_id(self.id())
            .with_member_id(member.clone())
            .with_group_instance_id(self.instance.map(Into::into))
            .with_session_timeout_ms(LONG_TIMEOUT_MS)
            .with_rebalance_timeout_ms(LONG_TIMEOUT_MS)
            .with_protocol_type("test".into())
            .with_protocols(vec![protocol])
    }

    /// Returns the member's id.
    async fn join(self, label: &str, request: JoinGroupRequest) -> StrBytes {
        let answer = self.lab.ask(self.node, 5, request).await;
        let member = answer.as_ref().map(|it| it.member_id.clone()).unwrap_or_default();
        self.lab.note_answer(label, answer, |it| {
            let (error, leads) = (error_name(it.error_code), it.error_code == 0 && it.leader == it.member_id);
            format!("{error} generation={} leads={leads} members={}", it.generation_id, it.members.len())
        });
        member
    }

    async fn sync(
        self,
        label: &str,
        (member, generation): (&StrBytes, i32),
        shares: &[(&StrBytes, &'static str)],
    ) {
        let shares = shares.iter().map(|(member, share)| {
            SyncGroupRequestAssignment::default()
                .with_member_id((*member).clone())
                .with_assignment(Bytes::from(*share))
        });
        let request = SyncGroupRequest::default().with_group_id(self.id()).with_member_id(member.clone());
        let request = request
            .with_group_instance_id(self.instance.map(Into::into))
            .with_generation_id(generation)
            .with_assignments(shares.collect());
        self.lab.note_answer(label, self.lab.ask(self.node, 3, request).await, |it| {
            format!("{} share={}", error_name(it.error_code), it.assignment.escape_ascii())
        });
    }

    async fn heartbeat(self, (member, generation): (&StrBytes, i32)) -> String {
        let request = HeartbeatRequest::default().with_group_id(self.id()).with_member_id(member.clone());
        let request = request.with_group_instance_id(self.instance.map(Into::into));
        let answer = self.lab.ask(self.node, 3, request.with_generation_id(generation)).await;
        answer.map(|it| error_name(it.error_code)).unwrap_or_default()
    }

    async fn commit(
        self,
        label: &str,
        (member, generation): (&StrBytes, i32),
        topic: &'static str,
        offset: i64,
    ) {
        let partition = OffsetCommitRequestPartition::default()
            .with_committed_offset(offset)
            .with_committed_metadata(Some("note".into()));
        let topic =
            OffsetCommitRequestTopic::default().with_name(topic_name(topic)).with_partitions(vec![partition]);
        let request = OffsetCommitRequest::default().with_group_id(self.id()).with_member_id(member.clone());
        let request = request
            .with_group_instance_id(self.instance.map(Into::into))
            .with_generation_id_or_member_epoch(generation)
            .with_topics(vec![topic]);
        self.lab.note_answer(label, self.lab.ask(self.node, 7, request).await, |it| {
            it.topics.iter().flat_map(|topic| &topic.partitions).map(|it| error_name(it.error_code)).collect()
        });
    }

    async fn leave(self, label: &str, member: &StrBytes) {
        let members = vec![
            MemberIdentity::default()
                .with_member_id(member.clone())
                .with_group_instance_id(self.instance.map(Into::into)),
        ];
        let request = LeaveGroupRequest::default().with_group_id(self.id()).with_members(members);
        self.lab.note_answer(label, self.lab.ask(self.node, 3, request).await, |it| {
            let each: Vec<_> = it.members.iter().map(|member| error_name(member.error_code)).collect();
            format!("{} {each:?}", error_name(it.error_code))
        });
    }

    async fn describe(self, label: &str) {
        let request = DescribeGroupsRequest::default().with_groups(vec![self.id()]);
        self.lab.note_answer(label, self.lab.ask(self.node, 5, request).await, |answer| {
            let describe = |it: &describe_groups_response::DescribedGroup| {
                let error = error_name(it.error_code);
                format!(
                    "{error} {} protocol={} members={}",
                    it.group_state,
                    it.protocol_data,
                    it.members.len()
                )
            };
            answer.groups.iter().map(describe).collect()
        });
    }

    async fn delete(self, label: &str) {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id()]);
        self.lab.note_answer(label, self.lab.ask(self.node, 2, request).await, |answer| {
            answer.results.iter().map(|it| error_name(it.error_code)).collect()
        });
    }
}

pub async fn run(lab: &Lab) -> Result<()> {
    lab.begin("groups");
    lab.create(TOPIC, &[1, 2, 3], MIN_ISR_2).await?;
    let group = Group::find(lab, "readers").await?;
    let elsewhere = Group { node: group.node % 3 + 1, ..group };
    let (nobody, stranger) = (StrBytes::default(), StrBytes::from("stranger"));
    let request = |member: &StrBytes| group.join_request(member, "range");

    lab.note("offset before any commit", group.offset(TOPIC, false).await);
    group.describe("unknown group").await;
    elsewhere.join("join at another broker", request(&nobody)).await;
    elsewhere.commit("commit at another broker", (&nobody, -1), TOPIC, 1).await;
    group.join("join with a short session", request(&nobody).with_session_timeout_ms(1)).await;
    group.join("join without a group", request(&nobody).with_group_id(GroupId::default())).await;
    group.join("join as a stranger", request(&stranger)).await;

    let first = group.join("join without an id", request(&nobody)).await;
    group.join("first member", request(&first)).await;

    group.commit("commit before the assignment", (&first, 1), TOPIC, 1).await;
    group.sync("sync in another generation", (&first, 5), &[]).await;
    group.sync("first assignment", (&first, 1), &[(&first, "all")]).await;
    group.describe("stable").await;
    for (label, member) in [
        ("member", (&first, 1)),
        ("old generation", (&first, 0)),
        ("stranger", (&stranger, 1)),
        ("outsider", (&nobody, -1)),
    ] {
        lab.note(&format!("heartbeat of {label}"), group.heartbeat(member).await);
        group.commit(&format!("commit of {label}"), member, TOPIC, 4 + i64::from(member.1)).await;
    }
    group.commit("commit to an unknown topic", (&first, 1), "no-such-topic", 1).await;
    lab.note("committed offset", group.offset(TOPIC, false).await);
    lab.note("another group's offset", Group { name: "others", ..group }.offset(TOPIC, false).await);
    group.join("join with another protocol", group.join_request(&nobody, "sticky")).await;
    group.delete("delete with members").await;

    let second = group.join("second join without an id", request(&nobody)).await;
    let rejoin = async {
        until("it rebalances", async || group.heartbeat((&first, 1)).await == "RebalanceInProgress").await?;
        group.commit("commit while it rebalances", (&first, 1), TOPIC, 7).await;
        anyhow::Ok(group.join("first member again", request(&first)).await)
    };
    futures::join!(group.join("second member", request(&second)), rejoin).1?;
    group.sync("leader's share", (&first, 2), &[(&first, "even"), (&second, "odd")]).await;
    group.sync("second member's share", (&second, 2), &[]).await;
    group.commit("commit of the generation before", (&first, 1), TOPIC, 2).await;
    group.leave("a stranger leaves", &stranger).await;
    group.leave("second member leaves", &second).await;
    lab.note("heartbeat of the one left", group.heartbeat((&first, 2)).await);
    group.leave("first member leaves", &first).await;
    group.describe("empty").await;
    lab.note("offset of the empty group", group.offset(TOPIC, false).await);
    group.commit("reset", (&nobody, -1), TOPIC, 0).await;
    lab.note("offset after the reset", group.offset(TOPIC, false).await);
    group.delete("delete").await;
    group.delete("delete again").await;
    lab.note("offset of the deleted group", group.offset(TOPIC, false).await);
    Ok(())
}

pub async fn static_members(lab: &Lab) -> Result<()> {
    lab.begin("static members");
    let group = Group { instance: Some("one"), ..Group::find(lab, "static").await? };
    let (other, nobody) = (Group { instance: Some("two"), ..group }, StrBytes::default());
    let first = group.join("join", group.join_request(&nobody, "range")).await;
    group.sync("assignment", (&first, 1), &[(&first, "all")]).await;
    let second = group.join("join as its successor", group.join_request(&nobody, "range")).await;
    group.sync("the successor's share", (&second, 1), &[]).await;
    lab.note("heartbeat of the replaced", group.heartbeat((&first, 1)).await);
    lab.note("heartbeat of an unknown instance", other.heartbeat((&second, 1)).await);
    group.join("join of the replaced", group.join_request(&first, "range")).await;
    group.sync("sync of the replaced", (&first, 1), &[]).await;
    group.commit("commit of the replaced", (&first, 1), TOPIC, 1).await;
    group.commit("commit of the successor", (&second, 1), TOPIC, 1).await;
    group.leave("the replaced leaves", &first).await;

    let request = group.join_request(&nobody, "range").with_rebalance_timeout_ms(1000);
    lab.note_answer("join in version 9", lab.ask(group.node, 9, request).await, |it| {
        format!(
            "leads={} members={} skips={}",
            it.leader == it.member_id,
            it.members.len(),
            it.skip_assignment
        )
    });
    let request = other.join_request(&nobody, "range").with_rebalance_timeout_ms(1000);
    other.join("join while the first is silent", request).await;
    group.leave("removal by instance", &nobody).await;
    group.leave("removal of an unknown instance", &nobody).await;
    Ok(())
}

pub async fn recreated_topic(lab: &Lab) -> Result<()> {
    const NAME: &str = "recreated";
    lab.begin("recreated topic");
    let (old, group) = (lab.create(NAME, &[1, 2, 3], &[]).await?, Group::find(lab, "forgetful").await?);
    old.write(ALL, "old").await?;
    group.commit("commit", (&StrBytes::default(), -1), NAME, 1).await;
    lab.note("offset before", group.offset(NAME, false).await);
    let deletion = DeleteTopicsRequest::default().with_topic_names(vec![topic_name(NAME)]);
    lab.ask(1, 5, deletion.with_timeout_ms(LONG_TIMEOUT_MS)).await?;
    until("the offset is gone", async || group.offset(NAME, false).await.contains("offset=-1")).await?;
    until("the topic is gone", async || old.look_up(false).await.is_ok_and(|it| it.error_code != 0)).await?;
    let new = lab.create(NAME, &[1, 2, 3], &[]).await?;
    new.write(ALL, "new").await?;
    new.version(13).fetch("fetch by the new id", 0).await;
    old.version(13).fetch("fetch by the old id", 0).await;
    Ok(())
}

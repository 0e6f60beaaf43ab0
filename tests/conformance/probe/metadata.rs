//! Metadata, DescribeTopicPartitions and ElectLeaders.

use highwater_interfaces::WireError;
use highwater_wire::kraft::{NO_LEADER, PartitionState};
use highwater_wire::protocol::messages::describe_topic_partitions_request::TopicRequest;
use highwater_wire::protocol::messages::describe_topic_partitions_response::DescribeTopicPartitionsResponseTopic;
use highwater_wire::protocol::messages::elect_leaders_request::TopicPartitions;
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::metadata_response::MetadataResponseTopic;
use highwater_wire::protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, ElectLeadersRequest, MetadataRequest,
};

use super::{DEBUGGER, LATEST, Probe, only};
use crate::lab::topic_name;
use crate::transcript::error_name;

impl Probe<'_> {
    pub async fn look_up(self, may_create: bool) -> Result<MetadataResponseTopic, WireError> {
        let wanted = MetadataRequestTopic::default().with_name(Some(topic_name(self.topic)));
        let request = MetadataRequest::default().with_topics(Some(vec![wanted]));
        only(self.ask(12, request.with_allow_auto_topic_creation(may_create)).await?.topics)
    }

    pub async fn metadata(self, label: &str) {
        self.lab.note_answer(label, self.look_up(false).await, |topic| {
            let partitions = topic.partitions.iter().map(|it| {
                let (error, leader, epoch) = (error_name(it.error_code), it.leader_id.0, it.leader_epoch);
                let [replicas, isr, offline] =
                    [&it.replica_nodes, &it.isr_nodes, &it.offline_replicas].map(|list| ids(list));
                format!("{error} leader={leader} epoch={epoch} replicas={replicas:?} isr={isr:?} offline={offline:?}")
            });
            format!("{} [{}]", error_name(topic.error_code), partitions.collect::<Vec<_>>().join("; "))
        });
    }

    async fn description(self) -> Result<DescribeTopicPartitionsResponseTopic, WireError> {
        let wanted = TopicRequest::default().with_name(topic_name(self.topic));
        only(self.ask(0, DescribeTopicPartitionsRequest::default().with_topics(vec![wanted])).await?.topics)
    }

    pub async fn describe(self, label: &str) {
        self.lab.note_answer(label, self.description().await, |topic| {
            let partitions = topic.partitions.iter().map(|it| {
                let (error, leader, epoch) = (error_name(it.error_code), it.leader_id.0, it.leader_epoch);
                let [elr, last_known] =
                    [&it.eligible_leader_replicas, &it.last_known_elr].map(|list| list.as_deref().map(ids));
                let (isr, offline) = (ids(&it.isr_nodes), ids(&it.offline_replicas));
                format!(
                    "{error} leader={leader} epoch={epoch} isr={isr:?} elr={elr:?} last_known={last_known:?} \
                     offline={offline:?}"
                )
            });
            format!("{} [{}]", error_name(topic.error_code), partitions.collect::<Vec<_>>().join("; "))
        });
    }

    /// Whether the broker describes this state. Kafka does that before its replica takes the new role, so ask both.
    pub async fn knows(self, state: &PartitionState) -> bool {
        let Ok(described) = self.description().await.and_then(|topic| only(topic.partitions)) else {
            return false;
        };
        let elr = ids(described.eligible_leader_replicas.as_deref().unwrap_or_default());
        let is_described = (described.leader_id.0, described.leader_epoch)
            == (state.leader, state.leader_epoch)
            && (&ids(&described.isr_nodes), &elr) == (&state.isr, &state.elr);
        let has_role = state.replicas.contains(&self.node) && state.leader != NO_LEADER;
        let replica = self.as_replica(DEBUGGER).in_epoch(state.leader_epoch);
        is_described && (!has_role || replica.find(LATEST).await.is_ok_and(|answer| answer.error_code == 0))
    }

    pub async fn elect(self, label: &str, unclean: bool) {
        let wanted = TopicPartitions::default()
            .with_topic(topic_name(self.topic))
            .with_partitions(vec![self.partition]);
        let request = ElectLeadersRequest::default().with_election_type(unclean.into());
        let response = self.ask(2, request.with_topic_partitions(Some(vec![wanted]))).await;
        let results = response.map(|response| response.replica_election_results);
        let answer = results.and_then(|topics| only(topics.into_iter().flat_map(|it| it.partition_result)));
        self.lab.note_answer(label, answer, |answer| error_name(answer.error_code));
    }
}

fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

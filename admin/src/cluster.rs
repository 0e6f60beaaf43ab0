//! Requests about brokers, topics and leaders.

use std::collections::BTreeMap;

use highwater_history::NodeId;
use highwater_wire::ResponseError::{InvalidPartitions, ThrottlingQuotaExceeded, UnknownTopicId};
use highwater_wire::Uuid;
use highwater_wire::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use highwater_wire::protocol::messages::create_topics_request::*;
use highwater_wire::protocol::messages::delete_topics_request::DeleteTopicState;
use highwater_wire::protocol::messages::elect_leaders_request::TopicPartitions;
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::*;

use crate::error::{check_with, first, first_ok, unless};
use crate::{AdminClient, Result, Versions, check, millis, text};

/// Leader epochs came with v7. Before v10 every topic id is nil.
pub(crate) const METADATA: Versions = 7..=12;

#[derive(Default)]
pub struct NewTopic<'a> {
    pub name: &'a str,
    /// The cluster chooses a count that is left out, unless there are assignments.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// The replicas of each partition.
    pub assignments: Vec<Vec<NodeId>>,
    pub config: BTreeMap<String, String>,
    pub validate_only: bool,
}

#[derive(Clone, Copy)]
pub enum Election {
    Preferred = 0,
    Unclean = 1,
}

pub(crate) fn api_versions_request() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name("highwater".into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into())
}

impl AdminClient<'_> {
    /// From v3 on, the answer also has the cluster's features.
    pub async fn api_versions(self) -> Result<ApiVersionsResponse> {
        self.send(0..=3, api_versions_request()).await
    }

    /// Metadata without topics. It needs no leader epochs, so older brokers will do.
    pub async fn brokers(self) -> Result<MetadataResponse> {
        self.send(4..=*METADATA.end(), MetadataRequest::default().with_topics(Some(Vec::new()))).await
    }

    /// `None` asks for every topic that the user may see. It never creates one.
    pub async fn metadata(self, topics: Option<&[&str]>) -> Result<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(text(name)));
        let request = MetadataRequest::default().with_topics(topics.map(|it| it.iter().map(topic).collect()));
        self.send(METADATA, request.with_allow_auto_topic_creation(false)).await
    }

    /// A client for the broker that takes the controller's requests. Under KRaft any broker forwards them.
    pub async fn controller(self) -> Result<Self> {
        let MetadataResponse { brokers, controller_id, .. } = self.brokers().await?;
        let is_listed = brokers.iter().any(|broker| broker.node_id == controller_id);
        Ok(if is_listed { Self { node: controller_id.0, ..self } } else { self })
    }

    /// Returns the number of partitions and the replication factor, if the broker tells them.
    pub async fn create_topic(self, topic: &NewTopic<'_>) -> Result<[Option<u32>; 2]> {
        let assignments = (0..).zip(&topic.assignments).map(|(index, replicas)| {
            let replicas = replicas.iter().copied().map(BrokerId).collect();
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(replicas)
        });
        let configs = (topic.config.iter()).map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let creatable = CreatableTopic::default()
            .with_name(text(topic.name))
            .with_num_partitions(topic.partitions.unwrap_or(-1))
            .with_replication_factor(topic.replication_factor.unwrap_or(-1))
            .with_assignments(assignments.collect())
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![creatable])
            .with_validate_only(topic.validate_only)
            .with_timeout_ms(millis(self.timeout));
        // Counts may be left out from v4 on. From v6 on, an exceeded quota has an error code of its own.
        let sent = self.resend_if_throttled(4..=7, request, |response| {
            response.topics.iter().any(|it| it.error_code == ThrottlingQuotaExceeded.code())
        });
        let answer = first(ApiKey::CreateTopics, sent.await?.topics)?;
        check_with(ApiKey::CreateTopics, answer.error_code, answer.error_message)?;
        let counts = [answer.num_partitions, answer.replication_factor.into()];
        Ok(counts.map(|count| u32::try_from(count).ok().filter(|count| *count > 0)))
    }

    /// It is no error if the topic already has that many partitions.
    pub async fn grow_topic(self, name: &str, partitions: u32) -> Result<()> {
        let topic = CreatePartitionsTopic::default().with_name(text(name)).with_count(partitions as i32);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic.with_assignments(None)]);
        let response = self.send(0..=3, request.with_timeout_ms(millis(self.timeout))).await?;
        let answer = first(ApiKey::CreatePartitions, response.results)?;
        unless(
            InvalidPartitions,
            check_with(ApiKey::CreatePartitions, answer.error_code, answer.error_message),
        )
    }

    pub async fn delete_topic(self, name: &str) -> Result<()> {
        self.delete_topics(1..=5, DeleteTopicsRequest::default().with_topic_names(vec![text(name)])).await
    }

    /// A copy of this request that arrives late cannot delete a successor. It is no error if the topic is gone.
    pub async fn delete_topic_by_id(self, id: Uuid) -> Result<()> {
        let topic = DeleteTopicState::default().with_name(None).with_topic_id(id);
        unless(
            UnknownTopicId,
            self.delete_topics(6..=6, DeleteTopicsRequest::default().with_topics(vec![topic])).await,
        )
    }

    async fn delete_topics(self, usable: Versions, request: DeleteTopicsRequest) -> Result<()> {
        let sent =
            self.resend_if_throttled(usable, request.with_timeout_ms(millis(self.timeout)), |response| {
                response.responses.iter().any(|it| it.error_code == ThrottlingQuotaExceeded.code())
            });
        first_ok(ApiKey::DeleteTopics, sent.await?.responses, |it| it.error_code).map(drop)
    }

    /// Fails only if the request as a whole is refused. With no topics, it elects nobody.
    pub async fn elect_leaders(self, election: Election, topics: &[(TopicName, Vec<i32>)]) -> Result<()> {
        let topics = (topics.iter().cloned())
            .map(|(name, indexes)| TopicPartitions::default().with_topic(name).with_partitions(indexes));
        let request = ElectLeadersRequest::default()
            .with_election_type(election as i8)
            .with_timeout_ms(millis(self.timeout))
            .with_topic_partitions(Some(topics.collect()));
        // The type of election came with v1.
        check(ApiKey::ElectLeaders, self.send(1..=2, request).await?.error_code)
    }
}

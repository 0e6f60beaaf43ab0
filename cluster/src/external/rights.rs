//! The ACLs that a run needs, and a trial of each before the run makes anything.
//!
//! A broker checks an ACL before it looks for the partition or the group. So a request about one that does not
//! exist changes nothing, and its error tells whether the ACL is there.

use std::fmt;

use anyhow::{Result, ensure};
use futures::future::join_all;
use highwater_wire::ResponseError;
use highwater_wire::protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::{
    DeleteGroupsRequest, DeleteRecordsRequest, ElectLeadersRequest, EndTxnRequest, FetchRequest, GroupId,
    HeartbeatRequest, ProduceRequest, TransactionalId,
};
use serde::Serialize;

use super::admin::{Admin, text, topic_name};

const NO_PARTITION: i32 = i32::MAX;
const REFUSALS: [ResponseError; 4] = [
    ResponseError::TopicAuthorizationFailed,
    ResponseError::GroupAuthorizationFailed,
    ResponseError::TransactionalIdAuthorizationFailed,
    ResponseError::ClusterAuthorizationFailed,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Topic,
    Group,
    TransactionalId,
    Cluster,
}

impl Resource {
    /// As in the flags of `kafka-acls.sh`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Group => "group",
            Self::TransactionalId => "transactional-id",
            Self::Cluster => "cluster",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Operation {
    Create,
    Write,
    Read,
    Delete,
    Describe,
    DescribeConfigs,
    Alter,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Acl {
    pub resource: Resource,
    /// Empty for the cluster.
    pub name: String,
    pub prefixed: bool,
    pub operation: Operation,
    /// Without it the run goes on, and lists what it could not see.
    pub optional: bool,
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, name, operation, .. } = self;
        match resource {
            Resource::Cluster => write!(f, "{operation:?} on the cluster"),
            _ => write!(
                f,
                "{operation:?} on {} {name}{}",
                resource.name(),
                if self.prefixed { "*" } else { "" }
            ),
        }
    }
}

impl Admin<'_> {
    /// `run_name` is a name under the prefix that nothing has yet.
    pub async fn check_acls(&self, acls: &[Acl], run_name: &str) -> Result<()> {
        let trials = acls.iter().map(async |acl| {
            // A cluster that does not take the trial may still take the run.
            let code = self.try_out(acl, if acl.prefixed { run_name } else { &acl.name }).await.ok()??;
            REFUSALS.contains(&ResponseError::try_from_code(code)?).then(|| acl.to_string())
        });
        let missing: Vec<_> = join_all(trials).await.into_iter().flatten().collect();
        ensure!(
            missing.is_empty(),
            "an ACL is missing on {}: {}. --dry-run lists all that this run needs",
            self.remote.bootstrap_servers(),
            missing.join(", ")
        );
        Ok(())
    }

    /// The error code of a request that takes this ACL. None for those that the survey itself tries.
    async fn try_out(&self, acl: &Acl, name: &str) -> Result<Option<i16>> {
        Ok(match (acl.resource, acl.operation) {
            (Resource::Topic, Operation::Write) => {
                let nothing = PartitionProduceData::default()
                    .with_index(NO_PARTITION)
                    .with_records(Some(Default::default()));
                let topic = TopicProduceData::default()
                    .with_name(topic_name(name))
                    .with_partition_data(vec![nothing]);
                let response = self
                    .ask(3..=8, ProduceRequest::default().with_acks(1).with_topic_data(vec![topic]))
                    .await?;
                response
                    .responses
                    .iter()
                    .flat_map(|topic| &topic.partition_responses)
                    .map(|it| it.error_code)
                    .next()
            }
            (Resource::Topic, Operation::Read) => {
                let nothing = FetchPartition::default().with_partition(NO_PARTITION);
                let topic = FetchTopic::default().with_topic(topic_name(name)).with_partitions(vec![nothing]);
                let response = self.ask(11..=11, FetchRequest::default().with_topics(vec![topic])).await?;
                response.responses.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code).next()
            }
            // DeleteTopics looks for the topic first, and DeleteRecords takes the same ACL.
            (Resource::Topic, Operation::Delete) => {
                let nothing = DeleteRecordsPartition::default().with_partition_index(NO_PARTITION);
                let topic =
                    DeleteRecordsTopic::default().with_name(topic_name(name)).with_partitions(vec![nothing]);
                let response =
                    self.ask(0..=1, DeleteRecordsRequest::default().with_topics(vec![topic])).await?;
                response.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code).next()
            }
            (Resource::Group, Operation::Read) => {
                let request =
                    HeartbeatRequest::default().with_group_id(GroupId(text(name))).with_member_id(text(name));
                Some(self.ask(0..=3, request).await?.error_code)
            }
            (Resource::Group, Operation::Delete) => {
                let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(name))]);
                self.ask(0..=1, request).await?.results.first().map(|result| result.error_code)
            }
            (Resource::TransactionalId, Operation::Write) => {
                let request = EndTxnRequest::default().with_transactional_id(TransactionalId(text(name)));
                Some(self.ask(0..=2, request).await?.error_code)
            }
            // An empty list names no partition. No list at all would name every one.
            (Resource::Cluster, Operation::Alter) => {
                let request = ElectLeadersRequest::default().with_topic_partitions(Some(Vec::new()));
                Some(self.ask(1..=2, request).await?.error_code)
            }
            _ => None,
        })
    }
}

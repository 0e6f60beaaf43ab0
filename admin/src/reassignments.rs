//! Requests that move replicas, and that take a broker out of the cluster.

use highwater_history::NodeId;
use highwater_wire::ResponseError::{BrokerIdNotRegistered, NoReassignmentInProgress};
use highwater_wire::protocol::messages::alter_partition_reassignments_request::*;
use highwater_wire::protocol::messages::*;

use crate::error::{check_with, first, unless};
use crate::{AdminClient, Result, millis, text};

impl AdminClient<'_> {
    /// Returns once the controller has begun to move the partition to these replicas.
    pub async fn reassign(self, topic: &str, index: i32, replicas: &[NodeId]) -> Result<()> {
        self.alter_reassignment(topic, index, Some(replicas.iter().copied().map(BrokerId).collect())).await
    }

    /// It is no error if the partition is not being moved.
    pub async fn cancel_reassignment(self, topic: &str, index: i32) -> Result<()> {
        unless(NoReassignmentInProgress, self.alter_reassignment(topic, index, None).await)
    }

    async fn alter_reassignment(
        self,
        topic: &str,
        index: i32,
        replicas: Option<Vec<BrokerId>>,
    ) -> Result<()> {
        let api = ApiKey::AlterPartitionReassignments;
        let partition = ReassignablePartition::default().with_partition_index(index).with_replicas(replicas);
        let topic = ReassignableTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
        let request = AlterPartitionReassignmentsRequest::default().with_timeout_ms(millis(self.timeout));
        let response = self.send(0..=0, request.with_topics(vec![topic])).await?;
        check_with(api, response.error_code, response.error_message)?;
        let answer = first(api, response.responses.into_iter().flat_map(|topic| topic.partitions))?;
        check_with(api, answer.error_code, answer.error_message)
    }

    /// It is no error if the broker is not registered.
    pub async fn unregister_broker(self, node: NodeId) -> Result<()> {
        let answer =
            self.send(0..=0, UnregisterBrokerRequest::default().with_broker_id(BrokerId(node))).await?;
        unless(
            BrokerIdNotRegistered,
            check_with(ApiKey::UnregisterBroker, answer.error_code, answer.error_message),
        )
    }
}

//! Requests that a broker answers from its own copy of the metadata, which may be stale.

use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::kraft::{NO_LEADER, PartitionState};
use highwater_wire::protocol::messages::describe_cluster_response::DescribeClusterBroker;
use highwater_wire::protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};

use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use highwater_wire::protocol::messages::*;

use super::Broker;
use super::coordinator::is_internal;
use crate::api::{self, broker_ids};
use crate::context::Context;

const BROKER_ENDPOINTS: i8 = 1;
/// Kafka's `max.request.partition.size.limit`.
const MAX_DESCRIBED_PARTITIONS: i32 = 2000;

impl Broker {
    pub(super) fn describe_metadata(
        &mut self,
        ctx: &Context,
        listener: &str,
        request: MetadataRequest,
        version: i16,
    ) -> MetadataResponse {
        let by_name =
            |name: &StrBytes| MetadataRequestTopic::default().with_name(Some(TopicName(name.clone())));
        let wanted = request.topics.filter(|topics| version > 0 || !topics.is_empty());
        let wanted = wanted.unwrap_or_else(|| self.image.topic_ids.keys().map(by_name).collect());
        let topics: Vec<_> =
            wanted.into_iter().map(|topic| self.describe_topic(listener, topic, version)).collect();
        if request.allow_auto_topic_creation && ctx.config.flag("auto.create.topics.enable") {
            let missing = topics.iter().filter(|topic| topic.error_code == UnknownTopicOrPartition.code());
            missing
                .filter_map(|topic| topic.name.clone())
                .for_each(|name| self.forwarder.auto_create(ctx, name));
        }
        let brokers = self.image.brokers.keys().filter_map(|id| {
            let endpoint = self.image.endpoint(*id, listener)?;
            let rack = self.image.brokers[id].rack.clone().map(StrBytes::from);
            let broker = MetadataResponseBroker::default().with_node_id((*id).into()).with_rack(rack);
            Some(broker.with_host(endpoint.host.clone().into()).with_port(endpoint.port.into()))
        });
        MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(api::CLUSTER_ID))
            .with_controller_id(self.admin_broker(ctx))
            .with_topics(topics)
    }

    fn describe_topic(
        &self,
        listener: &str,
        wanted: MetadataRequestTopic,
        version: i16,
    ) -> MetadataResponseTopic {
        let name = wanted.name.filter(|_| wanted.topic_id.is_nil());
        let found = match &name {
            Some(name) => self.image.topic_named(name),
            None => self.image.topics.get(&wanted.topic_id).map(|topic| (wanted.topic_id, topic)),
        };
        let Some((id, topic)) = found else {
            let error = match &name {
                Some(name) => missing_topic_error(name),
                None => UnknownTopicId,
            };
            let name = name.or_else(|| (version < 12).then(TopicName::default));
            return MetadataResponseTopic::default()
                .with_error_code(error.code())
                .with_name(name)
                .with_topic_id(wanted.topic_id);
        };
        let partitions = (0..).zip(&topic.partitions).map(|(index, state)| {
            let leader = self.reachable_leader(state, listener);
            MetadataResponsePartition::default()
                .with_error_code(if leader == NO_LEADER { LeaderNotAvailable.code() } else { 0 })
                .with_partition_index(index)
                .with_leader_id(leader)
                .with_leader_epoch(state.leader_epoch)
                .with_replica_nodes(broker_ids(&state.replicas))
                .with_isr_nodes(broker_ids(&state.isr))
                .with_offline_replicas(self.offline_replicas(state, listener))
        });
        let named = MetadataResponseTopic::default().with_name(Some(TopicName(topic.name.clone())));
        named
            .with_topic_id(id)
            .with_is_internal(is_internal(&topic.name))
            .with_partitions(partitions.collect())
    }

    pub(super) fn describe_cluster(
        &self,
        ctx: &Context,
        listener: &str,
        request: &DescribeClusterRequest,
    ) -> DescribeClusterResponse {
        if request.endpoint_type != BROKER_ENDPOINTS {
            return DescribeClusterResponse::default().with_error_code(MismatchedEndpointType.code());
        }
        let listed =
            self.image.brokers.values().filter(|broker| !broker.fenced || request.include_fenced_brokers);
        let brokers = listed.filter_map(|broker| {
            let endpoint = broker.endpoints.iter().find(|endpoint| endpoint.name == listener)?;
            let described = DescribeClusterBroker::default()
                .with_broker_id(broker.id.into())
                .with_is_fenced(broker.fenced);
            Some(described.with_host(endpoint.host.clone().into()).with_port(endpoint.port.into()))
        });
        let response = DescribeClusterResponse::default().with_cluster_id(api::CLUSTER_ID);
        response.with_controller_id(self.admin_broker(ctx)).with_brokers(brokers.collect())
    }

    /// Pages through topics in the order of their names. This is the only client API that shows the ELR.
    pub(super) fn describe_partitions(
        &self,
        listener: &str,
        request: &DescribeTopicPartitionsRequest,
    ) -> DescribeTopicPartitionsResponse {
        let mut names: Vec<_> = request.topics.iter().map(|topic| &topic.name.0).collect();
        if names.is_empty() {
            names.extend(self.image.topic_ids.keys());
        }
        names.sort();
        let start = request.cursor.as_ref().map(|cursor| (&cursor.topic_name.0, cursor.partition_index));
        let mut room = request.response_partition_limit.clamp(1, MAX_DESCRIBED_PARTITIONS);
        let mut response = DescribeTopicPartitionsResponse::default();
        for name in names.into_iter().filter(|name| start.is_none_or(|(first, _)| *name >= first)) {
            let mut answer = DescribeTopicPartitionsResponseTopic::default()
                .with_name(Some(TopicName(name.clone())))
                .with_is_internal(is_internal(name));
            let Some((id, topic)) = self.image.topic_named(name) else {
                response.topics.push(answer.with_error_code(missing_topic_error(name).code()));
                continue;
            };
            for (index, state) in
                (0..).zip(&topic.partitions).filter(|(index, _)| Some((name, *index)) >= start)
            {
                if room == 0 {
                    let next = Cursor::default()
                        .with_topic_name(TopicName(name.clone()))
                        .with_partition_index(index);
                    response.topics.extend((!answer.partitions.is_empty()).then(|| answer.with_topic_id(id)));
                    return response.with_next_cursor(Some(next));
                }
                room -= 1;
                answer.partitions.push(self.describe_partition(listener, state).with_partition_index(index));
            }
            response.topics.push(answer.with_topic_id(id));
        }
        response
    }

    fn describe_partition(
        &self,
        listener: &str,
        state: &PartitionState,
    ) -> DescribeTopicPartitionsResponsePartition {
        DescribeTopicPartitionsResponsePartition::default()
            .with_leader_id(self.reachable_leader(state, listener))
            .with_leader_epoch(state.leader_epoch)
            .with_replica_nodes(broker_ids(&state.replicas))
            .with_isr_nodes(broker_ids(&state.isr))
            .with_eligible_leader_replicas(Some(broker_ids(&state.elr)))
            .with_last_known_elr(Some(broker_ids(&state.last_known_elr)))
            .with_offline_replicas(self.offline_replicas(state, listener))
    }

    fn reachable_leader(&self, state: &PartitionState, listener: &str) -> BrokerId {
        self.image.endpoint(state.leader, listener).map_or(NO_LEADER, |_| state.leader).into()
    }

    fn offline_replicas(&self, state: &PartitionState, listener: &str) -> Vec<BrokerId> {
        state
            .replicas
            .iter()
            .filter(|id| self.image.endpoint(**id, listener).is_none())
            .map(|id| (*id).into())
            .collect()
    }

    /// Clients cannot reach the controller, so they are given a broker that forwards requests to it.
    fn admin_broker(&self, ctx: &Context) -> BrokerId {
        let mut candidates = [&ctx.config.id].into_iter().chain(self.image.brokers.keys());
        candidates.find(|id| self.image.is_active(**id)).copied().unwrap_or(NO_LEADER).into()
    }
}

fn missing_topic_error(name: &str) -> ResponseError {
    api::check_topic_name(name).map_or_else(|refusal| refusal.error, |()| UnknownTopicOrPartition)
}

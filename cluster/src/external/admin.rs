//! Requests about the cluster as a whole, which any broker can take.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use highwater_history::NodeId;
use highwater_interfaces::Wire;
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::metadata_request::MetadataRequestTopic;
use highwater_wire::protocol::messages::metadata_response::MetadataResponseTopic;
use highwater_wire::protocol::messages::{
    BrokerId, DescribeConfigsRequest, ListOffsetsRequest, MetadataRequest, MetadataResponse, TopicName,
};
use highwater_wire::{ApiKey, Call, Request, ResponseError, StrBytes};

use super::Remote;
use crate::tcp::TcpWire;

pub(super) const LIMIT: Duration = Duration::from_secs(10);
const LATEST: i64 = -1;

pub struct Admin<'a> {
    pub(super) remote: &'a Remote,
    wire: TcpWire,
}

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

/// The error stays a [`ResponseError`], so that a caller can tell which it was.
pub(super) fn check(code: i16) -> Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(error.into()))
}

pub(super) fn is(error: &anyhow::Error, wanted: ResponseError) -> bool {
    error.downcast_ref() == Some(&wanted)
}

impl<'a> Admin<'a> {
    pub fn new(remote: &'a Remote) -> Self {
        Self { remote, wire: remote.wire() }
    }

    /// The latest of these versions that the cluster takes.
    pub(super) fn version(&self, api: ApiKey, known: RangeInclusive<i16>) -> Result<i16> {
        let offered = self.remote.versions.api_keys.iter().find(|offered| offered.api_key == api as i16);
        let common = offered.and_then(|offered| {
            known.clone().rev().find(|version| (offered.min_version..=offered.max_version).contains(version))
        });
        common.with_context(|| {
            format!("{} does not take version {} of {api:?}", self.remote.bootstrap_servers(), known.end())
        })
    }

    pub(super) async fn ask_at<C: Call>(
        &self,
        broker: NodeId,
        versions: RangeInclusive<i16>,
        request: C,
    ) -> Result<C::Response> {
        let request: Request = request.into();
        let api = request.api_key();
        let version = self.version(api, versions)?;
        let answer = (&self.wire as &dyn Wire).ask(broker, version, request, LIMIT).await;
        answer.with_context(|| format!("{api:?} to broker {broker}"))
    }

    /// Asks one broker after another until one answers.
    pub(super) async fn ask<C: Call + Clone>(
        &self,
        versions: RangeInclusive<i16>,
        request: C,
    ) -> Result<C::Response> {
        let mut outcome = Err(anyhow!("no broker is known"));
        for broker in self.remote.brokers() {
            outcome = self.ask_at(broker, versions.clone(), request.clone()).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// Asks the broker that Metadata names as the controller. Under KRaft that is any, which passes the request on.
    pub(super) async fn ask_controller<C: Call>(
        &self,
        versions: RangeInclusive<i16>,
        request: C,
    ) -> Result<C::Response> {
        let controller = self.metadata(Some(&[])).await?.controller_id.0;
        let brokers = self.remote.brokers();
        self.ask_at(if brokers.contains(&controller) { controller } else { brokers[0] }, versions, request)
            .await
    }

    /// With no names, every topic that the user may see. It never creates one.
    pub(super) async fn metadata(&self, names: Option<&[&str]>) -> Result<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let topics = names.map(|names| names.iter().map(topic).collect());
        self.ask(4..=7, MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false))
            .await
    }

    pub(super) async fn topic(&self, name: &str) -> Result<MetadataResponseTopic> {
        let servers = self.remote.bootstrap_servers();
        let topic =
            self.metadata(Some(&[name])).await?.topics.pop().context("Metadata answered with no topic")?;
        match ResponseError::try_from_code(topic.error_code) {
            None | Some(ResponseError::LeaderNotAvailable) if !topic.partitions.is_empty() => Ok(topic),
            Some(ResponseError::TopicAuthorizationFailed) => {
                bail!("an ACL is missing on {servers}: Describe on topic {name}")
            }
            None | Some(ResponseError::UnknownTopicOrPartition) => bail!("{servers} has no topic {name:?}"),
            Some(error) => bail!("{servers} does not describe the topic {name:?}: {error}"),
        }
    }

    /// The high watermark of each partition.
    pub async fn ends(&self, name: &str) -> Result<BTreeMap<i32, i64>> {
        let mut ends = BTreeMap::new();
        for partition in self.topic(name).await?.partitions {
            let index = partition.partition_index;
            let wanted = ListOffsetsPartition::default().with_partition_index(index).with_timestamp(LATEST);
            let topic = ListOffsetsTopic::default().with_name(topic_name(name)).with_partitions(vec![wanted]);
            let request =
                ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic]);
            let end = async {
                let response = self.ask_at(partition.leader_id.0, 1..=5, request).await?;
                let answer = response.topics.first().and_then(|topic| topic.partitions.first());
                answer
                    .context("the answer is empty")
                    .and_then(|found| check(found.error_code).map(|()| found.offset))
            };
            ends.insert(index, end.await.with_context(|| format!("cannot find the end of {name}-{index}"))?);
        }
        Ok(ends)
    }

    /// A broker describes only itself, so the first is asked, whatever the resource.
    pub(super) async fn settings(
        &self,
        resource: i8,
        name: &str,
    ) -> Result<Vec<DescribeConfigsResourceResult>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(resource)
            .with_resource_name(text(name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let mut response = self.ask_at(self.remote.brokers()[0], 1..=2, request).await?;
        let result = response.results.pop().context("DescribeConfigs answered with no result")?;
        check(result.error_code).map(|()| result.configs)
    }
}

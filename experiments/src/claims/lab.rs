//! A bare cluster, for experiments that are made of single requests and faults. Broker 1 leads every topic.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use highwater_history::{Discard, NodeId};
use highwater_interfaces::{Block, BlockId, Listener, Party, World};
use highwater_wire::protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::{BrokerId, CreateTopicsRequest, DescribeConfigsRequest, TopicName};
use highwater_wire::{Call, ResponseError, StrBytes};

use super::log::Log;

pub const LEADER: NodeId = 1;
pub const ANSWER_TIME: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub struct Lab<'a>(pub &'a World);

impl<'a> Lab<'a> {
    pub async fn ask<R: Call>(self, node: NodeId, version: i16, request: R) -> Result<R::Response> {
        Ok(self.0.wire.ask(node, version, request, ANSWER_TIME).await?)
    }

    pub async fn wait(self, length: Duration) {
        self.0.clock.sleep(length).await;
    }

    /// The first answer that is no error.
    pub async fn until<T>(self, what: &str, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let deadline = self.0.clock.now() + self.0.cluster.pace().patience;
        loop {
            match attempt().await {
                Err(_) if self.0.clock.now() < deadline => self.wait(POLL).await,
                outcome => return outcome.with_context(|| format!("gave up waiting until {what}")),
            }
        }
    }

    pub async fn timed<T>(self, work: impl Future<Output = Result<T>>) -> Result<(T, Duration)> {
        let began = self.0.clock.now();
        Ok((work.await?, self.0.clock.now() - began))
    }

    /// What the brokers' wall clocks show.
    pub fn timestamp(self) -> i64 {
        let simulated =
            self.0.cluster.target().simulated.then(|| highwater_sim::WALL_CLOCK_START + self.0.clock.now());
        simulated.unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).as_millis() as i64
    }

    /// One partition on every broker. All that came before it is made durable.
    pub async fn topic(self, name: &'static str, config: &[(&'static str, &'static str)]) -> Result<Log<'a>> {
        ensure!(self.create_topic(name, config).await?, "the cluster refuses the topic settings {config:?}");
        let log = Log { lab: self, name: TopicName(name.into()) };
        log.until_isr(&self.0.cluster.target().brokers).await?;
        for node in &self.0.cluster.target().brokers {
            self.until("every replica has the topic", async || log.end_on(*node).await).await?;
        }
        log.high_watermark().await?;
        self.0.cluster.make_durable().await?;
        Ok(log)
    }

    /// False if its settings are refused.
    pub async fn create_topic(
        self,
        name: &'static str,
        config: &[(&'static str, &'static str)],
    ) -> Result<bool> {
        let replicas = self.0.cluster.target().brokers.iter().copied().map(BrokerId).collect();
        let setting = |&(key, value): &(&'static str, &'static str)| {
            CreatableTopicConfig::default().with_name(key.into()).with_value(Some(value.into()))
        };
        let topic = CreatableTopic::default()
            .with_name(TopicName(name.into()))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(vec![CreatableReplicaAssignment::default().with_broker_ids(replicas)])
            .with_configs(config.iter().map(setting).collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(5_000);
        let create = async || {
            let response = self.ask(LEADER, 4, request.clone()).await?;
            match ResponseError::try_from_code(
                response.topics.first().context("no topic in the answer")?.error_code,
            ) {
                None | Some(ResponseError::TopicAlreadyExists) => Ok(true),
                Some(ResponseError::InvalidConfig) => Ok(false),
                Some(error) => Err(error.into()),
            }
        };
        self.until("a topic is created", create).await
    }

    /// Every setting that a topic or a broker has, with its value.
    pub async fn describe(self, kind: i8, name: StrBytes) -> Result<BTreeMap<String, String>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configuration_keys(None);
        let response =
            self.ask(LEADER, 1, DescribeConfigsRequest::default().with_resources(vec![resource])).await?;
        let result = response.results.first().context("no resource in the answer")?;
        check(result.error_code)?;
        Ok(result
            .configs
            .iter()
            .map(|entry| (entry.name.to_string(), entry.value.as_deref().unwrap_or_default().to_owned()))
            .collect())
    }

    /// Cuts the leader's power, and starts it again.
    pub async fn cut_power(self) -> Result<()> {
        self.0.cluster.power_loss(vec![LEADER], Discard::All, 0).await?;
        self.0.cluster.start(LEADER).await
    }

    /// Stops replication to these followers. Their heartbeats go on.
    pub fn hold(self, followers: &[NodeId]) -> Result<BlockId> {
        let block = |(from, to)| Block {
            from: Party::Node(from),
            to: Party::Node(to),
            listener: Listener::Replication,
        };
        self.0
            .cluster
            .block(followers.iter().flat_map(|node| [(LEADER, *node), (*node, LEADER)]).map(block).collect())
    }
}

pub fn check(error_code: i16) -> Result<()> {
    ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(error.into()))
}

pub fn median(mut lengths: Vec<Duration>) -> Duration {
    lengths.sort();
    lengths[lengths.len() / 2]
}

//! A bare cluster, for experiments that are made of single requests and faults. Broker 1 leads every topic.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use highwater_admin::{AdminClient, ConfigResource, Configs, NewTopic};
use highwater_history::{Discard, NodeId};
use highwater_interfaces::{Block, BlockId, Listener, Party, World};
use highwater_wire::ResponseError;
use highwater_workloads::retry;

use super::clients::settings;
use super::log::Log;

pub const LEADER: NodeId = 1;
pub const ANSWER_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Lab<'a>(pub &'a World);

impl<'a> Lab<'a> {
    pub fn client(self, node: NodeId) -> AdminClient<'a> {
        AdminClient::of(self.0, node).with_timeout(ANSWER_TIME)
    }

    pub async fn wait(self, length: Duration) {
        self.0.clock.sleep(length).await;
    }

    /// The first answer that is no error.
    pub async fn until<T>(self, what: &str, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let outcome = retry(self.0, self.0.cluster.timeouts().max_wait, attempt).await;
        outcome.with_context(|| format!("gave up waiting until {what}"))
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
    pub async fn topic(self, name: &'static str, config: &[(&str, &str)]) -> Result<Log<'a>> {
        ensure!(self.create_topic(name, config).await?, "the cluster refuses the topic settings {config:?}");
        let log = Log { lab: self, name };
        log.until_isr(&self.0.cluster.target().brokers).await?;
        for node in &self.0.cluster.target().brokers {
            self.until("every replica has the topic", async || log.end_on(*node).await).await?;
        }
        log.high_watermark().await?;
        self.0.cluster.make_durable().await?;
        Ok(log)
    }

    /// False if its settings are refused.
    pub async fn create_topic(self, name: &str, config: &[(&str, &str)]) -> Result<bool> {
        let assignments = vec![self.0.cluster.target().brokers.clone()];
        let topic = NewTopic { name, assignments, config: settings(config), ..NewTopic::default() };
        let create = async || match self.client(LEADER).create_topic(&topic).await {
            Err(error) if error.code() == Some(ResponseError::InvalidConfig) => Ok(false),
            Err(error) if error.code() != Some(ResponseError::TopicAlreadyExists) => Err(error.into()),
            _ => Ok(true),
        };
        self.until("a topic is created", create).await
    }

    /// Waits until the broker answers, as after a restart.
    pub async fn broker_configs(self, broker: NodeId) -> Result<Configs> {
        let describe =
            async || Ok(self.client(broker).configs(ConfigResource::Broker, &broker.to_string()).await?);
        self.until("the broker lists its settings", describe).await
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
            .traffic()
            .block(followers.iter().flat_map(|node| [(LEADER, *node), (*node, LEADER)]).map(block).collect())
    }
}

pub fn median(mut lengths: Vec<Duration>) -> Duration {
    lengths.sort();
    lengths[lengths.len() / 2]
}

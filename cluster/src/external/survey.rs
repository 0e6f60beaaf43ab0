//! Reads a cluster's version and settings, and the shape of its topics. Changes nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use highwater_admin::{AdminClient, ConfigResource, NewTopic};
use highwater_history::{Event, NodeId, Target};
use highwater_interfaces::Timeouts;
use highwater_wire::ResponseError;

use super::admin::{ExternalAdmin, code_of};
use crate::features;
use crate::properties::Settings;

/// Requests time out after a share of the session timeout, and this cluster may be far away.
const SHORTEST_SESSION: Duration = Duration::from_secs(3);
/// A broker with much data takes minutes to come back.
const MAX_WAIT: Duration = Duration::from_secs(10 * 60);

pub struct Survey {
    pub target: Target,
    pub timeouts: Timeouts,
    /// What could not be read, as `NotChecked` events.
    pub gaps: Vec<Event>,
}

/// A topic as it is, or as it would be.
pub struct Shape {
    pub partitions: u32,
    pub replication_factor: u32,
}

pub struct TopicSettings {
    pub effective: Settings,
    /// Those that a copy needs in order to be the same.
    pub own: Settings,
}

impl ExternalAdmin<'_> {
    pub async fn survey(&self, name: String) -> Result<Survey> {
        for broker in self.remote.brokers() {
            self.client(broker)
                .check_versions()
                .await
                .with_context(|| format!("cannot test broker {broker}"))?;
        }
        let mut target = Target {
            brokers: self.remote.brokers(),
            external: true,
            automatic_unclean_election: true,
            ..Target::named(name)
        };
        features::apply(&self.remote.versions, &mut target);
        let mut gaps = Vec::new();
        let mut note = |what: &str, why| gaps.push(Event::NotChecked { what: what.to_owned(), why });
        if target.version.is_none() {
            note(
                "the Kafka version",
                "the cluster does not report it, so it is held to what every version promises".to_owned(),
            );
        }
        let settings = self.broker_settings().await.unwrap_or_else(|error| {
            note("the brokers' settings", format!("{error:#}; waits assume Kafka's default timeouts"));
            Settings::new()
        });
        let own = Timeouts::of_kafka(&settings, Duration::ZERO);
        let timeouts = Timeouts {
            session_timeout: own.session_timeout.max(SHORTEST_SESSION),
            max_wait: MAX_WAIT,
            ..own
        };
        Ok(Survey { target, timeouts, gaps })
    }

    /// The major and minor version, if the cluster reports them.
    pub fn release(&self) -> Option<highwater_history::Version> {
        features::release(&self.remote.versions)
    }

    pub fn has_elr(&self) -> bool {
        features::has_elr(&self.remote.versions)
    }

    pub fn racks(&self) -> BTreeMap<NodeId, String> {
        let brokers = self.remote.metadata.brokers.iter();
        brokers.filter_map(|broker| Some((broker.node_id.0, broker.rack.as_ref()?.to_string()))).collect()
    }

    pub async fn broker_settings(&self) -> Result<Settings> {
        let broker = self.remote.brokers()[0];
        match self.client(broker).configs(ConfigResource::Broker, &broker.to_string()).await {
            Err(error) if error.code() == Some(ResponseError::ClusterAuthorizationFailed) => {
                bail!("reading them takes the ACL DescribeConfigs on the cluster")
            }
            answer => Ok(answer.context("the cluster does not describe them")?.values()),
        }
    }

    pub async fn topic_settings(&self, name: &str) -> Result<TopicSettings> {
        let servers = self.remote.bootstrap_servers();
        let all = match self.ask_any(async |client| client.configs(ConfigResource::Topic, name).await).await {
            Err(error) if code_of(&error) == Some(ResponseError::TopicAuthorizationFailed) => {
                bail!("an ACL is missing on {servers}: DescribeConfigs on topic {name}")
            }
            answer => {
                answer.with_context(|| format!("{servers} does not describe the settings of {name}"))?
            }
        };
        let mut own = all.topic_overrides();
        // Throttles name the partitions of a reassignment, and say nothing of a copy.
        own.retain(|key, _| !key.ends_with(".throttled.replicas"));
        Ok(TopicSettings { own, effective: all.values() })
    }

    pub async fn shape_of(&self, name: &str) -> Result<Shape> {
        let partitions = self.topic(name).await?.partitions;
        // A partition that is being moved has more.
        let replicas = partitions.iter().map(|partition| partition.replica_nodes.len()).min().unwrap_or(1);
        Ok(Shape { partitions: partitions.len() as u32, replication_factor: replicas as u32 })
    }

    /// Asks whether this topic could be created, and what the cluster would choose for the counts left out.
    pub async fn shape_if_created(
        &self,
        name: &str,
        partitions: Option<u32>,
        replication_factor: Option<u32>,
        config: &Settings,
    ) -> Result<Shape> {
        let servers = self.remote.bootstrap_servers();
        let topic = NewTopic {
            name,
            partitions: partitions.map(i32::try_from).transpose().context("--partitions")?,
            replication_factor: replication_factor
                .map(i16::try_from)
                .transpose()
                .context("--replication-factor")?,
            assignments: Vec::new(),
            config: config.clone(),
            validate_only: true,
        };
        let [chosen_partitions, chosen_factor] = match self
            .ask_any(AdminClient::controller)
            .await?
            .create_topic(&topic)
            .await
        {
            Err(error) if error.code() == Some(ResponseError::TopicAuthorizationFailed) => bail!(
                "an ACL is missing on {servers}: Create on topic {name}. Add those that --dry-run lists, or name a topic \
                 with --topic"
            ),
            answer => answer.with_context(|| format!("{servers} would not create the topic"))?,
        };
        let counts = partitions.or(chosen_partitions).zip(replication_factor.or(chosen_factor));
        let (partitions, replication_factor) = counts.with_context(|| {
            format!(
                "{servers} does not tell its defaults for a new topic, which takes the ACL DescribeConfigs on topic \
                 {name}; add that, or give --partitions and --replication-factor"
            )
        })?;
        Ok(Shape { partitions, replication_factor })
    }
}

//! Reads a cluster's version and settings, and the shape of its topics. Changes nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::{Event, NodeId, Target};
use highwater_interfaces::Pace;
use highwater_wire::kraft::TOPIC_RESOURCE;
use highwater_wire::protocol::messages::CreateTopicsRequest;
use highwater_wire::protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use highwater_wire::protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use highwater_wire::{ApiKey, ResponseError};

use super::admin::{Admin, LIMIT, is, text, topic_name};
use crate::features;
use crate::properties::Settings;

const BROKER_RESOURCE: i8 = 4;
/// The source of a setting that was made on the topic itself.
const SET_ON_TOPIC: i8 = 1;
/// What the probes send.
const NEEDED: &[(ApiKey, i16)] = &[(ApiKey::Metadata, 7), (ApiKey::ListOffsets, 5), (ApiKey::Fetch, 11)];
/// Requests time out after a share of the session timeout, and this cluster may be far away.
const SHORTEST_SESSION: Duration = Duration::from_secs(3);
/// A broker with much data takes minutes to come back.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

pub struct Survey {
    pub target: Target,
    pub pace: Pace,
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

impl Admin<'_> {
    pub async fn survey(&self, name: String) -> Result<Survey> {
        for (api, version) in NEEDED {
            self.version(*api, *version..=*version)
                .context("Highwater needs the protocol of Kafka 2.4 or later")?;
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
        let millis = |key: &str, default| {
            Duration::from_millis(settings.get(key).and_then(|value| value.parse().ok()).unwrap_or(default))
        };
        let pace = Pace {
            session_timeout: millis("broker.session.timeout.ms", 9_000).max(SHORTEST_SESSION),
            replica_lag: millis("replica.lag.time.max.ms", 30_000),
            patience: PATIENCE,
        };
        Ok(Survey { target, pace, gaps })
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
        match self.settings(BROKER_RESOURCE, &self.remote.brokers()[0].to_string()).await {
            Err(error) if is(&error, ResponseError::ClusterAuthorizationFailed) => {
                bail!("reading them takes the ACL DescribeConfigs on the cluster")
            }
            answer => Ok(values(answer.context("the cluster does not describe them")?.iter())),
        }
    }

    pub async fn topic_settings(&self, name: &str) -> Result<TopicSettings> {
        let servers = self.remote.bootstrap_servers();
        let all = match self.settings(TOPIC_RESOURCE, name).await {
            Err(error) if is(&error, ResponseError::TopicAuthorizationFailed) => {
                bail!("an ACL is missing on {servers}: DescribeConfigs on topic {name}")
            }
            answer => {
                answer.with_context(|| format!("{servers} does not describe the settings of {name}"))?
            }
        };
        // Throttles name the partitions of a reassignment, and say nothing of a copy.
        let own = all.iter().filter(|entry| {
            entry.config_source == SET_ON_TOPIC && !entry.name.ends_with(".throttled.replicas")
        });
        Ok(TopicSettings { own: values(own), effective: values(all.iter()) })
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
        let configs = config.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(partitions.map_or(Ok(-1), i32::try_from).context("--partitions")?)
            .with_replication_factor(
                replication_factor.map_or(Ok(-1), i16::try_from).context("--replication-factor")?,
            )
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_validate_only(true)
            .with_timeout_ms(LIMIT.as_millis() as i32);
        let answer = self
            .ask_controller(4..=5, request)
            .await?
            .topics
            .pop()
            .context("CreateTopics answered with no topic")?;
        ensure!(
            answer.error_code != ResponseError::TopicAuthorizationFailed.code(),
            "an ACL is missing on {servers}: Create on topic {name}. Add those that --dry-run lists, or name a topic \
             with --topic"
        );
        if let Some(error) = ResponseError::try_from_code(answer.error_code) {
            bail!(
                "{servers} would not create the topic: {}",
                answer.error_message.as_deref().unwrap_or(&error.to_string())
            );
        }
        let chosen = |count: i32| u32::try_from(count).ok().filter(|count| *count > 0);
        let counts = partitions
            .or(chosen(answer.num_partitions))
            .zip(replication_factor.or(chosen(answer.replication_factor.into())));
        let (partitions, replication_factor) = counts.with_context(|| {
            format!(
                "{servers} does not tell its defaults for a new topic, which takes the ACL DescribeConfigs on topic \
                 {name}; add that, or give --partitions and --replication-factor"
            )
        })?;
        Ok(Shape { partitions, replication_factor })
    }
}

fn values<'a>(entries: impl Iterator<Item = &'a DescribeConfigsResourceResult>) -> Settings {
    let open = entries.filter(|entry| !entry.is_sensitive);
    open.filter_map(|entry| Some((entry.name.to_string(), entry.value.as_ref()?.to_string()))).collect()
}

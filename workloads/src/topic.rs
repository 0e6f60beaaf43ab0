//! Creates the run's topics, and asks the cluster which settings they really have.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use highwater_admin::{AdminClient, ConfigResource, Error, NewTopic};
use highwater_history::{Event, Extra, Partition, Replication, Subtopic, Topic, TopicSettings, Version};
use highwater_interfaces::{Timeouts, World};
use highwater_wire::ResponseError::{
    InvalidConfig, PolicyViolation, TopicAlreadyExists, TopicAuthorizationFailed,
};

use crate::probes::not_checked;
use crate::requests::{harmless, retry, slow_client, trial_limit};
use crate::{Workload, WorkloadPlan, client_settings, payload};

/// More than a record's key, header, framing and batch header can add to its payload.
const RECORD_OVERHEAD: u64 = 100;
const FUTURE_LIMIT: &str = "message.timestamp.after.max.ms";

#[derive(Clone, Debug)]
pub struct TopicPlan {
    pub name: String,
    /// A second topic with the same settings, as a service may have.
    pub twin: Option<String>,
    pub partitions: u32,
    pub replication_factor: u32,
    pub config: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TopicError {
    /// The user's settings are at fault.
    #[error("the cluster refused the topic's settings: {0}")]
    Refused(String),
    #[error("could not create the topic: {0:#}")]
    Failed(#[from] anyhow::Error),
}

impl TopicPlan {
    /// What the checker needs to know, if the workload's topics have exactly the settings asked for.
    pub fn as_asked(&self, workload: Workload) -> Topic {
        self.describe_all(workload, &self.config)
    }

    fn describe_all(&self, workload: Workload, config: &BTreeMap<String, String>) -> Topic {
        let topic = self.describe(config);
        let partitions =
            self.partitions * (workload.topic_suffixes().len() as u32 + u32::from(self.twin.is_some()));
        Topic { partitions, retention: topic.retention || workload == Workload::Retention, ..topic }
    }

    /// With the settings that the extras need, unless the user has set them.
    fn for_extras(&self, world: &World, clients: &WorkloadPlan) -> Self {
        let (target, mut plan) = (world.cluster.target(), self.clone());
        // Earlier releases take any timestamp, and not all of them know the setting.
        let has_limit =
            target.version.as_deref().and_then(Version::parse).is_some_and(|it| !it.is_before(4, 0));
        if clients.has(Extra::FutureTimestamps) && has_limit && !target.external {
            plan.config.entry(FUTURE_LIMIT.to_owned()).or_insert(TopicSettings::WEEK_MS.to_string());
        }
        if clients.has(Extra::Compaction) {
            for (key, value) in compaction(world.cluster.timeouts()) {
                plan.config.entry(key.to_owned()).or_insert(value);
            }
        }
        plan
    }

    /// One of a workload's topics. The user's settings win over its own.
    pub(crate) fn variant(&self, workload: Workload, suffix: &str, timeouts: Timeouts) -> Self {
        let sessions = |count: u32| (timeouts.session_timeout * count).as_millis().to_string();
        let mut own = match suffix {
            "-aged" => vec![("retention.ms", sessions(5))],
            "-sized" => vec![("retention.bytes", "8192".to_owned())],
            "-compacted" => compaction(timeouts),
            _ => Vec::new(),
        };
        own.extend((workload == Workload::Retention).then(|| ("segment.ms", sessions(1))));
        let config = own.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(self.config.clone());
        // Kafka has no remote tier for a compacted topic.
        let config = config.filter(|(key, _)| suffix != "-compacted" || key != "remote.storage.enable");
        Self { name: format!("{}{suffix}", self.name), twin: None, config: config.collect(), ..*self }
    }

    fn subtopic(
        &self,
        place: usize,
        config: &BTreeMap<String, String>,
        record_bytes: Option<u64>,
    ) -> Subtopic {
        let TopicSettings { retention_ms, retention_bytes, compacted, delete_retention_ms, .. } =
            TopicSettings::of(config);
        Subtopic {
            name: self.name.clone(),
            first: (place as u32 * self.partitions) as Partition,
            partitions: self.partitions,
            retention_ms,
            retention_bytes,
            record_bytes: retention_bytes.and(record_bytes),
            compacted,
            delete_retention_ms,
        }
    }

    fn describe(&self, config: &BTreeMap<String, String>) -> Topic {
        let settings = TopicSettings::of(config);
        Topic {
            name: self.name.clone(),
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            min_insync_replicas: settings.min_insync_replicas,
            flush_messages: settings.flush_messages,
            unclean_election: settings.unclean_election,
            retention: settings.has_retention(),
        }
    }

    /// Leaders are spread over the brokers in a fixed order from the `first` on, so that a seed means the same on
    /// every target.
    fn as_request(&self, world: &World, first: usize) -> NewTopic<'_> {
        let (target, brokers) = (world.cluster.target(), world.brokers());
        let mut topic = NewTopic { name: &self.name, config: self.config.clone(), ..NewTopic::default() };
        if target.replication == Replication::Isr && !target.external {
            let replicas =
                |first| brokers.iter().copied().cycle().skip(first).take(self.replication_factor as usize);
            topic.assignments =
                (first..).take(self.partitions as usize).map(|it| replicas(it).collect()).collect();
        } else {
            topic.partitions = Some(self.partitions as i32);
            topic.replication_factor = Some(self.replication_factor as i16);
        }
        topic
    }

    /// Creates it while faults may be in force. Each turn has another leader.
    pub(crate) async fn create_again(&self, world: &World, turn: usize) -> Result<(), Error> {
        let create =
            async |broker: AdminClient<'_>| match broker.create_topic(&self.as_request(world, turn)).await {
                Err(Error::Refused { code: TopicAlreadyExists, .. }) => Ok(()),
                outcome => outcome.map(drop),
            };
        highwater_admin::insist(world, create).await
    }
}

/// The settings of a topic that is compacted many times in a run.
fn compaction(Timeouts { session_timeout, .. }: Timeouts) -> Vec<(&'static str, String)> {
    vec![
        ("cleanup.policy", "compact".to_owned()),
        ("delete.retention.ms", (session_timeout * 4).as_millis().to_string()),
        ("min.cleanable.dirty.ratio", "0.1".to_owned()),
        ("segment.ms", session_timeout.as_millis().to_string()),
    ]
}

/// Creates the workload's topics, and records and returns their effective settings.
pub async fn create_topics(
    world: &World,
    plan: &TopicPlan,
    clients: &WorkloadPlan,
) -> Result<(Topic, Vec<Subtopic>), TopicError> {
    let (timeouts, workload) = (world.cluster.timeouts(), clients.workload);
    // Sends tell a log's length only if there are no markers, and retries do not pile up.
    let is_counted = client_settings::is_idempotent(&client_settings::producer(clients, timeouts, 0, 0))
        && workload.coordinators().is_empty()
        && clients.shared_from.is_none()
        && !clients.has(Extra::LargeBatches);
    let record_bytes = is_counted
        .then(|| u64::from(clients.record_size.max(payload::longest_unpadded(clients))) + RECORD_OVERHEAD);
    let (plan, has_old_records) = (&plan.for_extras(world, clients), clients.has(Extra::OldTimestamps));
    let (mut shared, mut subtopics) = (None, Vec::new());
    let variants = workload.topic_suffixes().iter().map(|suffix| plan.variant(workload, suffix, timeouts));
    let twin = plan.twin.clone().map(|name| TopicPlan { name, ..plan.clone() });
    for (place, variant) in variants.chain(twin).enumerate() {
        if clients.shared_from.is_none() {
            retry(world, timeouts.max_wait, async || request_topic(world, &variant).await)
                .await?
                .map_err(TopicError::Refused)?;
        }
        let config = retry(world, trial_limit(world), async || effective_config(world, &variant).await).await;
        let mut config = config.flatten().unwrap_or_else(|error| assumed_config(world, &variant, &error));
        config.entry("retention.ms".to_owned()).or_insert(TopicSettings::WEEK_MS.to_string());
        shared.get_or_insert_with(|| plan.describe_all(workload, &config));
        let mut subtopic = variant.subtopic(place, &config, record_bytes);
        subtopic.retention_ms.take_if(|millis| *millis >= TopicSettings::WEEK_MS && !has_old_records);
        subtopics.push(subtopic);
    }
    let mut topic = shared.expect("every workload has a topic");
    topic.retention |= has_old_records;
    world.journal.record(Event::Topic(topic.clone()));
    subtopics.iter().for_each(|subtopic| world.journal.record(Event::Subtopic(subtopic.clone())));
    Ok((topic, subtopics))
}

fn assumed_config(world: &World, plan: &TopicPlan, error: &anyhow::Error) -> BTreeMap<String, String> {
    let mut config = plan.config.clone();
    let mut assumed = "taken as asked for";
    if world.cluster.target().external {
        assumed = "those not asked for are taken to promise the least";
        config.entry("retention.ms".to_owned()).or_insert("0".to_owned());
        config.entry("retention.bytes".to_owned()).or_insert("0".to_owned());
    }
    let why = format!("{assumed}, because the cluster would not describe them ({error:#})");
    not_checked(world, "the topic's settings", why);
    config
}

/// The inner error is a refusal that trying again will not change.
async fn request_topic(world: &World, plan: &TopicPlan) -> Result<Result<(), String>> {
    let target = world.cluster.target();
    let first = slow_client(world, target.brokers[0]);
    // A cluster with controller nodes uses KRaft, where any broker forwards the request.
    let client = if target.controllers.is_empty() { first.controller().await? } else { first };
    match client.create_topic(&plan.as_request(world, 0)).await {
        // An earlier attempt got through.
        Ok(_) | Err(Error::Refused { code: TopicAlreadyExists, .. }) => Ok(Ok(())),
        Err(Error::Refused {
            code: InvalidConfig | PolicyViolation | TopicAuthorizationFailed,
            message,
            ..
        }) => Ok(Err(message.unwrap_or_default())),
        Err(error) => Err(error.into()),
    }
}

async fn effective_config(world: &World, plan: &TopicPlan) -> Result<Result<BTreeMap<String, String>>> {
    let described =
        AdminClient::of(world, world.broker_in_turn(0)).configs(ConfigResource::Topic, &plan.name).await;
    if let Err(Error::Refused { code: TopicAuthorizationFailed, .. }) = described {
        return Ok(Err(anyhow!("it takes DescribeConfigs on the topic")));
    }
    let mut config = plan.config.clone();
    config.extend(harmless(&described?));
    // A broker can list a topic a moment before it knows the topic's settings.
    let describe =
        |config: &BTreeMap<String, String>| (plan.describe(config), plan.subtopic(0, config, None));
    let (asked, effective) = (describe(&plan.config), describe(&config));
    if describe(&config.clone().into_iter().chain(plan.config.clone()).collect()) != effective {
        bail!("it reports {effective:?} for {asked:?}");
    }
    Ok(Ok(config))
}

//! The settings that an experiment takes from the user, and the scenario that they make.

use highwater_history::{Acks, Guarantee};
use highwater_nemesis::Step;
use highwater_runner::scenario::{AcksList, Scenario, Switch};
use highwater_settings::{Configuration, Consumer, Durability, Producer, Reading, Zones};

/// A longer wait would outlast the shortened timeouts.
const LONGEST_LINGER_MS: u64 = 100;
const MOST_IN_FLIGHT: u64 = 1_000_000;
const RECORD_SIZE: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub durability: Durability,
    pub producer: Producer,
    pub consumer: Consumer,
    /// None leaves it to the target.
    pub elr: Option<bool>,
    /// A broker that goes down comes back empty.
    pub ephemeral: bool,
    pub zones: Option<Zones>,
    /// How many the user's cluster has, if that is known.
    pub brokers: Option<u32>,
    /// The size of the controller quorum, if its voters are brokers too.
    pub voting_brokers: Option<u32>,
    /// Whether the user's Kafka lowers min ISR to the replication factor, if that is known.
    pub caps_min_isr: Option<bool>,
}

impl Setup {
    pub fn new(reading: &Reading, configuration: &Configuration) -> Self {
        let is_recent = reading.version.as_ref().map(|(version, _)| version.has_strict_min_isr());
        Self {
            durability: configuration.durability.clone(),
            producer: reading.producer.clone(),
            consumer: reading.consumer.clone(),
            elr: Some(reading.elr.is_on),
            ephemeral: reading.ephemeral.is_some(),
            zones: reading.zones.clone(),
            brokers: reading.brokers.as_ref().map(|(count, _)| *count),
            voting_brokers: reading
                .quorum
                .as_ref()
                .filter(|quorum| quorum.is_combined)
                .map(|quorum| quorum.voters),
            caps_min_isr: is_recent.or(reading.elr.is_on.then_some(true)),
        }
    }

    /// One partition, on as many brokers as it has replicas.
    pub fn scenario(&self, base: &Scenario, name: &str, steps: &[Step]) -> Scenario {
        let Self { durability, producer, .. } = self;
        let mut scenario = base.with_steps(steps);
        scenario.name = Some(name.to_owned());
        scenario.guarantee = Some(Guarantee::Acknowledged);
        scenario.brokers = Some(durability.replication_factor);
        scenario.replication_factor = Some(durability.replication_factor);
        (scenario.partitions, scenario.consumers) = (Some(1), Some(1));
        (scenario.record_size, scenario.keys) = (Some(RECORD_SIZE), Some(0));
        scenario.elr = self.elr.map(Switch).or(base.elr);
        scenario.acks = Some(AcksList(vec![producer.acks]));

        let topic = &mut scenario.topic_config;
        topic.set_default("min.insync.replicas", durability.min_insync_replicas);
        topic.set_default("unclean.leader.election.enable", durability.unclean_election);
        durability.flush_messages.inspect(|count| topic.set_default("flush.messages", count));
        if let Some(interval) = durability.flush_scheduler_ms {
            topic.set_default("flush.ms", durability.flush_ms.unwrap_or(i64::MAX as u64));
            scenario.broker_config.set_default("log.flush.scheduler.interval.ms", interval);
            // The user's brokers have been up for longer than the 30 s that the flusher waits.
            scenario.broker_config.set_default("log.initial.task.delay.ms", 0);
        }

        let client = &mut scenario.client_config;
        client.set_default("enable.idempotence", producer.idempotent);
        client.set_default("retries", producer.retries);
        client
            .set_default("max.in.flight.requests.per.connection", producer.max_in_flight.min(MOST_IN_FLIGHT));
        client.set_default("linger.ms", producer.linger_ms.min(LONGEST_LINGER_MS));
        client.set_default("batch.size", producer.batch_size.max(1));
        client.set_default("compression.type", producer.compression);
        scenario
    }

    /// What it could not take over as it is.
    pub fn caveat(&self) -> Option<String> {
        let linger = self.producer.linger_ms;
        (linger > LONGEST_LINGER_MS).then(|| format!("linger.ms={linger} is carried into the experiment as {LONGEST_LINGER_MS}, to fit its shortened timeouts"))
    }

    pub fn waits_for_replicas(&self) -> bool {
        self.producer.acks == Acks::All
    }
}

//! Creating, growing and deleting topics.

use std::collections::BTreeSet;

use highwater_wire::ResponseError::*;
use highwater_wire::Uuid;
use highwater_wire::kraft::{METADATA_TOPIC, MetadataRecord, PartitionState, TOPIC_RESOURCE};
use highwater_wire::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use highwater_wire::protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use highwater_wire::protocol::messages::create_topics_request::CreatableTopic;
use highwater_wire::protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use highwater_wire::protocol::messages::delete_topics_response::DeletableTopicResult;
use highwater_wire::protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteTopicsRequest, DeleteTopicsResponse, TopicName,
};

use super::Controller;
use super::configs::checked_value;
use crate::api::{self, Refusal};
use crate::config::{Layers, Properties, TOPIC_SETTINGS};
use crate::context::Context;

/// Kafka's limit on the records of one operation.
const MAX_NEW_PARTITIONS: usize = 10_000;

impl Controller {
    pub(super) fn create_topics(
        &mut self,
        ctx: &mut Context,
        request: &CreateTopicsRequest,
    ) -> CreateTopicsResponse {
        let asked = |topic: &CreatableTopic| match topic.num_partitions {
            -1 if topic.assignments.is_empty() => ctx.config.number("num.partitions") as usize,
            count => topic.assignments.len().max(count.max(0) as usize),
        };
        let within_limit = check_partition_count(request.topics.iter().map(asked).sum());
        let mut answered = BTreeSet::new();
        let results = request.topics.iter().filter(|topic| answered.insert(&topic.name)).map(|topic| {
            let is_unique = request.topics.iter().filter(|other| other.name == topic.name).count() == 1;
            let result = Refusal::unless(is_unique, InvalidRequest, "The request names this topic twice.")
                .and(within_limit.clone())
                .and_then(|()| self.create_topic(ctx, topic, request.validate_only));
            let (code, message) = api::status(&result);
            result
                .unwrap_or_default()
                .with_name(topic.name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        CreateTopicsResponse::default().with_topics(results.collect())
    }

    fn create_topic(
        &mut self,
        ctx: &mut Context,
        topic: &CreatableTopic,
        dry_run: bool,
    ) -> Result<CreatableTopicResult, Refusal> {
        let name = topic.name.as_str();
        self.check_new_name(name)?;
        let settings = topic.configs.iter().map(|config| {
            checked_value(&config.name, config.value.as_ref()).map(|value| (config.name.to_string(), value))
        });
        let settings = settings.collect::<Result<Properties, _>>()?;
        let partitions = self.initial_states(self.assignments_for(ctx, topic)?, None)?;
        let topic_id = ctx.random_uuid();
        let result = CreatableTopicResult::default()
            .with_topic_id(topic_id)
            .with_num_partitions(partitions.len() as i32)
            .with_replication_factor(partitions[0].replicas.len() as i16)
            .with_configs(Some(effective_settings(self.image.layers(&settings, &ctx.config))));
        if !dry_run {
            self.write(ctx, MetadataRecord::Topic { name: name.to_owned(), topic_id });
            settings
                .into_iter()
                .for_each(|(key, value)| self.write_setting(ctx, TOPIC_RESOURCE, name, &key, Some(value)));
            self.add_partitions(ctx, topic_id, partitions);
            self.log.hold_line(format!("created topic {name}"));
        }
        Ok(result)
    }

    fn check_new_name(&self, name: &str) -> Result<(), Refusal> {
        api::check_topic_name(name)?;
        Refusal::unless(name != METADATA_TOPIC, InvalidRequest, "This name is reserved.")?;
        Refusal::unless(
            self.image.topic_named(name).is_none(),
            TopicAlreadyExists,
            format!("Topic '{name}' already exists."),
        )?;
        let collides =
            self.image.topic_ids.keys().any(|other| other.replace('.', "_") == name.replace('.', "_"));
        Refusal::unless(!collides, InvalidTopicException, "Another topic's name differs only in '.' and '_'.")
    }

    fn assignments_for(&self, ctx: &mut Context, topic: &CreatableTopic) -> Result<Vec<Vec<i32>>, Refusal> {
        let (count, factor) = (i64::from(topic.num_partitions), i64::from(topic.replication_factor));
        if topic.assignments.is_empty() {
            let or_default = |given, key| if given == -1 { ctx.config.number(key) } else { given };
            let (count, factor) =
                (or_default(count, "num.partitions"), or_default(factor, "default.replication.factor"));
            Refusal::unless(
                factor > 0,
                InvalidReplicationFactor,
                "The replication factor must be positive.",
            )?;
            Refusal::unless(count > 0, InvalidPartitions, "The number of partitions must be positive.")?;
            return self.place(ctx, count as usize, factor as usize);
        }
        let message =
            "With a manual assignment, the number of partitions and the replication factor must be -1.";
        Refusal::unless((count, factor) == (-1, -1), InvalidRequest, message)?;
        let mut sorted: Vec<_> = topic.assignments.iter().collect();
        sorted.sort_by_key(|assignment| assignment.partition_index);
        let is_dense = (0..).zip(&sorted).all(|(index, assignment)| assignment.partition_index == index);
        Refusal::unless(
            is_dense,
            InvalidReplicaAssignment,
            "Partitions must be numbered from 0 without gaps.",
        )?;
        Ok(sorted.iter().map(|assignment| api::plain_ids(&assignment.broker_ids)).collect())
    }

    /// Stripes replicas over the active brokers from a random start, and uses the others only if it must.
    fn place(&self, ctx: &mut Context, count: usize, factor: usize) -> Result<Vec<Vec<i32>>, Refusal> {
        let (active, idle): (Vec<i32>, Vec<i32>) =
            self.image.brokers.keys().partition(|id| self.image.is_active(**id));
        let (registered, unfenced) = (self.image.brokers.len(), active.len());
        let message = format!(
            "Cannot place {factor} replicas: {registered} brokers are registered and {unfenced} unfenced."
        );
        Refusal::unless(unfenced > 0 && factor <= registered, InvalidReplicationFactor, message)?;
        let start = (ctx.random() % unfenced as u64) as usize;
        let stripe = |index| {
            let rotated = active.iter().cycle().skip((start + index) % unfenced).take(unfenced);
            rotated.chain(&idle).take(factor).copied().collect()
        };
        Ok((0..count).map(stripe).collect())
    }

    fn initial_states(
        &self,
        assignments: Vec<Vec<i32>>,
        factor: Option<usize>,
    ) -> Result<Vec<PartitionState>, Refusal> {
        let factor = factor.or(assignments.first().map(Vec::len));
        let require =
            |holds, message: &'static str| Refusal::unless(holds, InvalidReplicaAssignment, message);
        let initial_state = |replicas: Vec<i32>| {
            self.check_replicas(&replicas)?;
            require(Some(replicas.len()) == factor, "All partitions must have the same number of replicas.")?;
            let isr: Vec<_> = replicas.iter().copied().filter(|id| self.image.is_active(*id)).collect();
            require(
                !isr.is_empty(),
                "Each partition needs a replica that is neither fenced nor shutting down.",
            )?;
            Ok(PartitionState { leader: isr[0], replicas, isr, ..PartitionState::default() })
        };
        assignments.into_iter().map(initial_state).collect()
    }

    pub(super) fn check_replicas(&self, replicas: &[i32]) -> Result<(), Refusal> {
        let known = self.image.brokers.keys().filter(|id| replicas.contains(id)).count();
        let message = "Replicas must be one or more distinct, registered brokers.";
        Refusal::unless(known > 0 && known == replicas.len(), InvalidReplicaAssignment, message)
    }

    fn add_partitions(&mut self, ctx: &Context, topic_id: Uuid, states: Vec<PartitionState>) {
        for (partition, state) in (self.image.topics[&topic_id].partitions.len() as i32..).zip(states) {
            self.write(ctx, MetadataRecord::Partition { topic_id, partition, state });
        }
    }

    pub(super) fn create_partitions(
        &mut self,
        ctx: &mut Context,
        request: &CreatePartitionsRequest,
    ) -> CreatePartitionsResponse {
        let added = |wanted: &CreatePartitionsTopic| {
            let topic = self.image.topic_named(&wanted.name);
            topic
                .map_or(0, |(_, topic)| (wanted.count.max(0) as usize).saturating_sub(topic.partitions.len()))
        };
        let within_limit = check_partition_count(request.topics.iter().map(added).sum());
        let results = request.topics.iter().map(|topic| {
            let result =
                within_limit.clone().and_then(|()| self.grow_topic(ctx, topic, request.validate_only));
            let (code, message) = api::status(&result);
            let result = CreatePartitionsTopicResult::default().with_name(topic.name.clone());
            result.with_error_code(code).with_error_message(message)
        });
        CreatePartitionsResponse::default().with_results(results.collect())
    }

    fn grow_topic(
        &mut self,
        ctx: &mut Context,
        wanted: &CreatePartitionsTopic,
        dry_run: bool,
    ) -> Result<(), Refusal> {
        let (id, topic) =
            self.image.topic_named(&wanted.name).ok_or_else(|| Refusal::unknown_topic(&wanted.name))?;
        let (present, factor) = (topic.partitions.len(), topic.partitions[0].replicas.len());
        let added = (wanted.count.max(0) as usize).saturating_sub(present);
        Refusal::unless(
            added > 0,
            InvalidPartitions,
            format!("The topic already has {present} partitions."),
        )?;
        let assignments = match &wanted.assignments {
            Some(given) => given.iter().map(|assignment| api::plain_ids(&assignment.broker_ids)).collect(),
            None => self.place(ctx, added, factor)?,
        };
        Refusal::unless(
            assignments.len() == added,
            InvalidReplicaAssignment,
            "Each new partition needs one assignment.",
        )?;
        let states = self.initial_states(assignments, Some(factor))?;
        if !dry_run {
            self.add_partitions(ctx, id, states);
        }
        Ok(())
    }

    pub(super) fn delete_topics(
        &mut self,
        ctx: &Context,
        request: &DeleteTopicsRequest,
    ) -> DeleteTopicsResponse {
        let results = api::topics_to_delete(request).map(|(name, id)| {
            let result = self.delete_topic(ctx, name.as_ref(), id);
            let (code, message) = api::status(&result);
            let (name, id) = result.map_or((name, id), |(name, id)| (Some(name), id));
            DeletableTopicResult::default()
                .with_name(name)
                .with_topic_id(id)
                .with_error_code(code)
                .with_error_message(message)
        });
        DeleteTopicsResponse::default().with_responses(results.collect())
    }

    fn delete_topic(
        &mut self,
        ctx: &Context,
        name: Option<&TopicName>,
        id: Uuid,
    ) -> Result<(TopicName, Uuid), Refusal> {
        Refusal::unless(
            ctx.config.flag("delete.topic.enable"),
            TopicDeletionDisabled,
            "delete.topic.enable is false.",
        )?;
        let (topic_id, topic) = match name {
            Some(name) => self.image.topic_named(name).ok_or_else(|| Refusal::unknown_topic(name))?,
            None => (
                id,
                self.image
                    .topics
                    .get(&id)
                    .ok_or_else(|| Refusal::new(UnknownTopicId, "No topic has this id."))?,
            ),
        };
        let name = topic.name.clone();
        self.write(ctx, MetadataRecord::RemoveTopic { topic_id });
        self.log.hold_line(format!("deleted topic {name}"));
        Ok((TopicName(name), topic_id))
    }
}

fn check_partition_count(count: usize) -> Result<(), Refusal> {
    let message = format!("One request may add at most {MAX_NEW_PARTITIONS} partitions.");
    Refusal::unless(count <= MAX_NEW_PARTITIONS, PolicyViolation, message)
}

fn effective_settings(layers: Layers) -> Vec<CreatableTopicConfigs> {
    let described = TOPIC_SETTINGS.iter().filter_map(|topic| {
        let (value, source) = layers.effective(topic)?;
        let config = CreatableTopicConfigs::default().with_name(topic.name.into());
        Some(config.with_value(Some(value.into())).with_config_source(source as i8))
    });
    described.collect()
}

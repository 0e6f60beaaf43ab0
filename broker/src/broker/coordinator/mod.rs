//! The coordinators of groups and of transactions. Each keeps its state in a partition of an internal topic, and
//! is whichever broker leads that partition.

mod encoding;
mod groups;
mod shard;
mod transactions;

use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use highwater_wire::protocol::messages::find_coordinator_response::Coordinator;
use highwater_wire::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse, TopicName};

use self::groups::Groups;
use self::shard::Shards;
use self::transactions::{SentMarker, Transactions};
use super::Broker;
use super::inter_broker_sender::InterBrokerSender;
use super::replicas::Replicas;
use crate::Time;
use crate::context::Context;
use crate::image::{Image, PartitionKey};

pub(super) const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub(super) const TRANSACTIONS_TOPIC: &str = "__transaction_state";
const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;

pub(super) struct Coordinators {
    groups: Shards<Groups>,
    transactions: Shards<Transactions>,
    pub marker_sender: InterBrokerSender<Vec<SentMarker>>,
}

impl Coordinators {
    pub fn new() -> Self {
        Self {
            groups: Shards::new(),
            transactions: Shards::new(),
            marker_sender: InterBrokerSender::new("txn-marker-sender"),
        }
    }

    pub fn reconcile(&mut self, ctx: &mut Context, image: &Image, replicas: &Replicas) {
        self.groups.reconcile(ctx, image, replicas);
        self.transactions.reconcile(ctx, image, replicas);
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        let all = [self.groups.deadline(), self.transactions.deadline(), self.marker_sender.deadline(now)];
        all.into_iter().flatten().min()
    }
}

impl Broker {
    pub(super) fn advance_coordinators(&mut self, ctx: &mut Context) {
        self.collect_marker_answers(ctx);
        self.coordinators.groups.advance(ctx, &self.image, &mut self.replicas);
        self.coordinators.transactions.advance(ctx, &self.image, &mut self.replicas);
        self.send_markers(ctx);
    }

    pub(super) fn find_coordinator(
        &mut self,
        ctx: &Context,
        listener: &str,
        request: FindCoordinatorRequest,
        version: i16,
    ) -> FindCoordinatorResponse {
        let mut find = |key: StrBytes| {
            let found = self.coordinator_of(ctx, listener, request.key_type, &key).unwrap_or_else(|error| {
                Coordinator::default().with_error_code(error.code()).with_node_id((-1).into()).with_port(-1)
            });
            found.with_key(key).with_error_message(None)
        };
        let response = FindCoordinatorResponse::default();
        if version >= FIRST_VERSION_WITH_MANY_KEYS {
            return response.with_coordinators(request.coordinator_keys.iter().cloned().map(find).collect());
        }
        let Coordinator { node_id, host, port, error_code, .. } = find(request.key.clone());
        response.with_error_code(error_code).with_node_id(node_id).with_host(host).with_port(port)
    }

    /// The first FindCoordinator of each kind creates that coordinator's topic.
    fn coordinator_of(
        &mut self,
        ctx: &Context,
        listener: &str,
        kind: i8,
        key: &str,
    ) -> Result<Coordinator, ResponseError> {
        let topic = *[OFFSETS_TOPIC, TRANSACTIONS_TOPIC].get(kind as usize).ok_or(InvalidRequest)?;
        let Some(shard) = shard_of(&self.image, topic, key) else {
            self.forwarder.auto_create(ctx, TopicName(topic.into()));
            return Err(CoordinatorNotAvailable);
        };
        let leader = self.image.partition(shard).ok_or(CoordinatorNotAvailable)?.leader;
        let address = self.image.address(leader, listener).ok_or(CoordinatorNotAvailable)?;
        Ok(Coordinator::default()
            .with_node_id(leader.into())
            .with_host(address.host)
            .with_port(address.port.into()))
    }
}

pub(super) fn is_internal(topic: &str) -> bool {
    [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&topic)
}

/// The partition that holds a group or a transactional id, chosen by Java's hash as in Kafka.
pub(super) fn shard_of(image: &Image, topic: &str, key: &str) -> Option<PartitionKey> {
    let (id, topic) = image.topic_named(topic)?;
    let hash = key.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    Some((id, hash.checked_abs().unwrap_or(0).checked_rem(topic.partitions.len() as i32)?))
}

/// The settings with which a coordinator's topic is created. None for any other topic.
pub(super) fn internal_topic(ctx: &Context, name: &str) -> Option<CreatableTopic> {
    let number = |key| ctx.config.number(key);
    let mut settings =
        vec![("cleanup.policy", "compact".to_owned()), ("segment.bytes", "104857600".to_owned())];
    let (partitions, copies) = match name {
        OFFSETS_TOPIC => (number("offsets.topic.num.partitions"), number("offsets.topic.replication.factor")),
        TRANSACTIONS_TOPIC => {
            settings.push(("min.insync.replicas", number("transaction.state.log.min.isr").to_string()));
            settings.push(("unclean.leader.election.enable", "false".to_owned()));
            (
                number("transaction.state.log.num.partitions"),
                number("transaction.state.log.replication.factor"),
            )
        }
        _ => return None,
    };
    let configs = settings.into_iter().map(|(key, value)| {
        CreatableTopicConfig::default().with_name(key.into()).with_value(Some(value.into()))
    });
    let topic =
        CreatableTopic::default().with_num_partitions(partitions as i32).with_configs(configs.collect());
    Some(topic.with_replication_factor(copies.try_into().unwrap_or(i16::MAX)))
}

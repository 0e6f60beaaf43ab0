//! The byte layout of each record: frame version, type, version, then the fields of Kafka's schema.

use super::flexible::{Field, FoundTags, Tags};
use super::{BrokerRegistration, Endpoint, MetadataRecord, PartitionChange, PartitionState, RecoveryState};
use crate::{Error, Uuid, varint};

const FRAME_VERSION: u64 = 1;

const REGISTER_BROKER: u32 = 0;
const UNREGISTER_BROKER: u32 = 1;
const TOPIC: u32 = 2;
const PARTITION: u32 = 3;
const CONFIG: u32 = 4;
const PARTITION_CHANGE: u32 = 5;
const FENCE_BROKER: u32 = 7;
const UNFENCE_BROKER: u32 = 8;
const REMOVE_TOPIC: u32 = 9;
const FEATURE_LEVEL: u32 = 12;
const PRODUCER_IDS: u32 = 15;
const REGISTRATION_CHANGE: u32 = 17;
const CLEAR_ELR: u32 = 28;

const NO_LEADER_CHANGE: i32 = -2;

macro_rules! put {
    ($out:expr; $($field:expr),*) => {{ $($field.put($out);)* }};
}

fn get<T: Field>(buf: &mut &[u8]) -> Result<T, Error> {
    T::get(buf)
}

impl MetadataRecord {
    /// The record's value in the version that Kafka 4.1 writes. `Other` has no fields.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        let (kind, version) = self.kind_and_version();
        for number in [FRAME_VERSION, kind.into(), version] {
            varint::put_unsigned(&mut out, number);
        }
        self.put_fields(&mut out);
        self.tags().put(&mut out);
        out
    }

    pub fn decode(mut value: &[u8]) -> Result<Self, Error> {
        let buf = &mut value;
        let frame = varint::get_unsigned(buf)?;
        if frame != FRAME_VERSION {
            return Err(Error::malformed(format_args!("unknown metadata frame version {frame}")));
        }
        let kind = u32::try_from(varint::get_unsigned(buf)?).map_err(Error::malformed)?;
        let version = varint::get_unsigned(buf)?;
        Ok(match kind {
            REGISTER_BROKER => Self::RegisterBroker(get_registration(buf, version)?),
            REGISTRATION_CHANGE => get_registration_change(buf)?,
            UNREGISTER_BROKER => Self::UnregisterBroker { id: get(buf)?, epoch: get(buf)? },
            FENCE_BROKER => Self::FenceBroker { id: get(buf)?, epoch: get(buf)? },
            UNFENCE_BROKER => Self::UnfenceBroker { id: get(buf)?, epoch: get(buf)? },
            TOPIC => Self::Topic { name: get(buf)?, topic_id: get(buf)? },
            REMOVE_TOPIC => Self::RemoveTopic { topic_id: get(buf)? },
            PARTITION => {
                Self::Partition { partition: get(buf)?, topic_id: get(buf)?, state: get_state(buf, version)? }
            }
            PARTITION_CHANGE => {
                Self::PartitionChange { partition: get(buf)?, topic_id: get(buf)?, change: get_change(buf)? }
            }
            CLEAR_ELR => Self::ClearElr { topic: get(buf)? },
            CONFIG => Self::Config {
                resource_type: get(buf)?,
                resource_name: get(buf)?,
                name: get(buf)?,
                value: get(buf)?,
            },
            FEATURE_LEVEL => Self::FeatureLevel { name: get(buf)?, level: get(buf)? },
            PRODUCER_IDS => Self::ProducerIds {
                broker_id: get(buf)?,
                broker_epoch: get(buf)?,
                next_producer_id: get(buf)?,
            },
            other => Self::Other(other),
        })
    }

    fn kind_and_version(&self) -> (u32, u64) {
        match self {
            Self::RegisterBroker(_) => (REGISTER_BROKER, 3),
            Self::BrokerRegistrationChange { in_controlled_shutdown, .. } => {
                (REGISTRATION_CHANGE, (*in_controlled_shutdown).into())
            }
            Self::UnregisterBroker { .. } => (UNREGISTER_BROKER, 0),
            Self::FenceBroker { .. } => (FENCE_BROKER, 0),
            Self::UnfenceBroker { .. } => (UNFENCE_BROKER, 0),
            Self::Topic { .. } => (TOPIC, 0),
            Self::RemoveTopic { .. } => (REMOVE_TOPIC, 0),
            Self::Partition { .. } => (PARTITION, 2),
            Self::PartitionChange { .. } => (PARTITION_CHANGE, 2),
            Self::ClearElr { .. } => (CLEAR_ELR, 0),
            Self::Config { .. } => (CONFIG, 0),
            Self::FeatureLevel { .. } => (FEATURE_LEVEL, 0),
            Self::ProducerIds { .. } => (PRODUCER_IDS, 0),
            Self::Other(kind) => (*kind, 0),
        }
    }

    fn put_fields(&self, out: &mut Vec<u8>) {
        let none = Vec::<i32>::new();
        match self {
            Self::RegisterBroker(broker) => {
                let (migrating, features) = (false, &none);
                put!(out; broker.id, migrating, broker.incarnation, broker.epoch, broker.endpoints, features);
                put!(out; broker.rack, broker.fenced, broker.in_controlled_shutdown);
            }
            Self::BrokerRegistrationChange { id, epoch, .. }
            | Self::UnregisterBroker { id, epoch }
            | Self::FenceBroker { id, epoch }
            | Self::UnfenceBroker { id, epoch } => put!(out; id, epoch),
            Self::Topic { name, topic_id } => put!(out; name, topic_id),
            Self::RemoveTopic { topic_id } => put!(out; topic_id),
            Self::Partition { topic_id, partition, state } => {
                let directories = vec![Uuid::nil(); state.replicas.len()];
                put!(out; partition, topic_id, state.replicas, state.isr, state.removing, state.adding);
                put!(out; state.leader, state.leader_epoch, state.partition_epoch, directories);
            }
            Self::PartitionChange { topic_id, partition, .. } => put!(out; partition, topic_id),
            Self::ClearElr { topic } => put!(out; topic),
            Self::Config { resource_type, resource_name, name, value } => {
                put!(out; resource_type, resource_name, name, value);
            }
            Self::FeatureLevel { name, level } => put!(out; name, level),
            Self::ProducerIds { broker_id, broker_epoch, next_producer_id } => {
                put!(out; broker_id, broker_epoch, next_producer_id);
            }
            Self::Other(_) => {}
        }
    }

    fn tags(&self) -> Tags {
        let tags = Tags::default();
        match self {
            Self::BrokerRegistrationChange { fenced, in_controlled_shutdown, .. } => tags
                .with(0, fenced.map(|fenced| if fenced { 1_i8 } else { -1 }).as_ref())
                .with(1, in_controlled_shutdown.then_some(&1_i8)),
            Self::Partition { state, .. } => tags
                .with(0, (state.recovery == RecoveryState::Recovering).then_some(&1_i8))
                .with(1, (!state.elr.is_empty()).then_some(&state.elr))
                .with(2, (!state.last_known_elr.is_empty()).then_some(&state.last_known_elr)),
            Self::PartitionChange { change, .. } => tags
                .with(0, change.isr.as_ref())
                .with(1, change.leader.as_ref())
                .with(2, change.replicas.as_ref())
                .with(3, change.removing.as_ref())
                .with(4, change.adding.as_ref())
                .with(5, change.recovery.map(|state| state as i8).as_ref())
                .with(6, change.elr.as_ref())
                .with(7, change.last_known_elr.as_ref()),
            _ => tags,
        }
    }
}

fn get_registration(buf: &mut &[u8], version: u64) -> Result<BrokerRegistration, Error> {
    let id = get(buf)?;
    let _migrating = version >= 2 && get(buf)?;
    let (incarnation, epoch, endpoints) = (get(buf)?, get(buf)?, get(buf)?);
    for _ in 1..varint::get_unsigned(buf)? {
        let _feature: (String, i16, i16, _) = (get(buf)?, get(buf)?, get(buf)?, FoundTags::get(buf)?);
    }
    let (rack, fenced) = (get(buf)?, get(buf)?);
    let in_controlled_shutdown = version >= 1 && get(buf)?;
    Ok(BrokerRegistration { id, incarnation, epoch, endpoints, rack, fenced, in_controlled_shutdown })
}

fn get_registration_change(buf: &mut &[u8]) -> Result<MetadataRecord, Error> {
    let (id, epoch, tags) = (get(buf)?, get(buf)?, FoundTags::get(buf)?);
    Ok(MetadataRecord::BrokerRegistrationChange {
        id,
        epoch,
        fenced: tags.find::<i8>(0)?.filter(|change| *change != 0).map(|change| change > 0),
        in_controlled_shutdown: tags.find::<i8>(1)? == Some(1),
    })
}

fn get_state(buf: &mut &[u8], version: u64) -> Result<PartitionState, Error> {
    let (replicas, isr) = (get(buf)?, get(buf)?);
    let (removing, adding) = (get(buf)?, get(buf)?);
    let (leader, leader_epoch, partition_epoch) = (get(buf)?, get(buf)?, get(buf)?);
    if version >= 1 {
        let _directories: Vec<Uuid> = get(buf)?;
    }
    let tags = FoundTags::get(buf)?;
    Ok(PartitionState {
        replicas,
        adding,
        removing,
        isr,
        leader,
        leader_epoch,
        partition_epoch,
        recovery: find_recovery(&tags, 0)?.unwrap_or_default(),
        elr: find_brokers(&tags, 1)?.unwrap_or_default(),
        last_known_elr: find_brokers(&tags, 2)?.unwrap_or_default(),
    })
}

fn get_change(buf: &mut &[u8]) -> Result<PartitionChange, Error> {
    let tags = FoundTags::get(buf)?;
    Ok(PartitionChange {
        isr: find_brokers(&tags, 0)?,
        leader: tags.find(1)?.filter(|leader| *leader != NO_LEADER_CHANGE),
        replicas: find_brokers(&tags, 2)?,
        removing: find_brokers(&tags, 3)?,
        adding: find_brokers(&tags, 4)?,
        recovery: find_recovery(&tags, 5)?,
        elr: find_brokers(&tags, 6)?,
        last_known_elr: find_brokers(&tags, 7)?,
    })
}

fn find_brokers(tags: &FoundTags, tag: usize) -> Result<Option<Vec<i32>>, Error> {
    Ok(tags.find(tag)?.flatten())
}

fn find_recovery(tags: &FoundTags, tag: usize) -> Result<Option<RecoveryState>, Error> {
    Ok(match tags.find::<i8>(tag)? {
        Some(0) => Some(RecoveryState::Recovered),
        Some(1) => Some(RecoveryState::Recovering),
        _ => None,
    })
}

impl Field for Endpoint {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out; self.name, self.host, self.port, self.security_protocol, Tags::default());
    }

    fn get(buf: &mut &[u8]) -> Result<Self, Error> {
        let endpoint =
            Self { name: get(buf)?, host: get(buf)?, port: get(buf)?, security_protocol: get(buf)? };
        FoundTags::get(buf).map(|_| endpoint)
    }
}

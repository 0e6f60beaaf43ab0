//! The workloads, and what each asks of a run.

use highwater_history::{Acks, Coordinated, named_enum};
use highwater_interfaces::{ClientSettings, Offsets, Pace};
use highwater_wire::ApiKey::{self, *};

use crate::{client_settings, groups};

named_enum! {
    pub enum Workload as "workload" {
        Log = "log",
        Idempotent = "idempotent",
        Group = "group",
        Txn = "txn",
        ExactlyOnce = "exactly-once",
        Retention = "retention",
    }
}

impl Workload {
    /// One producer for each, unless the user says otherwise.
    pub fn default_acks(self) -> Vec<Acks> {
        if self == Self::Log { Acks::ALL.to_vec() } else { vec![Acks::All; 3] }
    }

    pub fn coordinators(self) -> &'static [Coordinated] {
        match self {
            Self::Group => &[Coordinated::Groups],
            Self::Txn => &[Coordinated::Transactions],
            Self::ExactlyOnce => Coordinated::ALL,
            Self::Log | Self::Idempotent | Self::Retention => &[],
        }
    }

    /// What the names of its topics add to the run's name.
    pub fn topic_suffixes(self) -> &'static [&'static str] {
        match self {
            Self::ExactlyOnce => &["", "-output"],
            Self::Retention => &["", "-aged", "-sized", "-compacted"],
            _ => &[""],
        }
    }

    /// Likewise for the groups that it may make.
    pub fn group_suffixes(self) -> Vec<&'static str> {
        let groups = match self {
            Self::Group => groups::ALL,
            Self::ExactlyOnce => &[groups::EAGER],
            _ => &[],
        };
        groups.iter().map(|group| group.suffix).collect()
    }

    /// Requests that its clients send all the time.
    pub fn busy_apis(self) -> &'static [ApiKey] {
        match self {
            Self::Group => &[Produce, Fetch, OffsetCommit, OffsetCommit, Heartbeat],
            Self::Txn => &[Produce, Fetch, AddPartitionsToTxn, EndTxn, EndTxn],
            Self::ExactlyOnce => {
                &[Produce, Heartbeat, AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit, EndTxn]
            }
            Self::Log | Self::Idempotent | Self::Retention => &[Produce, Produce, Fetch],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Over all producers.
    PerSecond(u32),
    Max,
}

#[derive(Clone, Debug)]
pub struct WorkloadPlan {
    pub workload: Workload,
    /// In every payload, and at the start of the name of each group and transactional id.
    pub name: String,
    /// If the topic holds others' records too, the offsets at which the run's own begin.
    pub shared_from: Option<Offsets>,
    pub seed: u64,
    /// One producer for each.
    pub acks: Vec<Acks>,
    /// How many read every partition, and how many each group has.
    pub consumers: u32,
    pub rate: Rate,
    /// The size to which a payload is padded.
    pub record_size: u32,
    /// How many keys there are. With none, only a compacted topic's records have any.
    pub keys: u32,
    pub client_config: ClientSettings,
    /// Some step asks whether a partition takes writes.
    pub tries_writes: bool,
    /// Probes also read from replicas that are out of the ISR.
    pub reads_replicas: bool,
}

impl WorkloadPlan {
    /// Those of one producer and one consumer of each sort, for checking them before anything starts.
    pub fn sample_settings(&self, pace: Pace) -> (Vec<ClientSettings>, Vec<ClientSettings>) {
        let mut producers: Vec<_> =
            (0..self.acks.len()).map(|slot| client_settings::producer(self, pace, 0, slot)).collect();
        let mut consumers = vec![client_settings::consumer(self, pace, 0, None)];
        for coordinated in self.workload.coordinators() {
            match coordinated {
                Coordinated::Groups => consumers.push(client_settings::member(self, pace, 0, groups::EAGER)),
                Coordinated::Transactions => producers.push(client_settings::transactional(self, pace, 0, 0)),
            }
        }
        (producers, consumers)
    }
}

//! The workloads, and what each asks of a run.

use highwater_history::{Acks, Coordinated, Extra, named_enum};
use highwater_interfaces::{CONTROL_SUFFIX, ClientSettings, Offsets, Timeouts};
use highwater_wire::ApiKey::{self, *};

use crate::{AppPlan, client_settings, groups};

named_enum! {
    pub enum Workload as "workload" {
        Log = "log",
        Idempotent = "idempotent",
        Group = "group",
        Txn = "txn",
        ExactlyOnce = "exactly-once",
        Retention = "retention",
        Share = "share",
        App = "app",
        Consumer = "consumer",
        LapsedConsumer = "lapsed-consumer",
    }
}

impl Workload {
    /// Those that every target and every client of Highwater's own can run, and so those that a campaign rotates through.
    pub const USUAL: &'static [Self] =
        &[Self::Log, Self::Idempotent, Self::Group, Self::Txn, Self::ExactlyOnce, Self::Retention];

    /// It tests a service rather than the cluster.
    pub fn has_service(self) -> bool {
        matches!(self, Self::App | Self::Consumer | Self::LapsedConsumer)
    }

    /// Its own clients write in transactions.
    pub fn has_transactions(self) -> bool {
        matches!(self, Self::Txn | Self::ExactlyOnce)
    }

    /// What a driver must offer for it.
    pub fn features(self) -> &'static [&'static str] {
        match self {
            Self::Log | Self::App => &[],
            Self::Idempotent | Self::Retention => &["idempotence"],
            Self::Group => &["idempotence", "groups"],
            Self::Txn => &["transactions"],
            Self::ExactlyOnce => &["idempotence", "groups", "transactions"],
            Self::Share => &["idempotence", "share"],
            Self::Consumer | Self::LapsedConsumer => &["groups"],
        }
    }

    /// What its clients can be told to do as well.
    pub fn extras(self) -> &'static [Extra] {
        use Extra::*;
        match self {
            Self::Log => &[OldTimestamps, FutureTimestamps, LargeBatches, Seeks, EachLeader],
            Self::Idempotent => {
                &[OldTimestamps, FutureTimestamps, LargeBatches, Seeks, GivingUp, Compaction, EachLeader]
            }
            Self::Group => &[StaticMembers],
            Self::Txn => &[Seeks, OverdueTransactions, Compaction, EachLeader],
            Self::ExactlyOnce => &[Seeks, LargeMetadata, StaticMembers, EachLeader],
            Self::Retention => &[OldTimestamps, FutureTimestamps, Seeks, EachLeader],
            Self::Share | Self::App | Self::Consumer | Self::LapsedConsumer => &[],
        }
    }

    /// One producer for each, unless the user says otherwise.
    pub fn default_acks(self) -> Vec<Acks> {
        if self == Self::Log { Acks::ALL.to_vec() } else { vec![Acks::All; 3] }
    }

    pub fn coordinators(self) -> &'static [Coordinated] {
        match self {
            Self::Group | Self::Consumer | Self::LapsedConsumer => &[Coordinated::Groups],
            Self::Txn => &[Coordinated::Transactions],
            Self::ExactlyOnce | Self::App => Coordinated::EXACTLY_ONCE,
            Self::Share => &[Coordinated::Groups, Coordinated::Shares],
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
        let of_controls = (!groups.is_empty()).then_some(CONTROL_SUFFIX);
        groups.iter().map(|group| group.suffix).chain(of_controls).collect()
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
    pub extras: Vec<Extra>,
    pub client_config: ClientSettings,
    /// The clients are behind a driver, and take their settings under Java's names.
    pub is_driven: bool,
    pub app: Option<AppPlan>,
    /// Some step asks for a write.
    pub tries_writes: bool,
    /// Probes also read from replicas that are out of the ISR.
    pub reads_replicas: bool,
}

impl WorkloadPlan {
    /// Whether one of its topics is compacted from the start.
    pub fn compacts(&self) -> bool {
        self.workload == Workload::Retention || self.has(Extra::Compaction)
    }

    pub fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    /// Requests that its clients send all the time.
    pub fn busy_apis(&self) -> &'static [ApiKey] {
        match self.workload {
            Workload::Group => &[Produce, Fetch, OffsetCommit, OffsetCommit, Heartbeat],
            // Under the second transaction protocol, a client adds nothing to a transaction by a request.
            Workload::Txn if self.is_driven => &[Produce, Fetch, EndTxn, EndTxn],
            Workload::ExactlyOnce if self.is_driven => &[Produce, Heartbeat, TxnOffsetCommit, EndTxn],
            Workload::Txn => &[Produce, Fetch, AddPartitionsToTxn, EndTxn, EndTxn],
            Workload::ExactlyOnce => {
                &[Produce, Heartbeat, AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit, EndTxn]
            }
            Workload::Share => &[Produce, ShareFetch, ShareAcknowledge],
            Workload::Consumer | Workload::LapsedConsumer => &[Fetch, OffsetCommit, Heartbeat],
            Workload::Log | Workload::Idempotent | Workload::Retention | Workload::App => {
                &[Produce, Produce, Fetch]
            }
        }
    }

    /// Those of one producer and one consumer of each sort, for checking them before anything starts.
    pub fn sample_settings(&self, timeouts: Timeouts) -> (Vec<ClientSettings>, Vec<ClientSettings>) {
        let mut producers: Vec<_> =
            (0..self.acks.len()).map(|slot| client_settings::producer(self, timeouts, 0, slot)).collect();
        let mut consumers = vec![client_settings::consumer(self, timeouts, 0, None)];
        for coordinated in self.workload.coordinators() {
            match coordinated {
                Coordinated::Groups => {
                    consumers.push(client_settings::member(self, timeouts, 0, groups::EAGER))
                }
                Coordinated::Transactions => {
                    producers.push(client_settings::transactional(self, timeouts, 0, 0))
                }
                Coordinated::Shares | Coordinated::RemoteSegments => {}
            }
        }
        (producers, consumers)
    }
}

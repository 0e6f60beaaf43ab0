//! The closed sets of names that histories, scenarios and flags share.

/// A word that is not in the set it was meant for.
#[derive(Debug, thiserror::Error)]
#[error("unknown {what} {given:?}; choose from {}", choices.join(", "))]
pub struct UnknownName {
    pub what: &'static str,
    pub given: String,
    pub choices: &'static [&'static str],
}

/// Declares an enum whose variants read and print as fixed words, in text and in serde alike.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident as $what:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownName;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                Self::ALL.iter().copied().find(|known| known.name() == word).ok_or_else(|| {
                    $crate::UnknownName { what: $what, given: word.to_owned(), choices: &[$($word),+] }
                })
            }
        }
    };
}

named_enum! {
    /// What the cluster must guarantee in a run. It decides which findings are permitted, never which are reported.
    #[derive(Default)]
    pub enum Guarantee as "guarantee" {
        #[default]
        Committed = "committed",
        Acknowledged = "acknowledged",
        Kafka = "kafka",
    }
}

named_enum! {
    /// What a service under test promises of each id.
    #[derive(Default)]
    pub enum Expectation as "expectation" {
        #[default]
        AtLeastOnce = "at-least-once",
        ExactlyOnce = "exactly-once",
    }
}

named_enum! {
    /// A producer's `acks` setting.
    pub enum Acks as "acks value" {
        None = "0",
        Leader = "1",
        All = "all",
    }
}

named_enum! {
    /// How a send ended, as far as its producer can know.
    pub enum Outcome as "outcome" {
        Ok = "ok",
        /// Certainly never written.
        Failed = "failed",
        Unknown = "unknown",
    }
}

named_enum! {
    pub enum FaultKind as "fault" {
        Kill = "kill",
        Pause = "pause",
        PowerLoss = "power-loss",
        Partition = "partition",
        Stop = "stop",
        DiskLoss = "disk-loss",
        DiskFull = "disk-full",
        SlowDisk = "slow-disk",
        Delay = "delay",
        Clock = "clock",
        Elect = "elect",
        ClientCrash = "client-crash",
        Request = "request",
        Reassign = "reassign",
        AddPartitions = "add-partitions",
        RecreateTopic = "recreate-topic",
        AlterConfig = "alter-config",
        AddBroker = "add-broker",
        RetireBroker = "retire-broker",
        Upgrade = "upgrade",
        FailLogDir = "fail-log-dir",
        MoveLogDir = "move-log-dir",
        ChangeQuorum = "change-quorum",
    }
}

/// What a fault acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// A node's process, clock or data folder.
    Node,
    /// Its writes and fsyncs.
    DiskIo,
    /// The traffic that a [`Cut`] names.
    Network,
    /// Kafka's own requests, clients, releases or log folders. No command of a user's can stand in for it.
    Kafka,
}

impl FaultKind {
    /// What a run on real processes gets unless it asks for others.
    pub const DEFAULT: &'static [Self] = &[Self::Kill, Self::Pause, Self::PowerLoss, Self::Partition];

    fn describe(self) -> (Layer, &'static str) {
        match self {
            Self::Kill => (Layer::Node, "killed"),
            Self::Pause => (Layer::Node, "paused"),
            Self::PowerLoss => (Layer::DiskIo, "lost power"),
            Self::Partition => (Layer::Network, "cut off"),
            Self::Stop => (Layer::Node, "shut down"),
            Self::DiskLoss => (Layer::Node, "lost all data on disk"),
            Self::DiskFull => (Layer::DiskIo, "ran out of disk space"),
            Self::SlowDisk => (Layer::DiskIo, "held up by a slow disk"),
            Self::Delay => (Layer::Network, "had traffic delayed"),
            Self::Clock => (Layer::Node, "had the time shifted"),
            Self::Elect => (Layer::Kafka, "elected as preferred leader"),
            Self::ClientCrash => (Layer::Kafka, "a client crashed"),
            Self::Request => (Layer::Kafka, "had a client's message caught"),
            Self::Reassign => (Layer::Kafka, "had a replica reassigned"),
            Self::AddPartitions => (Layer::Kafka, "partitions were added"),
            Self::RecreateTopic => (Layer::Kafka, "a topic was recreated"),
            Self::AlterConfig => (Layer::Kafka, "settings were changed"),
            Self::AddBroker => (Layer::Kafka, "a broker was added"),
            Self::RetireBroker => (Layer::Kafka, "retired"),
            Self::Upgrade => (Layer::Kafka, "shut down for a change of release"),
            Self::FailLogDir => (Layer::Kafka, "had a log folder fail"),
            Self::MoveLogDir => (Layer::Kafka, "moved replicas between log folders"),
            Self::ChangeQuorum => (Layer::Kafka, "removed from the quorum's voters"),
        }
    }

    pub fn layer(self) -> Layer {
        self.describe().0
    }

    /// What it did to a node, for reports: "lost power" in "broker 1 lost power".
    pub fn phrase(self) -> &'static str {
        self.describe().1
    }

    /// The node's process may end, and is started again on healing.
    pub fn ends_process(self) -> bool {
        use FaultKind::*;
        matches!(self, Kill | PowerLoss | Stop | DiskLoss | DiskFull | Upgrade)
    }

    /// The bundled broker lacks what it acts on.
    pub fn needs_real_kafka(self) -> bool {
        matches!(self, Self::Upgrade | Self::FailLogDir | Self::MoveLogDir | Self::ChangeQuorum)
    }

    /// The node does no work while it lasts, so most other faults would do nothing to it.
    pub fn halts_node(self) -> bool {
        self.ends_process() || self == Self::Pause
    }

    /// It is a change that an operator makes through Kafka's requests, and harms no node.
    pub fn is_operation(self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            Reassign | AddPartitions | RecreateTopic | AlterConfig | AddBroker | RetireBroker | ChangeQuorum
        )
    }

    pub fn has_cut(self) -> bool {
        self.layer() == Layer::Network
    }
}

named_enum! {
    /// What becomes of a message that a `request` fault has caught.
    pub enum Interception as "action" {
        /// It is lost, and its connection with it.
        Drop = "drop",
        /// It waits, with all later messages on its connection, until the fault is healed.
        Hold = "hold",
        /// It goes on, and only marks the moment for the next fault.
        Pass = "pass",
    }
}

named_enum! {
    /// What a coordinator is in charge of. Each keeps its state in an internal topic.
    pub enum Coordinated as "coordinator" {
        Groups = "groups",
        Transactions = "transactions",
        Shares = "shares",
        /// Which segments the remote tier holds. No broker coordinates that: each reads the topic for itself.
        RemoteSegments = "remote-segments",
    }
}

impl Coordinated {
    /// Those on which consuming, transforming and producing in transactions depends.
    pub const EXACTLY_ONCE: &'static [Self] = &[Self::Groups, Self::Transactions];

    pub fn topic(self) -> &'static str {
        match self {
            Self::Groups => "__consumer_offsets",
            Self::Transactions => "__transaction_state",
            Self::Shares => "__share_group_state",
            Self::RemoteSegments => "__remote_log_metadata",
        }
    }
}

named_enum! {
    /// Which of a node's traffic a partition stops.
    #[derive(Default)]
    pub enum Cut as "cut" {
        /// To and from other nodes and clients.
        #[default]
        Isolate = "isolate",
        /// To and from other nodes. Clients still reach it.
        Peers = "peers",
        /// What other nodes send to it.
        Inbound = "inbound",
        /// What it sends to other nodes.
        Outbound = "outbound",
        /// To and from other brokers. Heartbeats and clients still pass.
        Replication = "replication",
        /// To and from the controllers.
        Controller = "controller",
        /// To and from clients. Other nodes still reach it.
        Clients = "clients",
    }
}

named_enum! {
    /// What a power loss does to bytes that were not fsynced.
    #[derive(Default)]
    pub enum Discard as "discard" {
        #[default]
        All = "all",
        Part = "part",
        /// Dropped in part, with the rest of the last block zeroed.
        Torn = "torn",
    }
}

named_enum! {
    /// A moment inside the replication protocol that only some targets can report.
    pub enum ProtocolStep as "protocol step" {
        /// A leader has asked the controller to change the ISR and has no answer yet.
        IsrProposed = "isr-proposed",
        /// A follower cut its log to match the leader's.
        Truncated = "truncated",
    }
}

named_enum! {
    /// What a node can log that a healthy one does not.
    pub enum LoggedProblem as "problem" {
        /// It may have ended its thread.
        UncaughtException = "uncaught-exception",
        OfflineLogDir = "offline-log-dir",
    }
}

named_enum! {
    /// A number in the metadata log that must never go back.
    pub enum MetadataCounter as "counter" {
        /// The leader epoch of the controllers' quorum.
        QuorumEpoch = "quorum-epoch",
        /// The epoch of one broker's registration.
        BrokerEpoch = "broker-epoch",
        /// The first producer id that no broker has been given.
        NextProducerId = "next-producer-id",
    }
}

named_enum! {
    pub enum Ending as "ending" {
        Finished = "finished",
        /// The user stopped the run early. It was still healed and read.
        Interrupted = "interrupted",
    }
}

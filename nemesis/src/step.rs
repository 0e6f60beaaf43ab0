//! What a plan is made of.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use highwater_history::{Acks, Coordinated, FaultKind, NodeId, Partition, named_enum};

use crate::faults::{FaultType, with_inner};
use crate::{Fault, Length, RaiseStep};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Fault(FaultStep),
    /// Undoes the fault of this name, or with none every fault in force.
    Heal(Option<String>),
    Wait(Duration),
    Until(UntilStep),
    Elect(Election, Partition),
    Raise(RaiseStep),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FaultStep {
    pub fault: Fault,
    pub on: Role,
    /// The partition whose leader or follower is meant.
    pub partition: Partition,
    pub name: Option<String>,
    /// Go on without it if no node has the role.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UntilStep {
    pub condition: Condition,
    pub partition: Partition,
    /// The fault whose nodes the condition is about; none means the latest.
    pub of: Option<String>,
    pub count: u64,
    pub acks: Option<Acks>,
    /// None means the target's default.
    pub timeout: Option<Duration>,
    /// Go on if it times out.
    pub optional: bool,
}

impl Step {
    /// This step for a cluster whose session timeout is `actual`, if it was written for one with `assumed`.
    pub fn paced(&self, assumed: Duration, actual: Duration) -> Self {
        let scale = |length: Duration| {
            let nanos = length.as_nanos() * actual.as_nanos() / assumed.as_nanos().max(1);
            Duration::from_nanos_u128(nanos.min(Length::MAX.as_nanos()))
        };
        match self {
            Self::Wait(length) => Self::Wait(scale(*length)),
            Self::Until(until) => {
                Self::Until(UntilStep { timeout: until.timeout.map(scale), ..until.clone() })
            }
            Self::Fault(step) => {
                let mut step = step.clone();
                if let Some(length) = with_inner!(&mut step.fault, fault => fault.length_to_scale()) {
                    *length = scale(*length);
                }
                Self::Fault(step)
            }
            Self::Heal(_) | Self::Elect(..) | Self::Raise(_) => self.clone(),
        }
    }
}

impl FaultStep {
    /// A fault with its default options. For others, see [`crate::faults`].
    pub fn new(kind: FaultKind, on: Role) -> Self {
        Fault::from(kind).on(on)
    }

    /// With a name, by which later steps heal it or wait on its nodes.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub fn kind(&self) -> FaultKind {
        self.fault.kind()
    }
}

impl UntilStep {
    pub fn new(condition: Condition) -> Self {
        Self { condition, partition: 0, of: None, count: 1, acks: None, timeout: None, optional: false }
    }
}

/// Whom a fault is aimed at, decided at the moment when it is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    /// One follower, preferring those under no fault.
    Follower,
    Followers,
    InSync,
    /// The replicas that are not in the ISR.
    OutOfSync,
    Brokers,
    /// The active one.
    Controller,
    /// One of the others.
    StandbyController,
    Controllers,
    All,
    GroupCoordinator,
    TransactionCoordinator,
    /// One of the workload's clients, not a node.
    Client,
    /// No node in particular, for an operation.
    Cluster,
    /// The node in the latest election, ISR change, truncation or request that a step waited for.
    Trigger,
    /// The first node, controllers before brokers, to which the fault would do something.
    Next,
    Node(NodeId),
}

const ROLES: &[(&str, Role)] = &[
    ("leader", Role::Leader),
    ("follower", Role::Follower),
    ("followers", Role::Followers),
    ("in-sync", Role::InSync),
    ("out-of-sync", Role::OutOfSync),
    ("brokers", Role::Brokers),
    ("controller", Role::Controller),
    ("standby-controller", Role::StandbyController),
    ("controllers", Role::Controllers),
    ("all", Role::All),
    ("group-coordinator", Role::GroupCoordinator),
    ("transaction-coordinator", Role::TransactionCoordinator),
    ("client", Role::Client),
    ("cluster", Role::Cluster),
    ("trigger", Role::Trigger),
    ("next", Role::Next),
];

impl Role {
    pub(crate) fn coordinated(self) -> Option<Coordinated> {
        match self {
            Self::GroupCoordinator => Some(Coordinated::Groups),
            Self::TransactionCoordinator => Some(Coordinated::Transactions),
            _ => None,
        }
    }
}

impl FromStr for Role {
    type Err = anyhow::Error;

    fn from_str(word: &str) -> Result<Self> {
        if let Some(node) = word.strip_prefix("node-").and_then(|id| id.parse().ok()) {
            return Ok(Self::Node(node));
        }
        let Some((_, role)) = ROLES.iter().find(|(name, _)| *name == word) else {
            let names = ROLES.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            bail!("unknown role {word:?}; choose from {names}, node-ID");
        };
        Ok(*role)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => write!(f, "node-{node}"),
            _ => f.write_str(ROLES.iter().find(|(_, role)| role == self).map_or("", |(name, _)| name)),
        }
    }
}

named_enum! {
    pub enum Condition as "condition" {
        /// Every ISR is full, every replica is in the current epoch, and clients get through.
        Recovered = "recovered",
        /// The partition has a leader.
        Leader = "leader",
        NoLeader = "no-leader",
        /// It has a leader that the fault did not hit.
        NewLeader = "new-leader",
        /// Its leader has answered in its epoch. The controller decides before the leader hears of it.
        LeaderAnswers = "leader-answers",
        /// None of the fault's nodes leads it.
        Deposed = "deposed",
        IsrIsLeader = "isr-is-leader",
        /// None of the fault's nodes is in its ISR.
        OutOfIsr = "out-of-isr",
        /// The controller has fenced all the fault's brokers.
        Fenced = "fenced",
        /// `count` more records were acknowledged; with `of`, by that fault's nodes.
        Acknowledged = "acknowledged",
        /// A record that was sent to the partition after this step began is acknowledged; with `of`, by that
        /// fault's nodes.
        FreshAck = "fresh-ack",
        /// Consumers were given `count` more records.
        Consumed = "consumed",
        /// A producer of the harness's own has had `count` records acknowledged, or was told that none can be.
        Written = "written",
        /// Such a producer has aborted a transaction, and the leader has then answered that transaction's delayed Produce.
        LateWrite = "late-write",
        /// Every replica has told its log end again.
        Probed = "probed",
        /// A transaction that began after this step has a record acknowledged, and is not yet ending.
        MidTransaction = "mid-transaction",
        /// Every operation has made its change: replicas have moved, and brokers have joined or left.
        Changed = "changed",
        Election = "election",
        /// A leader has proposed an ISR change, and the request is in flight.
        IsrChange = "isr-change",
        Truncation = "truncation",
    }
}

named_enum! {
    pub enum Election as "election" {
        /// Tells the controller to elect a leader even from outside the ISR.
        Unclean = "unclean",
        /// The same, but only if the topic enables unclean elections and this version ignores that.
        AsConfigured = "as-configured",
    }
}

impl Condition {
    pub fn is_about_a_fault(self) -> bool {
        matches!(self, Self::NewLeader | Self::Deposed | Self::OutOfIsr | Self::Fenced)
    }

    pub fn is_trigger(self) -> bool {
        matches!(self, Self::Election | Self::IsrChange | Self::Truncation)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => write!(f, "{} on {}", fault.kind(), fault.on),
            Self::Heal(name) => write!(f, "heal {}", name.as_deref().unwrap_or("all")),
            Self::Wait(length) => write!(f, "wait {}", humantime::format_duration(*length)),
            Self::Until(until) => write!(f, "until {}", until.condition),
            Self::Elect(election, _) => write!(f, "elect {election}"),
            Self::Raise(raise) => write!(f, "raise {}", raise.feature.as_deref().unwrap_or("all")),
        }
    }
}

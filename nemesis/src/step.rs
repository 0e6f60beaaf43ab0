//! What a plan is made of.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use highwater_history::{Acks, Cut, Discard, FaultKind, NodeId, Partition, Target, Topic, named_enum};

use crate::Length;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Fault(FaultStep),
    /// Undoes the fault of this name, or with none every fault in force.
    Heal(Option<String>),
    Wait(Duration),
    Until(UntilStep),
    Elect(Election, Partition),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FaultStep {
    pub kind: FaultKind,
    pub on: Role,
    /// The partition whose leader or follower is meant.
    pub partition: Partition,
    pub cut: Cut,
    pub discard: Discard,
    /// How long fsyncs hang before a power loss.
    pub stall: Duration,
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
    /// None means the target's own patience.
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
            Self::Fault(fault) => Self::Fault(FaultStep { stall: scale(fault.stall), ..fault.clone() }),
            Self::Heal(_) | Self::Elect(..) => self.clone(),
        }
    }
}

impl FaultStep {
    pub fn new(kind: FaultKind, on: Role) -> Self {
        Self {
            kind,
            on,
            partition: 0,
            cut: Cut::Isolate,
            discard: Discard::All,
            stall: Duration::ZERO,
            name: None,
            optional: false,
        }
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
    Brokers,
    /// The active one.
    Controller,
    Controllers,
    All,
    /// The node in the election, ISR change or truncation that the previous step waited for.
    Trigger,
    Node(NodeId),
}

const ROLES: &[(&str, Role)] = &[
    ("leader", Role::Leader),
    ("follower", Role::Follower),
    ("followers", Role::Followers),
    ("in-sync", Role::InSync),
    ("brokers", Role::Brokers),
    ("controller", Role::Controller),
    ("controllers", Role::Controllers),
    ("all", Role::All),
    ("trigger", Role::Trigger),
];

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
        /// None of the fault's nodes leads it.
        Deposed = "deposed",
        IsrIsLeader = "isr-is-leader",
        /// None of the fault's nodes is in its ISR.
        OutOfIsr = "out-of-isr",
        /// The controller has fenced all the fault's brokers.
        Fenced = "fenced",
        /// `count` more records were acknowledged; with `of`, by that fault's nodes.
        Acknowledged = "acknowledged",
        /// Consumers were given `count` more records.
        Consumed = "consumed",
        /// Every replica has told its log end again.
        Probed = "probed",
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

/// Refuses steps that can never be carried out on this target and topic.
pub fn check_steps(steps: &[Step], target: &Target, topic: &Topic) -> Result<()> {
    let mut in_force: Vec<Option<&str>> = Vec::new();
    let mut named: Vec<Option<&str>> = Vec::new();
    let mut triggered = false;
    for (number, step) in (1..).zip(steps) {
        let mut check = || {
            match step {
                Step::Fault(fault) => {
                    check_fault(fault, target, topic, triggered)?;
                    let name = fault.name.as_deref();
                    ensure!(
                        name.is_none() || !in_force.contains(&name),
                        "a fault of that name is still in force"
                    );
                    in_force.push(name);
                    named.push(name);
                }
                Step::Heal(None) => in_force.clear(),
                Step::Heal(Some(name)) => {
                    ensure!(in_force.contains(&Some(name)), "no fault named {name:?} is in force");
                    in_force.retain(|other| *other != Some(name));
                }
                Step::Until(until) => {
                    check_until(until, target, topic, &named)?;
                    let waits_in_vain = until.condition == Condition::Recovered && !in_force.is_empty();
                    ensure!(
                        !waits_in_vain,
                        "the cluster cannot recover under a fault; add heal = \"all\" before it"
                    );
                    triggered |= until.condition.is_trigger();
                }
                Step::Elect(_, partition) => check_partition(*partition, topic)?,
                Step::Wait(_) => {}
            }
            Ok(())
        };
        check().map_err(|error| error.context(format!("step {number} ({step})")))?;
    }
    Ok(())
}

fn check_fault(fault: &FaultStep, target: &Target, topic: &Topic, triggered: bool) -> Result<()> {
    let no_controller = target.controllers.is_empty();
    match fault.on {
        Role::Follower | Role::Followers if topic.replication_factor < 2 => {
            bail!("a replication factor of 1 leaves no follower")
        }
        Role::Controller | Role::Controllers if no_controller => {
            bail!("this target has no separate controller")
        }
        _ if fault.cut == Cut::Controller && no_controller => bail!("this target has no separate controller"),
        Role::Controller | Role::Controllers if fault.cut == Cut::Replication => {
            bail!("a controller has no replication traffic to cut")
        }
        Role::Trigger if !triggered => {
            bail!("no earlier step waits for an election, isr-change or truncation")
        }
        Role::Node(node) if !target.brokers.contains(&node) && !target.controllers.contains(&node) => {
            bail!(
                "there is no node {node}: the brokers are {:?}, the controllers {:?}",
                target.brokers,
                target.controllers
            )
        }
        _ => check_partition(fault.partition, topic),
    }
}

fn check_until(until: &UntilStep, target: &Target, topic: &Topic, named: &[Option<&str>]) -> Result<()> {
    match &until.of {
        Some(name) => ensure!(named.contains(&Some(name)), "no earlier fault is named {name:?}"),
        None => ensure!(!until.condition.is_about_a_fault() || !named.is_empty(), "no fault comes before it"),
    }
    let is_internal = matches!(until.condition, Condition::IsrChange | Condition::Truncation);
    ensure!(!is_internal || target.simulated, "only --target sim can show that moment");
    check_partition(until.partition, topic)
}

fn check_partition(partition: Partition, topic: &Topic) -> Result<()> {
    let exists = u32::try_from(partition).is_ok_and(|index| index < topic.partitions);
    ensure!(exists, "there is no partition {partition}: the topic has {}", topic.partitions);
    Ok(())
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => write!(f, "{} on {}", fault.kind, fault.on),
            Self::Heal(name) => write!(f, "heal {}", name.as_deref().unwrap_or("all")),
            Self::Wait(length) => write!(f, "wait {}", humantime::format_duration(*length)),
            Self::Until(until) => write!(f, "until {}", until.condition),
            Self::Elect(election, _) => write!(f, "elect {election}"),
        }
    }
}

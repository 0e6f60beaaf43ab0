//! Things that do not advance, and when that is proved to be more than slowness.
//!
//! A run stops waiting, and the checker reports a violation, by this one rule.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ClientId, Coordinated, Entry, Event, NodeId, Offset, Partition, Stamp};

/// One control vouches for at most this share of the patience, so a machine that freezes between two proves nothing.
const FEWEST_CONTROLS: u64 = 5;
/// A run does not wait for a proof that would take longer.
const LONGEST_PATIENCE: Stamp = 300_000_000_000;

/// A partition of the run's topics or, with `of`, of that coordinator's internal topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogName {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<Coordinated>,
    pub partition: Partition,
}

/// Something that should advance. A cause comes before the things that it would hold up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Suspect {
    /// A broker that was asked to shut down.
    Shutdown {
        node: NodeId,
    },
    /// One that answers, and stays fenced.
    Broker {
        node: NodeId,
    },
    /// A partition without a living leader, although a replica may lead it.
    Leader {
        log: LogName,
    },
    /// A replica that is out of the ISR, or does not answer in the current leader epoch.
    Replica {
        log: LogName,
        node: NodeId,
    },
    Coordinator {
        of: Coordinated,
    },
    /// A last stable offset below the high watermark.
    Transaction {
        partition: Partition,
    },
    /// A group whose stable offsets cannot be fetched.
    GroupOffsets {
        group: String,
    },
    /// A group whose members only fail.
    Group {
        group: String,
    },
    /// A transactional id under which no producer can start.
    TransactionalId {
        id: String,
    },
    Producer {
        client: ClientId,
        partition: Partition,
    },
    Consumer {
        client: ClientId,
    },
}

impl Suspect {
    /// It is about the nodes and the replication of their logs, and not about the work that clients do on them.
    pub fn is_of_cluster(&self) -> bool {
        matches!(
            self,
            Self::Shutdown { .. } | Self::Broker { .. } | Self::Leader { .. } | Self::Replica { .. }
        )
    }

    /// Which of the run's own partitions it is about, if any.
    pub fn partition(&self) -> Option<Partition> {
        match self {
            Self::Leader { log } | Self::Replica { log, .. } => log.of.is_none().then_some(log.partition),
            Self::Transaction { partition } | Self::Producer { partition, .. } => Some(*partition),
            _ => None,
        }
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {}", self.partition)?;
        self.of.map_or(Ok(()), |of| write!(f, " of {}", of.topic()))
    }
}

/// What is wrong with it, as a clause.
impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shutdown { node } => write!(f, "broker {node} does not shut down"),
            Self::Broker { node } => write!(f, "broker {node} is running but stays fenced"),
            Self::Leader { log } => write!(f, "{log} gets no leader"),
            Self::Replica { log, node } => write!(f, "broker {node}'s replica of {log} does not get in sync"),
            Self::Coordinator { of } => write!(f, "the coordinator of {of} does not work"),
            Self::Transaction { partition } => {
                write!(f, "the last stable offset of partition {partition} does not move")
            }
            Self::GroupOffsets { group } => write!(f, "the offsets of the group {group:?} cannot be fetched"),
            Self::Group { group } => write!(f, "the group {group:?} commits no offset"),
            Self::TransactionalId { id } => {
                write!(f, "no producer can start under the transactional id {id:?}")
            }
            Self::Producer { client, partition } => {
                write!(f, "producer {client} gets no record through to partition {partition}")
            }
            Self::Consumer { client } => write!(f, "consumer {client} is given no record"),
        }
    }
}

/// One suspect, for as long as it has stayed at one offset.
#[derive(Clone, Debug, Default)]
pub struct Stall {
    /// It has not advanced from this time until `last_seen`.
    pub since: Stamp,
    pub last_seen: Stamp,
    pub offset: Option<Offset>,
    /// Its state, or its error, when it was last seen.
    pub problem: String,
    /// Longer than every timeout and background interval that could explain the wait.
    pub patience: Stamp,
    /// How many controls have succeeded in a row, and for how long.
    pub controls: u64,
    pub controlled_for: Stamp,
    /// Why the last control that failed did so.
    pub control_error: Option<String>,
    pub is_proved: bool,
    first_seen: Stamp,
    /// No control can vouch for the time before this.
    controlled_until: Stamp,
}

impl Stall {
    /// It is not proved, and more controls may still prove it.
    pub fn is_open(&self) -> bool {
        !self.is_proved
            && self.patience <= LONGEST_PATIENCE
            && self.last_seen.saturating_sub(self.first_seen) < 2 * self.patience
    }

    fn start_afresh(&mut self, t: Stamp) {
        (self.controls, self.controlled_for, self.controlled_until) = (0, 0, t);
    }
}

#[derive(Debug, Default)]
pub struct Stalls {
    /// Those that are not over.
    pub current: BTreeMap<Suspect, Stall>,
    /// Each that was proved, as it was then.
    pub proved: Vec<(Suspect, Stall)>,
    /// How many `stalled` events there have been. Each may be followed by one control.
    pub looks: u64,
    /// When a node last went down or came back.
    disturbed_at: Stamp,
}

impl Stalls {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry) {
        match event {
            Event::Stalled { what, since, offset, problem, patience_ms } => {
                self.looks += 1;
                let fresh = || Stall {
                    since: *since,
                    offset: *offset,
                    first_seen: t,
                    controlled_until: t,
                    ..Stall::default()
                };
                let stall = self.current.entry(what.clone()).or_insert_with(fresh);
                if stall.offset != *offset {
                    *stall = fresh();
                }
                (stall.last_seen, stall.patience) = (t, patience_ms.saturating_mul(1_000_000));
                stall.problem.clone_from(problem);
                let has_lasted = stall.controls >= FEWEST_CONTROLS && stall.controlled_for >= stall.patience;
                if has_lasted && stall.controlled_until > self.disturbed_at && !stall.is_proved {
                    stall.is_proved = true;
                    self.proved.push((what.clone(), stall.clone()));
                }
            }
            Event::Control { what, error } => {
                let Some(stall) = self.current.get_mut(what) else { return };
                if error.is_some() || stall.controlled_until < self.disturbed_at {
                    stall.control_error = error.clone().or(stall.control_error.take());
                    return stall.start_afresh(t);
                }
                let vouched = t.saturating_sub(stall.controlled_until).min(stall.patience / FEWEST_CONTROLS);
                stall.controlled_for = stall.controlled_for.saturating_add(vouched);
                (stall.controls, stall.controlled_until) = (stall.controls + 1, t);
            }
            Event::StallOver { what } => drop(self.current.remove(what)),
            Event::Fault { .. } | Event::Healed { .. } => self.current.clear(),
            Event::Exited { .. }
            | Event::Registered { .. }
            | Event::Fenced { .. }
            | Event::ActiveController { .. }
            | Event::Unreachable { .. }
            | Event::Reachable { .. } => self.disturbed_at = t,
            _ => {}
        }
    }

    /// The suspects that are waiting for a proof.
    pub fn open(&self) -> impl Iterator<Item = &Suspect> {
        self.current.iter().filter(|(_, stall)| stall.is_open()).map(|(suspect, _)| suspect)
    }

    /// Those that were proved to be stuck, and still are.
    pub fn stuck(&self) -> impl Iterator<Item = &Suspect> {
        self.current.iter().filter(|(_, stall)| stall.is_proved).map(|(suspect, _)| suspect)
    }
}

//! `invalid-metadata`: the controller's log holds a decision that Kafka's controller never makes.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, LogName, MetadataCounter, NodeId, PartitionState, Source, Stamp};

use super::{Anomaly, Subject};
use crate::cluster::LogId;
use crate::cluster::leadership::Election;
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

const WHAT: &str = "The controller's metadata log breaks a rule that Kafka's controller keeps.";

#[derive(Default)]
pub struct MetadataLog {
    states: BTreeMap<LogName, PartitionState>,
    /// The replicas that each log has gained since it last lost any.
    last_added: BTreeMap<LogName, Vec<NodeId>>,
    ever_replicas: BTreeMap<LogName, BTreeSet<NodeId>>,
    /// Whether each broker is fenced. One that the history has never shown unfenced is not judged.
    is_fenced: BTreeMap<NodeId, bool>,
    counters: BTreeMap<(MetadataCounter, Option<NodeId>), i64>,
    /// A broker that registered while it led. The same process may do so, and its next event then says it is unfenced.
    registered_as_leader: Option<(Stamp, NodeId, LogName)>,
    broken: Vec<(Option<LogName>, String)>,
}

impl MetadataLog {
    pub fn push(&mut self, facts: &RunFacts, &Entry { t, ref event }: &Entry) {
        if let Some((at, node, log)) = self.registered_as_leader.take()
            && *event != (Event::Fenced { node, fenced: false })
        {
            self.note(
                at,
                Some(log),
                format!("a new process of broker {node} inherited the leadership of {log}"),
            );
        }
        match event {
            Event::DeletionOrdered { .. } => self.states.retain(|log, _| {
                log.of.is_some() || !facts.cluster.later_partitions.is_deleted(log.partition)
            }),
            // The checker does not follow their leaders from here on.
            Event::CommittedReadsBegin => self.states.retain(|log, _| log.of.is_some()),
            Event::PartitionState(state) if facts.cluster.later_partitions.is_deleted(state.partition) => {}
            Event::PartitionState(state) => {
                self.change(facts, t, LogName { of: None, partition: state.partition }, state)
            }
            Event::InternalState { of, state } => {
                self.change(facts, t, LogName { of: Some(*of), partition: state.partition }, state)
            }
            Event::Fenced { node, fenced: false } => drop(self.is_fenced.insert(*node, false)),
            Event::Fenced { node, fenced: true } => {
                if let Some(log) = self.fence(*node) {
                    self.note(
                        t,
                        Some(log),
                        format!("broker {node} was fenced, and stayed the leader of {log}"),
                    );
                }
            }
            Event::Registered { node } => {
                self.registered_as_leader = self.fence(*node).map(|log| (t, *node, log))
            }
            Event::MetadataCounter { counter, node, number: value } => {
                let Some(before) = self.counters.insert((*counter, *node), *value) else { return };
                // Two blocks of producer ids that end at the same id overlap.
                if *value < before || (*value == before && *counter == MetadataCounter::NextProducerId) {
                    let whose = node.map(|node| format!(" of broker {node}")).unwrap_or_default();
                    self.note(t, None, format!("the {counter}{whose} went from {before} to {value}"));
                }
            }
            _ => {}
        }
    }

    /// Returns a partition that it still leads.
    fn fence(&mut self, node: NodeId) -> Option<LogName> {
        let was_fenced = std::mem::replace(self.is_fenced.get_mut(&node)?, true);
        self.states.iter().find(|(_, state)| !was_fenced && state.leader == Some(node)).map(|(log, _)| *log)
    }

    fn change(&mut self, facts: &RunFacts, t: Stamp, log: LogName, state: &PartitionState) {
        if state.source != Source::Controller {
            // Decisions were missed, so the next is not judged by the one before.
            self.states.remove(&log);
            return;
        }
        let before = self.states.insert(log, state.clone());
        let ever_replicas = self.ever_replicas.entry(log).or_default();
        ever_replicas.extend(&state.replicas);
        let problem =
            shape_problem(state, ever_replicas).or_else(|| self.change_problem(before.as_ref()?, state));
        let problem =
            problem.or(before.and_then(|before| self.reassignment_problem(facts, t, log, [&before, state])));
        if let Some(problem) = problem {
            let PartitionState { epoch, isr, elr, replicas, .. } = state;
            let shown = format!("leader epoch {epoch}, ISR {isr:?}, ELR {elr:?}, replicas {replicas:?}");
            self.note(t, Some(log), format!("{problem} in {log} ({shown})"));
        }
    }

    fn change_problem(&self, before: &PartitionState, state: &PartitionState) -> Option<String> {
        let is_fenced = |node: &NodeId| self.is_fenced.get(node) == Some(&true);
        let elected = state.leader.filter(|_| state.leader != before.leader);
        if state.epoch < before.epoch {
            Some(format!("the leader epoch went back from {}", before.epoch))
        } else if let Some(leader) = elected.filter(|_| state.epoch == before.epoch) {
            Some(format!("broker {leader} became the leader without a new leader epoch"))
        } else if let Some(leader) = elected.filter(is_fenced) {
            Some(format!("the fenced broker {leader} was elected"))
        } else {
            let joined = state.isr.iter().find(|node| !before.isr.contains(node) && is_fenced(node))?;
            Some(format!("the fenced broker {joined} joined the ISR"))
        }
    }

    /// KAFKA-15665. Only a cancellation, which removes the replicas that were last added, may cost a log its minimum ISR.
    fn reassignment_problem(
        &mut self,
        facts: &RunFacts,
        t: Stamp,
        log: LogName,
        [before, now]: [&PartitionState; 2],
    ) -> Option<String> {
        let added =
            Vec::from_iter(now.replicas.iter().copied().filter(|node| !before.replicas.contains(node)));
        let last_added = self.last_added.entry(log).or_default();
        if !added.is_empty() {
            last_added.extend(added);
            return None;
        }
        let is_removed = |node: &&NodeId| !now.replicas.contains(node);
        before.replicas.iter().find(is_removed)?;
        let last_added = std::mem::take(last_added);
        let removed = before.isr.iter().filter(is_removed).find(|node| !last_added.contains(node))?;
        let id = log.of.map_or(LogId::Data(log.partition), |of| LogId::Internal(of, log.partition));
        let since = facts.cluster.disturbances.last_recovery();
        let least = facts.cluster.settings.throughout(id, since, t).min_insync_replicas as usize;
        let is_only_cause = before.isr.iter().all(|node| is_removed(&node) || now.isr.contains(node));
        let had = before.isr.iter().filter(|node| !last_added.contains(node)).count();
        (is_only_cause && now.isr.len() < least.min(now.replicas.len()).min(had))
            .then(|| format!("a reassignment removed the in-sync broker {removed}, and left too few in sync"))
    }

    fn note(&mut self, t: Stamp, log: Option<LogName>, problem: String) {
        self.broken.push((log, format!("{problem} at {}", time(t))));
    }

    pub fn find(self, facts: &RunFacts, judge: &mut Judge) {
        let mut report = |log: Option<LogName>, subject, detail| {
            let partition = log.filter(|log| log.of.is_none()).map(|log| log.partition);
            let anomaly =
                Anomaly { kind: Kind::InvalidMetadata, what: WHAT, partition, subject, copy_of: None };
            judge.report(anomaly, || Example { partition, detail, ..Example::default() });
        };
        self.broken.into_iter().for_each(|(log, detail)| report(log, Subject::Brokers, detail));
        for (&id, history) in &facts.cluster.logs {
            let log = match id {
                LogId::Data(partition) => LogName { of: None, partition },
                LogId::Internal(of, partition) => LogName { of: Some(of), partition },
            };
            for term in history.leadership.terms().iter().filter(|term| term.election == Election::Unclean) {
                let (leader, at) = (term.leader.unwrap_or(-1), time(term.seen_at));
                let detail =
                    format!("broker {leader}, in neither the ISR nor the ELR of {log}, was elected at {at}");
                report(Some(log), Subject::UncleanElection { log: id, term }, detail);
            }
        }
    }
}

/// Kafka can leave a replica that a reassignment has removed in the ELR, and never elects it.
fn shape_problem(
    PartitionState { leader, replicas, isr, elr, .. }: &PartitionState,
    ever_replicas: &BTreeSet<NodeId>,
) -> Option<String> {
    let strangers = isr.iter().filter(|node| !replicas.contains(node));
    let mut strangers = strangers.chain(elr.iter().filter(|node| !ever_replicas.contains(node)));
    let mut seen = BTreeSet::new();
    if let Some(leader) = leader.filter(|leader| !isr.contains(leader)) {
        Some(format!("the leader {leader} is not in the ISR"))
    } else if let Some(stranger) = strangers.next() {
        Some(format!("broker {stranger} is in the ISR or the ELR, and has no replica"))
    } else {
        let twice = isr.iter().chain(elr).find(|node| !seen.insert(**node))?;
        Some(format!("broker {twice} is listed twice in the ISR and the ELR"))
    }
}

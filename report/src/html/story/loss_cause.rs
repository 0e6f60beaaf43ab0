//! Finds the election and the fault behind a finding's cause.
//!
//! The checker has already named the cause. This only looks for the first election after the record was
//! written that fits that cause, and finds none if the history does not show one.

use highwater_checker::Cause;
use highwater_history::{Epoch, FaultKind, NodeId, PartitionState};

use super::cluster_state::{Fault, StateChange};
use super::evidence::Evidence;

pub struct LossCause<'a> {
    pub election: &'a StateChange,
    /// The state that the election replaced.
    pub before: &'a PartitionState,
    pub fault: Option<&'a Fault>,
}

/// The leader epoch in which the record was written at the example's offset, and its leader.
pub fn written_under(evidence: &Evidence) -> Option<(Epoch, Option<NodeId>)> {
    let states = || evidence.changes.iter().map(|change| &change.state);
    let read_in = evidence.observations.iter().filter(|it| evidence.is_own(it)).find_map(|it| it.epoch);
    let stored_in = || {
        let mut stored = evidence.finals.values().filter_map(|log| log.records.get(&evidence.offset?));
        stored.find(|(value, _)| Some(*value) == evidence.value)?.1
    };
    if let Some(epoch) = read_in.or_else(stored_in) {
        return Some((epoch, states().find(|state| state.epoch == epoch).and_then(|state| state.leader)));
    }
    // A broker never returns to an epoch below one in which it has answered.
    let broker = evidence.report.as_ref()?.broker?;
    let floor = evidence.at_send.log_ends.get(&broker).and_then(|probe| probe.epoch);
    let mut led =
        evidence.changes.iter().filter(|it| it.state.leader == Some(broker) && Some(it.state.epoch) >= floor);
    let sent = evidence.sent?.t;
    let term = led.clone().rfind(|change| change.t < sent).or_else(|| led.next())?;
    Some((term.state.epoch, Some(broker)))
}

pub fn find(evidence: &Evidence) -> Option<LossCause<'_>> {
    let (cause, (written_in, written_by)) = (evidence.cause?, written_under(evidence)?);
    let candidates = evidence.changes.windows(2).filter_map(|pair| {
        let (before, election) = (&pair[0].state, &pair[1]);
        let is_later = election.state.epoch > written_in.max(before.epoch);
        let leader = election.state.leader.filter(|_| is_later)?;
        let was_eligible =
            [&before.isr, &before.elr, &before.last_known_elr].iter().any(|it| it.contains(&leader));
        let fault = match cause {
            Cause::UnflushedLeader | Cause::DiskLoss => {
                Some(power_loss_without_catch_up(evidence, leader, election)?)
            }
            Cause::UncleanElection if !was_eligible => last_fault_on(evidence, written_by, election),
            Cause::LeaderChange if Some(leader) != written_by => {
                last_fault_on(evidence, written_by, election)
            }
            _ => return None,
        };
        Some(LossCause { election, before, fault })
    });
    // A dead broker can be elected from a larger ISR before the controller notices, but then it never leads.
    let leader_lost_data = matches!(cause, Cause::UnflushedLeader | Cause::DiskLoss);
    let may_be_dead = |loss_cause: &LossCause| leader_lost_data && loss_cause.before.isr.len() > 1;
    candidates.min_by_key(may_be_dead)
}

fn faults_on<'a>(
    evidence: &'a Evidence,
    node: NodeId,
    election: &StateChange,
) -> impl DoubleEndedIterator<Item = &'a Fault> {
    evidence.faults.iter().filter(move |fault| fault.t < election.t && fault.nodes.contains(&node))
}

fn last_fault_on<'a>(
    evidence: &'a Evidence,
    node: Option<NodeId>,
    election: &StateChange,
) -> Option<&'a Fault> {
    // A request fault affects only a client's message, so it cannot cause an election.
    faults_on(evidence, node?, election).rfind(|fault| fault.took_effect && fault.kind != FaultKind::Request)
}

fn power_loss_without_catch_up<'a>(
    evidence: &'a Evidence,
    node: NodeId,
    election: &StateChange,
) -> Option<&'a Fault> {
    let lost_bytes = |fault: &&Fault| {
        matches!(fault.kind, FaultKind::PowerLoss | FaultKind::DiskLoss)
            && fault.discarded_from(node) != Some(0)
    };
    let loss = faults_on(evidence, node, election).rfind(lost_bytes)?;
    let caught_up = evidence.changes.windows(2).any(|pair| {
        let joined = !pair[0].state.isr.contains(&node) && pair[1].state.isr.contains(&node);
        let since_restart = loss.healed.is_some_and(|healed| (healed..election.t).contains(&pair[1].t));
        joined && since_restart && pair[1].state.leader != Some(node)
    });
    (!caught_up).then_some(loss)
}

//! A story's steps that happened in the cluster: faults, changes of leader and ISR, and truncations.

use highwater_history::{FaultId, NodeId, PartitionState, Stamp};

use super::cluster_state::{Fault, Probe};
use super::evidence::Evidence;
use super::loss_cause::LossCause;
use super::steps::{Role, Step};
use crate::html::MAX_REPLICAS;
use crate::html::words::several;

/// Only the last few faults and changes that did not cause the loss are shown.
const MAX_CONTEXT_STEPS: usize = 4;

/// The followers that a fault kept from copying the record: at its send, or as soon as the fault began.
fn held_back(evidence: &Evidence, fault: &Fault) -> Vec<NodeId> {
    let t = evidence.sent.map_or(fault.t, |sent| sent.t.max(fault.t));
    let state = evidence.changes.iter().rfind(|change| change.t < t).map(|change| &change.state);
    state.map(|state| fault.holds_back(state)).unwrap_or_default()
}

fn fault_step(evidence: &Evidence, fault: &Fault, role: Role) -> Step {
    let followers = Some(held_back(evidence, fault)).filter(|nodes| !nodes.is_empty());
    Step::new(fault.t, role, "Fault", fault.words(followers.map(|it| several("follower", &it)).as_deref()))
}

/// The faults and changes between the send and `until`, except the fault that is `shown` as the cause. Also returns
/// whether any were left out.
pub fn context(evidence: &Evidence, shown: Option<FaultId>, until: Stamp) -> (Vec<Step>, bool) {
    let faults = evidence
        .faults
        .iter()
        .filter(|fault| fault.took_effect && fault.t < until && Some(fault.id) != shown);
    // A fault that kept followers from copying the record is always shown, however many came later.
    let written = evidence.report.as_ref().map(|report| report.t).or(evidence.sent.map(|sent| sent.t));
    let (holding, others): (Vec<_>, Vec<_>) =
        faults.partition(|fault| Some(fault.t) < written && !held_back(evidence, fault).is_empty());
    let faults = holding.iter().take(MAX_CONTEXT_STEPS).chain(others.iter().rev().take(MAX_CONTEXT_STEPS));
    let mut steps: Vec<_> = faults.map(|it| fault_step(evidence, it, Role::Context)).collect();
    let during = |t: Stamp| evidence.sent.is_some_and(|sent| (sent.t..until).contains(&t));
    let changes = evidence.changes.windows(2).filter(|pair| during(pair[1].t)).filter_map(|pair| {
        let (before, PartitionState { leader, isr, epoch, .. }) = (&pair[0].state, &pair[1].state);
        let (label, text) = match leader {
            None if before.leader.is_some() => ("Offline", "the partition has no leader".to_owned()),
            Some(node) if *leader != before.leader => ("Elected", format!("broker {node} (epoch {epoch})")),
            _ if isr.len() < before.isr.len() => ("ISR shrank", format!("to {}", several("broker", isr))),
            _ if isr.len() > before.isr.len() => ("ISR grew", format!("to {}", several("broker", isr))),
            _ => return None,
        };
        Some(Step::new(pair[1].t, Role::Context, label, text))
    });
    let all = holding.len() + others.len() + changes.clone().count();
    steps.extend(changes.rev().take(MAX_CONTEXT_STEPS));
    let left_out = steps.len() < all;
    (steps, left_out)
}

/// The fault and the election to blame, and what the replicas then discarded.
pub fn loss(evidence: &Evidence, LossCause { election, before, fault }: &LossCause) -> Vec<Step> {
    let (state, leader) = (&election.state, election.state.leader.unwrap_or_default());
    let how = if before.isr == [leader] {
        "as the last member of the ISR"
    } else if before.isr.contains(&leader) {
        "from the ISR"
    } else if before.elr.contains(&leader) {
        "as an eligible leader replica"
    } else if before.last_known_elr.contains(&leader) {
        "as the last known leader"
    } else {
        "from outside the ISR"
    };
    let elected = format!("broker {leader} {how} (epoch {})", state.epoch);
    let mut steps = vec![Step::new(election.t, Role::Cause, "Elected", elected)];
    steps.extend(fault.map(|fault| fault_step(evidence, fault, Role::Cause)));
    // A broker can act on an election before the history learns of it, so its own epoch decides.
    let follows = |probe: &Probe| probe.epoch.map_or(probe.t > election.t, |epoch| epoch >= state.epoch);
    let after_fault = |probe: &Probe| probe.node == leader && fault.is_some_and(|fault| fault.t < probe.t);
    // If the record survives, the election lost only a later part of its transaction. A truncation event does not
    // give its offset, so it is then not shown.
    let survives = evidence.survives();
    for node in state.replicas.iter().take(MAX_REPLICAS) {
        let fall =
            evidence.falls.iter().find(|(now, _)| now.node == *node && (follows(now) || after_fault(now)));
        let held_it =
            election.probes.log_ends.get(node).zip(evidence.offset).is_some_and(|(end, it)| end.offset > it);
        let truncation = evidence
            .truncations
            .iter()
            .find(|(t, truncated)| held_it && !survives && truncated == node && *t > election.t);
        steps.extend(match (fall, truncation) {
            (Some((now, was)), _) => {
                let text =
                    format!("by broker {node}: its log end fell from {} to {}", was.offset, now.offset);
                Some(Step::new(now.t, Role::Loss, "Discarded", text))
            }
            (None, Some((t, _))) => Some(
                Step::new(*t, Role::Loss, "Discarded", format!("by broker {node}, which truncated its log"))
                    .inferred(),
            ),
            (None, None) => None,
        });
    }
    steps
}

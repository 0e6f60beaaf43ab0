//! The steps of a story that the cluster took: faults, changes of leader and ISR, and truncations.

use highwater_history::{PartitionState, Stamp};

use super::blame::Blame;
use super::scene::{Fault, Probe};
use super::steps::{Role, Step};
use super::trail::Trail;
use crate::html::MAX_REPLICAS;
use crate::html::words::several;
use crate::words::discarded;

/// Of the faults and changes that are not to blame, only the last few are told.
const MAX_CIRCUMSTANCES: usize = 4;

fn fault_step(fault: &Fault, role: Role) -> Step {
    let bytes = fault.discarded_bytes.iter().fold(0_u64, |sum, bytes| sum.saturating_add(*bytes));
    let bytes =
        if fault.discarded_bytes.is_empty() { String::new() } else { format!(", {}", discarded(bytes)) };
    Step::new(fault.t, role, "Fault", format!("{}{bytes}", fault.what))
}

/// The faults and changes that the record lived through.
pub fn circumstances(trail: &Trail, blame: Option<&Blame>, until: Stamp) -> Vec<Step> {
    let is_blamed = |fault: &Fault| blame.and_then(|blame| blame.fault).is_some_and(|it| it.t == fault.t);
    let faults = trail.faults.iter().filter(|fault| fault.t < until && !is_blamed(fault));
    let mut steps: Vec<_> =
        faults.rev().take(MAX_CIRCUMSTANCES).map(|it| fault_step(it, Role::Circumstance)).collect();
    let during = |t: Stamp| trail.sent.is_some_and(|sent| (sent.t..until).contains(&t));
    let changes = trail.changes.windows(2).filter(|pair| during(pair[1].t)).filter_map(|pair| {
        let (before, PartitionState { leader, isr, epoch, .. }) = (&pair[0].state, &pair[1].state);
        let (label, text) = match leader {
            None if before.leader.is_some() => ("Offline", "the partition has no leader".to_owned()),
            Some(node) if *leader != before.leader => ("Elected", format!("broker {node} (epoch {epoch})")),
            _ if isr.len() < before.isr.len() => ("ISR shrank", format!("to {}", several("broker", isr))),
            _ if isr.len() > before.isr.len() => ("ISR grew", format!("to {}", several("broker", isr))),
            _ => return None,
        };
        Some(Step::new(pair[1].t, Role::Circumstance, label, text))
    });
    steps.extend(changes.rev().take(MAX_CIRCUMSTANCES));
    steps
}

/// The fault and the election to blame, and what the replicas then discarded.
pub fn loss(trail: &Trail, Blame { election, before, fault }: &Blame) -> Vec<Step> {
    let (state, leader) = (&election.state, election.state.leader.unwrap_or_default());
    let right = if before.isr == [leader] {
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
    let elected = format!("broker {leader} {right} (epoch {})", state.epoch);
    let mut steps = vec![Step::new(election.t, Role::Cause, "Elected", elected)];
    steps.extend(fault.map(|fault| fault_step(fault, Role::Cause)));
    // A broker can act on an election before the history learns of it, so its own epoch decides.
    let follows = |probe: &Probe| probe.epoch.map_or(probe.t > election.t, |epoch| epoch >= state.epoch);
    let struck = |probe: &Probe| probe.node == leader && fault.is_some_and(|fault| fault.t < probe.t);
    for node in state.replicas.iter().take(MAX_REPLICAS) {
        let fall = trail.falls.iter().find(|(now, _)| now.node == *node && (follows(now) || struck(now)));
        let held_it =
            election.probes.log_ends.get(node).zip(trail.offset).is_some_and(|(end, it)| end.offset > it);
        let cut = trail.truncations.iter().find(|(t, cutter)| held_it && cutter == node && *t > election.t);
        steps.extend(match (fall, cut) {
            (Some((now, was)), _) => {
                let text =
                    format!("by broker {node}: its log end fell from {} to {}", was.offset, now.offset);
                Some(Step::new(now.t, Role::Loss, "Discarded", text))
            }
            (None, Some((t, _))) => Some(
                Step::new(*t, Role::Loss, "Discarded", format!("by broker {node}, which cut its log"))
                    .inferred(),
            ),
            (None, None) => None,
        });
    }
    steps
}

//! Which losses of a disk or a page cache Kafka promises to survive. Beyond those it may lose committed records, and
//! little else can be concluded from the run.

use highwater_history::{NodeId, PartitionState, Stamp, Topic};
use highwater_interfaces::View;

use crate::faults::{Loses, profile};
use crate::{FaultStep, Role};

/// Whether every log keeps an intact replica that can be elected, whichever of the `candidates` the fault hits.
pub fn survives(view: &View, topic: &Topic, fault: &FaultStep, candidates: &[NodeId]) -> bool {
    let is_flushed = match profile(fault.kind()).loses {
        Loses::Unflushed => topic.flush_messages == Some(1),
        Loses::Everything => false,
        Loses::Nothing => return true,
    };
    let at_once = if fault.on == Role::Follower { 1 } else { candidates.len().max(1) };
    candidates.chunks(at_once).all(|hit| {
        let mut logs = view.states().filter(|_| !is_flushed).chain(view.internal.values());
        logs.all(|state| keeps_an_intact_replica(view, state, hit))
    })
}

fn keeps_an_intact_replica(view: &View, state: &PartitionState, hit: &[NodeId]) -> bool {
    let is_intact =
        |node: &NodeId| !hit.contains(node) && view.faults.values().all(|fault| !fault.nodes.contains(node));
    let mut electable = state.isr.iter().chain(&state.elr).chain(&state.last_known_elr);
    !electable.any(|node| hit.contains(node)) || state.isr.iter().any(is_intact)
}

/// Whether the controller has dropped each broker that lost records, as far as the history can show that.
pub fn losses_are_known(view: &View) -> bool {
    let is_dropped = |(node, at): (&NodeId, &Stamp)| {
        view.fenced.contains(node) || view.registered.get(node).is_none_or(|registered| registered > at)
    };
    view.lost_records_at.iter().all(is_dropped)
}

//! Decides from the history so far whether a step's condition holds.

use highwater_history::{Acks, NodeId, PartitionState, ProtocolStep, Replication, Stamp, Suspect, Value};
use highwater_interfaces::{View, World};

use crate::operations::Operations;
use crate::{Condition, UntilStep};

/// A condition, with what was true when the wait for it began.
pub struct Watch<'a> {
    step: &'a UntilStep,
    operations: &'a Operations,
    /// The nodes of the fault that it is about.
    nodes: Vec<NodeId>,
    by_isr: bool,
    pub since: Stamp,
    last_value: Option<Value>,
    count_before: u64,
}

impl<'a> Watch<'a> {
    pub fn new(world: &World, operations: &'a Operations, step: &'a UntilStep, nodes: Vec<NodeId>) -> Self {
        let since = world.journal.stamp();
        let view = world.journal.view();
        let by_isr = world.cluster.target().replication == Replication::Isr;
        let mut watch =
            Self { step, operations, nodes, by_isr, since, last_value: view.last_value, count_before: 0 };
        watch.count_before = watch.count(&view);
        watch
    }

    /// Says whether it came to hold. It gives up as soon as something is proved to be stuck. When its time is up, it
    /// lets a proof that is under way finish, since healing would destroy the evidence.
    pub async fn wait(&self, world: &World) -> bool {
        let UntilStep { condition, timeout, optional, .. } = *self.step;
        let (proved_before, mut held) = (world.journal.view().stalls.proved.len(), false);
        let mut is_decided = |view: &View| {
            held = self.holds(view);
            let is_newly_stuck =
                view.stalls.proved.len() > proved_before && condition != Condition::Recovered;
            held || view.cannot_recover() || (is_newly_stuck && !optional)
        };
        if world.until(timeout.unwrap_or(world.cluster.timeouts().max_wait), &mut is_decided).await {
            return held;
        }
        let is_worth_proving = |suspect: &Suspect| !optional || matches!(suspect, Suspect::Leader { .. });
        world.journal.until(|view| is_decided(view) || !view.stalls.open().any(is_worth_proving)).await;
        held && timeout.is_none()
    }

    fn holds(&self, view: &View) -> bool {
        let known = view.partitions.get(&self.step.partition);
        let state = view.state(self.step.partition);
        let in_state = |holds: &dyn Fn(&PartitionState) -> bool| state.is_some_and(holds);
        let was_hit = |node: NodeId| self.nodes.contains(&node);
        match self.step.condition {
            Condition::Changed => self.operations.are_made(),
            Condition::Recovered if self.operations.unfinished().is_some() => false,
            Condition::Recovered if self.by_isr => view.is_recovered(self.since),
            // Without an ISR to look at, recovery means that a fresh write is read back.
            Condition::Recovered => {
                view.clients_passed(self.last_value)
                    && view.partitions.values().all(|known| known.high_watermark_since(self.since).is_some())
            }
            Condition::Leader => in_state(&|state| state.leader.is_some()),
            Condition::NoLeader => in_state(&|state| state.leader.is_none()),
            Condition::NewLeader => in_state(&|state| state.leader.is_some_and(|leader| !was_hit(leader))),
            Condition::LeaderAnswers => known.is_some_and(|known| known.leader_has_answered(self.since)),
            Condition::Deposed => in_state(&|state| !state.leader.is_some_and(was_hit)),
            Condition::IsrIsLeader => {
                in_state(&|state| state.leader.is_some_and(|leader| state.isr == [leader]))
            }
            Condition::OutOfIsr => in_state(&|state| !state.isr.iter().copied().any(was_hit)),
            Condition::Fenced => {
                let mut brokers = self.nodes.iter().filter(|node| view.registered.contains_key(node));
                brokers.all(|node| view.fenced.contains(node))
            }
            Condition::Acknowledged | Condition::Consumed => {
                self.count(view) - self.count_before >= self.step.count
            }
            Condition::FreshAck => known
                .into_iter()
                .flat_map(|known| &known.highest_acknowledged)
                .any(|(source, value)| self.is_awaited(*source) && Some(*value) > self.last_value),
            Condition::Written | Condition::LateWrite => view.last_writes_tried > self.since,
            Condition::MidTransaction => {
                let mut open = view.clients.values().filter_map(|client| client.transaction);
                open.any(|(began, has_written)| began > self.since && has_written)
            }
            Condition::Probed => {
                known.is_some_and(|known| known.log_ends.values().all(|(asked, _)| *asked > self.since))
            }
            Condition::Election | Condition::IsrChange | Condition::Truncation => {
                self.trigger(view).is_some()
            }
        }
    }

    /// The node in the protocol event that was waited for, once it has happened.
    pub fn trigger(&self, view: &View) -> Option<NodeId> {
        let (at, node) = match self.step.condition {
            Condition::Election => view.last_election?,
            Condition::IsrChange => *view.last_steps.get(&ProtocolStep::IsrProposed)?,
            Condition::Truncation => *view.last_steps.get(&ProtocolStep::Truncated)?,
            _ => return None,
        };
        (at > self.since).then_some(node)
    }

    fn count(&self, view: &View) -> u64 {
        if self.step.condition == Condition::Consumed {
            return view.consumed;
        }
        view.acknowledged.iter().filter(|(source, _)| self.is_awaited(**source)).map(|(_, count)| count).sum()
    }

    /// Whether an acknowledgement fits the step's `acks` and `of`. Not every client tells which broker answered.
    fn is_awaited(&self, (acks, broker): (Acks, Option<NodeId>)) -> bool {
        self.step.acks.is_none_or(|wanted| wanted == acks)
            && (self.step.of.is_none() || broker.is_none_or(|broker| self.nodes.contains(&broker)))
    }
}

/// The cluster's state in a line, for a wait that timed out.
pub fn describe(view: &View, operations: &Operations) -> String {
    let mut parts: Vec<String> = view
        .states()
        .map(|PartitionState { partition, leader, isr, .. }| match leader {
            Some(leader) => format!("partition {partition} has leader {leader} and ISR {isr:?}"),
            None => format!("partition {partition} has no leader and ISR {isr:?}"),
        })
        .take(6)
        .collect();
    if !view.fenced.is_empty() {
        parts.push(format!("brokers {:?} are fenced", Vec::from_iter(&view.fenced)));
    }
    parts.extend(operations.unfinished().map(|kind| format!("the {kind} operation has not ended")));
    let state = parts.join("; ");
    if view.unreachable.is_empty() {
        return state;
    }
    // The state came from brokers that no longer answer, so it may look healthier than it is.
    format!("brokers {:?} do not answer; as last seen, {state}", Vec::from_iter(&view.unreachable))
}

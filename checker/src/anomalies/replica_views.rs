//! What each replica gives a read_committed consumer after the run, compared with the leader's final log.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, NodeId, Offset, Partition, Value};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::log::Replica;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::RecordId;
use crate::permissions::Judge;
use crate::run_map::RunMap;
use crate::{Example, Kind};

const ABORTED: &str = "A replica gives read_committed consumers records of an aborted transaction.";
const HIDDEN: &str =
    "A replica does not give read_committed consumers the committed records that the leader has.";
const FROZEN: &str = "A replica's last stable offset stays at a transaction that has ended, so read_committed \
    consumers stop there whenever it serves them.";

#[derive(Default)]
struct View {
    given: RunMap<Value>,
    /// The offsets that were read.
    offsets: Option<(Offset, Offset)>,
    /// Its last stable offset, if that is below the high watermark.
    stops_at: Option<Offset>,
}

#[derive(Default)]
pub struct ReplicaViews(BTreeMap<(Partition, NodeId), View>);

impl ReplicaViews {
    pub fn push(&mut self, entry: &Entry) {
        match entry.event {
            Event::CommittedRead { node, partition, start, end, ref records } => {
                let view = self.0.entry((partition, node)).or_default();
                records.iter().for_each(|(offset, value)| view.given.insert(*offset, *value));
                view.offsets = Some((view.offsets.map_or(start, |(first, _)| first), end));
            }
            Event::LastStable { node, partition, offset, end } => {
                self.0.entry((partition, node)).or_default().stops_at = (offset < end).then_some(offset)
            }
            _ => {}
        }
    }

    pub fn find(&self, facts: &RunFacts, judge: &mut Judge) {
        for (&(partition, node), view) in &self.0 {
            let Some((_, log)) = facts.logs.get(&partition).and_then(|log| log.final_log()) else { continue };
            let mut comparison = Comparison { facts, judge, partition, node, view, log };
            comparison.given();
            comparison.hidden();
            comparison.last_stable();
        }
    }
}

struct Comparison<'a, 'b> {
    facts: &'a RunFacts,
    judge: &'a mut Judge<'b>,
    partition: Partition,
    node: NodeId,
    view: &'a View,
    /// The leader's.
    log: &'a Replica,
}

impl Comparison<'_, '_> {
    fn given(&mut self) {
        let Self { facts, node, view, log, .. } = *self;
        for (offset, value) in view.given.iter() {
            let stored = log.records.get(offset).map(|it| it.record);
            let id = facts.records.find(*value);
            if let Some(stored) = stored.filter(|stored| id != Some(*stored)) {
                let detail = format!("broker {node} gives record {value} in its place");
                self.report(Kind::ReplicaDivergence, HIDDEN, (offset, stored), detail);
            } else if let Some(id) = id.filter(|id| self.is_aborted(offset, *id, stored.is_some())) {
                let detail = format!("broker {node} gives it as committed");
                self.report(Kind::AbortedRead, ABORTED, (offset, id), detail);
            }
        }
    }

    fn is_aborted(&self, offset: Offset, id: RecordId, is_stored: bool) -> bool {
        let markers = &self.facts.markers;
        if is_stored {
            markers.outcome(self.partition, offset) == TxnOutcome::Aborted
        } else {
            markers.has_outcome(id, TxnOutcome::Aborted) || !self.facts.may_have_committed(id)
        }
    }

    fn hidden(&mut self) {
        let Self { facts, partition, node, view, log, .. } = *self;
        let Some((start, end)) = view.offsets else { return };
        for (offset, stored) in log.records.iter_from(start).take_while(|(offset, _)| *offset < end) {
            if view.given.get(offset).is_none()
                && facts.markers.outcome(partition, offset) == TxnOutcome::Committed
                && !facts.may_be_compacted(stored.record, offset)
            {
                let detail = format!("broker {node} skips it");
                self.report(Kind::ReplicaDivergence, HIDDEN, (offset, stored.record), detail);
            }
        }
    }

    /// A transaction that is open in the leader's log too is not this replica's fault.
    fn last_stable(&mut self) {
        let Self { facts, partition, node, view, log, .. } = *self;
        let Some(stable) = view.stops_at else { return };
        if facts.markers.is_open_at(partition, stable)
            || log.offsets.as_ref().is_none_or(|it| it.end <= stable)
        {
            return;
        }
        let own = facts.logs[&partition].replicas.get(&node).and_then(|it| it.records.get(stable));
        let subject =
            Subject::Frozen { node, transaction: own.and_then(|it| facts.transactions.of(it.record)) };
        self.judge.report(Anomaly::new(Kind::HangingTransaction, FROZEN, partition, subject), || {
            let detail = format!("broker {node} has caught up, and this is its last stable offset");
            Example::in_partition(partition, Some(stable), detail)
        });
    }

    fn report(
        &mut self,
        kind: Kind,
        what: &'static str,
        (offset, record): (Offset, RecordId),
        detail: String,
    ) {
        let subject = Subject::OnReplica { node: self.node, record };
        let example = || Example::at(self.partition, offset, self.facts.records[record].value, detail);
        self.judge.report(Anomaly::new(kind, what, self.partition, subject).of_copy(record), example);
    }
}

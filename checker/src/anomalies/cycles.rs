//! Highwater's own sends and polls as a dependency graph, ordered by the final log.
//!
//! A retried record can be stored twice, and a truncated one can come back at the same offset. So each stored copy is
//! treated as a separate send, and an acknowledgement or a read counts only for the copy that it was about. An
//! append-only log cannot then produce a cycle, so no cycle is permitted.

use highwater_history::{Offset, Partition, Stamp};

use crate::Edge;
use crate::facts::RunFacts;
use crate::facts::log::Stored;
use crate::findings::time;
use crate::graph::{Dependencies, Lifetime};
use crate::permissions::Judge;

pub fn find(facts: &RunFacts, judge: &mut Judge) {
    judge.report_cycles(&FinalLogs(facts), false);
}

struct FinalLogs<'a>(&'a RunFacts);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Op {
    /// A time within the operation's lifetime. For a send, this is the earliest time at which the log may have reached
    /// its offset, so that a correct log has no backward edges.
    at: Stamp,
    partition: Partition,
    /// None for a poll.
    stored_at: Option<Offset>,
}

impl FinalLogs<'_> {
    fn stored(&self, op: Op) -> Option<Stored> {
        self.0.logs[&op.partition].final_log()?.1.records.get(op.stored_at?).copied()
    }

    /// Without a fault or an election, nothing can have been truncated and written again.
    fn undisturbed(&self, partition: Partition) -> bool {
        self.0.cluster.faults.iter().next().is_none()
            && self.0.cluster.disturbances.outages == 0
            && self.0.cluster.leadership(partition).leader_changes == 0
    }

    /// When this copy, rather than another copy of the record, was acknowledged.
    fn acknowledged_at(&self, offset: Offset, stored: Stored) -> Option<Stamp> {
        let record = &self.0.records[stored.record];
        let of_its_epoch = || {
            let mut writers = self.0.possible_writers(record);
            let only = writers.next().filter(|_| writers.next().is_none());
            only.zip(stored.epoch).is_some_and(|(term, epoch)| term.epochs == (epoch..=epoch))
        };
        (record.acknowledged_offset() == Some(offset)
            && (self.undisturbed(record.partition) || of_its_epoch()))
        .then_some(record.delivered_at)
    }
}

impl Dependencies for FinalLogs<'_> {
    type Op = Op;

    /// Only a copy's first read gets an edge: any cycle through a later read also runs through the first.
    fn data_edges(&self, mut visit: impl FnMut(Op, Op, Edge)) {
        for (&partition, log) in &self.0.logs {
            let Some((_, replica)) = log.final_log() else { continue };
            let undisturbed = self.undisturbed(partition);
            let mut previous: Option<Op> = None;
            for (offset, stored) in replica.records.iter() {
                let record = &self.0.records[stored.record];
                if !record.was_sent_to(partition) {
                    continue;
                }
                let mut at = record.sent_at.max(previous.map_or(0, |previous| previous.at));
                if at > record.delivered_at {
                    at = self.acknowledged_at(offset, *stored).unwrap_or(at);
                }
                let send = Op { at, partition, stored_at: Some(offset) };
                if let Some(previous) = previous.replace(send) {
                    visit(previous, send, Edge::WriteWrite);
                }
                let same_epoch = |epoch| undisturbed || (stored.epoch.is_some() && epoch == stored.epoch);
                let mut reads = log.reads_at(offset);
                if let Some(read) = reads.find(|read| read.record == stored.record && same_epoch(read.epoch))
                {
                    visit(send, Op { at: read.at, partition, stored_at: None }, Edge::WriteRead);
                }
            }
        }
    }

    /// A consumer fetches ahead, so nothing is known of when a poll began.
    fn lifetime(&self, op: Op) -> Lifetime {
        match op.stored_at.zip(self.stored(op)) {
            Some((offset, stored)) => Lifetime {
                invoked: self.0.records[stored.record].sent_at,
                completed: self.acknowledged_at(offset, stored),
            },
            None => Lifetime { invoked: 0, completed: Some(op.at) },
        }
    }

    fn name(&self, op: Op) -> String {
        match self.stored(op) {
            Some(stored) => format!("the send of record {}", self.0.records[stored.record].value),
            None => format!("the poll at {}", time(op.at)),
        }
    }

    fn summary(&self, op: Op) -> String {
        let stream = self.stored(op).and_then(|stored| self.0.records[stored.record].stream());
        match stream.zip(op.stored_at) {
            Some(((client, partition), offset)) => {
                format!("producer {client} sent it to partition {partition}, which has it at offset {offset}")
            }
            None => format!("a consumer read partition {}", op.partition),
        }
    }

    fn because(&self, from: Op, to: Op, edge: Edge) -> String {
        let (first, second) = (self.name(from), self.name(to));
        match edge {
            Edge::WriteWrite => format!("{first} comes just before {second} in partition {}", from.partition),
            Edge::WriteRead => format!("{second} returned what {first} wrote"),
            Edge::RealTime => {
                format!("{first} completed before {second} began, at {}", time(self.lifetime(to).invoked))
            }
        }
    }
}

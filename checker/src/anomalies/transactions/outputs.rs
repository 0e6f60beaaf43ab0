//! `duplicate-output` and `missing-output`: an input that was not transformed exactly once.

use std::collections::BTreeMap;

use highwater_history::{Offset, Partition};

use super::TransactionChecker;
use crate::anomalies::{Anomaly, Subject};
use crate::facts::markers::TxnOutcome;
use crate::facts::records::RecordId;
use crate::{Example, Kind};

struct WrongOutput<'a> {
    kind: Kind,
    input: RecordId,
    partition: Partition,
    offset: Offset,
    outputs: &'a [RecordId],
    detail: String,
}

impl TransactionChecker<'_, '_> {
    /// Returns how many inputs have a committed output.
    pub(super) fn outputs(&mut self) -> u64 {
        let facts = self.facts;
        let mut by_input = BTreeMap::<RecordId, Vec<RecordId>>::new();
        for (output, input) in &facts.transactions.outputs {
            if let Some(input) = facts.records.find(*input) {
                by_input.entry(input).or_default().push(*output);
            }
        }
        let committed = |outputs: &[RecordId]| {
            Vec::from_iter(outputs.iter().copied().filter(|id| self.has_outcome(*id, TxnOutcome::Committed)))
        };
        // Workers read a partition in order, so they have processed every input below this offset.
        let mut reached = BTreeMap::<Partition, Offset>::new();
        let (mut transformed, mut wrong) = (0, Vec::new());
        for (input, outputs) in &by_input {
            let (committed, record) = (committed(outputs), &facts.records[*input]);
            transformed += u64::from(!committed.is_empty());
            let Some(stored) = facts.markers.stored.get(input).filter(|_| !committed.is_empty()) else {
                continue;
            };
            reached
                .entry(record.partition)
                .and_modify(|it| *it = stored.offset.max(*it))
                .or_insert(stored.offset);
            if committed.len() > usize::from(record.final_copies) {
                let values: Vec<_> =
                    committed.iter().map(|id| facts.records[*id].value.to_string()).collect();
                let detail = format!("its committed outputs are records {}", values.join(" and "));
                let (kind, partition, offset) = (Kind::DuplicateOutput, record.partition, stored.offset);
                wrong.push(WrongOutput { kind, input: *input, partition, offset, outputs, detail });
            }
        }
        let is_complete = facts.workload_logs().all(|(_, log)| log.final_start() == Some(0));
        for (input, stored) in facts.markers.stored.iter().filter(|_| is_complete) {
            let outputs = by_input.get(input).map_or(&[][..], Vec::as_slice);
            let is_due =
                reached.get(&facts.records[*input].partition).is_some_and(|reached| stored.offset < *reached);
            if is_due
                && stored.outcome == TxnOutcome::Committed
                && !outputs.iter().any(|id| {
                    self.has_outcome(*id, TxnOutcome::Committed) || self.has_outcome(*id, TxnOutcome::Open)
                })
            {
                let detail = format!("of the {} outputs sent for it, none is committed", outputs.len());
                let (kind, partition, offset) =
                    (Kind::MissingOutput, facts.records[*input].partition, stored.offset);
                wrong.push(WrongOutput { kind, input: *input, partition, offset, outputs, detail });
            }
        }
        // An input that nobody sent is in no partition, and is reported as a phantom.
        wrong.retain(|it| facts.records[it.input].producer.is_some());
        wrong.sort_by_key(|it| (it.kind, it.partition, it.offset));
        let are_neighbours = |one: &WrongOutput, next: &WrongOutput| {
            (one.kind, one.partition, one.offset + 1) == (next.kind, next.partition, next.offset)
        };
        wrong.chunk_by(are_neighbours).for_each(|row| self.report_row(row));
        transformed
    }

    fn report_row(&mut self, row: &[WrongOutput]) {
        let facts = self.facts;
        let first_output =
            row[row.len() - 1].outputs.iter().find(|id| self.has_outcome(**id, TxnOutcome::Committed));
        let last_in_row = first_output.and_then(|id| facts.transactions.of(*id));
        for &WrongOutput { kind, input, partition, offset, outputs, ref detail } in row {
            let what = match kind {
                Kind::DuplicateOutput => "An input has more than one committed output.",
                _ => "An input has no committed output, although later inputs do.",
            };
            self.judge.report(
                Anomaly::new(kind, what, partition, Subject::Output { input, offset, outputs, last_in_row }),
                || Example::at(partition, offset, facts.records[input].value, detail.clone()),
            );
        }
    }
}

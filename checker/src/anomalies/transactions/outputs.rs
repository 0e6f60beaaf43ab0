//! `duplicate-output` and `missing-output`: an input that was not transformed exactly once.

use std::collections::BTreeMap;

use highwater_history::{Coordinated, Guarantee, Offset, Partition};

use super::{Anomaly, Judge};
use crate::facts::records::RecordId;
use crate::facts::transactions::Fate;
use crate::findings::time;
use crate::{Cause, Example, Kind};

const OFFSET_RESET: &str = "Such a broker can still take itself for the leader. It then calls the group's offset out \
    of range, and under auto.offset.reset=earliest the member starts again. auto.offset.reset=error prevents this.";

impl Judge<'_> {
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
            Vec::from_iter(outputs.iter().copied().filter(|id| self.has_fate(*id, Fate::Committed)))
        };
        // Workers go through a partition in order, so every input below this has had its turn.
        let mut reached = BTreeMap::<Partition, Offset>::new();
        let (mut transformed, mut wrong) = (0, Vec::new());
        for (input, outputs) in &by_input {
            let (committed, record) = (committed(outputs), &facts.records[*input]);
            transformed += u64::from(!committed.is_empty());
            let Some(stored) = self.stored.get(input).filter(|_| !committed.is_empty()) else { continue };
            reached
                .entry(record.partition)
                .and_modify(|it| *it = stored.offset.max(*it))
                .or_insert(stored.offset);
            if committed.len() > usize::from(record.final_copies) {
                let values: Vec<_> =
                    committed.iter().map(|id| facts.records[*id].value.to_string()).collect();
                wrong.push((
                    Kind::DuplicateOutput,
                    *input,
                    format!("its committed outputs are records {}", values.join(" and ")),
                ));
            }
        }
        let is_complete = facts.partitions.values().all(|known| known.log.final_start() == Some(0));
        for (input, stored) in self.stored.iter().filter(|_| is_complete) {
            let outputs = by_input.get(input).map_or(&[][..], Vec::as_slice);
            let is_due =
                reached.get(&facts.records[*input].partition).is_some_and(|reached| stored.offset < *reached);
            if is_due
                && stored.fate == Fate::Committed
                && !outputs
                    .iter()
                    .any(|id| self.has_fate(*id, Fate::Committed) || self.has_fate(*id, Fate::Open))
            {
                wrong.push((
                    Kind::MissingOutput,
                    *input,
                    format!("of the {} outputs sent for it, none is committed", outputs.len()),
                ));
            }
        }
        // An input that nobody sent is in no partition, and is reported as a phantom.
        wrong.retain(|(_, input, _)| facts.records[*input].producer.is_some());
        for (kind, input, detail) in wrong {
            self.report_output(kind, input, by_input.get(&input).map_or(&[], Vec::as_slice), detail);
        }
        transformed
    }

    fn report_output(&mut self, kind: Kind, input: RecordId, outputs: &[RecordId], detail: String) {
        let (facts, record) = (self.facts, &self.facts.records[input]);
        let what = match kind {
            Kind::DuplicateOutput => "An input has more than one committed output.",
            _ => "An input has no committed output, though later ones have.",
        };
        let example = Example::at(record.partition, self.stored[&input].offset, record.value, detail);
        let (anomaly, everywhere) = (Anomaly { kind, what, example }, facts.partitions.keys().copied());
        let Some(anomaly) = self.losses.report_if_state_was_lost(
            self.findings,
            everywhere,
            Coordinated::EXACTLY_ONCE,
            anomaly,
        ) else {
            return;
        };
        let reset = facts.partitions[&record.partition].offset_reset;
        if let Some((at, broker)) =
            reset.filter(|(at, _)| kind == Kind::DuplicateOutput && record.sent_at < *at)
        {
            let permitted = facts.header.guarantee == Guarantee::Kafka;
            let (at, partition) = (time(at), record.partition);
            let why = format_args!(
                "At {at} a member read partition {partition} from its start, after broker {broker} had lost the \
                 leadership and left the ISR. {OFFSET_RESET}"
            );
            return anomaly.report(self.findings, Some(Cause::OffsetReset), permitted, why);
        }
        // A late request can part a transaction's outputs from its offsets, or put earlier offsets into it.
        let mut transactions = outputs
            .iter()
            .filter_map(|id| facts.transactions.of(*id))
            .map(|index| &facts.transactions.all[index]);
        if transactions
            .any(|it| [true, false].into_iter().any(|commit| self.follows_repeated_end(it, commit)))
        {
            self.report_as_late_request(anomaly);
        } else {
            anomaly.report_as_defect(self.facts, self.findings);
        }
    }
}

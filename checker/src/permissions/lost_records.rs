//! Rules for the consequences of losing records from one of the run's own partitions.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use highwater_history::{Offset, Partition, Stamp};

use super::Judge;
use super::ruling::Outcome;
use super::truncations::{Truncation, most_lenient};
use crate::Kind;
use crate::anomalies::{Anomaly, Jump, Subject, first_skipped};
use crate::cluster::leadership::SEARCH_LIMIT;
use crate::facts::RunFacts;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::{NEVER, RecordId};

/// The anomaly is about a copy that is gone from its offset, and that loss is already a finding.
pub fn follows_from_lost_copy<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let loss = match anomaly.subject {
        Subject::Jump(&Jump { from: Some(from), .. }) => judge.loss_of(from.record, Some(from.offset)),
        Subject::Resend { record, overtaken_by: Some(later), ref between } => {
            judge.loss_of(record, Some(between.end)).or(judge.loss_of(later, Some(between.start)))
        }
        _ => None,
    };
    loss.map(Outcome::FollowsFrom)
}

/// An election may have truncated the offsets that the anomaly is about.
pub fn truncated_log<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (judge, facts) = (&*judge, judge.facts);
    if let Subject::Service { since, until, input_offset, .. } = anomaly.subject {
        let reused = anomaly
            .partition
            .zip(input_offset)
            .into_iter()
            .flat_map(|(partition, offset)| judge.reusing_offset(partition, offset));
        let truncations =
            judge.truncations.of_any_partition(since).chain(reused).filter(|it| it.not_before < until);
        return Some(most_lenient(truncations)?.outcome(facts));
    }
    let partition = anomaly.partition.filter(|partition| facts.logs.contains_key(partition))?;
    let (truncations, sent_at) = (&judge.truncations, |id: RecordId| facts.records[id].sent_at);
    let removing =
        |id, offset| truncations.after(partition, sent_at(id)).filter(move |it| it.offsets.start <= offset);
    let truncation = match anomaly.subject {
        Subject::EndOffset { earlier, epochs, at } => {
            most_lenient(truncations.between(partition, epochs, at).filter(|it| it.offsets.start < earlier))
        }
        Subject::Jump(jump) => judge.of_jump(jump),
        Subject::GroupGap { skipped: (offset, _), since, at, .. } => {
            let was_met = |it: &&Truncation| it.not_before < at && it.may_serve_old_log_at(facts, since);
            most_lenient(judge.reusing_offset(partition, offset).filter(was_met))
        }
        Subject::Resend { record, overtaken_by: Some(later), ref between } => {
            // The two offsets come from different versions of the log, before and after a truncation.
            let is_gone = |(id, offset): &(RecordId, Offset)| {
                facts.logs[&partition].final_record_at(*offset) != Some(*id)
            };
            let gone = [(record, between.end), (later, between.start)].into_iter().filter(is_gone);
            let is_between = |it: &Truncation| it.not_before < facts.records[later].delivered_at;
            most_lenient(gone.flat_map(|(id, offset)| removing(id, offset)))
                .filter(|_| removing(record, between.end).any(is_between))
                .or_else(|| judge.losing_producer_state(record, between.start))
        }
        // Either the record was truncated, or the replica restarted with a high watermark checkpoint from before that.
        Subject::ReplicaRead { record, offset, at } => {
            let since_recovery = truncations.after(partition, facts.cluster.disturbances.recovery_before(at));
            let earlier = since_recovery.filter(|it| it.not_before < at && it.offsets.start <= offset);
            let truncation =
                most_lenient(record.into_iter().flat_map(|id| removing(id, offset)).chain(earlier))?;
            // If Kafka's design allows the truncation, the record was committed when it was served.
            return Some(if truncation.explanation.by_design {
                Outcome::Expected
            } else {
                truncation.outcome(facts)
            });
        }
        // Until it rejoins, a replica still has older records at those offsets, and retention can delete them by age.
        Subject::Deletion(deletion) => {
            let since = facts.cluster.disturbances.recovery_before(deletion.newest_sent_at.unwrap_or(0));
            let earlier = truncations.after(partition, since);
            most_lenient(
                earlier.filter(|it| it.not_before < deletion.seen_at && it.offsets.start < deletion.start),
            )
        }
        Subject::TimeLookup { offset, asked } => {
            let was_met =
                |it: &&Truncation| it.offsets.start <= offset && it.may_serve_old_log_at(facts, asked);
            most_lenient(
                truncations
                    .after(partition, facts.cluster.disturbances.recovery_before(asked))
                    .filter(was_met),
            )
        }
        Subject::Markers { transaction, early_ends: [] } => {
            most_lenient(judge.affecting_in(transaction, partition))
        }
        Subject::Markers { transaction, .. } => {
            let wrong: &[TxnOutcome] = match &facts.transactions.all[transaction] {
                it if it.is_acknowledged_commit() => &[TxnOutcome::Aborted],
                it if it.asked_to_commit().is_none() => &[TxnOutcome::Committed],
                _ => &[TxnOutcome::Aborted, TxnOutcome::Committed],
            };
            most_lenient(wrong.iter().filter_map(|outcome| judge.affecting_each(transaction, *outcome)))
        }
        Subject::Hanging { transaction } => judge.affecting_each(transaction, TxnOutcome::Open),
        Subject::Stalled { transaction: Some(transaction), .. } => {
            most_lenient(judge.affecting_in(transaction, partition))
        }
        Subject::Output { input, offset, outputs, .. } => {
            let of_outputs =
                transactions_of(facts, outputs).flat_map(|transaction| judge.affecting(transaction));
            let of_input = match anomaly.kind {
                Kind::MissingOutput => most_lenient(judge.reusing_offset(partition, offset)),
                _ => most_lenient(removing(input, offset)).or_else(|| judge.restarting_group(input, outputs)),
            };
            most_lenient(of_outputs.chain(of_input))
        }
        Subject::Redelivery { record, again, .. } => most_lenient(
            removing(record?, facts.records[record?].acknowledged_offset().unwrap_or(Offset::MAX))
                .filter(|it| it.not_before < again),
        ),
        Subject::Dropped { offset, .. } => most_lenient(judge.reusing_offset(partition, offset)),
        _ => None,
    };
    Some(truncation?.outcome(facts))
}

pub fn transactions_of(facts: &RunFacts, outputs: &[RecordId]) -> impl Iterator<Item = usize> {
    outputs.iter().rev().take(SEARCH_LIMIT).filter_map(|id| facts.transactions.of(*id))
}

/// For each input partition: when each input was sent, and the earliest commit of its output or a later input's.
#[derive(Default)]
pub struct OutputCommits(OnceCell<BTreeMap<Partition, Vec<(Stamp, Stamp)>>>);

impl OutputCommits {
    fn first_commit_after(&self, facts: &RunFacts, partition: Partition, sent_after: Stamp) -> Stamp {
        let all = self.0.get_or_init(|| {
            let mut all = BTreeMap::<_, Vec<_>>::new();
            for (output, input) in &facts.transactions.outputs {
                let committed =
                    facts.transactions.containing(*output).filter(|it| it.is_acknowledged_commit());
                if let Some((transaction, input)) = committed.zip(facts.records.find(*input)) {
                    let input = &facts.records[input];
                    all.entry(input.partition).or_default().push((input.sent_at, transaction.ended));
                }
            }
            for commits in all.values_mut() {
                commits.sort_unstable();
                (1..commits.len())
                    .rev()
                    .for_each(|later| commits[later - 1].1 = commits[later - 1].1.min(commits[later].1));
            }
            all
        });
        let commits = all.get(&partition).map_or(&[][..], Vec::as_slice);
        commits
            .get(commits.partition_point(|(sent_at, _)| *sent_at < sent_after))
            .map_or(NEVER, |(_, at)| *at)
    }
}

impl<'a> Judge<'a> {
    /// The truncations after which this offset was used again, although consumers had already read past it.
    fn reusing_offset(&self, partition: Partition, offset: Offset) -> impl Iterator<Item = &Truncation<'a>> {
        self.truncations.after(partition, 0).filter(move |it| it.offsets.contains(&offset))
    }

    /// The truncation that removed the consumer's position.
    fn of_jump(&self, jump: &Jump) -> Option<&Truncation<'a>> {
        let (facts, partition) = (self.facts, jump.partition);
        let last = jump.from.unwrap_or(jump.to);
        let opened_at = facts.clients.opened_at.get(&jump.client).copied().unwrap_or(0);
        let is_later = |it: &&Truncation| {
            it.is_after(jump.from.and_then(|from| from.epoch))
                && it.may_serve_old_log_at(facts, jump.from.map_or(opened_at, |from| from.read_at))
        };
        let truncations = self
            .truncations
            .after(partition, jump.from.map_or(0, |_| facts.records[last.record].sent_at))
            .filter(is_later);
        // A consumer silently moves past markers, aborted records and compacted ones.
        let read_committed = facts.clients.read_committed.contains(&jump.client);
        let has_gaps = read_committed || facts.has_cleanup_rules(partition);
        let Some((offset, record)) = jump.skipped else {
            let next = first_skipped(facts, jump.client, partition, jump.due()..Offset::MAX);
            let position = if has_gaps { next.map_or(Offset::MAX, |(offset, _)| offset) } else { jump.due() };
            return most_lenient(
                truncations.filter(|it| it.not_before < jump.at && it.offsets.start <= position),
            );
        };
        // The skip may have been right at the time, because of a marker or newer record that a later truncation
        // removed.
        let passed =
            truncations.filter(|it| it.offsets.start <= offset && (has_gaps || it.not_before < jump.at));
        let of_transaction = facts.transactions.of(record).filter(|_| read_committed);
        most_lenient(
            passed.chain(of_transaction.into_iter().flat_map(|transaction| self.affecting(transaction))),
        )
    }

    /// A truncation removed all of an idempotent producer's records. The broker then accepts any sequence number from
    /// it, so its next batches can be reordered.
    fn losing_producer_state(&self, id: RecordId, stored_from: Offset) -> Option<&Truncation<'a>> {
        let (facts, record) = (self.facts, &self.facts.records[id]);
        let is_first = |it: &&Truncation| {
            let known_again = self.acknowledgements.first_after(facts, record, it.ended_at);
            it.not_before < record.delivered_at
                && it.offsets.start <= stored_from
                && record.sent_at < known_again
        };
        let since = self.acknowledgements.last_sent_before(facts, record);
        most_lenient(self.truncations.after(record.partition, since).filter(is_first))
            .filter(|_| record.is_idempotent())
    }

    /// A truncation left the group's offset out of range, so a member started over before the next offset commit.
    fn restarting_group(&self, input: RecordId, outputs: &[RecordId]) -> Option<&Truncation<'a>> {
        let (facts, partition) = (self.facts, self.facts.records[input].partition);
        let restarts = super::consumers::restarts_between(facts, input, outputs);
        most_lenient(self.truncations.after(partition, facts.records[input].sent_at).filter(|it| {
            let moved_on = self.output_commits.first_commit_after(facts, partition, it.ended_at);
            let next = restarts.get(restarts.partition_point(|restart| restart.at < it.not_before));
            !it.offsets.is_empty() && next.is_some_and(|restart| restart.assigned_at < moved_on)
        }))
    }
}

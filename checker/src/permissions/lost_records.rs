//! What follows from the loss of records in one of the run's own partitions.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use highwater_history::{Offset, Partition, Stamp};

use super::Judge;
use super::cuts::{Cut, most_lenient};
use super::lost_markers::{touching, touching_each, touching_in};
use super::ruling::Outcome;
use crate::Kind;
use crate::anomalies::{Anomaly, Jump, Subject, first_passed_over};
use crate::cluster::leadership::SEARCH_LIMIT;
use crate::facts::Facts;
use crate::facts::markers::Fate;
use crate::facts::records::{NEVER, RecordId};

/// The very copy that it is about is gone from its offset, and that is a finding already.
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

/// An election can have cut the offsets that it is about, and it did not begin afresh afterwards.
pub fn cut_log<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (judge, facts) = (&*judge, judge.facts);
    if let Subject::Service { since, until, input_offset, .. } = anomaly.subject {
        let reused = anomaly
            .partition
            .zip(input_offset)
            .into_iter()
            .flat_map(|(partition, offset)| reusing(judge, partition, offset));
        let cuts = judge.cuts.of_any_partition(since).chain(reused).filter(|cut| cut.not_before < until);
        return Some(most_lenient(cuts)?.outcome(facts));
    }
    let partition = anomaly.partition.filter(|partition| facts.partitions.contains_key(partition))?;
    let (cuts, sent_at) = (&judge.cuts, |id: RecordId| facts.records[id].sent_at);
    let taking =
        |id, offset| cuts.after(partition, sent_at(id)).filter(move |cut| cut.offsets.start <= offset);
    let cut = match anomaly.subject {
        Subject::EndOffset { earlier, epochs, at } => {
            most_lenient(cuts.between(partition, epochs, at).filter(|cut| cut.offsets.start < earlier))
        }
        Subject::Jump(jump) => of_jump(judge, jump),
        Subject::GroupGap { skipped: (offset, _), since, at, .. } => {
            let was_met = |cut: &&Cut| cut.not_before < at && cut.may_linger_at(facts, since);
            most_lenient(reusing(judge, partition, offset).filter(was_met))
        }
        Subject::Resend { record, overtaken_by: Some(later), ref between } => {
            // The two offsets are of different logs, of which one was cut.
            let is_gone = |(id, offset): &(RecordId, Offset)| {
                facts.partitions[&partition].log.final_record_at(*offset) != Some(*id)
            };
            let gone = [(record, between.end), (later, between.start)].into_iter().filter(is_gone);
            let is_between = |cut: &Cut| cut.not_before < facts.records[later].delivered_at;
            most_lenient(gone.flat_map(|(id, offset)| taking(id, offset)))
                .filter(|_| taking(record, between.end).any(is_between))
                .or_else(|| forgetting_producer(judge, record, between.start))
        }
        // The record was taken, or the replica started from a checkpoint of the high watermark that it had before.
        Subject::ReplicaRead { record, offset, at } => {
            let since_recovery = cuts.after(partition, facts.cluster.disturbances.recovery_before(at));
            let earlier = since_recovery.filter(|cut| cut.not_before < at && cut.offsets.start <= offset);
            let cut = most_lenient(record.into_iter().flat_map(|id| taking(id, offset)).chain(earlier))?;
            // Such a record was committed after all.
            return Some(if cut.account.by_design { Outcome::Expected } else { cut.outcome(facts) });
        }
        // Until it has rejoined, a replica holds older records at those offsets, and can age them out.
        Subject::Deletion(deletion) => {
            let since = facts.cluster.disturbances.recovery_before(deletion.newest_sent_at.unwrap_or(0));
            let earlier = cuts.after(partition, since);
            most_lenient(
                earlier.filter(|cut| cut.not_before < deletion.seen_at && cut.offsets.start < deletion.start),
            )
        }
        Subject::Markers { transaction, early_ends: [] } => {
            most_lenient(touching_in(judge, transaction, partition))
        }
        Subject::Markers { transaction, .. } => {
            let wrong: &[Fate] = match &facts.transactions.all[transaction] {
                it if it.is_acknowledged_commit() => &[Fate::Aborted],
                it if it.asked_to_commit().is_none() => &[Fate::Committed],
                _ => &[Fate::Aborted, Fate::Committed],
            };
            most_lenient(wrong.iter().filter_map(|fate| touching_each(judge, transaction, *fate)))
        }
        Subject::Hanging { transaction } => touching_each(judge, transaction, Fate::Open),
        Subject::Output { input, offset, outputs, .. } => {
            let of_outputs =
                transactions_of(facts, outputs).flat_map(|transaction| touching(judge, transaction));
            let of_input = match anomaly.kind {
                Kind::MissingOutput => most_lenient(reusing(judge, partition, offset)),
                _ => most_lenient(taking(input, offset)).or_else(|| restarting_group(judge, input, outputs)),
            };
            most_lenient(of_outputs.chain(of_input))
        }
        Subject::Redelivery { record, again, .. } => most_lenient(
            taking(record?, facts.records[record?].acknowledged_offset().unwrap_or(Offset::MAX))
                .filter(|cut| cut.not_before < again),
        ),
        Subject::Dropped { offset, .. } => most_lenient(reusing(judge, partition, offset)),
        _ => None,
    };
    Some(cut?.outcome(facts))
}

pub fn transactions_of(facts: &Facts, outputs: &[RecordId]) -> impl Iterator<Item = usize> {
    outputs.iter().rev().take(SEARCH_LIMIT).filter_map(|id| facts.transactions.of(*id))
}

/// The cuts after which this offset was used again, though consumers had already passed it.
fn reusing<'j, 'a>(
    judge: &'j Judge<'a>,
    partition: Partition,
    offset: Offset,
) -> impl Iterator<Item = &'j Cut<'a>> {
    judge.cuts.after(partition, 0).filter(move |cut| cut.offsets.contains(&offset))
}

/// The consumer's position lay in what was cut.
fn of_jump<'j, 'a>(judge: &'j Judge<'a>, jump: &Jump) -> Option<&'j Cut<'a>> {
    let (facts, partition) = (judge.facts, jump.partition);
    let last = jump.from.unwrap_or(jump.to);
    let opened_at = facts.clients.opened_at.get(&jump.client).copied().unwrap_or(0);
    let is_later = |cut: &&Cut| {
        cut.is_after(jump.from.and_then(|from| from.epoch))
            && cut.may_linger_at(facts, jump.from.map_or(opened_at, |from| from.read_at))
    };
    let cuts = judge
        .cuts
        .after(partition, jump.from.map_or(0, |_| facts.records[last.record].sent_at))
        .filter(is_later);
    // It passes markers, aborted records and compacted ones without a sign.
    let read_committed = facts.clients.read_committed.contains(&jump.client);
    let has_gaps = read_committed || facts.cleanup.has_rules(facts, partition);
    let Some((offset, record)) = jump.skipped else {
        let next = first_passed_over(facts, partition, jump.due()..Offset::MAX, read_committed);
        let position = if has_gaps { next.map_or(Offset::MAX, |(offset, _)| offset) } else { jump.due() };
        return most_lenient(cuts.filter(|cut| cut.not_before < jump.at && cut.offsets.start <= position));
    };
    // A later cut can take the marker or the newer record by which it was right to pass this one over.
    let passed = cuts.filter(|cut| cut.offsets.start <= offset && (has_gaps || cut.not_before < jump.at));
    let of_transaction = facts.transactions.of(record).filter(|_| read_committed);
    most_lenient(
        passed.chain(of_transaction.into_iter().flat_map(|transaction| touching(judge, transaction))),
    )
}

/// A cut took all that an idempotent producer had in the log, so its next batch was a first one and could be overtaken.
fn forgetting_producer<'j, 'a>(
    judge: &'j Judge<'a>,
    id: RecordId,
    stored_from: Offset,
) -> Option<&'j Cut<'a>> {
    let (facts, record) = (judge.facts, &judge.facts.records[id]);
    let is_first = |cut: &&Cut| {
        let known_again = judge.acknowledgements.first_after(facts, record, cut.over_at);
        cut.not_before < record.delivered_at
            && cut.offsets.start <= stored_from
            && record.sent_at < known_again
    };
    let since = judge.acknowledgements.last_sent_before(facts, record);
    most_lenient(judge.cuts.after(record.partition, since).filter(is_first))
        .filter(|_| record.is_idempotent())
}

/// For each partition of inputs, when each was sent, and the soonest that its output or a later one's was committed.
#[derive(Default)]
pub struct Transformations(OnceCell<BTreeMap<Partition, Vec<(Stamp, Stamp)>>>);

impl Transformations {
    fn first_commit_after(&self, facts: &Facts, partition: Partition, sent_after: Stamp) -> Stamp {
        let all = self.0.get_or_init(|| {
            let mut all = BTreeMap::<_, Vec<_>>::new();
            for (output, input) in &facts.transactions.outputs {
                let transaction = facts.transactions.of(*output).map(|index| &facts.transactions.all[index]);
                if let Some((transaction, input)) =
                    transaction.filter(|it| it.is_acknowledged_commit()).zip(facts.records.find(*input))
                {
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

/// A cut left the group's offset out of range, so a member started again before the group had committed a newer one.
fn restarting_group<'j, 'a>(
    judge: &'j Judge<'a>,
    input: RecordId,
    outputs: &[RecordId],
) -> Option<&'j Cut<'a>> {
    let (facts, partition) = (judge.facts, judge.facts.records[input].partition);
    let restarts = super::consumers::restarts_between(facts, input, outputs);
    most_lenient(judge.cuts.after(partition, facts.records[input].sent_at).filter(|cut| {
        let moved_on = judge.transformations.first_commit_after(facts, partition, cut.over_at);
        let next = restarts.get(restarts.partition_point(|restart| restart.at < cut.not_before));
        !cut.offsets.is_empty() && next.is_some_and(|restart| restart.assigned_at < moved_on)
    }))
}

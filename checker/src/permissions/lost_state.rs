//! Rules for the consequences of losing records from a coordinator's internal topic, or of losing markers.

use highwater_history::{Coordinated, Stamp};

use super::Judge;
use super::late_requests::{has_own_marker, use_late_end};
use super::losses::LossExplanation;
use super::lost_records::transactions_of;
use super::ruling::{Outcome, Ruling};
use super::truncations::{Truncation, most_lenient};
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};

use crate::facts::clients::Call;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::{NEVER, RecordId};
use crate::{Cause, Kind};

/// An election may have removed this offset commit, transaction or acceptance from its coordinator's log.
pub fn truncated_coordinator_log<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (judge, facts) = (&*judge, judge.facts);
    let truncation = match anomaly.subject {
        // The offset that the coordinator returned instead must have been committed at some time.
        Subject::GroupOffset { expected: Some(commit), ref earlier, last_shown, at }
            if earlier.as_ref().is_none_or(|it| !it.is_empty()) =>
        {
            let mut truncations = judge.removing_call(Coordinated::Groups, commit, at);
            truncations.find(|it| last_shown.is_none_or(|shown| it.may_serve_old_log_at(facts, shown)))
        }
        Subject::GroupGap { reset: Some(reset), at, .. } => {
            judge.removing_call(Coordinated::Groups, reset, at).next()
        }
        Subject::Markers { transaction, .. }
        | Subject::Hanging { transaction }
        | Subject::Stalled { transaction: Some(transaction), .. } => {
            let records = &facts.transactions.all[transaction].records;
            judge
                .during_transaction(transaction, facts.markers.marked_by(transaction))
                .or_else(|| records.iter().find_map(|id| judge.reusing_producer_epoch(*id)))
        }
        Subject::Output { outputs, .. } => {
            let last_sent_at = outputs.last().map_or(NEVER, |id| facts.records[*id].sent_at);
            let seen_at = if anomaly.kind == Kind::DuplicateOutput { last_sent_at } else { NEVER };
            let of_transactions = transactions_of(facts, outputs).find_map(|index| {
                let commit = facts.transactions.all[index]
                    .end_call()
                    .map(|call| Call { acknowledged: facts.markers.settled_at(index), ..call });
                judge
                    .during_transaction(index, seen_at.max(facts.markers.marked_by(index)))
                    .or_else(|| judge.removing_call(Coordinated::Groups, commit?, seen_at).next())
            });
            of_transactions.or_else(|| outputs.iter().find_map(|id| judge.reusing_producer_epoch(*id)))
        }
        Subject::Service { since, until, .. } => {
            let truncations =
                Coordinated::EXACTLY_ONCE.iter().flat_map(|of| judge.truncations.of_coordinator(*of, since));
            most_lenient(truncations.filter(|it| it.not_before < until))
        }
        Subject::Redelivery { record, confirmed, again, .. } => {
            let began = record.map_or(0, |id| facts.records[id].sent_at);
            judge.removing(Coordinated::Shares, [began, confirmed, again]).next()
        }
        Subject::Dropped { record, ref during, .. } => judge
            .removing(Coordinated::Shares, [facts.records[record].sent_at, during.end, during.end])
            .next(),
        _ => None,
    };
    Some(truncation?.outcome(facts))
}

/// The ruling for a lost copy that was never stored, because its producer epoch was assigned twice.
pub fn reused_producer_epoch<'a>(
    judge: &Judge<'a>,
    loss: &Loss,
    explanation: &LossExplanation,
) -> Option<Ruling<'a>> {
    // An unclean election can also put an older record in the place of a newer one, and then it is the explanation.
    let truncation = judge
        .reusing_producer_epoch(loss.id)
        .filter(|_| explanation.cause != Cause::UncleanElection || !explanation.by_design)?;
    Some(truncation.ruling(judge.facts))
}

/// A read_committed consumer is given a record only while a commit marker follows it. If the producer had not asked to
/// commit, an event must explain why that marker appeared. If the final log lacks it, one must explain its loss.
pub fn temporary_commit_marker<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::TransactionRead { transaction, record, at } = anomaly.subject else { return None };
    let (facts, partition) = (judge.facts, anomaly.partition?);
    let stored = facts.markers.stored.get(&record).filter(|stored| stored.outcome == TxnOutcome::Committed);
    let marker = stored.map(|stored| facts.markers.after(partition, stored.offset));
    let is_superseded = !facts.markers.stored.contains_key(&record) && facts.was_compacted_away(record);
    let has_stayed = is_superseded || marker.is_some_and(|marker| marker.is_none_or(|it| it.not_before < at));
    let was_asked = facts.transactions.all[transaction].asked_to_commit().is_some_and(|asked| asked < at);
    let truncations = Vec::from_iter(judge.affecting_in(transaction, partition));
    let went = most_lenient(truncations.iter().copied());
    if !has_stayed && went.is_none() {
        return None;
    }
    // A single truncation may have removed the abort marker, so that the next transaction's commit followed the record.
    let is_enough =
        |it: &&Truncation| it.not_before < at && (has_stayed || truncations.len() > 1 || !it.is_exact);
    let came = most_lenient(truncations.iter().copied().filter(is_enough))
        .or_else(|| judge.during_transaction(transaction, at));
    match if was_asked { went } else { came } {
        Some(truncation) => Some(truncation.outcome(facts)),
        None if has_stayed && !has_own_marker(facts, transaction, true) => None,
        None => use_late_end(judge, transaction, &[true], NEVER),
    }
}

impl<'a> Judge<'a> {
    fn removing_call(
        &self,
        of: Coordinated,
        call: Call,
        seen_at: Stamp,
    ) -> impl Iterator<Item = &Truncation<'a>> {
        self.removing(of, [call.began, call.acknowledged, seen_at])
    }

    /// The truncations that may have removed a write with these times, before `seen_at`, when it was found missing.
    fn removing(
        &self,
        of: Coordinated,
        [began, committed, seen_at]: [Stamp; 3],
    ) -> impl Iterator<Item = &Truncation<'a>> {
        let truncations = self.truncations.of_coordinator(of, began);
        truncations
            .filter(move |it| it.not_before < seen_at && it.may_have_removed(self.facts, began, committed))
    }

    /// A truncation of the coordinator's log while this transaction still lacked a marker. Once it has them all, they
    /// decide its outcome, whatever the coordinator forgets.
    fn during_transaction(&self, transaction: usize, seen_at: Stamp) -> Option<&Truncation<'a>> {
        let (began, settled_at) =
            (self.facts.transactions.all[transaction].began, self.facts.markers.settled_at(transaction));
        let mut truncations = self.truncations.of_coordinator(Coordinated::Transactions, began);
        truncations.find(|it| it.not_before < settled_at.min(seen_at))
    }

    /// A coordinator that has lost its state assigns the same producer epoch again. A partition then treats the new
    /// producer's first batches as retries of the old one's, and acknowledges them with the old offsets.
    fn reusing_producer_epoch(&self, id: RecordId) -> Option<&Truncation<'a>> {
        let (facts, record) = (self.facts, &self.facts.records[id]);
        facts.transactions.of(id).filter(|_| record.final_copies == 0 && !record.consumed)?;
        let (log, offset) = (&facts.logs[&record.partition], record.acknowledged_offset()?);
        let is_older = |other: &RecordId| {
            facts.records[*other].sent_at < record.sent_at
                && facts.records[*other].client() != record.client()
        };
        let older = log
            .final_record_at(offset)
            .into_iter()
            .chain(log.reads_at(offset).map(|read| read.record))
            .find(is_older)?;
        let opened_at = *facts.clients.opened_at.get(&facts.records[older].client()?)?;
        facts.transactions.of(older)?;
        self.removing(
            Coordinated::Transactions,
            [opened_at, facts.records[older].delivered_at, record.delivered_at],
        )
        .next()
    }
}

//! What follows from the loss of records in a coordinator's own topic, and from markers that came and went.

use highwater_history::{Coordinated, Stamp};

use super::Judge;
use super::cuts::{Cut, most_lenient};
use super::late_requests::charge_late_end;
use super::losses::Account;
use super::lost_markers::touching_in;
use super::lost_records::transactions_of;
use super::ruling::{Outcome, Ruling};
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};

use crate::facts::clients::Call;
use crate::facts::markers::Fate;
use crate::facts::records::{NEVER, RecordId};
use crate::{Cause, Kind};

/// An election can have taken the very commit, transaction or acceptance that it is about from its coordinator's log.
pub fn cut_coordinator_log<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (judge, facts) = (&*judge, judge.facts);
    let cut = match anomaly.subject {
        // What shows instead must have been committed once.
        Subject::GroupOffset { expected: Some(commit), ref earlier, last_shown, at }
            if earlier.as_ref().is_none_or(|it| !it.is_empty()) =>
        {
            let mut cuts = taking_call(judge, Coordinated::Groups, commit, at);
            cuts.find(|cut| last_shown.is_none_or(|shown| cut.may_linger_at(facts, shown)))
        }
        Subject::GroupGap { reset: Some(reset), at, .. } => {
            taking_call(judge, Coordinated::Groups, reset, at).next()
        }
        Subject::Markers { transaction, .. } | Subject::Hanging { transaction } => {
            let records = &facts.transactions.all[transaction].records;
            interrupting(judge, transaction, facts.markers.marked_by(transaction))
                .or_else(|| records.iter().find_map(|id| swallowing(judge, *id)))
        }
        Subject::Output { outputs, .. } => {
            let last_sent_at = outputs.last().map_or(NEVER, |id| facts.records[*id].sent_at);
            let seen_at = if anomaly.kind == Kind::DuplicateOutput { last_sent_at } else { NEVER };
            let of_transactions = transactions_of(facts, outputs).find_map(|index| {
                let commit = facts.transactions.all[index]
                    .end_call()
                    .map(|call| Call { acknowledged: facts.markers.settled_at(index), ..call });
                interrupting(judge, index, seen_at.max(facts.markers.marked_by(index)))
                    .or_else(|| taking_call(judge, Coordinated::Groups, commit?, seen_at).next())
            });
            of_transactions.or_else(|| outputs.iter().find_map(|id| swallowing(judge, *id)))
        }
        Subject::Service { since, until, .. } => {
            let cuts = Coordinated::EXACTLY_ONCE.iter().flat_map(|of| judge.cuts.of_coordinator(*of, since));
            most_lenient(cuts.filter(|cut| cut.not_before < until))
        }
        Subject::Redelivery { record, confirmed, again, .. } => {
            let began = record.map_or(0, |id| facts.records[id].sent_at);
            taking(judge, Coordinated::Shares, [began, confirmed, again]).next()
        }
        Subject::Dropped { record, ref during, .. } => {
            taking(judge, Coordinated::Shares, [facts.records[record].sent_at, during.end, during.end]).next()
        }
        _ => None,
    };
    Some(cut?.outcome(facts))
}

fn taking_call<'j, 'a>(
    judge: &'j Judge<'a>,
    of: Coordinated,
    call: Call,
    seen_at: Stamp,
) -> impl Iterator<Item = &'j Cut<'a>> {
    taking(judge, of, [call.began, call.acknowledged, seen_at])
}

/// The cuts that can have taken a write with those bounds, and have come before its lack was seen.
fn taking<'j, 'a>(
    judge: &'j Judge<'a>,
    of: Coordinated,
    [began, committed, seen_at]: [Stamp; 3],
) -> impl Iterator<Item = &'j Cut<'a>> {
    let cuts = judge.cuts.of_coordinator(of, began);
    cuts.filter(move |cut| cut.not_before < seen_at && cut.may_have_taken(judge.facts, began, committed))
}

/// A cut of the coordinator's log while this transaction still lacked a marker. Once it has them all, the partitions
/// decide it, whatever the coordinator forgets.
fn interrupting<'j, 'a>(judge: &'j Judge<'a>, transaction: usize, seen_at: Stamp) -> Option<&'j Cut<'a>> {
    let (began, settled_at) =
        (judge.facts.transactions.all[transaction].began, judge.facts.markers.settled_at(transaction));
    let mut cuts = judge.cuts.of_coordinator(Coordinated::Transactions, began);
    cuts.find(|cut| cut.not_before < settled_at.min(seen_at))
}

/// A coordinator that has lost its state gives out a producer epoch again. A partition then takes the new producer's
/// first batches for the old one's, and acknowledges them with the old offsets.
fn swallowing<'j, 'a>(judge: &'j Judge<'a>, id: RecordId) -> Option<&'j Cut<'a>> {
    let (facts, record) = (judge.facts, &judge.facts.records[id]);
    facts.transactions.of(id).filter(|_| record.final_copies == 0 && !record.consumed)?;
    let (log, offset) = (&facts.partitions[&record.partition].log, record.acknowledged_offset()?);
    let is_older = |other: &RecordId| {
        facts.records[*other].sent_at < record.sent_at && facts.records[*other].client() != record.client()
    };
    let older = log
        .final_record_at(offset)
        .into_iter()
        .chain(log.reads_at(offset).map(|read| read.record))
        .find(is_older)?;
    let opened_at = *facts.clients.opened_at.get(&facts.records[older].client()?)?;
    facts.transactions.of(older)?;
    taking(
        judge,
        Coordinated::Transactions,
        [opened_at, facts.records[older].delivered_at, record.delivered_at],
    )
    .next()
}

/// For a lost copy that was never stored, for that reason.
pub fn reused_producer_epoch<'a>(judge: &Judge<'a>, loss: &Loss, account: &Account) -> Option<Ruling<'a>> {
    // An unclean election too can put an older record in the place of a newer one.
    let cut = swallowing(judge, loss.id)
        .filter(|_| account.cause != Cause::UncleanElection || !account.by_design)?;
    Some(cut.ruling(judge.facts))
}

/// A read_committed consumer is given a record only while a commit marker follows it. If its producer had not asked
/// for one, an event must explain that it came. If the final log does not have it, another must explain that it went.
pub fn passing_commit_marker<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::TransactionRead { transaction, record, at } = anomaly.subject else { return None };
    let (facts, partition) = (judge.facts, anomaly.partition?);
    let stored = facts.markers.stored.get(&record).filter(|stored| stored.fate == Fate::Committed);
    let marker = stored.map(|stored| facts.markers.after(partition, stored.offset));
    let has_stayed = marker.is_some_and(|marker| marker.is_none_or(|it| it.not_before < at));
    let was_asked = facts.transactions.all[transaction].asked_to_commit().is_some_and(|asked| asked < at);
    let cuts = Vec::from_iter(touching_in(judge, transaction, partition));
    let went = most_lenient(cuts.iter().copied());
    if !has_stayed && went.is_none() {
        return None;
    }
    // One cut can have taken the abort marker, so that the next transaction's commit followed the record.
    let is_enough = |cut: &&Cut| cut.not_before < at && (has_stayed || cuts.len() > 1 || !cut.is_exact);
    let came =
        most_lenient(cuts.iter().copied().filter(is_enough)).or_else(|| interrupting(judge, transaction, at));
    match if was_asked { went } else { came } {
        Some(cut) => Some(cut.outcome(facts)),
        None => charge_late_end(judge, transaction, &[true], NEVER),
    }
}

//! Rules for what compaction does to a replica that is behind. Each replica removes a tombstone, or the marker of a
//! transaction whose records are gone, `delete.retention.ms` after it first could. None waits for the others.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{NodeId, Partition, RecordKey, Stamp, Suspect};

use super::Judge;
use super::ruling::{Allowed, Outcome, Ruling};
use super::truncations::most_lenient;
use crate::anomalies::{Anomaly, Jump, Subject};
use crate::facts::RunFacts;
use crate::facts::absences::Absence;
use crate::facts::records::{NEVER, RecordId};
use crate::findings::time;
use crate::{Blame, Cause};

const KNOWN: &str = "This is a known defect of Kafka: no replica waits for the others before it removes one. A \
    delete.retention.ms that is longer than any replica stays behind prevents it.";

/// What the rules need of one compacted partition.
struct Gaps {
    absences: Vec<Absence>,
    /// The transactions whose marker a replica may have missed, each with those absences.
    unmarked: BTreeMap<usize, Vec<Absence>>,
    /// Those transactions' records, by key.
    by_key: BTreeMap<RecordKey, Vec<RecordId>>,
}

#[derive(Default)]
pub struct MissedByReplicas(OnceCell<BTreeMap<Partition, Gaps>>);

/// Whose log an anomaly was seen in.
#[derive(Clone, Copy)]
enum Holder {
    Node(NodeId),
    FinalLeader,
    /// Any replica that had caught up by this time.
    AnyBefore(Stamp),
}

impl MissedByReplicas {
    fn all(&self, facts: &RunFacts) -> &BTreeMap<Partition, Gaps> {
        self.0.get_or_init(|| {
            let is_compacted =
                |partition: &&Partition| facts.cluster.settings_of(**partition, 0, NEVER).compacted;
            let compacted =
                facts.logs.keys().filter(|_| facts.cluster.settings.may_compact).filter(is_compacted);
            compacted.map(|partition| (*partition, Gaps::of(facts, *partition))).collect()
        })
    }
}

impl Gaps {
    fn of(facts: &RunFacts, partition: Partition) -> Self {
        let (absences, mut unmarked, mut by_key) =
            (facts.absences(partition), BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, transaction) in facts.transactions.all.iter().enumerate() {
            let own = Vec::from_iter(
                transaction.records.iter().copied().filter(|id| facts.records[*id].partition == partition),
            );
            let Some(first) = own.first() else { continue };
            let missing =
                Vec::from_iter(overtaken(facts, &absences, *first, facts.markers.settled_at(index)));
            if !missing.is_empty() {
                unmarked.insert(index, missing);
                for id in own {
                    facts
                        .cleanup
                        .key_of(id)
                        .into_iter()
                        .for_each(|(key, _)| by_key.entry(key).or_default().push(id));
                }
            }
        }
        Self { absences, unmarked, by_key }
    }

    /// The transactions whose wrong outcome could change this record's fate: its own, and those that could replace it.
    fn deciding(&self, facts: &RunFacts, id: RecordId) -> impl Iterator<Item = usize> {
        let same_key =
            facts.cleanup.key_of(id).and_then(|(key, _)| self.by_key.get(&key)).into_iter().flatten();
        let later = same_key
            .copied()
            .filter(move |other| facts.records[*other].delivered_at > facts.records[id].sent_at);
        std::iter::once(id).chain(later).filter_map(|id| facts.transactions.of(id))
    }
}

/// The absences in which a replica had yet to fetch something, for long enough that the others could remove it. It
/// was written no earlier than this record was sent, and was committed by the given time.
fn overtaken<'a>(
    facts: &'a RunFacts,
    absences: &'a [Absence],
    id: RecordId,
    committed_by: Stamp,
) -> impl Iterator<Item = Absence> + 'a {
    let record = &facts.records[id];
    absences.iter().copied().filter(move |it| {
        let kept_ms =
            facts.cluster.settings_of(record.partition, record.sent_at, it.ended).delete_retention_ms;
        it.complete_until <= committed_by
            && record.sent_at < it.ended
            && facts.cleanup.has_aged(
                record.sent_at,
                it.ended.min(facts.status.last_stamp),
                kept_ms.unwrap_or(0),
            )
    })
}

impl Holder {
    /// No marker is removed before it is `delete.retention.ms` old, so none explains an earlier read.
    fn may_lack_marker_of(self, facts: &RunFacts, partition: Partition, transaction: usize) -> bool {
        let Self::AnyBefore(at) = self else { return true };
        let so_far = [Absence { node: None, complete_until: 0, began: 0, ended: at }];
        let mut own = facts.transactions.all[transaction].records.iter();
        own.find(|id| facts.records[**id].partition == partition)
            .is_some_and(|first| overtaken(facts, &so_far, *first, NEVER).next().is_some())
    }

    /// A replica that has led since its absence may have passed the gap on to any other.
    fn may_have_gap_of(self, facts: &RunFacts, partition: Partition, absence: &Absence) -> bool {
        let has_led = || {
            let mut later = facts
                .cluster
                .leadership(partition)
                .terms()
                .iter()
                .rev()
                .take_while(|it| it.seen_at > absence.began);
            later.any(|term| term.leader.is_none() || term.leader == absence.node)
        };
        match self {
            _ if absence.node.is_none() => true,
            Self::Node(node) => absence.node == Some(node) || has_led(),
            Self::FinalLeader => has_led(),
            Self::AnyBefore(at) => absence.began < at,
        }
    }
}

fn known_defect<'a>(absence: &Absence, what: &str, cause: Cause) -> Outcome<'a> {
    let who = absence.node.map_or("A replica may have been".to_owned(), |node| format!("Broker {node} was"));
    let until = if absence.ended == NEVER { "the end".to_owned() } else { time(absence.ended) };
    let why = format!(
        "{who} behind from {} until {until}, by when the others could have compacted {what} away. {KNOWN}",
        time(absence.began)
    );
    Ruling::new(Allowed::UnderKafka, Blame::Broker, why).because(cause).into()
}

/// A replica had the old value, and the tombstone was gone before it came to fetch that.
pub fn missed_tombstone<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::Resurrected { node, tombstone, .. } = anomaly.subject else { return None };
    let (facts, partition) = (judge.facts, anomaly.partition?);
    let absences = &judge.missed.all(facts).get(&partition)?.absences;
    let absence = overtaken(facts, absences, tombstone, facts.records[tombstone].delivered_at)
        .filter(|it| Holder::Node(node).may_have_gap_of(facts, partition, it))
        .min_by_key(|it| it.node != Some(node))?;
    Some(known_defect(&absence, "the tombstone", Cause::MissedTombstone))
}

/// A replica had a transaction's records, and its marker was gone before it came to fetch that. There the producer's
/// next marker decides for those records, or else the transaction stays open.
pub fn missed_marker<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let facts = judge.facts;
    let (&partition, absence) = judge.missed.all(facts).iter().find_map(|(partition, gaps)| {
        let (holder, transactions) = suspects(facts, anomaly, *partition, gaps)?;
        let old_enough =
            transactions.iter().filter(|index| holder.may_lack_marker_of(facts, *partition, **index));
        let absences = old_enough.filter_map(|index| gaps.unmarked.get(index)).flatten();
        Some((partition, absences.copied().find(|it| holder.may_have_gap_of(facts, *partition, it))?))
    })?;
    Some(known_defect(
        &absence,
        &format!("a transaction's marker in partition {partition}"),
        Cause::MissedMarker,
    ))
}

/// The transactions of which a missed marker in this partition would explain the anomaly, and in whose log.
fn suspects(
    facts: &RunFacts,
    anomaly: &Anomaly,
    partition: Partition,
    gaps: &Gaps,
) -> Option<(Holder, BTreeSet<usize>)> {
    let deciding = |id| gaps.deciding(facts, id).collect();
    let own_or_any =
        |own: Option<usize>| own.map_or_else(|| gaps.unmarked.keys().copied().collect(), |it| [it].into());
    Some(match anomaly.subject {
        // It is reported in one of the transaction's partitions, and may have gone wrong in another.
        Subject::Markers { transaction, .. } | Subject::Hanging { transaction } => {
            let own = facts.transactions.all[transaction].records.iter();
            let own = own.filter(|id| facts.records[**id].partition == partition);
            (Holder::FinalLeader, own.flat_map(|id| gaps.deciding(facts, *id)).collect())
        }
        Subject::Stalled { suspect: Suspect::Consumer { .. }, stall, .. } if facts.absences.one_is_frozen => {
            (Holder::AnyBefore(stall.last_seen), own_or_any(None))
        }
        _ if anomaly.partition != Some(partition) => return None,
        Subject::Stalled { suspect: Suspect::Transaction { .. }, transaction, .. } => {
            (Holder::FinalLeader, own_or_any(transaction))
        }
        Subject::Frozen { node, transaction } => (Holder::Node(node), own_or_any(transaction)),
        Subject::OnReplica { node, record } | Subject::Resurrected { node, tombstone: record, .. } => {
            (Holder::Node(node), deciding(record))
        }
        // The consumer may have been right, and the final leader have since taken the record for aborted or replaced.
        Subject::TransactionRead { transaction, record, at }
            if facts.transactions.all[transaction].asked_to_commit().is_some_and(|asked| asked < at) =>
        {
            (Holder::AnyBefore(NEVER), deciding(record))
        }
        Subject::TransactionRead { transaction, at, .. } => (Holder::AnyBefore(at), [transaction].into()),
        Subject::Jump(&Jump { skipped: Some((_, record)), at, .. }) => {
            (Holder::AnyBefore(at), deciding(record))
        }
        _ => return None,
    })
}

/// A replica had compacted its log by a record or a marker that an election then removed.
pub fn compacted_before_truncation<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let (judge, facts, partition) = (&*judge, judge.facts, anomaly.partition?);
    let (record, offset) = match anomaly.subject {
        Subject::Resurrected { tombstone, offset, .. } => (tombstone, Some(offset)),
        Subject::OnReplica { record, .. } if judge.missed.all(facts).contains_key(&partition) => {
            (record, None)
        }
        _ => return None,
    };
    if let Some(loss) = offset.and_then(|_| judge.loss_of(record, offset)) {
        return Some(Outcome::FollowsFrom(loss));
    }
    let of_tombstone = judge.truncations.after(partition, facts.records[record].sent_at);
    let of_tombstone = of_tombstone.filter(|it| offset.is_some_and(|offset| it.offsets.start <= offset));
    let transaction = facts.transactions.of(record).filter(|_| facts.records[record].partition == partition);
    let of_marker = transaction.into_iter().flat_map(|index| judge.affecting_in(index, partition));
    Some(most_lenient(of_tombstone.chain(of_marker))?.outcome(facts))
}

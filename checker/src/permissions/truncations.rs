//! Truncations: the elections that may have removed committed records from a log, and which records those can be.

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{Coordinated, Epoch, FaultKind, Offset, Partition, Replication, Stamp};

use super::losses::{LossExplanation, holds_all_committed_by, lossy_election, may_have_died_writing};
use super::ruling::{Outcome, Ruling};
use crate::anomalies::loss::Loss;
use crate::cluster::LogId;
use crate::cluster::leadership::{LeaderTerm, Leadership, SEARCH_LIMIT, UNSEARCHED};
use crate::facts::RunFacts;
use crate::facts::log::Read;
use crate::facts::records::NEVER;
use crate::findings::Key;

pub struct Truncation<'a> {
    pub log: LogId,
    pub explanation: LossExplanation<'a>,
    /// The finding for the committed records that it is known to have removed.
    loss: Option<Key>,
    epochs: (Epoch, Epoch),
    /// The earliest time of the election. Nothing that was seen before it can be a consequence.
    pub not_before: Stamp,
    /// By this time no former leader accepted writes any more, so no write that began later was removed.
    pub ended_at: Stamp,
    /// No record that had been committed by this time was removed.
    safe_until: Stamp,
    /// Every write was synced, so it removed only a write whose fsync the leader's death had interrupted.
    is_flushed: bool,
    /// Everything below this range survived, and no record above it that a consumer had been given was removed.
    pub offsets: Range<Offset>,
    /// The final log shows what the new leader had, so `offsets.start` is the real truncation point.
    pub is_exact: bool,
}

impl<'a> Truncation<'a> {
    /// Whether it may have removed a write that began at `began` and was committed by `committed`.
    pub fn may_have_removed(&self, facts: &RunFacts, began: Stamp, committed: Stamp) -> bool {
        let leader = self.explanation.term.and_then(|term| term.leader);
        began < self.ended_at
            && committed > self.safe_until
            && (!self.is_flushed || may_have_died_writing(facts, leader, began, committed))
    }

    /// Whether some replica may still have served the log from before the truncation at time `t`.
    pub fn may_serve_old_log_at(&self, facts: &RunFacts, t: Stamp) -> bool {
        t <= facts.cluster.disturbances.recovery_after(self.ended_at)
    }

    /// Whether it came after this leader epoch, if that is known.
    pub fn is_after(&self, epoch: Option<Epoch>) -> bool {
        epoch.is_none_or(|epoch| epoch < self.epochs.1)
    }

    /// The outcome for an anomaly that this truncation explains.
    pub fn outcome(&self, facts: &RunFacts) -> Outcome<'a> {
        self.loss.map_or_else(|| self.ruling(facts).into(), Outcome::FollowsFrom)
    }

    pub fn ruling(&self, facts: &RunFacts) -> Ruling<'a> {
        Ruling::of_loss(facts, self.log, self.explanation, true)
    }

    fn new(
        facts: &RunFacts,
        log: LogId,
        term: &LeaderTerm,
        explanation: LossExplanation<'a>,
        ended_at: Stamp,
    ) -> Self {
        let flushes_each = facts.cluster.settings.throughout(log, 0, term.seen_at).flush_messages == Some(1);
        Self {
            log,
            explanation,
            loss: None,
            epochs: (*term.epochs.start(), *term.epochs.end()),
            not_before: term.not_before,
            ended_at,
            safe_until: holds_all_committed_by(facts, term),
            is_flushed: flushes_each
                && explanation.power_loss.is_some_and(|fault| fault.kind == FaultKind::PowerLoss),
            offsets: 0..Offset::MAX,
            is_exact: false,
        }
    }
}

/// The truncations that lost committed records prove, by partition and by the epoch of the election that caused them.
#[derive(Default)]
pub struct KnownLosses<'a>(BTreeMap<(Partition, Option<Epoch>), KnownLoss<'a>>);

struct KnownLoss<'a> {
    explanation: LossExplanation<'a>,
    loss: Key,
    lowest: Offset,
    first_sent_at: Stamp,
}

impl<'a> KnownLosses<'a> {
    pub fn add(&mut self, copy: &Loss, explanation: LossExplanation<'a>, loss: Key) {
        let (lowest, first_sent_at) = (copy.offset.unwrap_or(0), copy.record.sent_at);
        let key = (copy.record.partition, explanation.term.map(|term| *term.epochs.start()));
        let known = self.0.entry(key).or_insert(KnownLoss { explanation, loss, lowest, first_sent_at });
        (known.lowest, known.first_sent_at) =
            (lowest.min(known.lowest), first_sent_at.min(known.first_sent_at));
    }
}

#[derive(Default)]
struct LogTruncations<'a> {
    /// In order, so that `ended_at` and `epochs` rise.
    elections: Vec<Truncation<'a>>,
    /// For each index, the index of the deepest truncation at or after it.
    deepest_from: Vec<usize>,
    /// Covers the losses that no election caused.
    other: Option<Truncation<'a>>,
}

impl<'a> LogTruncations<'a> {
    fn new(mut elections: Vec<Truncation<'a>>, other: Option<Truncation<'a>>) -> Self {
        let mut deepest_from = Vec::from_iter(0..elections.len());
        for later in 1..elections.len() {
            elections[later].ended_at = elections[later].ended_at.max(elections[later - 1].ended_at);
        }
        let depth = |index: usize| (elections[index].offsets.start, elections[index].safe_until);
        for later in (1..elections.len()).rev() {
            if depth(deepest_from[later]) < depth(later - 1) {
                deepest_from[later - 1] = deepest_from[later];
            }
        }
        Self { elections, deepest_from, other }
    }

    /// The first [`SEARCH_LIMIT`] from this index on, and the deepest of the rest.
    fn starting_at(&self, first: usize) -> impl Iterator<Item = &Truncation<'a>> {
        let deepest = self.deepest_from.get(first + SEARCH_LIMIT).map(|index| &self.elections[*index]);
        self.elections[first..].iter().take(SEARCH_LIMIT).chain(deepest).chain(&self.other)
    }
}

pub struct Truncations<'a>(BTreeMap<LogId, LogTruncations<'a>>);

impl<'a> Truncations<'a> {
    /// Internal topics are never read back, so only the elections that Kafka's design allows to truncate them count.
    pub fn of_coordinators(facts: &'a RunFacts) -> Self {
        let mut truncations = BTreeMap::new();
        for &of in Coordinated::ALL.iter().filter(|of| shows_elections(facts) && is_used(facts, **of)) {
            let mut polled_until = 0;
            for (log, history) in facts.cluster.internal_logs(of) {
                let elections =
                    of_terms(facts, log, &history.leadership, |_| None).filter(|it| it.explanation.by_design);
                truncations.insert(log, LogTruncations::new(elections.collect(), None));
                let blind_from =
                    facts.cluster.controller_lost_at.filter(|_| history.leadership.is_complete());
                polled_until = polled_until.max(blind_from.unwrap_or(NEVER));
            }
            let unseen = LogId::Internal(of, Partition::MIN);
            truncations
                .insert(unseen, LogTruncations::new(of_unseen_elections(facts, unseen, polled_until), None));
        }
        Self(truncations)
    }

    pub fn add_data_logs(&mut self, facts: &'a RunFacts, KnownLosses(shown): &KnownLosses<'a>) {
        for &partition in facts.logs.keys() {
            let (log, leadership) = (LogId::Data(partition), facts.cluster.leadership(partition));
            let shown_in = |epoch| shown.get(&(partition, epoch));
            let mut elections = match leadership.latest() {
                None if shown_in(Some(0)).is_none() && shows_elections(facts) => {
                    of_unseen_elections(facts, log, 0)
                }
                _ => of_terms(facts, log, leadership, |term| {
                    Some(shown_in(Some(*term.epochs.start()))?.explanation)
                })
                .collect(),
            };
            find_offsets(facts, partition, &mut elections);
            for truncation in &mut elections {
                if let Some(shown) = shown_in(Some(truncation.epochs.0)) {
                    (truncation.loss, truncation.is_flushed) = (Some(shown.loss), false);
                    truncation.safe_until = truncation.safe_until.min(shown.first_sent_at);
                    truncation.offsets.start = truncation.offsets.start.min(shown.lowest);
                }
            }
            let other = shown_in(None).map(|shown| Truncation {
                loss: Some(shown.loss),
                not_before: shown.first_sent_at,
                is_flushed: false,
                offsets: shown.lowest..Offset::MAX,
                ..Truncation::new(facts, log, &UNSEARCHED, shown.explanation, NEVER)
            });
            if !elections.is_empty() || other.is_some() {
                self.0.insert(log, LogTruncations::new(elections, other));
            }
        }
    }

    /// The truncations of this partition that had not ended at time `t`.
    pub fn after(&self, partition: Partition, t: Stamp) -> impl Iterator<Item = &Truncation<'a>> {
        self.of_logs(LogId::Data(partition), LogId::Data(partition), t)
    }

    /// The same for a coordinator's topic. The history does not show which partition has a group or transactional id.
    pub fn of_coordinator(&self, of: Coordinated, t: Stamp) -> impl Iterator<Item = &Truncation<'a>> {
        self.of_logs(LogId::Internal(of, Partition::MIN), LogId::Internal(of, Partition::MAX), t)
    }

    /// The same for all the run's partitions.
    pub fn of_any_partition(&self, t: Stamp) -> impl Iterator<Item = &Truncation<'a>> {
        self.of_logs(LogId::Data(Partition::MIN), LogId::Data(Partition::MAX), t)
    }

    fn of_logs(&self, first: LogId, last: LogId, t: Stamp) -> impl Iterator<Item = &Truncation<'a>> {
        let logs = self.0.range(first..=last).map(|(_, log)| log);
        logs.flat_map(move |log| log.starting_at(log.elections.partition_point(|it| it.ended_at <= t)))
    }

    /// The truncations after epoch `after`, up to and including `through`, that may have happened before `before`.
    pub fn between(
        &self,
        partition: Partition,
        (after, through): (Epoch, Epoch),
        before: Stamp,
    ) -> impl Iterator<Item = &Truncation<'a>> {
        let truncations = self.0.get(&LogId::Data(partition)).into_iter();
        let later = truncations
            .flat_map(move |log| log.starting_at(log.elections.partition_point(|it| it.epochs.1 <= after)));
        later.filter(move |it| {
            it.not_before < before
                && (it.explanation.term.is_none() || (after < through && it.epochs.0 <= through))
        })
    }

    /// Whether a truncation that Kafka's design allows may have removed the state of a transaction.
    pub fn may_have_hung_a_transaction(&self, facts: &RunFacts) -> bool {
        let Some(first) = facts.transactions.all.first() else { return false };
        let of_coordinators =
            facts.transactions.coordinators().iter().flat_map(|of| self.of_coordinator(*of, first.began));
        self.of_any_partition(first.began)
            .chain(of_coordinators)
            .any(|it| it.explanation.by_design && !it.is_flushed)
    }

    pub fn count_by_design(&self) -> u64 {
        let all = self.0.values().flat_map(|log| log.elections.iter().chain(&log.other));
        all.filter(|it| it.explanation.by_design && !it.is_flushed).count() as u64
    }
}

/// If several truncations explain an anomaly, prefers one that Kafka's design allows.
pub fn most_lenient<'b, 'a>(
    truncations: impl Iterator<Item = &'b Truncation<'a>>,
) -> Option<&'b Truncation<'a>> {
    truncations.min_by_key(|it| (!it.explanation.by_design, it.loss.is_none()))
}

fn shows_elections(facts: &RunFacts) -> bool {
    facts.header.target.replication == Replication::Isr && !facts.header.target.external
}

fn is_used(facts: &RunFacts, of: Coordinated) -> bool {
    facts.cluster.internal_logs(of).next().is_some()
        || match of {
            Coordinated::Groups => !facts.clients.groups.is_empty() || facts.header.workload == "app",
            Coordinated::Transactions => !facts.transactions.all.is_empty() || facts.header.workload == "app",
            Coordinated::Shares => facts.header.workload == "share",
            Coordinated::RemoteSegments => facts.header.target.tiered,
        }
}

/// The truncations that this log's elections may have caused. `shown` gives the explanation of a term's known losses.
fn of_terms<'a>(
    facts: &'a RunFacts,
    log: LogId,
    leadership: &'a Leadership,
    shown: impl Fn(&LeaderTerm) -> Option<LossExplanation<'a>>,
) -> impl Iterator<Item = Truncation<'a>> {
    leadership.terms().iter().enumerate().filter_map(move |(index, term)| {
        let lossy = || lossy_election(facts, log, term).filter(|_| shows_elections(facts));
        let explanation = shown(term).or_else(lossy)?.in_term(term);
        let truncation = Truncation::new(facts, log, term, explanation, ended_at(facts, leadership, index));
        // If every write is synced, a power loss can remove a record only if the process died earlier while writing it.
        let may_have_removed_any = explanation.power_loss.is_none_or(|fault| {
            truncation.may_have_removed(
                facts,
                facts.cluster.disturbances.recovery_before(fault.began),
                fault.began.saturating_sub(1),
            )
        });
        (!truncation.is_flushed || may_have_removed_any || shown(term).is_some()).then_some(truncation)
    })
}

/// The history does not show this log's elections after `since`, so assume one in each disturbance.
fn of_unseen_elections(facts: &RunFacts, log: LogId, since: Stamp) -> Vec<Truncation<'_>> {
    let periods =
        facts.cluster.disturbances.periods().into_iter().filter(|(_, recovered)| *recovered > since);
    let truncation = |(began, recovered)| {
        let term = LeaderTerm::unknown(0..=Epoch::MAX, began, recovered);
        let explanation = lossy_election(facts, log, &term).filter(|it| it.by_design)?;
        Some(Truncation::new(facts, log, &term, explanation.in_term(&UNSEARCHED), recovered))
    };
    periods.filter_map(truncation).collect()
}

/// When every former leader had stopped. One with enough of an ISR keeps committing until it hears of the election.
fn ended_at(facts: &RunFacts, leadership: &Leadership, index: usize) -> Stamp {
    let (terms, cluster) = (&leadership.terms()[index.saturating_sub(SEARCH_LIMIT)..=index], &facts.cluster);
    let term = &terms[terms.len() - 1];
    let stepped_down = terms
        .windows(2)
        .filter(|pair| pair[0].leader.is_none() || pair[0].leader != term.leader)
        .map(|pair| {
            let (former, recovered) = (&pair[0], cluster.disturbances.recovery_after(pair[1].seen_at));
            former.leader.map_or(recovered, |node| {
                recovered
                    .min(leadership.stepped_down_at(node, former))
                    .min(cluster.faults.first_death(node, former.seen_at))
            })
        });
    stepped_down.fold(term.seen_at, Stamp::max)
}

/// The final log shows where an election truncated, unless another election came before the next surviving record.
fn find_offsets(facts: &RunFacts, partition: Partition, truncations: &mut [Truncation]) {
    if truncations.is_empty() {
        return;
    }
    let log = &facts.logs[&partition];
    let (leadership, survivor) =
        (facts.cluster.leadership(partition), |it: &Truncation| log.last_survivor_before(it.epochs.0));
    let is_kept = |(offset, read): &(Offset, &Read)| log.final_record_at(*offset) == Some(read.record);
    let kept = highest_so_far(log.reads().filter(is_kept).map(|(offset, read)| (read.at, offset)));
    for between_survivors in truncations.chunk_by_mut(|one, next| survivor(one) == survivor(next)) {
        if let [truncation] = between_survivors
            && truncation.epochs.0 == truncation.epochs.1
            && log.has_final_epochs()
        {
            truncation.is_exact = true;
            truncation.offsets.start = survivor(truncation).map_or(0, |(epoch, last)| {
                let others = leadership.terms_between((epoch, truncation.epochs.0.saturating_sub(1)), NEVER);
                let is_another =
                    |term: &LeaderTerm| term.leader.is_none() || term.leader != leadership.leader_of(epoch);
                // A leader that missed an election brings back records that the leader in between had replaced.
                if others.len() > SEARCH_LIMIT || others.iter().any(is_another) {
                    end_before(&kept, truncation.not_before).min(last.saturating_add(1))
                } else {
                    last.saturating_add(1)
                }
            });
        }
    }
    let by_sending = |(offset, read): (Offset, &Read)| (facts.records[read.record].sent_at, offset);
    let seen = highest_so_far(log.reads().map(by_sending));
    let gone = highest_so_far(log.reads().filter(|read| !is_kept(read)).map(by_sending));
    for truncation in truncations {
        truncation.offsets.end =
            end_before(if truncation.is_exact { &gone } else { &seen }, truncation.ended_at);
    }
}

/// Sorts by time, and replaces each offset with the highest one up to that time.
fn highest_so_far(offsets: impl Iterator<Item = (Stamp, Offset)>) -> Vec<(Stamp, Offset)> {
    let mut highest = Vec::from_iter(offsets);
    highest.sort_unstable();
    (1..highest.len()).for_each(|later| highest[later].1 = highest[later].1.max(highest[later - 1].1));
    highest
}

fn end_before(highest: &[(Stamp, Offset)], t: Stamp) -> Offset {
    highest[..highest.partition_point(|(at, _)| *at < t)]
        .last()
        .map_or(0, |(_, offset)| offset.saturating_add(1))
}

//! The elections that can have cut committed records from a log: which offsets, written when.

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{Coordinated, Epoch, FaultKind, Offset, Partition, Replication, Stamp};

use super::losses::{Account, holds_all_committed_by, lossy_election, may_have_died_writing};
use super::ruling::{Outcome, Ruling};
use crate::anomalies::loss::Loss;
use crate::cluster::LogId;
use crate::cluster::leadership::{Leadership, SEARCH_LIMIT, Term, UNSEARCHED};
use crate::facts::Facts;
use crate::facts::log::Read;
use crate::facts::records::NEVER;
use crate::findings::Key;

pub struct Cut<'a> {
    pub log: LogId,
    pub account: Account<'a>,
    /// The finding of the committed records that it is known to have taken.
    loss: Option<Key>,
    epochs: (Epoch, Epoch),
    /// Nothing that was seen before this stamp can follow from it.
    pub not_before: Stamp,
    /// By then no former leader took writes any more, so it took nothing that was begun later.
    pub over_at: Stamp,
    /// It took nothing that had been committed by then.
    safe_until: Stamp,
    /// Every write was synced, so it took only one that the leader's death had interrupted.
    is_flushed: bool,
    /// It left all below these offsets, and took none above them that a consumer had been given.
    pub offsets: Range<Offset>,
    /// The final log holds what its leader had, so `offsets` starts where it really cut.
    pub is_exact: bool,
}

impl<'a> Cut<'a> {
    /// Whether it can have taken a write that was begun at the first stamp and was committed by the second.
    pub fn may_have_taken(&self, facts: &Facts, began: Stamp, committed: Stamp) -> bool {
        let leader = self.account.term.and_then(|term| term.leader);
        began < self.over_at
            && committed > self.safe_until
            && (!self.is_flushed || may_have_died_writing(facts, leader, began, committed))
    }

    /// Whether some replica can still have served the old log at this stamp.
    pub fn may_linger_at(&self, facts: &Facts, t: Stamp) -> bool {
        t <= facts.cluster.disturbances.recovery_after(self.over_at)
    }

    /// Whether it came after this leader epoch, if that is known.
    pub fn is_after(&self, epoch: Option<Epoch>) -> bool {
        epoch.is_none_or(|epoch| epoch < self.epochs.1)
    }

    /// What follows from it.
    pub fn outcome(&self, facts: &Facts) -> Outcome<'a> {
        self.loss.map_or_else(|| self.ruling(facts).into(), Outcome::FollowsFrom)
    }

    pub fn ruling(&self, facts: &Facts) -> Ruling<'a> {
        Ruling::of_account(facts, self.log, self.account, true)
    }

    fn new(facts: &Facts, log: LogId, term: &Term, account: Account<'a>, over_at: Stamp) -> Self {
        let flushes_each = facts.cluster.settings.throughout(log, 0, term.seen_at).flush_messages == Some(1);
        Self {
            log,
            account,
            loss: None,
            epochs: (*term.epochs.start(), *term.epochs.end()),
            not_before: term.not_before,
            over_at,
            safe_until: holds_all_committed_by(facts, term),
            is_flushed: flushes_each
                && account.power_loss.is_some_and(|fault| fault.kind == FaultKind::PowerLoss),
            offsets: 0..Offset::MAX,
            is_exact: false,
        }
    }
}

/// What losses of committed records show, by partition and by the epoch whose election is blamed.
#[derive(Default)]
pub struct Shown<'a>(BTreeMap<(Partition, Option<Epoch>), ShownCut<'a>>);

struct ShownCut<'a> {
    account: Account<'a>,
    loss: Key,
    lowest: Offset,
    first_sent_at: Stamp,
}

impl<'a> Shown<'a> {
    pub fn add(&mut self, copy: &Loss, account: Account<'a>, loss: Key) {
        let (lowest, first_sent_at) = (copy.offset.unwrap_or(0), copy.record.sent_at);
        let place = (copy.record.partition, account.term.map(|term| *term.epochs.start()));
        let known = self.0.entry(place).or_insert(ShownCut { account, loss, lowest, first_sent_at });
        (known.lowest, known.first_sent_at) =
            (lowest.min(known.lowest), first_sent_at.min(known.first_sent_at));
    }
}

#[derive(Default)]
struct CutsOfLog<'a> {
    /// In order, so that `over_at` and `epochs` rise.
    elections: Vec<Cut<'a>>,
    /// For each of those, the place of the one that cut deepest, of it and all later ones.
    deepest_from: Vec<usize>,
    /// Losses for which no election is to blame.
    other: Option<Cut<'a>>,
}

impl<'a> CutsOfLog<'a> {
    fn new(mut elections: Vec<Cut<'a>>, other: Option<Cut<'a>>) -> Self {
        let mut deepest_from = Vec::from_iter(0..elections.len());
        for later in 1..elections.len() {
            elections[later].over_at = elections[later].over_at.max(elections[later - 1].over_at);
        }
        let depth = |place: usize| (elections[place].offsets.start, elections[place].safe_until);
        for later in (1..elections.len()).rev() {
            if depth(deepest_from[later]) < depth(later - 1) {
                deepest_from[later - 1] = deepest_from[later];
            }
        }
        Self { elections, deepest_from, other }
    }

    /// The first from this place on, and the deepest of the rest.
    fn starting_at(&self, first: usize) -> impl Iterator<Item = &Cut<'a>> {
        let deepest = self.deepest_from.get(first + SEARCH_LIMIT).map(|place| &self.elections[*place]);
        self.elections[first..].iter().take(SEARCH_LIMIT).chain(deepest).chain(&self.other)
    }
}

pub struct Cuts<'a>(BTreeMap<LogId, CutsOfLog<'a>>);

impl<'a> Cuts<'a> {
    /// Coordinators' logs are never read back, so only the elections that Kafka's design lets cut them count.
    pub fn of_coordinators(facts: &'a Facts) -> Self {
        let mut cuts = BTreeMap::new();
        for &of in Coordinated::ALL.iter().filter(|of| shows_elections(facts) && is_used(facts, **of)) {
            let mut polled_until = 0;
            for (log, history) in facts.cluster.internal_logs(of) {
                let elections =
                    of_terms(facts, log, &history.leadership, |_| None).filter(|cut| cut.account.by_design);
                cuts.insert(log, CutsOfLog::new(elections.collect(), None));
                let blind_from =
                    facts.cluster.controller_lost_at.filter(|_| history.leadership.is_complete());
                polled_until = polled_until.max(blind_from.unwrap_or(NEVER));
            }
            let unseen = LogId::Internal(of, Partition::MIN);
            cuts.insert(unseen, CutsOfLog::new(of_unseen_elections(facts, unseen, polled_until), None));
        }
        Self(cuts)
    }

    pub fn add_data_logs(&mut self, facts: &'a Facts, Shown(shown): &Shown<'a>) {
        for &partition in facts.partitions.keys() {
            let (log, leadership) = (LogId::Data(partition), facts.cluster.leadership(partition));
            let shown_in = |epoch| shown.get(&(partition, epoch));
            let mut elections = match leadership.latest() {
                None if shown_in(Some(0)).is_none() && shows_elections(facts) => {
                    of_unseen_elections(facts, log, 0)
                }
                _ => of_terms(facts, log, leadership, |term| {
                    Some(shown_in(Some(*term.epochs.start()))?.account)
                })
                .collect(),
            };
            find_offsets(facts, partition, &mut elections);
            for cut in &mut elections {
                if let Some(shown) = shown_in(Some(cut.epochs.0)) {
                    (cut.loss, cut.is_flushed) = (Some(shown.loss), false);
                    cut.safe_until = cut.safe_until.min(shown.first_sent_at);
                    cut.offsets.start = cut.offsets.start.min(shown.lowest);
                }
            }
            let other = shown_in(None).map(|shown| Cut {
                loss: Some(shown.loss),
                not_before: shown.first_sent_at,
                is_flushed: false,
                offsets: shown.lowest..Offset::MAX,
                ..Cut::new(facts, log, &UNSEARCHED, shown.account, NEVER)
            });
            if !elections.is_empty() || other.is_some() {
                self.0.insert(log, CutsOfLog::new(elections, other));
            }
        }
    }

    /// Those of this partition that were not over at this stamp.
    pub fn after(&self, partition: Partition, t: Stamp) -> impl Iterator<Item = &Cut<'a>> {
        self.of_logs(LogId::Data(partition), LogId::Data(partition), t)
    }

    /// Likewise for a coordinator's topic. Nothing shows which of its partitions holds a group or a transactional id.
    pub fn of_coordinator(&self, of: Coordinated, t: Stamp) -> impl Iterator<Item = &Cut<'a>> {
        self.of_logs(LogId::Internal(of, Partition::MIN), LogId::Internal(of, Partition::MAX), t)
    }

    /// Likewise for all the run's partitions.
    pub fn of_any_partition(&self, t: Stamp) -> impl Iterator<Item = &Cut<'a>> {
        self.of_logs(LogId::Data(Partition::MIN), LogId::Data(Partition::MAX), t)
    }

    fn of_logs(&self, first: LogId, last: LogId, t: Stamp) -> impl Iterator<Item = &Cut<'a>> {
        let logs = self.0.range(first..=last).map(|(_, cuts)| cuts);
        logs.flat_map(move |cuts| cuts.starting_at(cuts.elections.partition_point(|cut| cut.over_at <= t)))
    }

    /// Those after the first epoch, up to and including the second, that can have come before the stamp.
    pub fn between(
        &self,
        partition: Partition,
        (after, through): (Epoch, Epoch),
        before: Stamp,
    ) -> impl Iterator<Item = &Cut<'a>> {
        let cuts = self.0.get(&LogId::Data(partition)).into_iter();
        let later = cuts.flat_map(move |cuts| {
            cuts.starting_at(cuts.elections.partition_point(|cut| cut.epochs.1 <= after))
        });
        later.filter(move |cut| {
            cut.not_before < before
                && (cut.account.term.is_none() || (after < through && cut.epochs.0 <= through))
        })
    }

    /// Whether Kafka's design allowed one that can have taken the state of some transaction.
    pub fn may_have_hung_a_transaction(&self, facts: &Facts) -> bool {
        let Some(first) = facts.transactions.all.first() else { return false };
        let of_coordinators =
            facts.transactions.coordinators().iter().flat_map(|of| self.of_coordinator(*of, first.began));
        self.of_any_partition(first.began)
            .chain(of_coordinators)
            .any(|cut| cut.account.by_design && !cut.is_flushed)
    }

    pub fn count_by_design(&self) -> u64 {
        let all = self.0.values().flat_map(|cuts| cuts.elections.iter().chain(&cuts.other));
        all.filter(|cut| cut.account.by_design && !cut.is_flushed).count() as u64
    }
}

/// Of several that explain something, one that Kafka's design allows is the one that counts.
pub fn most_lenient<'b, 'a>(cuts: impl Iterator<Item = &'b Cut<'a>>) -> Option<&'b Cut<'a>> {
    cuts.min_by_key(|cut| (!cut.account.by_design, cut.loss.is_none()))
}

fn shows_elections(facts: &Facts) -> bool {
    facts.header.target.replication == Replication::Isr && !facts.header.target.external
}

fn is_used(facts: &Facts, of: Coordinated) -> bool {
    facts.cluster.internal_logs(of).next().is_some()
        || match of {
            Coordinated::Groups => !facts.clients.groups.is_empty() || facts.header.workload == "app",
            Coordinated::Transactions => !facts.transactions.all.is_empty() || facts.header.workload == "app",
            Coordinated::Shares => facts.header.workload == "share",
        }
}

/// `shown` gives the account of the losses that a term is blamed for.
fn of_terms<'a>(
    facts: &'a Facts,
    log: LogId,
    leadership: &'a Leadership,
    shown: impl Fn(&Term) -> Option<Account<'a>>,
) -> impl Iterator<Item = Cut<'a>> {
    leadership.terms().iter().enumerate().filter_map(move |(place, term)| {
        let lossy = || lossy_election(facts, log, term).filter(|_| shows_elections(facts));
        let account = shown(term).or_else(lossy)?.in_term(term);
        let cut = Cut::new(facts, log, term, account, over_at(facts, leadership, place));
        // With every write synced, a power loss takes something only after an earlier death.
        let may_have_taken_any = account.power_loss.is_none_or(|fault| {
            cut.may_have_taken(
                facts,
                facts.cluster.disturbances.recovery_before(fault.began),
                fault.began.saturating_sub(1),
            )
        });
        (!cut.is_flushed || may_have_taken_any || shown(term).is_some()).then_some(cut)
    })
}

/// Where the history lacks a log's elections after `since`, each disturbance can have had one.
fn of_unseen_elections(facts: &Facts, log: LogId, since: Stamp) -> Vec<Cut<'_>> {
    let stretches =
        facts.cluster.disturbances.stretches().into_iter().filter(|(_, recovered)| *recovered > since);
    let cut = |(began, recovered)| {
        let term = Term::unknown(0..=Epoch::MAX, began, recovered);
        let account = lossy_election(facts, log, &term).filter(|account| account.by_design)?;
        Some(Cut::new(facts, log, &term, account.in_term(&UNSEARCHED), recovered))
    };
    stretches.filter_map(cut).collect()
}

/// A deposed leader with enough of an ISR left goes on committing until it hears of the election.
fn over_at(facts: &Facts, leadership: &Leadership, place: usize) -> Stamp {
    let (terms, cluster) = (&leadership.terms()[place.saturating_sub(SEARCH_LIMIT)..=place], &facts.cluster);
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

/// The final log shows where an election cut, unless another came before the next epoch that left a record there.
fn find_offsets(facts: &Facts, partition: Partition, cuts: &mut [Cut]) {
    if cuts.is_empty() {
        return;
    }
    let log = &facts.partitions[&partition].log;
    let (leadership, survivor) =
        (facts.cluster.leadership(partition), |cut: &Cut| log.last_survivor_before(cut.epochs.0));
    let is_kept = |(offset, read): &(Offset, &Read)| log.final_record_at(*offset) == Some(read.record);
    let kept = highest_so_far(log.reads().filter(is_kept).map(|(offset, read)| (read.at, offset)));
    for between_survivors in cuts.chunk_by_mut(|one, next| survivor(one) == survivor(next)) {
        if let [cut] = between_survivors
            && cut.epochs.0 == cut.epochs.1
            && log.has_final_epochs()
        {
            cut.is_exact = true;
            cut.offsets.start = survivor(cut).map_or(0, |(epoch, last)| {
                let others = leadership.terms_between((epoch, cut.epochs.0.saturating_sub(1)), NEVER);
                let is_another =
                    |term: &Term| term.leader.is_none() || term.leader != leadership.leader_of(epoch);
                // A leader that slept through an election brings back a tail that its successor had replaced.
                if others.len() > SEARCH_LIMIT || others.iter().any(is_another) {
                    end_before(&kept, cut.not_before).min(last.saturating_add(1))
                } else {
                    last.saturating_add(1)
                }
            });
        }
    }
    let by_sending = |(offset, read): (Offset, &Read)| (facts.records[read.record].sent_at, offset);
    let seen = highest_so_far(log.reads().map(by_sending));
    let gone = highest_so_far(log.reads().filter(|read| !is_kept(read)).map(by_sending));
    for cut in cuts {
        cut.offsets.end = end_before(if cut.is_exact { &gone } else { &seen }, cut.over_at);
    }
}

/// The stamps in order, each with the highest offset of it and all earlier ones.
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

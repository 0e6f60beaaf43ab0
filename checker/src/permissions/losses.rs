//! Finds the event that removed a record, and whether Kafka's design allows that.
//!
//! A record written in one leader epoch can vanish only through a later election. Take the next epoch that has a record
//! in the final log: its leader did not have the lost record, so the election lies between the two epochs.

use std::collections::BTreeMap;

use highwater_history::{Epoch, FaultKind, NodeId, Offset, Partition, Replication, Stamp};

use super::Judge;
use super::ruling::Outcome;
use crate::Cause;
use crate::anomalies::loss::Loss;
use crate::anomalies::{Anomaly, Subject};
use crate::cluster::LogId;
use crate::cluster::faults::Fault;
use crate::cluster::leadership::{Election, LeaderTerm, Leadership, SEARCH_LIMIT, UNSEARCHED};
use crate::facts::RunFacts;
use crate::facts::records::{NEVER, Record};

/// One possible explanation of a loss.
#[derive(Clone, Copy, Debug)]
pub struct LossExplanation<'a> {
    pub cause: Cause,
    /// Kafka's design allows the loss, given the settings and what happened.
    pub by_design: bool,
    pub term: Option<&'a LeaderTerm>,
    pub power_loss: Option<&'a Fault>,
}

impl<'a> LossExplanation<'a> {
    const UNEXPLAINED: Self = Self::new(Cause::Unexplained, false);

    const fn new(cause: Cause, by_design: bool) -> Self {
        Self { cause, by_design, term: None, power_loss: None }
    }

    fn of_power_loss(fault: &'a Fault, by_design: bool) -> Self {
        let cause = if fault.kind == FaultKind::DiskLoss { Cause::DiskLoss } else { Cause::UnflushedLeader };
        Self { cause, by_design, term: None, power_loss: Some(fault) }
    }

    pub fn in_term(self, term: &'a LeaderTerm) -> Self {
        Self { term: Some(term), ..self }
    }

    /// Whether the history lacks what is needed to tell if Kafka's design allowed the loss.
    pub fn is_undecidable(&self, facts: &RunFacts) -> bool {
        facts.header.target.external && self.cause == Cause::Unexplained
    }

    /// An allowed explanation beats a forbidden one, and a specific event beats a mere change of leader.
    fn rank(&self) -> (bool, u8) {
        let vagueness = match self.cause {
            Cause::LeaderChange => 1,
            Cause::Unexplained => 2,
            _ => 0,
        };
        (!self.by_design, vagueness)
    }
}

/// The highest committed offset lost to each election. `flush.messages` excuses only records close enough to it.
#[derive(Default)]
pub struct LossDepths(BTreeMap<(Partition, Epoch), Offset>);

impl LossDepths {
    pub fn of(facts: &RunFacts, lost: &[Loss]) -> Self {
        let mut highest = BTreeMap::new();
        let is_bounded = |loss: &&Loss| {
            let Record { partition, sent_at, .. } = *loss.record;
            loss.committed_at.is_some()
                && facts.cluster.settings_of(partition, sent_at, sent_at).flush_messages.is_some()
        };
        for loss in lost.iter().filter(is_bounded) {
            if let Some((term, offset)) = explain_loss(facts, loss, &Self::default()).term.zip(loss.offset) {
                let known = highest.entry((loss.record.partition, *term.epochs.start())).or_insert(offset);
                *known = offset.max(*known);
            }
        }
        Self(highest)
    }

    /// How many offsets the copy was below the highest one lost to this term.
    fn of_copy(&self, copy: &Loss, term: &LeaderTerm) -> u64 {
        let highest = self.0.get(&(copy.record.partition, *term.epochs.start()));
        highest.zip(copy.offset).map_or(0, |(highest, offset)| highest.saturating_sub(offset).max(0) as u64)
    }
}

/// No truncation happened and the record is still in the log, so the reported offset was wrong.
pub fn has_only_moved(loss: &Loss, explanation: &LossExplanation) -> bool {
    explanation.cause == Cause::Unexplained && explanation.term.is_none() && loss.record.final_copies > 0
}

/// The most lenient explanation of a loss. If the history allows several, a violation is reported only when every one
/// of them breaks the guarantee.
pub fn explain_loss<'a>(facts: &'a RunFacts, copy: &Loss, depths: &LossDepths) -> LossExplanation<'a> {
    if let Some(explanation) = super::remote_tier::forgotten_record(facts, copy) {
        return explanation;
    }
    let explanation = match facts.header.target.replication {
        Replication::Isr => by_election(facts, copy, depths),
        Replication::Other => without_isr(facts, copy),
    };
    if explanation.cause == Cause::Unexplained && !explanation.is_undecidable(facts) {
        power_loss_of_writer(facts, copy)
            .or_else(|| power_loss_before_reuse(facts, copy))
            .unwrap_or(explanation)
    } else {
        explanation
    }
}

fn without_isr<'a>(facts: &'a RunFacts, copy: &Loss) -> LossExplanation<'a> {
    let Record { partition, broker, sent_at, .. } = *copy.record;
    // A failover can outlast its fault, and a former leader acknowledges records until it hears of it.
    let faults = &facts.cluster.faults;
    let disturbed = faults.any_in_force_after(sent_at)
        || facts.cluster.leadership(partition).may_have_lost_leadership(broker, sent_at);
    let fail_over = LossExplanation::new(Cause::LeaderChange, true);
    if disturbed && copy.committed_at.is_none() {
        LossExplanation { by_design: true, ..power_loss_of_writer(facts, copy).unwrap_or(fail_over) }
    } else {
        LossExplanation::UNEXPLAINED
    }
}

/// The broker that appended the record lost its page cache, and continued with no election that the history shows.
fn power_loss_of_writer<'a>(facts: &'a RunFacts, copy: &Loss) -> Option<LossExplanation<'a>> {
    let Record { partition, broker, sent_at, delivered_at, .. } = *copy.record;
    let held_at = copy.read_at.unwrap_or(NEVER).min(if copy.acknowledged { delivered_at } else { NEVER });
    let mut power_losses = facts.cluster.faults.dropped_bytes(broker, sent_at, NEVER).take(SEARCH_LIMIT);
    // A client can report a response after the broker has lost power.
    let fault = power_losses.clone().find(|fault| fault.began > held_at).or(power_losses.next())?;
    // If the offset's present record was stored before the power loss, the power loss did not remove this one.
    let is_older = |successor| facts.records[successor].delivered_at < fault.began;
    // Polling can miss the re-election of a sole replica, which Kafka's design allows to lose unflushed records.
    let by_design = facts.header.target.replication == Replication::Isr
        && facts.logs[&partition].brokers.len() == 1
        && !facts.cluster.leadership(partition).is_complete()
        && facts.cluster.settings_of(partition, sent_at, fault.began).flush_messages.is_none();
    (!copy.successor.is_some_and(is_older)).then(|| LossExplanation::of_power_loss(fault, by_design))
}

/// A broker without an ISR assigned an offset, lost its page cache, and assigned that offset again.
fn power_loss_before_reuse<'a>(facts: &'a RunFacts, copy: &Loss) -> Option<LossExplanation<'a>> {
    let older =
        &facts.records[copy.successor.filter(|_| facts.header.target.replication == Replication::Other)?];
    let fault = facts
        .cluster
        .faults
        .dropped_bytes(copy.record.broker, older.sent_at, copy.record.delivered_at)
        .next()?;
    Some(LossExplanation::of_power_loss(fault, false))
}

fn by_election<'a>(facts: &'a RunFacts, copy: &Loss, depths: &LossDepths) -> LossExplanation<'a> {
    let record = copy.record;
    let leadership = facts.cluster.leadership(record.partition);
    let writer = copy.epoch.map_or(record.broker, |epoch| leadership.leader_of(epoch));
    let (mut epochs, all_writers_tried) = suspect_epochs(facts, copy);
    epochs.extend(
        epochs.last().and_then(|(_, through)| after_reappearance(leadership, copy, writer, *through)),
    );
    let mut searched = Epoch::MIN;
    let mut suspects = epochs.into_iter().flat_map(|(after, through)| {
        let unsearched = (after.max(searched), through);
        searched = searched.max(through);
        leadership.terms_between(unsearched, NEVER)
    });
    let explanations = |term| explanations(facts, copy, writer, term, depths);
    // The broker that wrote a record is the least likely to lack it, unless it lost bytes.
    let is_of_writer =
        |it: &LossExplanation| it.power_loss.is_none() && it.term.is_some_and(|term| term.leader == writer);
    let best = suspects
        .by_ref()
        .take(SEARCH_LIMIT)
        .flat_map(explanations)
        .min_by_key(|it| (it.rank(), is_of_writer(it)));
    let best = best.unwrap_or(LossExplanation::UNEXPLAINED);
    if best.by_design || (all_writers_tried && suspects.next().is_none()) {
        return best;
    }
    let excuse = explanations(&UNSEARCHED).find(|it| it.by_design);
    excuse.map_or(best, |excuse| LossExplanation { term: None, ..excuse })
}

/// For each epoch in which the copy may have been written, in order, the range of epochs whose elections may have
/// removed it. The flag is false if there were too many to list.
fn suspect_epochs(facts: &RunFacts, copy: &Loss) -> (Vec<(Epoch, Epoch)>, bool) {
    let log = &facts.logs[&copy.record.partition];
    let following = |epoch: Epoch| {
        // A failover truncates the end of a log, so it cannot have spared a later record of the same epoch. But if
        // retention has removed the offset, the whole tail may have come back after its replacement was read.
        let spared_later =
            copy.displaced_in.is_none() && copy.offset.is_some_and(|offset| log.epoch_reaches(epoch, offset));
        let through = copy.displaced_in.or(log.next_surviving_epoch(epoch)).unwrap_or(Epoch::MAX);
        (!spared_later).then_some((epoch, through))
    };
    if let Some(epoch) = copy.epoch {
        return (following(epoch).into_iter().collect(), true);
    }
    let mut writers = facts.possible_writers(copy.record).peekable();
    let are_all = writers.next_if(|term| std::ptr::eq(*term, &UNSEARCHED)).is_none();
    let epochs = writers.filter_map(|term| match (*term.epochs.start(), *term.epochs.end()) {
        (first, last) if first == last => following(first),
        (first, _) => Some((first, Epoch::MAX)),
    });
    (epochs.collect(), are_all)
}

/// A record that one leader lacked can come back with a later leader, and only then be committed. Returns the epochs
/// after that return, whose elections may also have removed it.
fn after_reappearance(
    leadership: &Leadership,
    copy: &Loss,
    writer: Option<NodeId>,
    missed_by: Epoch,
) -> Option<(Epoch, Epoch)> {
    let later = leadership.terms_between((missed_by, Epoch::MAX), copy.committed_at?);
    if copy.displaced_in.is_some() {
        // It is unknown which of the two records survived: this one may have come back and replaced the other.
        return later.first().map(|_| (missed_by, Epoch::MAX));
    }
    let of_writer = later.iter().rev().take(SEARCH_LIMIT).find(|term| term.leader == writer);
    Some((*of_writer.or(later.first())?.epochs.start(), Epoch::MAX))
}

/// Each way in which one election may have removed the copy.
fn explanations<'a>(
    facts: &'a RunFacts,
    copy: &Loss,
    writer: Option<NodeId>,
    term: &'a LeaderTerm,
    depths: &LossDepths,
) -> impl Iterator<Item = LossExplanation<'a>> + use<'a> {
    let (log, uncommitted) = (LogId::Data(copy.record.partition), copy.committed_at.is_none());
    let leader_change = LossExplanation::new(Cause::LeaderChange, uncommitted);
    let each = if facts.header.target.external {
        // Any failover may remove uncommitted records. Without the history of elections, nothing more is known.
        [Some(if uncommitted { leader_change } else { LossExplanation::UNEXPLAINED }), None, None]
    } else {
        let had_it = copy.committed_at.is_some_and(|at| at <= holds_all_committed_by(facts, term));
        let unclean = unclean_election(facts, log, term).filter(|it| !(it.by_design && had_it));
        let unflushed = unflushed_leader(facts, term, copy.record.sent_at).map(|it| LossExplanation {
            by_design: it.by_design
                && (it.cause == Cause::DiskLoss || may_have_been_unflushed(facts, copy, term, depths)),
            ..it
        });
        [
            unclean.map(|it| unless_every_disk_was_lost(facts, it, term, copy.record)),
            unflushed,
            (term.leader.is_none() || term.leader != writer).then_some(leader_change),
        ]
    };
    each.into_iter().flatten().map(move |it| it.in_term(term))
}

/// Why this term's leader may lack committed records, if it may. The result's `term` is not set.
pub fn lossy_election<'a>(facts: &'a RunFacts, log: LogId, term: &LeaderTerm) -> Option<LossExplanation<'a>> {
    [unclean_election(facts, log, term), unflushed_leader(facts, term, 0)]
        .into_iter()
        .flatten()
        .min_by_key(LossExplanation::rank)
}

/// The settings allow this election, or Highwater ordered it.
pub fn allowed_unclean_election<'a>(judge: &mut Judge<'a>, anomaly: &Anomaly) -> Option<Outcome<'a>> {
    let Subject::UncleanElection { log, term } = anomaly.subject else { return None };
    unclean_election(judge.facts, log, term)?.by_design.then_some(Outcome::Expected)
}

fn unclean_election<'a>(facts: &RunFacts, log: LogId, term: &LeaderTerm) -> Option<LossExplanation<'a>> {
    let settings = &facts.cluster.settings;
    let is_unstated = matches!(log, LogId::Internal(of, _) if !settings.knows(of));
    let by_design = term.was_forced
        || settings.throughout(log, term.not_before, term.seen_at).unclean_election
        || (is_unstated && term.election == Election::Unclean);
    let may_be_unclean =
        term.election == Election::Unclean || (term.election == Election::Unknown && by_design);
    may_be_unclean.then_some(LossExplanation::new(Cause::UncleanElection, by_design))
}

/// If every replica lost its disk, no leader could have had the record, so the cause is not the unclean election.
fn unless_every_disk_was_lost<'a>(
    facts: &'a RunFacts,
    unclean: LossExplanation<'a>,
    term: &LeaderTerm,
    record: &Record,
) -> LossExplanation<'a> {
    let disk_loss = |node| {
        let mut latest =
            facts.cluster.faults.dropped_bytes(node, record.sent_at, term.seen_at).rev().take(SEARCH_LIMIT);
        latest.find(|fault| fault.kind == FaultKind::DiskLoss)
    };
    let replicas = facts.cluster.log(record.partition).assignments.during(record.sent_at, term.seen_at);
    if unclean.by_design
        && replicas.is_some_and(|it| it.at_some_time.iter().all(|node| disk_loss(Some(*node)).is_some()))
    {
        return LossExplanation { cause: Cause::DiskLoss, power_loss: disk_loss(term.leader), ..unclean };
    }
    unclean
}

/// The term's leader lost its page cache or its disk after `since`, and was elected before it had caught up again.
fn unflushed_leader<'a>(facts: &'a RunFacts, term: &LeaderTerm, since: Stamp) -> Option<LossExplanation<'a>> {
    let by_design = match term.election {
        // The controller notes an unclean shutdown when the broker registers, so ELR must have been on by then.
        Election::SoleInSync => {
            let registered_at = term.registered_at.unwrap_or(NEVER);
            !facts.cluster.features.has_elr(term.not_before.min(registered_at), term.seen_at)
        }
        Election::LastKnownLeader | Election::Unknown => true,
        Election::Clean | Election::Unclean => false,
    };
    // A dead broker can be elected before the controller notices, but then it never leads.
    let until = term.registered_at.filter(|_| !by_design).unwrap_or(NEVER);
    let latest = unrepaired_power_losses(facts, term, since, until).rev().take(SEARCH_LIMIT);
    let power_loss = latest.min_by_key(|fault| fault.kind != FaultKind::DiskLoss)?;
    Some(LossExplanation::of_power_loss(power_loss, by_design))
}

/// The term's leader had every record that was committed by the returned time, however it was elected.
pub fn holds_all_committed_by(facts: &RunFacts, term: &LeaderTerm) -> Stamp {
    if unrepaired_power_losses(facts, term, 0, NEVER).len() == 0 { term.in_sync_until } else { 0 }
}

fn unrepaired_power_losses<'a>(
    facts: &'a RunFacts,
    term: &LeaderTerm,
    since: Stamp,
    until: Stamp,
) -> impl DoubleEndedIterator<Item = &'a Fault> + ExactSizeIterator + use<'a> {
    // Catching up repairs the power losses from before that process registered. A recovery repairs all earlier ones.
    let recovered = facts.cluster.disturbances.recovery_before(if term.seen_at == NEVER {
        term.not_before
    } else {
        term.seen_at
    });
    facts.cluster.faults.dropped_bytes(
        term.leader,
        since.max(term.caught_up_at).max(recovered),
        until.min(term.seen_at),
    )
}

/// A kill between a write and its fsync leaves records that can be committed unflushed after the restart. So does a
/// full disk, a failed log folder, or a `stop` that timed out, at any time before it was healed.
pub fn may_have_died_writing(facts: &RunFacts, node: Option<NodeId>, from: Stamp, to: Stamp) -> bool {
    let faults = &facts.cluster.faults;
    let in_force = |kind| {
        faults.that_hit(kind, node, 0, to).rev().take(SEARCH_LIMIT).filter(|fault| fault.healed > from)
    };
    // A `stop` is confirmed if any one of its nodes shut down in time, so the others may not have.
    let may_have_run_out =
        |stop: &Fault| stop.confirmed == NEVER || (stop.nodes.len() > 1 && stop.confirmed > from);
    faults.that_hit(FaultKind::Kill, node, from, to).next().is_some()
        || in_force(FaultKind::DiskFull).next().is_some()
        || in_force(FaultKind::Stop).any(may_have_run_out)
}

/// Under `flush.messages=N`, each power loss can drop only the last N-1 records.
fn may_have_been_unflushed(facts: &RunFacts, copy: &Loss, term: &LeaderTerm, depths: &LossDepths) -> bool {
    let Record { partition, sent_at, delivered_at, .. } = *copy.record;
    let settings = facts.cluster.settings_of(partition, sent_at, term.seen_at);
    let Some(flush_messages) = settings.flush_messages else { return true };
    let power_losses = unrepaired_power_losses(facts, term, sent_at, NEVER).len() as u64;
    may_have_died_writing(facts, term.leader, sent_at, copy.committed_at.unwrap_or(delivered_at))
        || depths.of_copy(copy, term) < flush_messages.saturating_sub(1).saturating_mul(power_losses)
}

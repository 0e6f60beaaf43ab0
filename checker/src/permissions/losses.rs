//! Finds the event that took a record away, and whether Kafka's design allows it to.
//!
//! A record written in one epoch can vanish only through a later election. The leader of the next epoch that
//! left anything in the final log did not have it, so the election to blame lies between the two.

use std::collections::BTreeMap;

use highwater_history::{Epoch, FaultKind, NodeId, Offset, Partition, Replication, Stamp};

use crate::Cause;
use crate::anomalies::loss::Loss;
use crate::cluster::LogId;
use crate::cluster::faults::Fault;
use crate::cluster::leadership::{Election, Leadership, SEARCH_LIMIT, Term, UNSEARCHED};
use crate::facts::Facts;
use crate::facts::records::{NEVER, Record};

/// One way in which records can have gone.
#[derive(Clone, Copy, Debug)]
pub struct Account<'a> {
    pub cause: Cause,
    /// Kafka's design allows the loss, given the settings and what happened.
    pub by_design: bool,
    pub term: Option<&'a Term>,
    pub power_loss: Option<&'a Fault>,
}

impl<'a> Account<'a> {
    const UNEXPLAINED: Self =
        Self { cause: Cause::Unexplained, by_design: false, term: None, power_loss: None };

    fn of_power_loss(fault: &'a Fault, by_design: bool) -> Self {
        let cause = if fault.kind == FaultKind::DiskLoss { Cause::DiskLoss } else { Cause::UnflushedLeader };
        Self { cause, by_design, term: None, power_loss: Some(fault) }
    }

    pub fn in_term(self, term: &'a Term) -> Self {
        Self { term: Some(term), ..self }
    }

    /// Whether the history cannot show if the settings allowed it.
    pub fn is_open(&self, facts: &Facts) -> bool {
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

/// The highest committed offset that each term is blamed for, which bounds what `flush.messages` can excuse.
#[derive(Default)]
pub struct Depths(BTreeMap<(Partition, Epoch), Offset>);

impl Depths {
    pub fn of(facts: &Facts, lost: &[Loss]) -> Self {
        let mut highest = BTreeMap::new();
        let is_bounded = |loss: &&Loss| {
            let (log, sent_at) = (LogId::Data(loss.record.partition), loss.record.sent_at);
            loss.committed_at.is_some()
                && facts.cluster.settings.throughout(log, sent_at, sent_at).flush_messages.is_some()
        };
        for loss in lost.iter().filter(is_bounded) {
            if let Some((term, offset)) = account_for(facts, loss, &Self::default()).term.zip(loss.offset) {
                let known = highest.entry((loss.record.partition, *term.epochs.start())).or_insert(offset);
                *known = offset.max(*known);
            }
        }
        Self(highest)
    }

    /// How far below the highest loss of this term the copy lay.
    fn of_copy(&self, copy: &Loss, term: &Term) -> u64 {
        let highest = self.0.get(&(copy.record.partition, *term.epochs.start()));
        highest.zip(copy.offset).map_or(0, |(highest, offset)| highest.saturating_sub(offset).max(0) as u64)
    }
}

/// Nothing was cut and the record is still there, so it is the offset that was wrong.
pub fn has_only_moved(loss: &Loss, account: &Account) -> bool {
    account.cause == Cause::Unexplained && account.term.is_none() && loss.record.final_copies > 0
}

/// The most lenient account of a loss that the history supports: to accuse, every account must fail.
pub fn account_for<'a>(facts: &'a Facts, copy: &Loss, depths: &Depths) -> Account<'a> {
    let account = match facts.header.target.replication {
        Replication::Isr => by_election(facts, copy, depths),
        Replication::Other => without_isr(facts, copy),
    };
    if account.cause == Cause::Unexplained && !account.is_open(facts) {
        power_loss_of_author(facts, copy).or_else(|| power_loss_before_reuse(facts, copy)).unwrap_or(account)
    } else {
        account
    }
}

fn without_isr<'a>(facts: &'a Facts, copy: &Loss) -> Account<'a> {
    let Record { partition, broker, sent_at, .. } = *copy.record;
    // A fail-over can outlast its fault, and a deposed leader acknowledges until it hears of it.
    let faults = &facts.cluster.faults;
    let disturbed = faults.any_in_force_after(sent_at)
        || facts.cluster.leadership(partition).may_have_lost_office(broker, sent_at);
    let fail_over = Account { cause: Cause::LeaderChange, ..Account::UNEXPLAINED };
    if disturbed && copy.committed_at.is_none() {
        Account { by_design: true, ..power_loss_of_author(facts, copy).unwrap_or(fail_over) }
    } else {
        Account::UNEXPLAINED
    }
}

/// The broker that took the record lost its page cache, and went on with no election that the history shows.
fn power_loss_of_author<'a>(facts: &'a Facts, copy: &Loss) -> Option<Account<'a>> {
    let Record { partition, broker, sent_at, delivered_at, .. } = *copy.record;
    let held_at = copy.read_at.unwrap_or(NEVER).min(if copy.acknowledged { delivered_at } else { NEVER });
    let mut power_losses = facts.cluster.faults.took_bytes(broker, sent_at, NEVER).take(SEARCH_LIMIT);
    // An answer can be reported after the power has gone.
    let fault = power_losses.clone().find(|fault| fault.began > held_at).or(power_losses.next())?;
    // What was stored at that offset before the power went was not taken by it.
    let is_older = |successor| facts.records[successor].delivered_at < fault.began;
    let (log, known) = (facts.cluster.log(partition), &facts.partitions[&partition]);
    // Polling can miss the election of a lone replica, which Kafka's design lets lose what it has not flushed.
    let by_design = facts.header.target.replication == Replication::Isr
        && known.replicas.len() == 1
        && !log.leadership.is_complete()
        && facts
            .cluster
            .settings
            .throughout(LogId::Data(partition), sent_at, fault.began)
            .flush_messages
            .is_none();
    (!copy.successor.is_some_and(is_older)).then(|| Account::of_power_loss(fault, by_design))
}

/// A broker without an ISR gave out an offset, lost its page cache, and gave out that offset again.
fn power_loss_before_reuse<'a>(facts: &'a Facts, copy: &Loss) -> Option<Account<'a>> {
    let older =
        &facts.records[copy.successor.filter(|_| facts.header.target.replication == Replication::Other)?];
    let fault = facts
        .cluster
        .faults
        .took_bytes(copy.record.broker, older.sent_at, copy.record.delivered_at)
        .next()?;
    Some(Account::of_power_loss(fault, false))
}

fn by_election<'a>(facts: &'a Facts, copy: &Loss, depths: &Depths) -> Account<'a> {
    let record = copy.record;
    let leadership = facts.cluster.leadership(record.partition);
    let author = copy.epoch.map_or(record.broker, |epoch| leadership.leader_of(epoch));
    let (mut epochs, all_authors_tried) = suspect_epochs(facts, copy);
    epochs.extend(epochs.last().and_then(|(_, through)| after_revival(leadership, copy, author, *through)));
    let mut searched = Epoch::MIN;
    let mut suspects = epochs.into_iter().flat_map(|(after, through)| {
        let unsearched = (after.max(searched), through);
        searched = searched.max(through);
        leadership.terms_between(unsearched, NEVER)
    });
    let accounts = |term| accounts(facts, copy, author, term, depths);
    // The broker that wrote a record is the least likely to lack it, unless it lost bytes.
    let is_of_author =
        |it: &Account| it.power_loss.is_none() && it.term.is_some_and(|term| term.leader == author);
    let best = suspects
        .by_ref()
        .take(SEARCH_LIMIT)
        .flat_map(accounts)
        .min_by_key(|it| (it.rank(), is_of_author(it)));
    let best = best.unwrap_or(Account::UNEXPLAINED);
    if best.by_design || (all_authors_tried && suspects.next().is_none()) {
        return best;
    }
    let excuse = accounts(&UNSEARCHED).find(|account| account.by_design);
    excuse.map_or(best, |excuse| Account { term: None, ..excuse })
}

/// For each epoch that the copy may have been written in, in order, the epochs whose election can have removed it.
/// Also whether those are all.
fn suspect_epochs(facts: &Facts, copy: &Loss) -> (Vec<(Epoch, Epoch)>, bool) {
    let partition = &facts.partitions[&copy.record.partition];
    let following = |epoch: Epoch| {
        // A fail-over removes a suffix, so it cannot have spared a later record of the same epoch. If retention has
        // taken the offset, though, the whole suffix may have come back after its rival was read.
        let spared_later = copy.displaced_in.is_none()
            && copy.offset.is_some_and(|offset| partition.log.epoch_reaches(epoch, offset));
        let through = copy.displaced_in.or(partition.log.next_surviving_epoch(epoch)).unwrap_or(Epoch::MAX);
        (!spared_later).then_some((epoch, through))
    };
    if let Some(epoch) = copy.epoch {
        return (following(epoch).into_iter().collect(), true);
    }
    let Record { broker, sent_at, delivered_at, .. } = *copy.record;
    let mut authors = facts
        .cluster
        .leadership(copy.record.partition)
        .possible_authors(broker, sent_at, delivered_at)
        .peekable();
    let are_all = authors.next_if(|term| std::ptr::eq(*term, &UNSEARCHED)).is_none();
    let epochs = authors.filter_map(|term| match (*term.epochs.start(), *term.epochs.end()) {
        (first, last) if first == last => following(first),
        (first, _) => Some((first, Epoch::MAX)),
    });
    (epochs.collect(), are_all)
}

/// A record that one election has passed over can return with a later leader, and only then be committed. The
/// elections after that one can have removed it too.
fn after_revival(
    leadership: &Leadership,
    copy: &Loss,
    author: Option<NodeId>,
    passed_over_by: Epoch,
) -> Option<(Epoch, Epoch)> {
    let later = leadership.terms_between((passed_over_by, Epoch::MAX), copy.committed_at?);
    if copy.displaced_in.is_some() {
        // Nothing shows which of the two stayed, so it may be the rival that went, when this one returned.
        return later.first().map(|_| (passed_over_by, Epoch::MAX));
    }
    let of_author = later.iter().rev().take(SEARCH_LIMIT).find(|term| term.leader == author);
    Some((*of_author.or(later.first())?.epochs.start(), Epoch::MAX))
}

/// Each way in which one election can have removed the copy.
fn accounts<'a>(
    facts: &'a Facts,
    copy: &Loss,
    author: Option<NodeId>,
    term: &'a Term,
    depths: &Depths,
) -> impl Iterator<Item = Account<'a>> + use<'a> {
    let (log, uncommitted) = (LogId::Data(copy.record.partition), copy.committed_at.is_none());
    let leader_change =
        Account { cause: Cause::LeaderChange, by_design: uncommitted, ..Account::UNEXPLAINED };
    let each = if facts.header.target.external {
        // Any fail-over may take what is not committed. More cannot be told without the history of elections.
        [Some(if uncommitted { leader_change } else { Account::UNEXPLAINED }), None, None]
    } else {
        let had_it = copy.committed_at.is_some_and(|at| at <= holds_all_committed_by(facts, term));
        let unclean = unclean_election(facts, log, term).filter(|it| !(it.by_design && had_it));
        let unflushed = unflushed_leader(facts, term, copy.record.sent_at).map(|account| Account {
            by_design: account.by_design
                && (account.cause == Cause::DiskLoss || may_have_been_unflushed(facts, copy, term, depths)),
            ..account
        });
        [
            unclean.map(|account| unless_every_disk_was_lost(facts, account, term, copy.record)),
            unflushed,
            (term.leader.is_none() || term.leader != author).then_some(leader_change),
        ]
    };
    each.into_iter().flatten().map(move |account| account.in_term(term))
}

/// Why this term's leader may lack committed records, if it may. The account does not name the term.
pub fn lossy_election<'a>(facts: &'a Facts, log: LogId, term: &Term) -> Option<Account<'a>> {
    [unclean_election(facts, log, term), unflushed_leader(facts, term, 0)]
        .into_iter()
        .flatten()
        .min_by_key(Account::rank)
}

fn unclean_election<'a>(facts: &Facts, log: LogId, term: &Term) -> Option<Account<'a>> {
    let settings = &facts.cluster.settings;
    let is_unstated = matches!(log, LogId::Internal(of, _) if !settings.knows(of));
    let by_design = term.was_forced
        || settings.throughout(log, term.not_before, term.seen_at).unclean_election
        || (is_unstated && term.election == Election::Unclean);
    let may_be_unclean =
        term.election == Election::Unclean || (term.election == Election::Unknown && by_design);
    may_be_unclean.then_some(Account { cause: Cause::UncleanElection, by_design, ..Account::UNEXPLAINED })
}

/// Then no other leader could have had the record either, so the election is not what took it.
fn unless_every_disk_was_lost<'a>(
    facts: &'a Facts,
    unclean: Account<'a>,
    term: &Term,
    record: &Record,
) -> Account<'a> {
    let disk_loss = |node| {
        let mut latest =
            facts.cluster.faults.took_bytes(node, record.sent_at, term.seen_at).rev().take(SEARCH_LIMIT);
        latest.find(|fault| fault.kind == FaultKind::DiskLoss)
    };
    let replicas = facts.cluster.log(record.partition).assignments.during(record.sent_at, term.seen_at);
    if unclean.by_design
        && replicas.is_some_and(|it| it.at_some_time.iter().all(|node| disk_loss(Some(*node)).is_some()))
    {
        return Account { cause: Cause::DiskLoss, power_loss: disk_loss(term.leader), ..unclean };
    }
    unclean
}

/// The term's leader lost its page cache or its disk after `since`, and was elected before it had caught up again.
fn unflushed_leader<'a>(facts: &'a Facts, term: &Term, since: Stamp) -> Option<Account<'a>> {
    let by_design = match term.election {
        Election::SoleInSync => !facts.cluster.features.throughout(term.not_before, term.seen_at).elr,
        Election::LastKnownLeader | Election::Unknown => true,
        Election::Clean | Election::Unclean => false,
    };
    // A dead broker can be elected before the controller notices, but then it never leads.
    let until = term.registered_at.filter(|_| !by_design).unwrap_or(NEVER);
    let latest = unrepaired_power_losses(facts, term, since, until).rev().take(SEARCH_LIMIT);
    let power_loss = latest.min_by_key(|fault| fault.kind != FaultKind::DiskLoss)?;
    Some(Account::of_power_loss(power_loss, by_design))
}

/// The term's leader still had whatever had been committed by this stamp, however it was elected.
pub fn holds_all_committed_by(facts: &Facts, term: &Term) -> Stamp {
    if unrepaired_power_losses(facts, term, 0, NEVER).len() == 0 { term.in_sync_until } else { 0 }
}

fn unrepaired_power_losses<'a>(
    facts: &'a Facts,
    term: &Term,
    since: Stamp,
    until: Stamp,
) -> impl DoubleEndedIterator<Item = &'a Fault> + ExactSizeIterator + use<'a> {
    // Catching up repairs whatever struck before that process registered, and a recovery whatever struck before it.
    let recovered = facts.cluster.disturbances.recovery_before(if term.seen_at == NEVER {
        term.not_before
    } else {
        term.seen_at
    });
    facts.cluster.faults.took_bytes(
        term.leader,
        since.max(term.caught_up_at).max(recovered),
        until.min(term.seen_at),
    )
}

/// A kill between a write and its fsync leaves a tail that can commit unflushed after the restart. So can a full disk,
/// or a stop that ran out of time, at some moment before it was healed.
pub fn may_have_died_writing(facts: &Facts, node: Option<NodeId>, from: Stamp, to: Stamp) -> bool {
    let faults = &facts.cluster.faults;
    let in_force =
        |kind| faults.latest_before(kind, node, to).take(SEARCH_LIMIT).filter(|fault| fault.healed > from);
    // A stop is confirmed if any of its nodes ended by itself.
    let may_have_run_out =
        |stop: &Fault| stop.confirmed == NEVER || (stop.nodes.len() > 1 && stop.confirmed > from);
    faults.struck(FaultKind::Kill, node, from, to).next().is_some()
        || in_force(FaultKind::DiskFull).next().is_some()
        || in_force(FaultKind::Stop).any(may_have_run_out)
}

/// Under `flush.messages=N`, each power loss can take only the last N-1 records.
fn may_have_been_unflushed(facts: &Facts, copy: &Loss, term: &Term, depths: &Depths) -> bool {
    let Record { partition, sent_at, delivered_at, .. } = *copy.record;
    let settings = facts.cluster.settings.throughout(LogId::Data(partition), sent_at, term.seen_at);
    let Some(flush_messages) = settings.flush_messages else { return true };
    let power_losses = unrepaired_power_losses(facts, term, sent_at, NEVER).len() as u64;
    may_have_died_writing(facts, term.leader, sent_at, copy.committed_at.unwrap_or(delivered_at))
        || depths.of_copy(copy, term) < flush_messages.saturating_sub(1).saturating_mul(power_losses)
}

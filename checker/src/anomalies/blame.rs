//! Finds the event that took a record away, and whether Kafka's design allows it to.
//!
//! A record written in one epoch can vanish only through a later election. The leader of the next epoch that
//! left anything in the final log did not have it, so the election to blame lies between the two.

use std::collections::BTreeMap;

use highwater_history::{
    Coordinated, Epoch, FaultKind, Guarantee, NodeId, Offset, Partition, Replication, Stamp,
};

use crate::facts::Facts;
use crate::facts::faults::Fault;
use crate::facts::leadership::{Election, Leadership, Reign, SEARCH_LIMIT, UNSEARCHED};
use crate::facts::records::{NEVER, Record};
use crate::findings::Key;
use crate::{Cause, Kind};

/// A record that is gone from an offset.
#[derive(Clone, Copy, Debug)]
pub struct LostCopy<'a> {
    pub record: &'a Record,
    /// None if its acknowledgement gave none.
    pub offset: Option<Offset>,
    /// Known if it was read.
    pub epoch: Option<Epoch>,
    /// When it was first shown to be committed.
    pub committed_at: Option<Stamp>,
    /// Without a final read, the epoch of the record that was read in its place.
    pub displaced_in: Option<Epoch>,
}

#[derive(Clone, Copy, Debug)]
pub struct Blame<'a> {
    pub cause: Cause,
    /// Kafka's design allows the loss, given the settings and what happened.
    pub by_design: bool,
    pub reign: Option<&'a Reign>,
    pub power_loss: Option<&'a Fault>,
}

impl Blame<'_> {
    const UNEXPLAINED: Self =
        Self { cause: Cause::Unexplained, by_design: false, reign: None, power_loss: None };
    pub const NEVER_SENT: Self =
        Self { cause: Cause::NeverSent, by_design: true, reign: None, power_loss: None };

    pub fn permits(&self, guarantee: Guarantee, committed: bool) -> bool {
        self.by_design
            && match guarantee {
                Guarantee::Kafka => true,
                Guarantee::Committed => !committed,
                Guarantee::Acknowledged => self.cause == Cause::NeverSent,
            }
    }

    /// The finding for an anomaly of this kind that has this blame.
    pub fn key(&self, kind: Kind, guarantee: Guarantee, committed: bool) -> Key {
        Key { kind, cause: Some(self.cause), permitted: self.permits(guarantee, committed) }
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

/// The highest committed offset that a reign is blamed for, which bounds what `flush.messages` can excuse.
pub type HighestLost<'a> = &'a dyn Fn(&Reign) -> Option<Offset>;

/// The most lenient account of a loss that the history supports: to accuse, every account must fail.
pub fn blame<'a>(facts: &'a Facts, copy: &LostCopy, highest_lost: HighestLost) -> Blame<'a> {
    let record = copy.record;
    let leadership = &facts.partitions[&record.partition].leadership;
    if facts.header.target.replication != Replication::Isr {
        // A fail-over can outlast its fault, and a deposed leader acknowledges until it hears of it.
        let disturbed = facts.faults.any_in_force_after(record.sent_at)
            || leadership.may_have_lost_office(record.broker, record.sent_at);
        let fail_over = Blame { cause: Cause::LeaderChange, by_design: true, ..Blame::UNEXPLAINED };
        return if disturbed && copy.committed_at.is_none() { fail_over } else { Blame::UNEXPLAINED };
    }
    let author = copy.epoch.map_or(record.broker, |epoch| leadership.leader_of(epoch));
    let (mut epochs, all_authors_tried) = suspect_epochs(facts, copy);
    epochs.extend(epochs.last().and_then(|(_, through)| after_revival(leadership, copy, author, *through)));
    let mut searched = Epoch::MIN;
    let mut suspects = epochs.into_iter().flat_map(|(after, through)| {
        let unsearched = (after.max(searched), through);
        searched = searched.max(through);
        leadership.reigns_between(unsearched, NEVER)
    });
    let accounts = |reign| accounts(facts, copy, author, reign, highest_lost);
    let best = suspects.by_ref().take(SEARCH_LIMIT).flat_map(accounts).min_by_key(Blame::rank);
    let best = best.unwrap_or(Blame::UNEXPLAINED);
    if best.by_design || (all_authors_tried && suspects.next().is_none()) {
        return best;
    }
    let excuse = accounts(&UNSEARCHED).find(|blame| blame.by_design);
    excuse.map_or(best, |excuse| Blame { reign: None, ..excuse })
}

/// For each epoch that the copy may have been written in, in order, the epochs whose election can have removed it.
/// Also whether those are all.
fn suspect_epochs(facts: &Facts, copy: &LostCopy) -> (Vec<(Epoch, Epoch)>, bool) {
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
    let mut authors = partition.leadership.possible_authors(broker, sent_at, delivered_at).peekable();
    let are_all = authors.next_if(|reign| std::ptr::eq(*reign, &UNSEARCHED)).is_none();
    let epochs = authors.filter_map(|reign| match (*reign.epochs.start(), *reign.epochs.end()) {
        (first, last) if first == last => following(first),
        (first, _) => Some((first, Epoch::MAX)),
    });
    (epochs.collect(), are_all)
}

/// A record that one election has passed over can return with a later leader, and only then be committed. The
/// elections after that one can have removed it too.
fn after_revival(
    leadership: &Leadership,
    copy: &LostCopy,
    author: Option<NodeId>,
    passed_over_by: Epoch,
) -> Option<(Epoch, Epoch)> {
    let later = leadership.reigns_between((passed_over_by, Epoch::MAX), copy.committed_at?);
    if copy.displaced_in.is_some() {
        // Nothing shows which of the two stayed, so it may be the rival that went, when this one returned.
        return later.first().map(|_| (passed_over_by, Epoch::MAX));
    }
    let of_author = later.iter().rev().take(SEARCH_LIMIT).find(|reign| reign.leader == author);
    Some((*of_author.or(later.first())?.epochs.start(), Epoch::MAX))
}

/// Each way in which one election can have removed the copy.
fn accounts<'a>(
    facts: &'a Facts,
    copy: &LostCopy,
    author: Option<NodeId>,
    reign: &'a Reign,
    highest_lost: HighestLost,
) -> impl Iterator<Item = Blame<'a>> + use<'a> {
    let uncommitted = copy.committed_at.is_none();
    let new_leader = reign.leader.is_none() || reign.leader != author;
    if facts.header.target.external {
        // Any fail-over may take what is not committed. More cannot be told without the history of elections.
        let cause = if uncommitted { Cause::LeaderChange } else { Cause::Unexplained };
        let account = Blame { cause, by_design: uncommitted, reign: Some(reign), power_loss: None };
        return [Some(account), None, None].into_iter().flatten();
    }
    let unclean = unclean_election(facts, &facts.partitions[&copy.record.partition].leadership, reign);
    let unclean = unclean.map(|blame| unless_every_disk_was_lost(facts, blame, reign, copy.record));
    let unflushed = unflushed_leader(facts, reign, copy.record.sent_at).map(|blame| Blame {
        by_design: blame.by_design
            && (blame.cause == Cause::DiskLoss
                || may_have_been_unflushed(facts, copy, reign, highest_lost(reign))),
        ..blame
    });
    let leader_change =
        Blame { cause: Cause::LeaderChange, by_design: uncommitted, reign: Some(reign), power_loss: None };
    [unclean, unflushed, new_leader.then_some(leader_change)].into_iter().flatten()
}

fn unclean_election<'a>(facts: &Facts, leadership: &Leadership, reign: &'a Reign) -> Option<Blame<'a>> {
    let allowed = facts.header.topic.unclean_election || leadership.election_was_forced_before(reign.seen_at);
    let unclean = reign.election == Election::Unclean || (reign.election == Election::Unknown && allowed);
    unclean.then_some(Blame {
        cause: Cause::UncleanElection,
        by_design: allowed,
        reign: Some(reign),
        power_loss: None,
    })
}

/// Then no other leader could have had the record either, so the election is not what took it.
fn unless_every_disk_was_lost<'a>(
    facts: &'a Facts,
    unclean: Blame<'a>,
    reign: &Reign,
    record: &Record,
) -> Blame<'a> {
    let disk_loss = |node| {
        let mut latest =
            facts.faults.took_bytes(node, record.sent_at, reign.seen_at).rev().take(SEARCH_LIMIT);
        latest.find(|fault| fault.kind == FaultKind::DiskLoss)
    };
    let replicas = &facts.partitions[&record.partition].replicas;
    if unclean.by_design
        && !replicas.is_empty()
        && replicas.iter().all(|node| disk_loss(Some(*node)).is_some())
    {
        return Blame { cause: Cause::DiskLoss, power_loss: disk_loss(reign.leader), ..unclean };
    }
    unclean
}

/// The reign's leader lost its page cache or its disk after `since`, and was elected before it had caught up again.
fn unflushed_leader<'a>(facts: &'a Facts, reign: &'a Reign, since: Stamp) -> Option<Blame<'a>> {
    let by_design = match reign.election {
        Election::SoleInSync => !facts.header.target.elr,
        Election::LastKnownLeader | Election::Unknown => true,
        Election::Clean | Election::Unclean => false,
    };
    // A dead broker can be elected before the controller notices, but then it never leads.
    let until = reign.registered_at.filter(|_| !by_design).unwrap_or(NEVER);
    let latest = unrepaired_power_losses(facts, reign, since, until).rev().take(SEARCH_LIMIT);
    let power_loss = latest.min_by_key(|fault| fault.kind != FaultKind::DiskLoss)?;
    let cause = if power_loss.kind == FaultKind::DiskLoss { Cause::DiskLoss } else { Cause::UnflushedLeader };
    Some(Blame { cause, by_design, reign: Some(reign), power_loss: Some(power_loss) })
}

fn unrepaired_power_losses<'a>(
    facts: &'a Facts,
    reign: &'a Reign,
    since: Stamp,
    until: Stamp,
) -> impl DoubleEndedIterator<Item = &'a Fault> + ExactSizeIterator {
    // Catching up repairs whatever struck before that process registered.
    let since =
        reign.registered_at.filter(|_| reign.caught_up).map_or(since, |registered| registered.max(since));
    facts.faults.took_bytes(reign.leader, since, until.min(reign.seen_at))
}

/// Under `flush.messages=N`, each power loss can take only the last N-1 records.
fn may_have_been_unflushed(
    facts: &Facts,
    copy: &LostCopy,
    reign: &Reign,
    highest_lost: Option<Offset>,
) -> bool {
    let Some(flush_messages) = facts.header.topic.flush_messages else { return true };
    let sent_at = copy.record.sent_at;
    // A kill between a write and its fsync leaves a tail that can commit unflushed after the restart.
    let safe_at = copy.committed_at.unwrap_or(copy.record.delivered_at);
    if facts.faults.struck(FaultKind::Kill, reign.leader, sent_at, safe_at).next().is_some() {
        return true;
    }
    // So can a full disk, or a stop that ran out of time, at a moment that the history does not show.
    let may_have_died =
        [FaultKind::DiskFull, FaultKind::Stop].iter().any(|kind| facts.faults.ever_hit(*kind, reign.leader));
    if may_have_died && facts.faults.any_broker_down(sent_at, safe_at) {
        return true;
    }
    let power_losses = unrepaired_power_losses(facts, reign, sent_at, NEVER).len() as u64;
    let depth =
        highest_lost.zip(copy.offset).map_or(0, |(highest, offset)| highest.saturating_sub(offset).max(0));
    (depth as u64) < flush_messages.saturating_sub(1).saturating_mul(power_losses)
}

fn lossy<'a>(facts: &'a Facts, leadership: &Leadership, reign: &'a Reign) -> Option<Blame<'a>> {
    let blame = [unclean_election(facts, leadership, reign), unflushed_leader(facts, reign, 0)]
        .into_iter()
        .flatten()
        .min_by_key(Blame::rank)?;
    Some(if facts.header.target.external { Blame { cause: Cause::Unexplained, ..blame } } else { blame })
}

/// The elections whose leader may lack committed records.
pub struct LossyElections<'a> {
    facts: &'a Facts,
    /// By partition, whether Kafka's design allows it, and the reign's place.
    blames: BTreeMap<(Partition, bool, usize), Blame<'a>>,
    /// An allowed one of each coordinator's own topic. Those logs are never read back, so any other would be a guess.
    internal: BTreeMap<Coordinated, Blame<'a>>,
}

impl<'a> LossyElections<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let mut blames = BTreeMap::new();
        let has_isr = facts.header.target.replication == Replication::Isr;
        for (partition, known) in facts.partitions.iter().filter(|_| has_isr) {
            for (place, reign) in known.leadership.reigns().iter().enumerate() {
                if let Some(blame) = lossy(facts, &known.leadership, reign) {
                    blames.insert((*partition, blame.by_design, place), blame);
                }
            }
        }
        // Only a run with a share group has that topic.
        let exists = |of: &&Coordinated| **of != Coordinated::Shares || facts.header.workload == "share";
        let internal = Coordinated::ALL.iter().filter(|_| has_isr).filter(exists).filter_map(|of| {
            let leaderships =
                facts.coordinators.leaderships.range((*of, Partition::MIN)..=(*of, Partition::MAX));
            let seen = leaderships
                .flat_map(|(_, it)| it.reigns().iter().filter_map(move |reign| lossy(facts, it, reign)));
            let unseen = (!facts.coordinators.sees_every_election(*of))
                .then(|| lossy(facts, &Leadership::default(), &UNSEARCHED));
            Some((*of, seen.chain(unseen.flatten()).filter(|blame| blame.by_design).min_by_key(Blame::rank)?))
        });
        Self { facts, blames, internal: internal.collect() }
    }

    pub fn any_is_by_design(&self) -> bool {
        self.blames.values().any(|blame| blame.by_design) || !self.internal.is_empty()
    }

    pub fn of_coordinator(&self, of: Coordinated) -> Option<&Blame<'a>> {
        self.internal.get(&of)
    }

    /// One between the two epochs and possibly before the stamp; an allowed one if there is any.
    pub fn between(&self, partition: Partition, epochs: (Epoch, Epoch), before: Stamp) -> Option<&Blame<'a>> {
        let places = self.facts.partitions[&partition].leadership.places_between(epochs, before);
        let first = |by_design| {
            self.blames.range((partition, by_design, places.start)..(partition, by_design, places.end)).next()
        };
        first(true).or_else(|| first(false)).map(|(_, blame)| blame)
    }
}

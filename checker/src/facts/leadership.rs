//! Who led one partition in each epoch, and by what right.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use highwater_history::{Epoch, NodeId, PartitionState, Source, Stamp};

use super::records::NEVER;

/// The most elections or ISR changes that are searched on behalf of one record. Those beyond count as unknown,
/// which can only excuse. Probes keep the search far shorter; without them it would cover the whole run.
pub const SEARCH_LIMIT: usize = 64;
/// Stands for the reigns beyond that limit.
pub static UNSEARCHED: Reign = Reign::unknown(0..=Epoch::MAX, 0, NEVER);

/// Where the controller found a leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    /// In an ISR of several, or among the eligible leader replicas.
    Clean,
    /// It was all that was left of the ISR.
    SoleInSync,
    /// Nobody was in sync or eligible, and it had led last. Kafka logs this as unclean, but does it regardless
    /// of `unclean.leader.election.enable`.
    LastKnownLeader,
    Unclean,
    /// The history does not hold the controller's record of it.
    Unknown,
}

/// One leader's time in office, or a stretch of epochs about which the history is silent.
#[derive(Clone, Debug)]
pub struct Reign {
    pub epochs: RangeInclusive<Epoch>,
    /// None if unknown.
    pub leader: Option<NodeId>,
    pub election: Election,
    /// The election happened between these two stamps.
    pub not_before: Stamp,
    pub seen_at: Stamp,
    /// When the leader's newest process had registered.
    pub registered_at: Option<Stamp>,
    /// That process had been added to the ISR by another leader, so it held all that was committed.
    pub caught_up: bool,
}

impl Reign {
    const fn unknown(epochs: RangeInclusive<Epoch>, not_before: Stamp, seen_at: Stamp) -> Self {
        let election = Election::Unknown;
        Self { epochs, leader: None, election, not_before, seen_at, registered_at: None, caught_up: false }
    }
}

struct Change {
    not_before: Stamp,
    seen_at: Stamp,
    state: PartitionState,
}

#[derive(Default)]
pub struct Leadership {
    changes: Vec<Change>,
    reigns: Vec<Reign>,
    /// When each replica last joined the ISR as a follower.
    joined_isr: BTreeMap<NodeId, Stamp>,
    /// When each node first answered in each epoch.
    answers: BTreeMap<NodeId, Vec<(Stamp, Epoch)>>,
    highest_epoch_seen: Option<Epoch>,
    forced_elections: Vec<Stamp>,
    pub leader_changes: u64,
    pub isr_shrinks: u64,
}

impl Leadership {
    pub fn change(
        &mut self,
        seen_at: Stamp,
        not_before: Stamp,
        state: &PartitionState,
        registrations: &BTreeMap<NodeId, Stamp>,
    ) {
        let before = self.changes.last().map(|change| &change.state);
        if before.is_some_and(|before| state.epoch < before.epoch) {
            return;
        }
        let first_unseen = before.map_or(0, |before| before.epoch.saturating_add(1));
        if first_unseen < state.epoch {
            self.reigns.push(Reign::unknown(first_unseen..=state.epoch - 1, not_before, seen_at));
        }
        if let Some(leader) = state.leader.filter(|_| first_unseen <= state.epoch) {
            let registered_at = registrations.get(&leader).copied();
            let every_change_seen = state.source == Source::Controller && first_unseen == state.epoch;
            self.leader_changes += u64::from(before.is_some_and(|before| before.leader != state.leader));
            self.reigns.push(Reign {
                epochs: state.epoch..=state.epoch,
                leader: Some(leader),
                election: if every_change_seen { classify(before, leader) } else { Election::Unknown },
                not_before,
                seen_at,
                registered_at,
                caught_up: registered_at.is_some() && self.joined_isr.get(&leader).copied() > registered_at,
            });
        }
        let was_in_sync = |node: &NodeId| before.is_some_and(|before| before.isr.contains(node));
        for node in state.isr.iter().filter(|node| !was_in_sync(node) && state.leader != Some(**node)) {
            self.joined_isr.insert(*node, seen_at);
        }
        self.isr_shrinks += u64::from(before.is_some_and(|before| state.isr.len() < before.isr.len()));
        self.changes.push(Change { not_before, seen_at, state: state.clone() });
    }

    pub fn answered(&mut self, t: Stamp, node: NodeId, epoch: Option<Epoch>) {
        self.saw_epoch(epoch);
        let Some(epoch) = epoch else { return };
        let answers = self.answers.entry(node).or_default();
        if answers.last().is_none_or(|(_, last)| *last < epoch) {
            answers.push((t, epoch));
        }
    }

    pub fn saw_epoch(&mut self, epoch: Option<Epoch>) {
        self.highest_epoch_seen = self.highest_epoch_seen.max(epoch);
    }

    pub fn force_election(&mut self, t: Stamp) {
        self.forced_elections.push(t);
    }

    /// Accounts for epochs that brokers showed but the controller's records never reached.
    pub fn close(&mut self) {
        match (self.changes.last(), self.highest_epoch_seen) {
            (None, _) => self.reigns.push(Reign::unknown(0..=Epoch::MAX, 0, NEVER)),
            (Some(last), Some(highest)) if highest > last.state.epoch => {
                self.reigns.push(Reign::unknown(last.state.epoch + 1..=highest, last.not_before, NEVER));
            }
            _ => {}
        }
    }

    /// In order of epoch, and so of `not_before`.
    pub fn reigns(&self) -> &[Reign] {
        &self.reigns
    }

    /// The places of the reigns that began after epoch `after`, up to and including epoch `through`, and possibly
    /// before the stamp.
    pub fn places_between(&self, (after, through): (Epoch, Epoch), before: Stamp) -> Range<usize> {
        let first = self.reigns.partition_point(|reign| *reign.epochs.end() <= after);
        let is_inside =
            |reign: &Reign| after < through && *reign.epochs.start() <= through && reign.not_before < before;
        first..first + self.reigns[first..].partition_point(is_inside)
    }

    pub fn reigns_between(&self, epochs: (Epoch, Epoch), before: Stamp) -> &[Reign] {
        &self.reigns[self.places_between(epochs, before)]
    }

    /// The reigns in which `broker` (any, if unknown) could have appended a record between the two stamps. The
    /// first is [`UNSEARCHED`] if there are too many to tell.
    pub fn possible_authors(
        &self,
        broker: Option<NodeId>,
        from: Stamp,
        to: Stamp,
    ) -> impl DoubleEndedIterator<Item = &Reign> {
        // A broker never returns to an epoch below one in which it has answered.
        let answers = broker.and_then(|broker| self.answers.get(&broker)).map_or(&[][..], Vec::as_slice);
        let floor =
            answers[..answers.partition_point(|(t, _)| *t < from)].last().map_or(0, |(_, epoch)| *epoch);
        let reigns = self.reigns_between((floor.saturating_sub(1), Epoch::MAX), to);
        let (older, latest) = reigns.split_at(reigns.len().saturating_sub(SEARCH_LIMIT));
        let may_have_led =
            move |reign: &&Reign| broker.is_none() || reign.leader.is_none() || reign.leader == broker;
        older.first().map(|_| &UNSEARCHED).into_iter().chain(latest.iter().filter(may_have_led))
    }

    pub fn leader_of(&self, epoch: Epoch) -> Option<NodeId> {
        self.reigns_between((epoch.saturating_sub(1), epoch), NEVER).first()?.leader
    }

    /// The state in force at this stamp, and every later one.
    fn changes_since(&self, since: Stamp) -> &[Change] {
        let in_force = self.changes.partition_point(|change| change.seen_at <= since).saturating_sub(1);
        &self.changes[in_force..]
    }

    /// Whether `broker` (any, if unknown) was not seen to lead in one epoch from this stamp until now.
    pub fn may_have_lost_office(&self, broker: Option<NodeId>, since: Stamp) -> bool {
        if broker.is_none() {
            return self.leader_changes > 0;
        }
        let seen = self.changes_since(since);
        may_include(seen, |state| state.leader != broker || state.epoch != seen[0].state.epoch)
    }

    /// Whether some replica may have been out of the ISR at some time from this stamp until now.
    pub fn may_have_lacked_a_replica(&self, since: Stamp) -> bool {
        may_include(self.changes_since(since), |state| state.isr.len() < state.replicas.len())
    }

    /// A former leader that was out of the ISR at some time from this stamp until now.
    pub fn deposed_since(&self, since: Stamp) -> Option<NodeId> {
        self.changes_since(since).iter().rev().take(SEARCH_LIMIT).find_map(|Change { state, .. }| {
            let earlier = self.reigns_between((Epoch::MIN, state.epoch.saturating_sub(1)), NEVER);
            let mut leaders = earlier.iter().rev().take(SEARCH_LIMIT).filter_map(|reign| reign.leader);
            leaders.find(|leader| !state.isr.contains(leader))
        })
    }

    pub fn election_was_forced_before(&self, t: Stamp) -> bool {
        self.forced_elections.first().is_some_and(|forced| *forced < t)
    }

    /// Whether the controller's records show `node` in the ISR of this epoch at every moment between the two
    /// stamps. The caller must know that those records are current beyond `to`.
    pub fn in_sync_throughout(&self, node: NodeId, epoch: Epoch, from: Stamp, to: Stamp) -> bool {
        self.throughout(from, to, |state| state.epoch == epoch && state.isr.contains(&node))
    }

    /// Likewise, whether they show it as the leader.
    pub fn led_throughout(&self, node: NodeId, from: Stamp, to: Stamp) -> bool {
        self.throughout(from, to, |state| state.leader == Some(node))
    }

    fn throughout(&self, from: Stamp, to: Stamp, holds: impl Fn(&PartitionState) -> bool) -> bool {
        let Some(first) = self.changes.partition_point(|change| change.seen_at < from).checked_sub(1) else {
            return false;
        };
        let later = &self.changes[first..];
        let meanwhile = &later[..later.partition_point(|change| change.not_before <= to)];
        !may_include(meanwhile, |state| state.source != Source::Controller || !holds(state))
    }
}

/// Whether one of these states is such, or there are too many to search.
fn may_include(changes: &[Change], is_such: impl Fn(&PartitionState) -> bool) -> bool {
    changes.len() > SEARCH_LIMIT || changes.iter().any(|change| is_such(&change.state))
}

fn classify(before: Option<&PartitionState>, leader: NodeId) -> Election {
    let Some(before) = before else { return Election::Clean };
    if before.leader == Some(leader) {
        Election::Clean
    } else if before.isr == [leader] {
        Election::SoleInSync
    } else if before.last_known_elr == [leader] && !before.elr.contains(&leader) && before.isr.is_empty() {
        Election::LastKnownLeader
    } else if before.isr.contains(&leader) || before.elr.contains(&leader) {
        Election::Clean
    } else {
        Election::Unclean
    }
}

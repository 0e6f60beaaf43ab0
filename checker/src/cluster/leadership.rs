//! Which broker led one log in each leader epoch, and how it was elected.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use highwater_history::{Epoch, NodeId, PartitionState, Source, Stamp};

use crate::facts::records::NEVER;

/// The most elections or ISR changes that are searched for one record. Any beyond that count as unknown, which can
/// excuse an anomaly but never cause one. With probes, searches are far shorter; without, they would cover the run.
pub const SEARCH_LIMIT: usize = 64;
/// A placeholder for the terms beyond [`SEARCH_LIMIT`].
pub static UNSEARCHED: LeaderTerm = LeaderTerm::unknown(0..=Epoch::MAX, 0, NEVER);

/// How a leader was elected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    /// From an ISR with several members, or from the eligible leader replicas.
    Clean,
    /// As the last member of the ISR.
    SoleInSync,
    /// As the last known leader, when the ISR and ELR were empty. Kafka logs this as unclean, but does it regardless of
    /// `unclean.leader.election.enable`.
    LastKnownLeader,
    Unclean,
    /// The history does not have the controller's record of the election.
    Unknown,
}

/// One leader epoch and its leader, or a range of epochs that the history does not show.
#[derive(Clone, Debug)]
pub struct LeaderTerm {
    pub epochs: RangeInclusive<Epoch>,
    /// None if unknown.
    pub leader: Option<NodeId>,
    pub election: Election,
    /// The election happened between these two times.
    pub not_before: Stamp,
    pub seen_at: Stamp,
    /// When the leader's newest process had registered.
    pub registered_at: Option<Stamp>,
    /// When the leader's latest process to join the ISR or lead had registered. That process had every committed
    /// record, so earlier power losses no longer matter.
    pub caught_up_at: Stamp,
    /// When the leader last left the ISR, at the earliest. Until then it had every committed record.
    pub in_sync_until: Stamp,
    /// An unclean election had been requested since the previous election.
    pub was_forced: bool,
}

impl LeaderTerm {
    pub const fn unknown(epochs: RangeInclusive<Epoch>, not_before: Stamp, seen_at: Stamp) -> Self {
        Self {
            epochs,
            leader: None,
            election: Election::Unknown,
            not_before,
            seen_at,
            registered_at: None,
            caught_up_at: 0,
            in_sync_until: 0,
            was_forced: false,
        }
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
    terms: Vec<LeaderTerm>,
    /// Each time that a replica joined the ISR as a follower, and the earliest time at which it may last have left.
    joined_isr: BTreeMap<NodeId, Vec<Stamp>>,
    left_isr: BTreeMap<NodeId, Stamp>,
    /// For each broker, when its latest process to join the ISR or lead had registered.
    caught_up: BTreeMap<NodeId, Stamp>,
    /// When each node first answered in each epoch.
    answers: BTreeMap<NodeId, Vec<(Stamp, Epoch)>>,
    highest_epoch_seen: Option<Epoch>,
    /// An unclean election has been requested, cannot have been held yet, and the cluster has not recovered since.
    is_forced: bool,
    pub leader_changes: u64,
    pub isr_shrinks: u64,
}

impl Leadership {
    /// Records a new state. Returns the earliest time at which it may have begun, or None if it is out of date.
    pub fn change(
        &mut self,
        seen_at: Stamp,
        not_before: Stamp,
        state: &PartitionState,
        registrations: &BTreeMap<NodeId, Stamp>,
    ) -> Option<Stamp> {
        let not_before = self.changes.last().map_or(not_before, |last| last.not_before.max(not_before));
        let before = self.changes.last().map(|change| &change.state);
        if before.is_some_and(|before| state.epoch < before.epoch) {
            return None;
        }
        let first_unseen = before.map_or(0, |before| before.epoch.saturating_add(1));
        let was_forced = self.is_forced;
        let unknown = |epochs| LeaderTerm { was_forced, ..LeaderTerm::unknown(epochs, not_before, seen_at) };
        if first_unseen < state.epoch {
            self.terms.push(unknown(first_unseen..=state.epoch - 1));
        }
        if let Some(leader) = state.leader.filter(|_| first_unseen <= state.epoch) {
            let registered_at = registrations.get(&leader).copied();
            let mut term =
                LeaderTerm { leader: Some(leader), registered_at, ..unknown(state.epoch..=state.epoch) };
            term.caught_up_at = self.caught_up.get(&leader).copied().unwrap_or(0);
            // The very first leader cannot be missing any records.
            if (state.source == Source::Controller && first_unseen == state.epoch) || state.epoch == 0 {
                term.election = classify(before, state, leader);
                term.in_sync_until = self.left_isr.get(&leader).copied().unwrap_or(0);
            }
            self.is_forced &= matches!(term.election, Election::Clean | Election::SoleInSync);
            self.terms.push(term);
            // Once it leads, whatever it lacked is truncated from the other replicas too.
            self.caught_up.extend(registered_at.map(|at| (leader, at)));
            self.leader_changes += u64::from(before.is_some_and(|before| before.leader != state.leader));
        }
        let was_in_sync = before.map_or(&[][..], |before| &before.isr);
        for node in
            state.isr.iter().filter(|node| !was_in_sync.contains(node) && state.leader != Some(**node))
        {
            self.joined_isr.entry(*node).or_default().push(seen_at);
            self.caught_up.extend(registrations.get(node).map(|at| (*node, *at)));
        }
        self.left_isr
            .extend(was_in_sync.iter().filter(|it| !state.isr.contains(it)).map(|it| (*it, not_before)));
        // One that is reassigned away is deleted, and starts empty if it is added again.
        self.left_isr.retain(|node, _| state.replicas.contains(node));
        // Nor has it fallen behind.
        let has_fallen_out = |node: &NodeId| state.replicas.contains(node) && !state.isr.contains(node);
        self.isr_shrinks +=
            u64::from(state.isr.len() < was_in_sync.len() && was_in_sync.iter().any(has_fallen_out));
        self.changes.push(Change { not_before, seen_at, state: state.clone() });
        Some(not_before)
    }

    pub fn latest(&self) -> Option<&PartitionState> {
        self.changes.last().map(|change| &change.state)
    }

    /// Whether the history holds every change of leader and ISR.
    pub fn is_complete(&self) -> bool {
        self.latest().is_some_and(|state| state.source == Source::Controller)
    }

    /// When `node` first showed that it no longer considered itself the leader of this term.
    pub fn stepped_down_at(&self, node: NodeId, term: &LeaderTerm) -> Stamp {
        let joins = self.joined_isr.get(&node).map_or(&[][..], Vec::as_slice);
        let answers = self.answers.get(&node).map_or(&[][..], Vec::as_slice);
        let joined = joins.get(joins.partition_point(|at| *at <= term.seen_at));
        let answered = answers.get(answers.partition_point(|(_, epoch)| epoch <= term.epochs.end()));
        joined.into_iter().chain(answered.map(|(at, _)| at)).copied().min().unwrap_or(NEVER)
    }

    /// Whether the leader epoch may have changed between the two times.
    pub fn may_have_changed_epoch(&self, from: Stamp, to: Stamp) -> bool {
        let later = self.changes_since(from);
        let meanwhile = &later[..later.partition_point(|change| change.not_before <= to)];
        meanwhile
            .first()
            .zip(meanwhile.last())
            .is_some_and(|(first, last)| first.state.epoch != last.state.epoch)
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

    pub fn set_forced(&mut self, is_forced: bool) {
        self.is_forced = is_forced;
    }

    /// Adds a term for the epochs that brokers reported but the controller's records never showed.
    pub fn close(&mut self) {
        let unseen = match (self.changes.last(), self.highest_epoch_seen) {
            (None, _) => LeaderTerm::unknown(0..=Epoch::MAX, 0, NEVER),
            (Some(last), Some(highest)) if highest > last.state.epoch => {
                LeaderTerm::unknown(last.state.epoch + 1..=highest, last.not_before, NEVER)
            }
            _ => return,
        };
        self.terms.push(LeaderTerm { was_forced: self.is_forced, ..unseen });
    }

    /// In order of epoch, and so of `not_before`.
    pub fn terms(&self) -> &[LeaderTerm] {
        &self.terms
    }

    /// The terms after epoch `after`, up to and including epoch `through`, that may have begun before
    /// the given time.
    pub fn terms_between(&self, (after, through): (Epoch, Epoch), before: Stamp) -> &[LeaderTerm] {
        let later = &self.terms[self.terms.partition_point(|term| *term.epochs.end() <= after)..];
        let is_inside = |term: &LeaderTerm| {
            after < through && *term.epochs.start() <= through && term.not_before < before
        };
        &later[..later.partition_point(is_inside)]
    }

    /// The terms in which `broker` (any, if unknown) could have appended a record between the two times. The
    /// first is [`UNSEARCHED`] if there are too many to tell.
    pub fn possible_writers(
        &self,
        broker: Option<NodeId>,
        from: Stamp,
        to: Stamp,
    ) -> impl DoubleEndedIterator<Item = &LeaderTerm> {
        // A broker never returns to an epoch below one in which it has answered.
        let answers = broker.and_then(|broker| self.answers.get(&broker)).map_or(&[][..], Vec::as_slice);
        let floor =
            answers[..answers.partition_point(|(t, _)| *t < from)].last().map_or(0, |(_, epoch)| *epoch);
        let terms = self.terms_between((floor.saturating_sub(1), Epoch::MAX), to);
        let (older, latest) = terms.split_at(terms.len().saturating_sub(SEARCH_LIMIT));
        let may_have_led =
            move |term: &&LeaderTerm| broker.is_none() || term.leader.is_none() || term.leader == broker;
        older.first().map(|_| &UNSEARCHED).into_iter().chain(latest.iter().filter(may_have_led))
    }

    pub fn leader_of(&self, epoch: Epoch) -> Option<NodeId> {
        self.terms_between((epoch.saturating_sub(1), epoch), NEVER).first()?.leader
    }

    /// The state in force at this time, and every later one.
    fn changes_since(&self, since: Stamp) -> &[Change] {
        let in_force = self.changes.partition_point(|change| change.seen_at <= since).saturating_sub(1);
        &self.changes[in_force..]
    }

    /// Whether `broker` (any, if unknown) may have lost the leadership, or changed epoch, since this time.
    pub fn may_have_lost_leadership(&self, broker: Option<NodeId>, since: Stamp) -> bool {
        if broker.is_none() {
            return self.leader_changes > 0;
        }
        let seen = self.changes_since(since);
        may_include(seen, |state| state.leader != broker || state.epoch != seen[0].state.epoch)
    }

    /// A former leader that was out of the ISR at some time between the two times.
    pub fn former_leader_out_of_isr(&self, from: Stamp, to: Stamp) -> Option<NodeId> {
        let later = self.changes_since(from);
        later[..later.partition_point(|change| change.not_before < to)]
            .iter()
            .rev()
            .take(SEARCH_LIMIT)
            .find_map(|Change { state, .. }| {
                let earlier = self.terms_between((Epoch::MIN, state.epoch.saturating_sub(1)), NEVER);
                let mut leaders = earlier.iter().rev().take(SEARCH_LIMIT).filter_map(|term| term.leader);
                leaders.find(|leader| !state.isr.contains(leader))
            })
    }

    /// Whether the controller's records show `node` in the ISR of this epoch at every moment between the two
    /// times. The caller must know that those records are current beyond `to`.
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

/// Whether any of these states matches, or there are too many to search.
fn may_include(changes: &[Change], is_such: impl Fn(&PartitionState) -> bool) -> bool {
    changes.len() > SEARCH_LIMIT || changes.iter().any(|change| is_such(&change.state))
}

fn classify(before: Option<&PartitionState>, now: &PartitionState, leader: NodeId) -> Election {
    let Some(before) = before else { return Election::Clean };
    if before.leader == Some(leader) {
        Election::Clean
    } else if before.isr == [leader] {
        Election::SoleInSync
    } else if before.last_known_elr == [leader] && !before.elr.contains(&leader) && before.isr.is_empty() {
        Election::LastKnownLeader
    } else if before.isr.contains(&leader) || before.elr.contains(&leader) {
        Election::Clean
    } else if before.leader.is_some_and(|former| !now.replicas.contains(&former))
        && before.replicas.contains(&leader)
    {
        // The leader that a reassignment removes ends it by taking a new replica into the ISR, in the same record. An
        // unclean election can end one too, and leaves the leader alone in the ISR.
        if now.isr.len() > 1 { Election::Clean } else { Election::Unknown }
    } else {
        Election::Unclean
    }
}

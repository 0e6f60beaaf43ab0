//! The changes of settings that can be proposed, and the sets of them that are worth trying.

use std::collections::BTreeMap;

use highwater_checker::Verdict;
use highwater_history::Acks;
use highwater_settings::Zones;

use super::{Setup, gates};

const USUAL_REPLICAS: u32 = 3;

/// In the order of preference: those at the end cost the most, or ask the most of an operator.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    AcksAll,
    CleanElections,
    MinIsr,
    Replicas,
    PersistentStorage,
    Zones,
    Elr,
    FlushEachRecord,
    ManualCommits,
    ResetToEarliest,
}

use Change::*;

impl Change {
    const OF_CONSUMERS: [Self; 2] = [ManualCommits, ResetToEarliest];
    const OF_WRITES: [Self; 8] =
        [AcksAll, CleanElections, MinIsr, Replicas, PersistentStorage, Zones, Elr, FlushEachRecord];

    fn setting(self) -> (&'static str, &'static str) {
        match self {
            AcksAll => ("acks", "all"),
            CleanElections => ("unclean.leader.election.enable", "false"),
            MinIsr => ("min.insync.replicas", "2"),
            Replicas => ("replication.factor", "3"),
            PersistentStorage => ("storage.type", "persistent-claim"),
            Zones => ("zones", "3"),
            Elr => ("eligible.leader.replicas.version", "1"),
            FlushEachRecord => ("flush.messages", "1"),
            ManualCommits => ("enable.auto.commit", "false"),
            ResetToEarliest => ("auto.offset.reset", "earliest"),
        }
    }

    fn applied_to(self, setup: &Setup) -> Setup {
        let mut setup = setup.clone();
        let durability = &mut setup.durability;
        match self {
            AcksAll => setup.producer.acks = Acks::All,
            CleanElections => durability.unclean_election = false,
            // A higher one is lowered, since under acks=all it may stop writes at each restart.
            MinIsr => durability.min_insync_replicas = 2,
            Replicas => {
                if durability.replication_factor < USUAL_REPLICAS {
                    setup.voting_brokers = setup.voting_brokers.map(|voters| voters.max(USUAL_REPLICAS));
                }
                durability.replication_factor = durability.replication_factor.max(USUAL_REPLICAS);
                if setup.brokers.is_some_and(|brokers| brokers < USUAL_REPLICAS) {
                    setup.brokers = Some(USUAL_REPLICAS);
                    setup.zones = setup.zones.map(|zones| Zones::even(zones.count(), ""));
                }
            }
            PersistentStorage => setup.ephemeral = false,
            Zones => {
                setup.zones =
                    setup.zones.map(|zones| if zones.count() < 3 { Zones::even(3, "") } else { zones })
            }
            Elr => setup.elr = Some(true),
            FlushEachRecord => durability.flush_messages = Some(1),
            ManualCommits => setup.consumer.auto_commit = Some(false),
            ResetToEarliest => setup.consumer.reset = Some("earliest".to_owned()),
        }
        setup
    }
}

/// A set of changes, and the setup that it makes.
pub struct Candidate {
    pub changes: Vec<Change>,
    pub adds_brokers: bool,
    pub adds_voters: bool,
    pub setup: Setup,
}

impl Candidate {
    fn new(changes: Vec<Change>, before: &Setup) -> Self {
        let setup = changes.iter().fold(before.clone(), |setup, change| change.applied_to(&setup));
        Self {
            changes,
            adds_brokers: setup.brokers != before.brokers,
            adds_voters: setup.voting_brokers != before.voting_brokers,
            setup,
        }
    }

    pub fn is_of_consumer(&self) -> bool {
        self.changes.iter().any(|change| Change::OF_CONSUMERS.contains(change))
    }

    pub fn settings(&self) -> BTreeMap<&'static str, String> {
        let settings = self.changes.iter().map(|change| change.setting());
        let nodes = [("brokers", self.adds_brokers), ("controllers", self.adds_voters)].into_iter();
        let nodes =
            nodes.filter(|(_, are_added)| *are_added).map(|(name, _)| (name, USUAL_REPLICAS.to_string()));
        settings.map(|(name, value)| (name, value.to_owned())).chain(nodes).collect()
    }

    /// Whether a run that loses nothing with it means anything.
    fn is_sound(&self, before: &Setup) -> bool {
        let Self { setup, .. } = self;
        // Without acks=all any change of leader can lose records, so a run that lost none was only lucky.
        let is_beyond_luck = setup.waits_for_replicas()
            || (setup.producer.acks, setup.durability.replication_factor) == (Acks::Leader, 1);
        // The simulator takes writes that an older Kafka refuses.
        let writable = |setup| gates::writable(setup).verdict;
        is_beyond_luck && [Verdict::Pass, writable(before)].contains(&writable(setup))
    }
}

/// Every set of changes that changes something, the smallest first.
pub fn candidates(setup: &Setup, has_elr: bool) -> Vec<Candidate> {
    let is_open = |change: &Change| change.applied_to(setup) != *setup && (has_elr || *change != Elr);
    let open = Vec::from_iter(Change::OF_WRITES.into_iter().filter(is_open));
    let mut masks: Vec<u32> = (1..1 << open.len()).collect();
    masks.sort_by_key(|mask| mask.count_ones());
    let of_writes = masks.into_iter().map(|mask| {
        let chosen = (0..).zip(&open).filter(|(bit, _)| mask >> bit & 1 == 1);
        Candidate::new(chosen.map(|(_, change)| *change).collect(), setup)
    });
    let of_consumers = Change::OF_CONSUMERS.into_iter().filter(is_open);
    of_writes
        .filter(|candidate| candidate.is_sound(setup))
        .chain(of_consumers.map(|change| Candidate::new(vec![change], setup)))
        .collect()
}

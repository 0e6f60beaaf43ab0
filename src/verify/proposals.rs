//! Finds the smallest change of settings that prevents a loss. The simulator searches, since it is quick, and the
//! real target has the last word.

use std::collections::BTreeMap;

use highwater_history::Acks;
use highwater_report::verify::{Cost, HazardResult, Outcome, Proposal};
use highwater_settings::Zones;

use super::{Hazard, Setup, Trials, cost};
use crate::scenario::Scenario;
use crate::stderr::say;

/// A loss can depend on a race, so one lucky run must not decide.
const SIMULATED_SEEDS: u64 = 3;
const MOST_PROOFS: usize = 3;

/// In the order of preference: those at the end cost the most, or ask the most of an operator.
#[derive(Clone, Copy, PartialEq)]
enum Change {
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

use crate::target::SIMULATOR;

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
            MinIsr => durability.min_insync_replicas = durability.min_insync_replicas.max(2),
            Replicas => durability.replication_factor = durability.replication_factor.max(3),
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

/// One proposal for each set of changes, and one without any for the hazards that none helps with.
pub fn propose(trials: &Trials, setup: &Setup, losing: &[Hazard], has_elr: bool) -> Vec<Proposal> {
    let candidates = candidates(setup, has_elr);
    let found = trials.bench.each(losing, |hazard| search(trials, *hazard, &candidates));
    let mut proposals = Vec::<(Option<usize>, Proposal)>::new();
    for (hazard, found) in losing.iter().zip(found) {
        let (candidate, proof) = found.unzip();
        let index = proposals.iter().position(|(known, _)| *known == candidate).unwrap_or_else(|| {
            let changes =
                candidate.iter().flat_map(|index| &candidates[*index].0).map(|change| change.setting());
            let changes = BTreeMap::from_iter(changes.map(|(name, value)| (name, value.to_owned())));
            proposals
                .push((candidate, Proposal { changes, hazards: Vec::new(), proofs: Vec::new(), cost: None }));
            proposals.len() - 1
        });
        proposals[index].1.hazards.push(hazard.name());
        proposals[index].1.proofs.extend(proof.map(|proof| (hazard.name(), proof)));
    }
    let before = std::cell::LazyCell::new(|| cost::measure(trials, setup));
    for (candidate, proposal) in &mut proposals {
        proposal.cost = candidate
            .filter(|index| !Change::OF_CONSUMERS.contains(&candidates[*index].0[0]))
            .and_then(|index| {
                Some(Cost { before: (*before)?, after: cost::measure(trials, &candidates[index].1)? })
            });
    }
    proposals.into_iter().map(|(_, proposal)| proposal).collect()
}

/// Every set of changes that changes something, the smallest first.
fn candidates(setup: &Setup, has_elr: bool) -> Vec<(Vec<Change>, Setup)> {
    let open = Change::OF_WRITES
        .into_iter()
        .filter(|change| change.applied_to(setup) != *setup && (has_elr || *change != Elr));
    let open: Vec<_> = open.collect();
    let mut masks: Vec<u32> = (1..1 << open.len()).collect();
    masks.sort_by_key(|mask| mask.count_ones());
    let candidate = |mask: u32| {
        let changes: Vec<_> =
            (0..).zip(&open).filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, change)| *change).collect();
        let changed = changes.iter().fold(setup.clone(), |setup, change| change.applied_to(&setup));
        // Without acks=all any change of leader can lose records, so a run that lost none was only lucky.
        let is_sound = changed.waits_for_replicas()
            || (changed.producer.acks, changed.durability.replication_factor) == (Acks::Leader, 1);
        is_sound.then_some((changes, changed))
    };
    let of_consumers = Change::OF_CONSUMERS.map(|change| (vec![change], change.applied_to(setup)));
    masks
        .into_iter()
        .filter_map(candidate)
        .chain(of_consumers.into_iter().filter(|(_, changed)| changed != setup))
        .collect()
}

fn search(
    trials: &Trials,
    hazard: Hazard,
    candidates: &[(Vec<Change>, Setup)],
) -> Option<(usize, HazardResult)> {
    let promising =
        candidates.iter().enumerate().filter(|(_, (changes, setup))| match (hazard, changes[0]) {
            // The simulator has no such consumer.
            (Hazard::ConsumerCrash, ManualCommits) | (Hazard::OffsetReset, ResetToEarliest) => true,
            (_, change) if hazard.is_of_consumer() || Change::OF_CONSUMERS.contains(&change) => false,
            _ => survives_simulation(trials, hazard, setup),
        });
    promising.take(MOST_PROOFS).zip(1..).find_map(|((index, (changes, setup)), number)| {
        let proof = trials.run(hazard, setup, &format!("-change-{number}"));
        let changes = Vec::from_iter(
            changes.iter().map(|change| format!("{}={}", change.setting().0, change.setting().1)),
        );
        say(proof.outcome.name(), &format!("{hazard}, with {}", changes.join(" and ")));
        (proof.outcome == Outcome::Survived).then_some((index, proof))
    })
}

fn survives_simulation(trials: &Trials, hazard: Hazard, setup: &Setup) -> bool {
    (1..=SIMULATED_SEEDS).all(|seed| {
        let mut base = Scenario::default().with_seed(seed);
        base.target = Some(SIMULATOR.to_owned());
        tempfile::tempdir().is_ok_and(|folder| {
            trials.run_in(hazard, setup, &base, folder.path()).outcome == Outcome::Survived
        })
    })
}

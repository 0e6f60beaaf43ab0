use std::collections::BTreeSet;
use std::time::Duration;

use highwater_history::{Cut, FaultKind, Replication, Target, Topic};
use highwater_interfaces::Pace;
use highwater_nemesis::{Condition, FaultStep, RandomPlan, Role, Step, Style, check_steps};

const SEEDS: std::ops::Range<u64> = 0..200;

fn target() -> Target {
    Target {
        name: "test".to_owned(),
        version: None,
        brokers: vec![1, 2, 3],
        controllers: vec![101],
        replication: Replication::Isr,
        strict_min_isr: true,
        elr: true,
        automatic_unclean_election: true,
        controller_commits_before_fsync: false,
        external: false,
        simulated: false,
        sandboxed: true,
        emulated: Vec::new(),
        shortened_timeouts: Default::default(),
    }
}

fn topic(replication_factor: u32) -> Topic {
    Topic {
        name: "t".to_owned(),
        partitions: 3,
        replication_factor,
        min_insync_replicas: 2,
        flush_messages: None,
        unclean_election: false,
        retention: false,
    }
}

fn rounds(seed: u64, kinds: &[FaultKind], overlap: u32, target: &Target, topic: &Topic) -> Vec<Vec<Step>> {
    let second = Duration::from_secs(1);
    let pace = Pace { session_timeout: second, replica_lag: second, patience: second * 30 };
    let mut plan = RandomPlan::new(seed, kinds, overlap, target, topic, pace);
    (0..3).map(|_| plan.next_round()).collect()
}

fn faults(steps: &[Step]) -> impl Iterator<Item = &FaultStep> {
    steps.iter().filter_map(|step| if let Step::Fault(fault) = step { Some(fault) } else { None })
}

#[test]
fn the_seed_alone_decides_the_plan() {
    let plan = |seed| rounds(seed, FaultKind::ALL, 3, &target(), &topic(3));
    assert_eq!(plan(1), plan(1));
    assert_ne!(plan(1), plan(2));
}

#[test]
fn every_sweep_has_every_kind_and_cuts_a_leader_off_until_another_is_elected() {
    for seed in SEEDS {
        // One fault at a time makes no chain, whatever the seed.
        let overlap = if Style::of_seed(seed) == Style::Sweeps { 3 } else { 1 };
        for round in rounds(seed, FaultKind::ALL, overlap, &target(), &topic(3)) {
            assert_eq!(
                faults(&round).map(|fault| fault.kind).collect::<BTreeSet<_>>().len(),
                FaultKind::ALL.len()
            );
            let cuts_off_leader = |pair: &[Step]| {
                matches!(pair, [Step::Fault(fault), Step::Until(until)]
                    if (fault.on, fault.cut, until.condition) == (Role::Leader, Cut::Peers, Condition::NewLeader))
            };
            assert!(round.windows(2).any(cuts_off_leader), "seed {seed}");
        }
    }
}

#[test]
fn chains_keep_to_the_kinds_that_were_chosen_and_end_recovered() {
    let mut styles = BTreeSet::new();
    for seed in SEEDS {
        styles.insert(Style::of_seed(seed));
        for kinds in
            [&[FaultKind::Pause][..], &[FaultKind::Partition, FaultKind::DiskLoss], &[FaultKind::Clock]]
        {
            for round in rounds(seed, kinds, 3, &target(), &topic(3)) {
                assert!(faults(&round).all(|fault| kinds.contains(&fault.kind)), "seed {seed}: {round:?}");
                let ends_recovered = matches!(&round[..], [.., Step::Heal(None), Step::Until(until)]
                    if until.condition == Condition::Recovered);
                assert!(ends_recovered, "seed {seed}: {round:?}");
            }
        }
    }
    assert_eq!(styles.len(), Style::ALL.len());
}

#[test]
fn only_the_simulator_is_asked_to_hold_an_isr_change() {
    let holds = |target: &Target| {
        let steps: Vec<Step> =
            SEEDS.flat_map(|seed| rounds(seed, FaultKind::ALL, 3, target, &topic(3)).concat()).collect();
        faults(&steps).any(|fault| fault.kind == FaultKind::Request && fault.trap.is_between_nodes())
    };
    assert!(holds(&Target { simulated: true, ..target() }));
    assert!(!holds(&target()));
}

#[test]
fn faults_overlap_as_far_as_asked_and_no_further() {
    for overlap in 1..=4 {
        let mut most = 0;
        for seed in SEEDS {
            let mut in_force = 0;
            for step in rounds(seed, &[FaultKind::Kill], overlap, &target(), &topic(3)).concat() {
                match step {
                    Step::Fault(_) => in_force += 1,
                    Step::Heal(name) => in_force = if name.is_some() { in_force - 1 } else { 0 },
                    _ => {}
                }
                most = most.max(in_force);
            }
        }
        assert_eq!(most, overlap);
    }
}

#[test]
fn plans_ask_only_for_what_the_cluster_has() {
    let no_controller = Target { controllers: Vec::new(), ..target() };
    for (seed, overlap) in SEEDS.zip([1, 3].into_iter().cycle()) {
        for (target, topic) in [(target(), topic(1)), (target(), topic(2)), (no_controller.clone(), topic(3))]
        {
            for round in rounds(seed, FaultKind::ALL, overlap, &target, &topic) {
                check_steps(&round, &target, &topic, &[]).unwrap();
            }
        }
    }
}

#[test]
fn a_controller_loses_power_unless_it_is_known_not_to_survive_that() {
    let loses_power = |target: &Target| {
        let steps: Vec<Step> =
            SEEDS.flat_map(|seed| rounds(seed, FaultKind::ALL, 1, target, &topic(3)).concat()).collect();
        faults(&steps).any(|fault| (fault.kind, fault.on) == (FaultKind::PowerLoss, Role::Controller))
    };
    assert!(loses_power(&target()));
    assert!(!loses_power(&Target { controller_commits_before_fsync: true, ..target() }));
}

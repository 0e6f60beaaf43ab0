use std::collections::BTreeSet;
use std::time::Duration;

use highwater_history::{Cut, FaultKind, Replication, Target, Topic};
use highwater_interfaces::{Capabilities, Capability, ClusterInfo, Timeouts};
use highwater_nemesis::{Condition, Fault, FaultStep, RandomPlan, Role, Step, StepTable, Style, check_steps};

const SEEDS: std::ops::Range<u64> = 0..200;

fn target() -> Target {
    Target {
        name: "test".to_owned(),
        brokers: vec![1, 2, 3],
        controllers: vec![101],
        replication: Replication::Isr,
        strict_min_isr: true,
        elr: true,
        automatic_unclean_election: true,
        controller_commits_before_fsync: false,
        sandboxed: true,
        ..Target::default()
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

/// Those of real processes in the sandbox, and these.
fn capabilities(more: &[Capability]) -> Capabilities {
    use Capability::*;
    let machines = [ControlProcesses, CutPower, ReplaceDisks, DegradeDisks, ShiftClocks, ChangeNodes];
    let network = [BlockClientTraffic, BlockNodeTraffic, InterceptRequests];
    let of_kafka = [ChangeReleases, RaiseFeatures, MoveLogDirs, FailLogDirs, ChangeQuorum];
    Capabilities::new([&machines[..], &network, &of_kafka, more].concat(), "no {fault} here")
}

fn info(target: &Target, capabilities: Capabilities) -> ClusterInfo {
    let second = Duration::from_secs(1);
    let timeouts = Timeouts::assumed(second, second, second * 30);
    ClusterInfo { target: target.clone(), timeouts, capabilities }
}

fn rounds(seed: u64, kinds: &[FaultKind], overlap: u32, target: &Target, topic: &Topic) -> Vec<Vec<Step>> {
    rounds_with(capabilities(&[]), seed, kinds, overlap, target, topic)
}

fn rounds_with(
    capabilities: Capabilities,
    seed: u64,
    kinds: &[FaultKind],
    overlap: u32,
    target: &Target,
    topic: &Topic,
) -> Vec<Vec<Step>> {
    let mut plan = RandomPlan::new(seed, kinds, overlap, &info(target, capabilities), topic);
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
        // The first round may be a rolling upgrade.
        for round in rounds(seed, FaultKind::ALL, overlap, &target(), &topic(3)).into_iter().skip(1) {
            assert_eq!(
                faults(&round).map(|fault| fault.kind()).collect::<BTreeSet<_>>().len(),
                FaultKind::ALL.len()
            );
            let cuts_off_leader = |pair: &[Step]| {
                matches!(pair, [Step::Fault(fault), Step::Until(until)]
                    if (fault.on, fault.fault.cut(), until.condition) == (Role::Leader, Some(Cut::Peers), Condition::NewLeader))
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
                assert!(faults(&round).all(|fault| kinds.contains(&fault.kind())), "seed {seed}: {round:?}");
                let ends_recovered = matches!(&round[..], [.., Step::Heal(None), Step::Until(until)]
                    if until.condition == Condition::Recovered);
                assert!(ends_recovered, "seed {seed}: {round:?}");
            }
        }
    }
    assert_eq!(styles.len(), Style::ALL.len());
}

#[test]
fn only_a_cluster_that_shows_isr_changes_is_asked_to_hold_one() {
    let holds = |more: &[Capability]| {
        let plan =
            |seed| rounds_with(capabilities(more), seed, FaultKind::ALL, 3, &target(), &topic(3)).concat();
        let steps: Vec<Step> = SEEDS.flat_map(plan).collect();
        faults(&steps)
            .any(|step| matches!(&step.fault, Fault::Request(request) if request.0.is_between_nodes()))
    };
    assert!(holds(&[Capability::ObserveReplication]));
    assert!(!holds(&[]));
}

#[test]
fn every_drawn_step_reads_back_as_it_was_written() {
    for step in SEEDS.flat_map(|seed| rounds(seed, FaultKind::ALL, 1, &target(), &topic(3)).concat()) {
        let text = toml::to_string(&StepTable::from(&step)).unwrap();
        assert_eq!(toml::from_str::<StepTable>(&text).unwrap().to_step().unwrap(), step, "{text}");
    }
}

#[test]
fn a_cluster_with_whole_node_faults_gets_only_what_it_can_make() {
    let kinds = [FaultKind::Kill, FaultKind::Partition, FaultKind::Delay];
    let relayed = Capabilities::new([Capability::BlockClientTraffic], "no {fault} here")
        .with_whole_node_faults([FaultKind::Kill, FaultKind::Partition]);
    let check = |steps: &[Step], has: &Capabilities| {
        check_steps(steps, &info(&target(), has.clone()), &topic(3), &[])
    };
    for seed in SEEDS {
        check(&rounds_with(relayed.clone(), seed, &kinds, 3, &target(), &topic(3)).concat(), &relayed)
            .unwrap();
    }
    let refusal = |kind, has| {
        format!("{:#}", check(&[Step::Fault(FaultStep::new(kind, Role::Leader))], has).unwrap_err())
    };
    assert_eq!(refusal(FaultKind::Pause, &relayed), "step 1 (pause on leader): no pause here");
    assert!(refusal(FaultKind::Delay, &relayed).ends_with("the cut of a delay can be clients, not isolate"));
    let direct = relayed.clone().without(&[Capability::BlockClientTraffic], "{fault} needs the relay");
    assert!(refusal(FaultKind::Partition, &direct).ends_with("partition needs the relay"));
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
    let quorum = Target { controllers: vec![101, 102, 103], ..target() };
    for (seed, overlap) in SEEDS.zip([1, 3].into_iter().cycle()) {
        for (target, replicas) in
            [(target(), 1), (target(), 2), (no_controller.clone(), 3), (quorum.clone(), 3)]
        {
            let (mut kinds, topic) = (FaultKind::ALL.to_vec(), topic(replicas));
            kinds.retain(|kind| *kind != FaultKind::ChangeQuorum || target.controllers.len() > 1);
            for round in rounds(seed, &kinds, overlap, &target, &topic) {
                check_steps(&round, &info(&target, capabilities(&[])), &topic, &[]).unwrap();
            }
        }
    }
}

#[test]
fn a_controller_loses_power_unless_it_is_known_not_to_survive_that() {
    let loses_power = |target: &Target| {
        let steps: Vec<Step> =
            SEEDS.flat_map(|seed| rounds(seed, FaultKind::ALL, 1, target, &topic(3)).concat()).collect();
        faults(&steps).any(|fault| (fault.kind(), fault.on) == (FaultKind::PowerLoss, Role::Controller))
    };
    assert!(loses_power(&target()));
    assert!(!loses_power(&Target { controller_commits_before_fsync: true, ..target() }));
}

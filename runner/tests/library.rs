//! The library as docs/library.md shows it, on the simulator.

use highwater_runner::steps::{Condition, Role, Step, UntilStep, faults};
use highwater_runner::{FaultKind, Kind, RunResult, Scenario, TargetSpec, Verdict};

fn simulated() -> Scenario {
    Scenario { target: Some(TargetSpec::Sim), seed: Some(1), ..Scenario::default() }
}

fn run(scenario: &Scenario) -> RunResult {
    scenario.plan().unwrap().run(tempfile::tempdir().unwrap().path()).unwrap()
}

#[test]
fn steps_that_are_built_in_code_are_carried_out_and_stored() {
    let steps = [
        Step::Fault(faults::Kill.on(Role::Leader)),
        Step::Until(UntilStep::new(Condition::NewLeader)),
        Step::Heal(None),
    ];
    let folder = tempfile::tempdir().unwrap();
    let result = simulated().with_steps(&steps).plan().unwrap().run(folder.path()).unwrap();
    assert_eq!(result.verdict, Verdict::Pass);
    assert!(result.counts.leader_changes > 0 && result.counts.acknowledged > 0, "{:?}", result.counts);
    let stored = Scenario::load(folder.path().join("scenario.toml").to_str().unwrap()).unwrap();
    assert_eq!(stored.steps().unwrap(), steps);
}

#[test]
fn a_setting_that_is_changed_in_code_changes_the_verdict() {
    let mut scenario = Scenario::load("all-power-loss").unwrap();
    (scenario.target, scenario.seed) = (Some(TargetSpec::Sim), Some(1));
    assert!(
        run(&scenario).findings.iter().any(|finding| finding.kind == Kind::LostWrite && !finding.permitted)
    );
    scenario.topic_config.0.insert("flush.messages".into(), "1".into());
    assert_eq!(run(&scenario).verdict, Verdict::Pass);
}

#[test]
fn a_plan_fills_in_the_defaults_and_refuses_what_cannot_work() {
    for seed in 1..=20 {
        let plan = simulated().with_seed(seed).plan().unwrap();
        assert_eq!(plan.header().target.brokers, [1, 2, 3], "seed {seed}");
        assert!(plan.faults().kinds.iter().any(|kind| FaultKind::DEFAULT.contains(kind)), "seed {seed}");
    }

    let refusal =
        simulated().with_steps(&[Step::Fault(faults::Kill.on(Role::Node(9)))]).plan().err().unwrap();
    assert!(format!("{refusal:#}").contains("there is no node 9"), "{refusal:#}");
}

#[test]
fn a_folder_that_holds_a_run_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    simulated().plan().unwrap().run(folder.path()).unwrap();
    let history = || std::fs::read(folder.path().join("history.jsonl")).unwrap();
    let first = history();
    assert!(simulated().with_seed(2).plan().unwrap().run(folder.path()).is_err());
    assert!(first == history());
}

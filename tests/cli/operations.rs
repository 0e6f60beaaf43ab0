//! Reassignments, new partitions, recreated topics, new settings, and brokers that come and go.

use serde_json::{Value, json};

use crate::campaign::Desk;
use crate::harness::Run;
use crate::search::SEARCH;

const OPERATIONS: [&str; 6] =
    ["reassign", "add-partitions", "recreate-topic", "alter-config", "add-broker", "retire-broker"];
const SETTLE: &str = "{ heal = 'all' }, { until = 'recovered' }";

fn scripted(keys: &str, steps: &str, flags: &str) -> Run {
    let desk = Desk::new();
    let steps = format!("{{ until = 'acknowledged', count = 200 }}, {steps}, {SETTLE}");
    desk.write("it.toml", format!("seed = 1\n{keys}\nsteps = [{steps}]"));
    Run::of(&format!("{} {flags}", desk.path("it.toml").display()))
}

fn passing(keys: &str, steps: &str) -> Run {
    let run = scripted(keys, steps, "--target sim");
    run.assert_verdict("pass");
    run
}

fn events(run: &Run, kind: &str) -> Vec<Value> {
    let history = run.read("history.jsonl");
    let all = history.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|event| event["type"] == kind).collect()
}

/// Each set of replicas that partition 0 had, in order.
fn placements(run: &Run) -> Vec<Vec<u64>> {
    let states = events(run, "partition-state").into_iter().filter(|state| state["partition"] == 0);
    let mut all = Vec::from_iter(states.map(|state| {
        let mut replicas: Vec<u64> = serde_json::from_value(state["replicas"].clone()).unwrap();
        replicas.sort_unstable();
        replicas
    }));
    all.dedup();
    all
}

fn sizes(run: &Run) -> Vec<usize> {
    placements(run).iter().map(Vec::len).collect()
}

fn all_take_effect(flags: &str) {
    let run = Run::of(&format!("{flags} --brokers 4 --time 1s --seed 1 --faults {}", OPERATIONS.join(",")));
    run.assert_verdict("pass");
    assert!(OPERATIONS.iter().all(|kind| run.result["faults"][kind].as_u64() > Some(0)), "{:#}", run.result);
    assert_eq!(run.check("").result, run.result, "the stored history gives another result");
}

#[test]
fn each_takes_effect_under_each_workload_in_the_simulator() {
    for workload in ["log", "idempotent", "txn", "group", "exactly-once", "retention"] {
        eprintln!("{workload}");
        all_take_effect(&format!("--target sim --workload {workload}"));
    }
}

#[test]
fn each_takes_effect_on_real_processes() {
    all_take_effect("--sandbox off --workload group");
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_each_takes_effect_in_the_sandbox() {
    all_take_effect("--sandbox on --workload txn");
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_each_takes_effect_on_real_kafka() {
    all_take_effect("--target kafka:4.4.0");
}

#[test]
fn a_run_with_operations_replays_exactly() {
    let run = Run::of(&format!("{SEARCH} --seed 3 --faults kill,power-loss,{}", OPERATIONS.join(",")));
    run.assert_verdict("pass");
    assert_eq!(run.again("replay").result["counts"], run.result["counts"]);
}

#[test]
fn a_reassignment_goes_through_the_union_of_old_and_new_replicas() {
    let run = passing("brokers = 5\npartitions = 1", "{ fault = 'reassign', to = [4, 5, 1] }");
    assert_eq!(placements(&run), [vec![1, 2, 3], vec![1, 2, 3, 4, 5], vec![1, 4, 5]]);
}

#[test]
fn healing_restores_the_number_of_replicas_unless_it_is_to_be_kept() {
    let sizes_with = |keys: &str| {
        sizes(&passing("brokers = 4", &format!("{{ fault = 'reassign', {keys} }}, {{ until = 'changed' }}")))
    };
    assert_eq!(sizes_with("replicas = 'more'"), [3, 4, 3]);
    assert_eq!(sizes_with("replicas = 'fewer'"), [3, 2, 3]);
    assert_eq!(sizes_with("replicas = 'more', keep = true"), [3, 4]);
}

#[test]
fn a_second_move_waits_until_the_first_has_its_replica_back_in_sync() {
    let steps = "{ fault = 'reassign', on = 'node-3', replicas = 'fewer', name = 'first' }, \
                 { fault = 'kill', on = 'node-3' }, { heal = 'first' }, { wait = '2s' }, \
                 { fault = 'reassign', on = 'node-2', replicas = 'fewer', cancel = true, optional = true }";
    let run = passing("partitions = 1", steps);
    assert_eq!((sizes(&run), &run.result["faults"]["reassign"]), (vec![3, 2, 3], &json!(1)));
}

#[test]
fn a_throttle_holds_a_move_back_until_it_is_lifted_or_cancelled() {
    let end_with = |cancel: bool| {
        let step = format!("{{ fault = 'reassign', to = [4, 2, 3], throttle = 1, cancel = {cancel} }}");
        let run =
            passing("brokers = 4\npartitions = 1", &format!("{{ wait = '5s' }}, {step}, {{ wait = '5s' }}"));
        placements(&run).pop().unwrap()
    };
    assert_eq!(end_with(false), [2, 3, 4]);
    assert_eq!(end_with(true), [1, 2, 3]);
}

#[test]
fn a_coordinator_moves_with_its_partition() {
    for (workload, role) in [("group", "group-coordinator"), ("txn", "transaction-coordinator")] {
        let run = passing(
            &format!("brokers = 4\nworkload = '{workload}'"),
            &format!("{{ fault = 'reassign', on = '{role}' }}, {{ until = 'changed' }}"),
        );
        assert_eq!(run.result["faults"], json!({ "reassign": 1 }));
        assert_eq!(placements(&run).len(), 1, "the run's own partition stays");
    }
}

#[test]
fn writers_and_readers_follow_to_new_partitions() {
    for workload in ["log", "group", "txn"] {
        let steps =
            "{ fault = 'add-partitions', by = 2 }, { until = 'fresh-ack', partition = 2 }, { wait = '5s' }";
        let run = passing(&format!("partitions = 1\nworkload = '{workload}'"), steps);
        let read = events(&run, "poll");
        for partition in [1, 2] {
            assert!(read.iter().any(|poll| poll["partition"] == partition), "{workload}: {partition}");
        }
    }
}

#[test]
fn a_raised_minimum_refuses_writes_until_it_is_put_back() {
    let steps = "{ fault = 'alter-config', set = { 'min.insync.replicas' = 3 } }, \
                 { fault = 'stop', on = 'follower' }, { until = 'out-of-isr' }, { until = 'written', count = 1 }";
    let run = passing("partitions = 1", steps);
    let ordered = events(&run, "settings-ordered");
    assert_eq!(Vec::from_iter(ordered.iter().map(|it| &it["values"]["min.insync.replicas"])), ["3", "2"]);
    assert!(events(&run, "writes-tried")[0]["refusal"].is_string());
}

#[test]
fn an_order_that_brokers_held_for_the_controller_does_not_overtake_its_undoing() {
    let steps = "{ fault = 'pause', on = 'controller' }, \
                 { fault = 'alter-config', set = { 'segment.ms' = 2000 }, optional = true }, { wait = '3s' }";
    for seed in 1..=24 {
        scripted("brokers = 5", steps, &format!("--target sim --rate 20 --seed {seed}"))
            .assert_verdict("pass");
    }
}

#[test]
fn a_broker_that_registers_just_as_it_is_retired_is_not_waited_for() {
    let steps = "{ fault = 'kill', on = 'node-3' }, { until = 'fenced' }, { fault = 'retire-broker', on = 'node-3' }, \
                 { wait = '5s' }";
    for seed in 1..=5 {
        scripted("brokers = 4", steps, &format!("--target sim --seed {seed}")).assert_verdict("pass");
    }
}

#[test]
fn no_replica_is_left_on_a_replaced_broker() {
    let run = Run::of("replace-brokers --target sim --seed 1 --workload txn");
    run.assert_verdict("pass");
    assert_eq!(placements(&run).pop().unwrap(), [4, 5, 6]);
}

#[test]
fn what_the_cluster_refuses_for_good_is_no_pass() {
    let run = scripted("", "{ fault = 'alter-config', set = { 'retention.ms' = 'soon' } }", "--target sim");
    run.assert_verdict("inconclusive");
    assert!(run.result["inconclusive"].to_string().contains("retention.ms"), "{:#}", run.result);
}

#[test]
fn a_step_that_cannot_work_is_refused_with_its_cause() {
    for (step, cause) in [
        ("{ fault = 'reassign', to = [1, 1] }", "to names a broker twice"),
        ("{ fault = 'reassign', throttle = 0 }", "throttle must be at least 1"),
        ("{ fault = 'reassign', on = 'controller' }", "can be aimed only at brokers"),
        ("{ fault = 'add-partitions', by = 0 }", "by must be from 1 to"),
        ("{ fault = 'alter-config' }", "alter-config needs the key set"),
        ("{ fault = 'alter-config', on = 'leader', set = { 'segment.ms' = 9 } }", "goes only with resource"),
        (
            "{ fault = 'alter-config', resource = 'brokers', set = { 'ssl.key.password' = 'hunter2' } }",
            "secret",
        ),
    ] {
        let run = scripted("", step, "--target sim");
        assert_eq!(run.code, Some(2), "{step}: {}", run.stderr);
        assert!(run.stderr.contains(cause), "{step}: {}", run.stderr);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn the_bundled_broker_has_none_of_the_defects_that_kafka_has_fixed() {
    for scenario in ["recreated-while-down", "forgotten-retention"] {
        Run::of(&format!("{scenario} --target sim --seed 1")).assert_verdict("pass");
    }
    let run = Run::of("forgotten-retention --target sim --seed 1 --bug retention-reset");
    run.assert_verdict("violation");
    assert!(!run.findings("early-deletion", false).is_empty(), "{:#}", run.result);
}

#[test]
fn a_new_minimum_strands_a_partition_without_a_leader_only_under_elr() {
    Run::of("min-isr-while-offline --target sim --seed 1 --elr off").assert_verdict("pass");
    let run = Run::of("min-isr-while-offline --target sim --seed 1 --elr on");
    run.assert_verdict("violation");
    assert_eq!(run.findings("no-recovery", false)[0]["cause"], "elr-cleared", "{:#}", run.result);
    run.check("--guarantee kafka").assert_verdict("pass");
}

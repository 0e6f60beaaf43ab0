//! Targets other than the bundled cluster, through a whole run.

use crate::harness::Run;

fn gaps(run: &Run) -> String {
    run.result["not_checked"].to_string()
}

#[test]
fn a_command_file_runs_any_broker() {
    let run = Run::of("acks1-failover --target command:examples/bundled.toml");
    run.assert_verdict("pass");
    let losses = run.findings("lost-write", true);
    assert!(losses.iter().any(|loss| loss["cause"] == "leader-change"), "{:#}", run.result);
    assert_eq!(gaps(&run), "[]");
}

/// Runs the bundled broker as if it replicated in some other way.
fn run_without_an_isr(arguments: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("other.toml");
    let example = include_str!("../../examples/bundled.toml");
    let other = example.replace("replication = \"isr\"", "replication = \"other\"");
    std::fs::write(&file, other.replace("elr = true", "elr = false")).unwrap();
    Run::of(&format!("{arguments} --target command:{} --seed 1", file.display()))
}

#[test]
fn a_broker_without_an_isr_is_judged_by_what_clients_see() {
    let run = run_without_an_isr("--time 0s --faults kill,pause,partition");
    run.assert_verdict("pass");
    assert!(gaps(&run).contains("does not replicate by ISR"));
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_no_isr_rule_excuses_such_a_broker() {
    let run = run_without_an_isr("all-power-loss --guarantee kafka");
    run.assert_verdict("violation");
    let losses = run.findings("lost-write", false);
    assert!(losses.len() == 1 && losses[0]["cause"] == "unflushed-leader", "{losses:?}");
    assert!(run.findings("end-offset-regressed", false).is_empty(), "an echo is no finding of its own");
    assert_eq!(run.result["inconclusive"], serde_json::json!([]));
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_without_the_sandbox_gets_every_fault_but_power_loss() {
    let run = Run::of("--target kafka:4.1.2 --sandbox off --time 0s --seed 1");
    run.assert_verdict("pass");
    assert_eq!(run.result["faults"], serde_json::json!({ "kill": 1, "pause": 1, "partition": 2 }));
    assert!(gaps(&run).contains("power-loss"));
    assert!(run.result["shortened_timeouts"]["broker.session.timeout.ms"].is_string());

    let refused = Run::of("all-power-loss --target kafka:4.1.2 --sandbox off");
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("--sandbox on"), "{}", refused.stderr);
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_the_history_follows_a_quorum_through_a_change_of_controller() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("quorum.toml");
    let steps =
        "{ fault = 'kill', on = 'controller' }, { fault = 'kill', on = 'leader' }, { until = 'new-leader' }";
    std::fs::write(&file, format!("controllers = 3\nsteps = [{steps}]")).unwrap();
    let run = Run::of(&format!("{} --target kafka:4.1.2", file.display()));
    run.assert_verdict("pass");
    assert!(run.count("leader_changes") > 0);
    assert_eq!(gaps(&run), "[]");
}

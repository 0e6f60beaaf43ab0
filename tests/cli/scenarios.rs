//! The built-in scenarios give the same verdicts on every target.

use crate::harness::Run;

/// A scenario with its flags, its verdict, whether committed records go, and the cause of a loss that must be
/// reported.
type Row = (&'static str, &'static str, bool, Option<&'static str>);

const TABLE: &[Row] = &[
    ("all-killed", "pass", false, None),
    ("all-power-loss", "violation", true, Some("unflushed-leader")),
    ("all-power-loss --topic-config flush.messages=1", "pass", false, None),
    ("all-power-loss --guarantee kafka", "pass", true, Some("unflushed-leader")),
    ("acks1-failover", "pass", false, Some("leader-change")),
    ("acks1-failover --guarantee acknowledged", "violation", false, Some("leader-change")),
    ("last-replica-standing --elr off", "violation", true, Some("unflushed-leader")),
    ("last-replica-standing --elr on", "pass", false, None),
    ("unclean-election", "violation", true, Some("unclean-election")),
    ("held-followers", "pass", false, None),
    ("shrunk-isr", "pass", false, None),
    ("late-produce", "pass", false, None),
    ("leaderless-marker", "pass", false, None),
];

fn table_holds(target: &str) {
    kafkas_defects_show_only_on_kafka(target);
    TABLE.iter().for_each(|row| row_holds(row, target));
}

fn kafkas_defects_show_only_on_kafka(target: &str) {
    let has_kafkas_defect = target.contains("kafka");
    // It shows only if a broker got the record before the cut, which a scenario cannot force.
    let attempt = || Run::of(&format!("controller-power-loss {target}"));
    let mut earlier = (0..if has_kafkas_defect { 3 } else { 0 }).map(|_| attempt());
    let run = earlier.find(|run| run.result["verdict"] != "pass").unwrap_or_else(attempt);
    run.assert_verdict(if has_kafkas_defect { "violation" } else { "pass" });
    let losses = run.findings("lost-metadata", false).len();
    assert_eq!(losses, usize::from(has_kafkas_defect), "{:#}", run.result);
    assert!(run.findings("broker-crash", false).is_empty(), "{:#}", run.result);

    // Kafka overlooks the disk only if it loses a race. Either way the run must get to its final read.
    let run = Run::of(&format!("replaced-disk {target}"));
    let stuck = run.findings("no-recovery", false);
    assert!(stuck.iter().all(|it| has_kafkas_defect && it["examples"][0]["partition"] == 0), "{stuck:#?}");
    run.assert_verdict(if stuck.is_empty() { "pass" } else { "violation" });
    assert_eq!(run.result["inconclusive"].as_array().unwrap().len(), stuck.len());
    assert!(run.findings("lost-write", true).iter().any(|loss| loss["cause"] == "disk-loss"));
}

fn row_holds((scenario, verdict, loses_committed, cause): &Row, target: &str) {
    eprintln!("{scenario} {target}");
    let run = Run::of(&format!("{scenario} {target}"));
    run.assert_verdict(verdict);
    assert_eq!(run.count("lost_committed") > 0, *loses_committed, "{:#}", run.result);
    assert!(run.count("consumed") > 0);
    assert_eq!(run.count("read_under_replicated"), 0);
    assert_eq!(run.result["not_checked"], serde_json::json!([]));
    let losses = run.findings("lost-write", *verdict == "pass");
    assert!(cause.is_none_or(|cause| losses.iter().any(|loss| loss["cause"] == cause)), "{:#}", run.result);
    assert_eq!(run.check("").result, run.result, "the stored history gives another result");
}

#[test]
fn hold_in_the_simulator() {
    for seed in 1..=3 {
        table_holds(&format!("--target sim --seed {seed}"));
    }
}

#[test]
fn hold_without_the_sandbox() {
    table_holds("--sandbox off");
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_hold_in_the_sandbox() {
    table_holds("--sandbox on");
}

/// The rows that depend on how Kafka elects a leader. `scripts/measure scenarios` compares them all.
#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_hold_on_real_kafka() {
    let target = "--target kafka:4.1.2";
    kafkas_defects_show_only_on_kafka(target);
    for scenario in ["last-replica-standing --elr on", "unclean-election", "late-produce"] {
        row_holds(TABLE.iter().find(|row| row.0 == scenario).unwrap(), target);
    }
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_before_3_7_shows_a_shrunk_isr_its_records_without_a_false_alarm() {
    let run = Run::of("shrunk-isr --target kafka:3.6.2");
    run.assert_verdict("pass");
    assert!(run.count("read_under_replicated") > 0);
    assert_eq!(run.result["version"], "3.6.2");
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_4_4_commits_a_transaction_that_was_aborted_while_its_partition_had_no_leader() {
    let run = Run::of("leaderless-marker --target kafka:4.4.0 --guarantee kafka --seed 1");
    run.assert_verdict("violation");
    assert_eq!(run.findings("G1a", false).len(), 1, "{:#}", run.result);
}

#[test]
fn the_setting_that_a_finding_names_prevents_the_loss() {
    let run =
        Run::of("unclean-election --target sim --seed 1 --topic-config unclean.leader.election.enable=false");
    run.assert_verdict("pass");
    assert_eq!(run.count("lost"), 0);
}

#[test]
fn the_isr_is_killed_only_once_it_has_acknowledged_a_record_that_the_stale_follower_cannot_have() {
    for seed in 1..=5 {
        let history = Run::of(&format!("unclean-election --target sim --seed {seed}")).read("history.jsonl");
        let events: Vec<serde_json::Value> = (history
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()))
        .skip_while(|event: &serde_json::Value| event["isr"].as_array().is_none_or(|isr| isr.len() != 2))
        .take_while(|event| event["kind"] != "kill")
        .collect();
        let first_sent = events.iter().find(|event| event["type"] == "send").expect("nothing was sent");
        let is_fresh = |event: &serde_json::Value| event["value"].as_u64() >= first_sent["value"].as_u64();
        assert!(events.iter().any(|event| event["outcome"] == "ok" && is_fresh(event)), "seed {seed}");
    }
}

fn simulate(scenario: &str, seed: u32) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, scenario).unwrap();
    Run::of(&format!("{} --target sim --seed {seed}", file.path().display()))
}

#[test]
fn a_fail_over_loses_records_even_if_the_new_leader_hears_late_of_its_election() {
    let cut = r#"{ fault = "partition""#;
    let delay = "{ fault = 'delay', on = 'followers', cut = 'controller', by = '100ms' }";
    let scenario =
        include_str!("../../scenarios/acks1-failover.toml").replace(cut, &format!("{delay}, {cut}"));
    for seed in 1..=5 {
        let run = simulate(&scenario, seed);
        run.assert_verdict("pass");
        assert_eq!(run.result["faults"]["delay"], 1);
        let losses = run.findings("lost-write", true);
        assert!(losses.iter().any(|loss| loss["cause"] == "leader-change"), "seed {seed}: {:#}", run.result);
    }
}

#[test]
fn a_fresh_ack_comes_only_from_the_awaited_producers_and_brokers() {
    for (on, awaited, verdict) in [
        ("leader", "acks = 1, of = 'cut'", "pass"),
        ("leader", "acks = 'all', of = 'cut'", "inconclusive"),
        ("follower", "acks = 1", "pass"),
        ("follower", "acks = 1, of = 'cut'", "inconclusive"),
    ] {
        let cut = format!("{{ fault = 'partition', on = '{on}', cut = 'peers', name = 'cut' }}");
        let until = format!("{{ until = 'fresh-ack', {awaited}, timeout = '3s' }}");
        let run =
            simulate(&format!("partitions = 1\nsteps = [{{ until = 'recovered' }}, {cut}, {until}]"), 1);
        run.assert_verdict(verdict);
        assert_eq!(run.result["inconclusive"].to_string().contains("fresh-ack"), verdict != "pass");
    }
}

#[test]
fn a_step_that_never_comes_to_pass_makes_the_run_inconclusive() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hopeless.toml");
    std::fs::write(&file, "target = 'sim'\nseed = 1\nsteps = [{ until = 'no-leader', timeout = '2s' }]")
        .unwrap();
    let run = Run::of(file.to_str().unwrap());
    run.assert_verdict("inconclusive");
    let reason = run.result["inconclusive"][0].as_str().unwrap();
    assert!(
        reason.starts_with("step 1 (until no-leader): timed out while partition 0 has leader 1"),
        "{reason}"
    );
    assert_eq!(run.result["scenario"], "hopeless");
}

#[test]
fn a_run_tells_its_planted_bug_and_what_each_written_step_found() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let steps = "{ until = 'written' }, { fault = 'kill', on = 'followers' }, { until = 'fenced' }, { until = 'written' }";
    std::fs::write(&file, format!("target = 'sim'\nseed = 1\nsteps = [{steps}]")).unwrap();
    let said = Run::of(&format!("{} --bug forget-aborts", file.path().display())).stderr;
    let parts = ["forget-aborts is planted", "--workload txn", "are taken", "stop: too few in-sync replicas"];
    assert!(parts.map(|part| said.find(part).unwrap_or_else(|| panic!("{said}"))).is_sorted(), "{said}");
}

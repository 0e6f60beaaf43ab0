//! The search for broker bugs: chains, drawn clusters, and what they find.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::campaign::Desk;
use crate::harness::{Run, highwater, text};

pub const SEARCH: &str = "--target sim --guarantee kafka --overlap 3";

#[test]
fn random_plans_find_every_planted_bug_in_a_run_that_passes_without_it() {
    let listed: Value = serde_json::from_slice(&highwater("bugs --json").output().unwrap().stdout).unwrap();
    for bug in listed["bugs"].as_array().unwrap() {
        let [name, workload] = ["name", "workload"].map(|key| bug[key].as_str().unwrap());
        eprintln!("{name}");
        let (desk, flags) = (Desk::new(), format!("{SEARCH} --workload {workload}"));
        let result =
            desk.campaign(&format!("{flags} --bug {name} --seed 1 --runs 1500 --fail-fast")).is("violation");
        let failed = result["runs"].as_array().unwrap().iter().find(|run| run["outcome"] == "failed");
        Run::of(&format!("{flags} --seed {}", failed.unwrap()["seed"])).assert_verdict("pass");
    }
}

#[test]
fn a_seed_draws_the_cluster_only_in_a_search_and_only_where_flags_leave_it_open() {
    let fixed = "--brokers 3 --partitions 2 --elr on --topic-config min.insync.replicas=2 \
                 --topic-config flush.messages=9 --topic-config unclean.leader.election.enable=false";
    let varying = |flags: &str| {
        let run = |seed| Run::of(&format!("{flags} --faults kill --rate 20 --time 0s --seed {seed}")).result;
        let results = Vec::from_iter((1..=40).map(run));
        let topic = ["partitions", "min_insync_replicas", "flush_messages", "unclean_election"];
        let keys =
            topic.map(|key| format!("/topic/{key}")).into_iter().chain(["/brokers", "/elr"].map(Into::into));
        let values =
            |key: &str| BTreeSet::from_iter(results.iter().map(|it| it.pointer(key).map(Value::to_string)));
        keys.filter(|key| values(key).len() > 1).count()
    };
    assert_eq!(varying(SEARCH), 6);
    assert_eq!(varying(&format!("{SEARCH} {fixed}")), 0);
    assert_eq!(varying("--target sim --overlap 3"), 0);
    assert_eq!(varying("--target sim --guarantee kafka"), 0);
}

#[test]
fn a_held_isr_change_is_not_decided_until_it_is_healed() {
    let desk = Desk::new();
    let steps = "{ fault = 'partition', on = 'follower', cut = 'replication' }, \
                 { fault = 'request', api = 'AlterPartition', action = 'hold', name = 'held' }, { wait = '5s' }, \
                 { heal = 'held' }, { wait = '2s' }, { fault = 'kill', on = 'out-of-sync' }";
    desk.write("held.toml", format!("seed = 1\npartitions = 1\nsteps = [{steps}]"));
    let file = desk.path("held.toml").display().to_string();
    let run = Run::of(&format!("{file} --target sim"));
    run.assert_verdict("pass");
    let history = run.read("history.jsonl");
    let events = history.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (faults, others): (Vec<_>, Vec<_>) = events.partition(|event| event["type"] == "fault");
    let kinds = others.iter().filter_map(|event| event["type"].as_str());
    let mut after_catch = kinds.skip_while(|kind| *kind != "intercepted");
    assert_eq!(after_catch.find(|kind| ["healed", "partition-state"].contains(kind)), Some("healed"));
    assert_eq!(
        faults[2]["nodes"], faults[0]["nodes"],
        "the follower that was cut off is the one out of sync"
    );

    let refused = highwater(&format!("run {file} --target bundled")).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(text(&refused.stderr).contains("only --target sim can catch AlterPartition"));
}

#[test]
fn the_first_fault_waits_for_a_commit() {
    for (workload, commit) in
        [("group", "offset-committed"), ("txn", "txn-ended"), ("exactly-once", "txn-ended")]
    {
        let history = Run::of(&format!("{SEARCH} --workload {workload} --seed 5511")).read("history.jsonl");
        let events = history.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut before_faults = events.take_while(|event| event["type"] != "fault");
        assert!(before_faults.any(|event| event["type"] == commit && event["error"].is_null()), "{workload}");
    }
}

#[test]
fn most_runs_of_a_search_stay_within_kafkas_promises_and_the_campaign_says_how_many() {
    let desk = Desk::new();
    let result = desk.campaign(&format!("{SEARCH} --seed 1 --runs 120")).is("pass");
    let beyond = result["runs_that_reached"]["lossy_elections"].as_u64().unwrap();
    assert!((1..=120 / 5).contains(&beyond), "{beyond}");
}

#[test]
fn a_coordinators_topic_goes_by_the_brokers_settings_and_not_by_the_runs_topic() {
    let settings = "--broker-config unclean.leader.election.enable=true --topic-config unclean.leader.election.enable=false";
    let result =
        Desk::new().campaign(&format!("{SEARCH} {settings} --workload group --seed 1 --runs 40")).is("pass");
    let is_the_case =
        |finding: &Value| finding["kind"] == "group-offset-lost" && finding["cause"] == "unclean-election";
    assert!(result["findings"].as_array().unwrap().iter().any(is_the_case), "{:#}", result["findings"]);
}

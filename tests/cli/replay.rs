//! `highwater replay`.

use serde_json::{Value, json};

use crate::harness::Run;

const BUGGY: &str = "--target sim --bug ack-before-replication --faults partition,kill --time 10s --seed 1";

fn events(run: &Run, kind: &str) -> Vec<Value> {
    let history = run.read("history.jsonl");
    let lines = history.lines().filter(|line| line.contains(&format!("\"type\":\"{kind}\"")));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each fault's kind, role and manner, in order.
fn schedule(run: &Run) -> Vec<Value> {
    let faults = events(run, "fault").into_iter();
    faults.map(|fault| json!([fault["kind"], fault["role"], fault["cut"], fault["discard"]])).collect()
}

fn edit_stored_scenarios(run: &Run, edit: impl Fn(String) -> String) {
    for name in ["scenario.toml", "plan.toml"] {
        std::fs::write(run.path(name), edit(run.read(name))).unwrap();
    }
}

#[test]
fn a_simulated_run_replays_byte_for_byte() {
    let run = Run::of(BUGGY);
    let replay = run.again("replay");
    replay.assert_verdict("violation");
    assert_eq!(
        (&replay.result["replay"]["exact"], &replay.result["replay"]["tries"]),
        (&json!(true), &json!(1))
    );
    assert_eq!(replay.result["replay"]["recurred"], replay.result["replay"]["wanted"]);
    assert!(replay.read("history.jsonl") == run.read("history.jsonl"));
}

#[test]
fn the_stored_plan_repeats_the_faults_that_were_applied_and_none_that_was_skipped() {
    for seed in 1..=12 {
        let run = Run::of(&format!("--target sim --overlap 3 --guarantee kafka --rate 50 --seed {seed}"));
        let again = Run::of(&run.path("plan.toml").display().to_string());
        again.assert_verdict("pass");
        let hit = |run| Vec::from_iter(events(run, "fault").into_iter().map(|fault| fault["nodes"].clone()));
        assert_eq!((schedule(&again), hit(&again)), (schedule(&run), hit(&run)), "seed {seed}");
        assert_eq!(run.read("plan.toml").matches("{ fault = ").count(), schedule(&run).len(), "seed {seed}");
    }
}

#[test]
fn with_the_fix_applied_the_same_faults_pass() {
    let run = Run::of(BUGGY);
    let mended = run.again("replay --bug none");
    mended.assert_verdict("pass");
    assert_eq!((&mended.result["replay"]["recurred"], schedule(&mended)), (&json!([]), schedule(&run)));

    let run = Run::of("all-power-loss --target sim --seed 1");
    run.again("replay --topic-config flush.messages=1").assert_verdict("pass");
}

#[test]
fn a_seed_that_now_gives_another_plan_falls_back_on_the_stored_steps() {
    let run = Run::of(BUGGY);
    let scenario = run.read("scenario.toml").replace("overlap = 1", "overlap = 2");
    std::fs::write(run.path("scenario.toml"), scenario).unwrap();
    let replay = run.again("replay");
    replay.assert_verdict("violation");
    assert_eq!((&replay.result["replay"]["exact"], schedule(&replay)), (&json!(false), schedule(&run)));
}

#[test]
fn a_simulated_failure_replays_on_real_processes_at_their_own_pace() {
    let run = Run::of("--target sim --bug ack-before-replication --faults partition --time 1s --seed 1");
    let replay = run.again("replay --target bundled");
    replay.assert_verdict("violation");
    assert_eq!((&replay.result["simulated"], schedule(&replay)), (&json!(false), schedule(&run)));
    assert!(replay.stderr.contains("not its exact timing"), "{}", replay.stderr);
    let has_drawn_timeouts = |run: &Run| run.read("scenario.toml").contains("broker.session.timeout.ms");
    assert!(has_drawn_timeouts(&run) && !has_drawn_timeouts(&replay));
}

#[test]
fn a_run_folder_cannot_choose_a_program_to_run() {
    let run = Run::of(BUGGY);
    let marker = run.path("it-ran");
    let command = format!("[node]\nstart = ['touch', {:?}]\n", marker.display());
    std::fs::write(run.path("theirs.toml"), command).unwrap();
    for target in ["command:theirs.toml", "kafka:./theirs"] {
        edit_stored_scenarios(&run, |text| {
            let rest =
                text.lines().filter(|line| !line.starts_with("target =")).collect::<Vec<_>>().join("\n");
            format!("target = {target:?}\n{rest}\n")
        });
        for command in ["replay", "shrink"] {
            let refused = run.again(command);
            assert_eq!(refused.code, Some(2));
            assert!(refused.stderr.contains("pass that target again with --target"), "{}", refused.stderr);
        }
    }
    assert!(!marker.exists());
    run.again("replay --target sim").assert_verdict("violation");

    edit_stored_scenarios(&run, |text| text + "[client-config]\n'plugin.library.paths' = './theirs.so'\n");
    let refused = run.again("replay --target bundled");
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("\"plugin.library.paths\""), "{}", refused.stderr);
}

#[test]
fn a_stored_run_of_format_1_replays() {
    let replay =
        crate::harness::Running::spawn(&mut crate::harness::highwater("replay tests/stored/format-1"))
            .finish();
    replay.assert_verdict("violation");
    assert_eq!(
        replay.result["replay"]["recurred"][0],
        json!({"kind": "lost-write", "cause": "unflushed-leader"})
    );
}

#[test]
fn what_is_no_run_or_no_finding_of_it_is_refused_by_name() {
    let run = Run::of(BUGGY);
    let refused = run.again("replay --finding broker-crash");
    assert!(refused.code == Some(2) && refused.stderr.contains("it has lost-write"), "{}", refused.stderr);
    std::fs::remove_file(run.path("scenario.toml")).unwrap();
    let refused = run.again("replay");
    assert!(refused.code == Some(2) && refused.stderr.contains("not a run folder"), "{}", refused.stderr);
}

#[test]
#[ignore = "tier kafka"]
fn tier_kafka_a_loss_on_the_bundled_cluster_replays_on_real_kafka_with_the_same_cause() {
    let replay = Run::of("last-replica-standing --elr off").again("replay --target kafka:4.1.2");
    replay.assert_verdict("violation");
    assert_eq!(replay.result["target"], "kafka:4.1.2");
    assert_eq!(
        replay.result["replay"]["recurred"][0],
        json!({"kind": "lost-write", "cause": "unflushed-leader"})
    );
}

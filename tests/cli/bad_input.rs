//! Bad input is exit 2, names its cause, and starts nothing.

use crate::harness::{Run, highwater, text};

#[track_caller]
fn assert_refused(arguments: &str, cause: &str) {
    let run = Run::of(arguments);
    assert_eq!(run.code, Some(2), "{arguments}: {}", run.stderr);
    assert!(run.stderr.contains(cause), "{arguments}: {}", run.stderr);
    assert!(run.result.is_null() && !run.path("history.jsonl").exists(), "{arguments} started a run");
}

#[test]
fn bad_flags() {
    for (arguments, cause) in [
        ("--faults kill,meteor", "unknown fault \"meteor\""),
        ("--acks 2", "unknown acks value \"2\""),
        ("--time 20", "with a unit"),
        ("--rate 0", "from 1 up"),
        ("--overlap 0", "--overlap"),
        ("--partitions 0", "--partitions"),
        ("--replication-factor 4", "number of brokers"),
        ("--controllers 3", "controller"),
        ("--guarantee strong", "choose from committed"),
        ("--target mars", "sim"),
        ("--target 127.0.0.1:1 --dry-run", "write external:127.0.0.1:1"),
        ("--bug nope", "read-past-hw"),
        ("--topic-config flush.messages", "NAME=VALUE"),
        ("--topic-config flush.messages=often", "flush.messages"),
        ("--topic-config no.such=1", "no.such"),
        ("--broker-config no.such=1", "no.such"),
        ("--client-config no.such=1", "no.such"),
        ("--client-config acks=1", "use --acks"),
        ("--client-config topic.acks=1", "use --acks"),
        ("--client-config linger.ms=100000", "linger.ms"),
        ("--faults=", "write none"),
        ("--client-config enable.idempotence=true", "--acks all"),
        ("--target sim --client-config no.such=1", "no.such"),
        ("examples/campaign.toml", "is for highwater campaign"),
        ("no-such-scenario", "all-power-loss"),
        ("all-killed --faults pause", "steps of its own"),
        ("held-followers --replication-factor 1", "step 2 (partition on followers)"),
        ("acks1-failover --acks all", "waits for acks=1"),
    ] {
        assert_refused(arguments, cause);
    }
}

#[test]
fn bad_scenarios() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("bad.toml");
    for (scenario, cause) in [
        ("seed = 1\nbrokers = 'three'", "line 2"),
        ("steps = [{ wait = 5 }]", "as in \"5s\""),
        ("[topic-config]\nsteps = [{ wait = '5s' }]", "move it above"),
        ("expect = 'violation'", "is for highwater campaign"),
        ("steps = [{ heal = 'ghost' }]", "no fault named \"ghost\""),
        ("steps = [{ until = 'deposed' }]", "no fault comes before it"),
        ("steps = [{ until = 'truncation' }]", "only --target sim"),
        ("steps = [{ fault = 'kill', on = 'node-9' }]", "there is no node 9"),
        ("steps = [{ fault = 'kill', on = 'leader', partition = 3 }]", "there is no partition 3"),
        (
            "steps = [{ fault = 'kill', on = 'leader' }, { until = 'recovered' }]",
            "cannot recover under a fault",
        ),
    ] {
        std::fs::write(&file, scenario).unwrap();
        assert_refused(file.to_str().unwrap(), cause);
    }
}

#[test]
fn a_mistyped_secret_is_not_echoed() {
    let run = Run::of("--client-config sasl.password:hunter2");
    assert!(run.code == Some(2) && !run.stderr.contains("hunter2"), "{}", run.stderr);
}

#[test]
fn a_run_never_overwrites_another() {
    let run = Run::of("--target sim --time 0s --seed 1");
    let before = std::fs::read(run.path("history.jsonl")).unwrap();
    let output = highwater("run --target sim --out").arg(run.path("")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("already holds"));
    assert!(before == std::fs::read(run.path("history.jsonl")).unwrap());
}

#[test]
fn check_names_the_line_of_a_bad_history() {
    let run = Run::of("--target sim --time 0s --seed 1");
    let history = std::fs::read_to_string(run.path("history.jsonl")).unwrap();
    let mut lines: Vec<&str> = history.lines().collect();
    lines[4] = r#"{"t":1,"type":"teleport"}"#;
    std::fs::write(run.path("history.jsonl"), lines.join("\n")).unwrap();
    let checked = run.check("");
    assert_eq!(checked.code, Some(2));
    assert!(
        checked.stderr.contains("line 5: expected an event: unknown variant `teleport`"),
        "{}",
        checked.stderr
    );
}

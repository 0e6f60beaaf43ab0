//! Bad input is exit 2, names its cause, and starts nothing.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::campaign::{Desk, Outcome, PASSES};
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
        ("--rate 0", "from 1 to 1000000"),
        ("--rate 4000000000", "from 1 to 1000000"),
        ("--target sim --rate 1000000", "--rate on sim must be from 1 to 100000"),
        ("--target sim --rate max --record-size 900000", "500 MB a second"),
        ("--writeback 1ns", "--writeback must be from 10ms to 1h, not 1ns"),
        ("--app true --input a --app-timeout 2days", "--app-timeout must be from 10ms to 1day"),
        ("--keys 4000000000", "--keys must be from 0 to 1000000000"),
        ("--target sim --brokers 4000000000", "--brokers must be from 1 to 100"),
        (&format!("--acks {}", "1,".repeat(33)), "the number of --acks must be from 1 to 32"),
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
        ("rate = 4000000000", "from 1 to 1000000"),
        ("paced-for = '1ns'", "paced-for must be from 10ms"),
        ("steps = [{ until = 'consumed', count = 0 }]", "count must be from 1"),
        ("steps = [{ fault = 'slow-disk', on = 'leader', by = '9days' }]", "by must be at most 1h"),
        ("steps = [{ fault = 'power-loss', on = 'leader', stall = '9days' }]", "stall must be at most 1h"),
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
fn a_file_without_an_end_is_refused_wherever_one_is_taken() {
    let desk = Desk::new();
    desk.write("names.toml", "scenarios = ['/dev/zero']");
    desk.campaign(&format!("{PASSES} --runs 1")).is("pass");
    std::fs::remove_file(desk.path("out/runs.jsonl")).unwrap();
    symlink("/dev/zero", desk.path("out/runs.jsonl")).unwrap();
    let external = "run --target external:127.0.0.1:1 --dry-run";
    for (arguments, cause) in [
        ("run /dev/zero", "limit of 64 MiB"),
        ("campaign /dev/zero", "limit of 64 MiB"),
        ("campaign names.toml", "limit of 64 MiB"),
        ("report out", "runs.jsonl, line 1: it is over the limit of 64 MiB"),
        ("run --target command:/dev/zero", "limit of 1 MiB"),
        (&format!("{external} --fault-commands /dev/zero"), "limit of 1 MiB"),
        (&format!("{external} --client-properties /dev/zero"), "limit of 32 MiB"),
        ("run --app true --input a --template /dev/zero", "longer than 800000 bytes"),
        ("node /dev/zero", "limit of 1 MiB"),
        ("check /dev/zero", "line 1"),
        ("report /dev/zero", "line 1"),
        ("export /dev/zero", "not one of Highwater's own"),
    ] {
        desk.run(arguments).is_refused(cause);
    }
}

/// With `start` on its standard input, and then `rest` for as long as it reads.
fn fed(desk: &Desk, arguments: &str, start: &str, rest: &str) -> Outcome {
    let mut child = desk.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
    let (mut pipe, rest) = (child.stdin.take().unwrap(), rest.repeat(4096));
    pipe.write_all(start.as_bytes()).unwrap();
    while !rest.is_empty() && pipe.write_all(rest.as_bytes()).is_ok() {}
    drop(pipe);
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_pipe_is_read_unless_it_goes_on_with_nothing_in_it() {
    let (desk, scenario) = (Desk::new(), "target = 'sim'\nworkload = 'log'\nfaults = 'none'\ntime = '1s'");
    fed(&desk, "run /dev/stdin --json", scenario, "").is("pass");
    fed(&desk, "campaign /dev/stdin --json --runs 1", scenario, "").is("pass");
    let header = include_str!("../stored/format-1/history.jsonl").lines().next().unwrap();
    fed(&desk, "report -", header, "\n").is_refused("beyond the limit of 1 MiB");
    fed(&desk, "check -", "; a comment\n", "        ").is_refused("no operation within the limit of 32 MiB");
}

#[test]
fn a_missing_temporary_folder_is_named() {
    let desk = Desk::new();
    for arguments in [
        "campaign --target sim",
        "claims",
        "exec -- true",
        "report -",
        "run --app true --input a",
        "verify --set acks=1",
    ] {
        let output = desk.command(arguments).env("TMPDIR", desk.path("gone")).output().unwrap();
        Outcome::from(output).is_refused("gone; create it, or set TMPDIR to another");
    }
    assert!(!desk.path("results").exists());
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

#[test]
fn bad_extras() {
    for (flags, reason) in [
        ("--extras juggling", "unknown extra \"juggling\""),
        ("--extras=", "write none"),
        ("--extras static-members", "it goes with group, exactly-once"),
        ("--workload idempotent --extras compaction,large-batches", "takes no record without a key"),
        ("--target kafka:4.4.0 --tiered --workload txn --extras compaction", "does not go with --tiered"),
        ("--target external:127.0.0.1:1 --extras each-leader", "only with --faults reassign"),
        ("--target external:127.0.0.1:1 --extras seeks --topic given", "leave --topic out"),
        (
            "--target external:127.0.0.1:1 --extras large-metadata --workload exactly-once",
            "refused on an external",
        ),
    ] {
        assert_refused(flags, reason);
    }
}

//! `--app`: a service under test.

use std::net::TcpListener;
use std::process::Command;

use highwater_cluster::Distribution;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Run, Running, highwater, python, succeed, text, wait_until};

fn start(command: &str, flags: &str) -> Running {
    Running::spawn(highwater(&format!("run {flags}")).args(["--app", command]))
}

fn ids(run: &Run, list: &str) -> usize {
    run.result["app"][list].as_array().unwrap_or_else(|| panic!("{}", run.stderr)).len()
}

#[test]
fn bad_flags_are_refused_before_anything_starts() {
    for (flags, cause) in [
        ("--app true", "needs --input TOPIC, --output TOPIC or both"),
        ("--input orders", "name that with --app"),
        ("--expect exactly-once", "name that with --app"),
        ("--workload app --input orders", "--app CMD"),
        ("--app true --input a --workload txn", "a workload of its own"),
        ("--app true --input a --output a", "different topics"),
        ("--app true --input a --output-id key", "needs --output"),
        ("--app true --input a --output b --output-id a..b", "--output-id must name a field"),
        ("--app true --input a/b", "cannot be the name of a topic"),
        ("--app true --input a --target sim", "which sim lacks"),
        ("--app true --input a --client java", "clients of its own"),
        ("--app true --input a --rate max", "never catch up"),
        ("--app true --input a --faults request", "only Highwater's own clients"),
        ("--app true --input a --template nowhere.json", "--template nowhere.json"),
        ("--app true --input a --template Cargo.toml", "not one JSON value"),
        ("--app true --input a --template biome.json", "no field \"id\""),
    ] {
        let run = Run::of(flags);
        assert!(run.code == Some(2) && run.stderr.contains(cause), "{flags}: {}", run.stderr);
        assert!(!run.path("history.jsonl").exists());
    }
}

#[test]
fn a_service_that_never_gets_to_work_is_inconclusive_and_its_command_is_not_stored() {
    for (command, flags, cause) in [
        (
            "PASSWORD=hunter2; echo no database; exit 7",
            "--input a --output b",
            "it ended 3 times (exit status: 7)",
        ),
        (
            "echo no database; sleep 600",
            "--input a --app-timeout 2s",
            "not every partition of a got an id into the file named by HIGHWATER_LEDGER within 2s (--app-timeout): \
             nothing came there",
        ),
        ("echo no database; no-such-program", "--input a", "a command that it cannot find"),
        (
            "echo no database; echo {} >>$HIGHWATER_LEDGER; sleep 600",
            "--input a --app-timeout 2s",
            "what came there is not the id of any input",
        ),
        (
            "echo no database; echo 1 >>$HIGHWATER_LEDGER; sleep 600",
            "--output b --app-timeout 2s",
            "no id in its ledger was seen in b",
        ),
    ] {
        let run = start(command, flags).finish();
        run.assert_verdict("inconclusive");
        assert!(run.result["inconclusive"][0].as_str().unwrap().contains(cause), "{:#}", run.result);
        assert!(run.read("logs/app.log").contains("no database"));
        let found = Command::new("grep").args(["-r", "hunter2"]).arg(run.path("")).output().unwrap();
        assert_eq!(found.status.code(), Some(1));
        assert!(run.again("replay").stderr.contains("--app CMD"));
        let export = highwater("export --format edn").arg(run.path("")).output().unwrap();
        assert!(text(&export.stderr).contains("a service under test"), "{}", text(&export.stderr));
    }
}

#[test]
fn the_service_and_its_children_end_with_a_run_that_is_killed() {
    let running = start("sleep 600 & echo $!; wait", "--input a");
    let child = || {
        std::fs::read_to_string(running.folder().join("logs/app.log")).ok()?.strip_suffix('\n')?.parse().ok()
    };
    wait_until("the service to start", || child().is_some());
    let child = Pid::from_raw(child().unwrap());
    running.signal(Signal::SIGKILL);
    running.finish();
    wait_until("its child to end", || kill(child, None).is_err());
}

#[test]
#[ignore = "tier: clients"]
fn tier_clients_a_careful_service_repeats_and_loses_nothing_and_a_slow_one_is_only_behind() {
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let service = |output: &str, seconds: f64| {
        format!(
            "{} tests/cli/fixtures/service.py {output} {seconds} {}",
            python(),
            database.local_addr().unwrap().port()
        )
    };
    let template = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&template, r#"{"order": {"key": "none", "items": [1]}}"#).unwrap();
    let shaped = format!(
        "--output invoices --template {} --id order.key --output-id for.order.key",
        template.path().display()
    );
    let mut highest_id = 0;
    for (output, flags) in [("invoices", &*shaped), ("ledger", "")] {
        let flags = format!("--input orders {flags} --rate 30 --faults client-crash --time 5s --seed 1");
        let run = start(&service(output, 0.002), &flags).finish();
        run.assert_verdict("pass");
        assert!(
            run.result["app"]["owed"].as_u64() > Some(0) && ids(&run, "duplicated") > 0,
            "{:#}",
            run.result
        );
        assert!(run.read("logs/app.log").contains("the database is there"));
        let id_in = |line: &str| serde_json::from_str::<serde_json::Value>(line).ok()?["value"].as_u64();
        let first = run.read("history.jsonl").lines().find_map(id_in).unwrap();
        assert!(first.abs_diff(highest_id) > run.count("sent"), "a database would know these ids already");
        highest_id = first + run.count("sent");
        let history = run.read("history.jsonl").replace("at-least-once", "exactly-once");
        std::fs::write(run.path("history.jsonl"), history).unwrap();
        assert_eq!(run.check("").findings("duplicate-output", false).len(), 1);
    }
    let mut slow = start(&service("ledger", 0.2), "--input orders --faults none --time 1h --app-timeout 1h");
    slow.wait_for_event("app-ready");
    let history = slow.folder().join("history.jsonl");
    wait_until("a backlog", || {
        std::fs::read_to_string(&history).unwrap().matches(r#""type":"sent""#).count() > 300
    });
    slow.signal(Signal::SIGINT);
    let slow = slow.finish();
    slow.assert_verdict("inconclusive");
    assert!(
        slow.result["app"]["behind"].as_u64() > Some(0) && ids(&slow, "missing") == 0,
        "{:#}",
        slow.result
    );
}

fn only_the_mended_one_passes([broken, mended]: [String; 2], topics: &str) {
    let flags = format!("{topics} --time 5s --seed 1");
    let run = start(&broken, &flags).finish();
    run.assert_verdict("violation");
    assert_eq!(run.findings("missing-output", false)[0]["count"], ids(&run, "missing"));
    assert!(run.read("report.html").contains("missing-output"));
    let run = start(&mended, &flags).finish();
    run.assert_verdict("pass");
    assert!(run.result["faults"]["client-crash"].as_u64() > Some(0), "{:#}", run.result);
}

#[test]
#[ignore = "tier: clients"]
fn tier_clients_the_example_that_ignores_errors_is_caught() {
    let command = |name| format!("{} examples/app/{name}.py", python());
    only_the_mended_one_passes(["ignores_errors", "checks_errors"].map(command), "--output payments");
}

#[test]
#[ignore = "tier: kafka"]
fn tier_kafka_the_example_that_commits_first_is_caught() {
    let (kafka, classes) =
        (Distribution::release("4.1.2", &mut |_| ()).unwrap(), tempfile::tempdir().unwrap());
    let mut compiler = Command::new("java");
    compiler
        .args(["-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none", "-cp"])
        .arg(kafka.classpath());
    let sources =
        ["Forwarder", "CommitsFirst", "CommitsLast"].map(|name| format!("examples/app/{name}.java"));
    succeed(compiler.arg("-d").arg(classes.path()).args(sources));
    let command =
        |name| format!("java -cp '{}:{}' {name}", kafka.classpath().display(), classes.path().display());
    only_the_mended_one_passes(
        ["CommitsFirst", "CommitsLast"].map(command),
        "--input orders --output invoices",
    );
}

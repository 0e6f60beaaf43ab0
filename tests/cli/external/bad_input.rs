//! What is refused or answered without a cluster.

use std::net::TcpListener;

use highwater_cluster::Ports;
use serde_json::Value;

use super::{SECRET, assert_nowhere, assert_refused, command, start};
use crate::harness::{Run, Running, text};

/// A dry run connects to nothing.
const NOWHERE: &str = "127.0.0.1:1";

#[test]
fn an_unreachable_broker_is_named() {
    let (mut ports, silent) = (Ports::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (closed, silent) = (format!("127.0.0.1:{}", ports.reserve().unwrap()), silent.local_addr().unwrap());
    let run = start(&format!("{closed},{silent}"), "").finish();
    assert_refused(
        &run,
        &[
            &format!("cannot use {closed}: it is unreachable"),
            &format!("cannot use {silent}: "),
            "within 6 s",
        ],
    );
}

#[test]
fn flags_that_do_not_fit_name_the_fix() {
    for (flags, expected) in [
        ("--faults kill", "needs a [kill] table"),
        ("--faults elect", "only --fault-commands can displace a leader"),
        ("--bug early-hw", "--bug shapes a cluster that Highwater starts"),
        ("--guarantee kafka", "use committed or acknowledged"),
        ("--topic a --partitions 2", "--topic uses one as it is"),
        ("--topic __consumer_offsets", "one of Kafka's own"),
        ("--topic a --workload txn", "needs topics of its own"),
        ("--topic-prefix a/b", "--topic-prefix"),
        ("--client-config ssl.ca.location=x", "--client-properties"),
        ("--client-properties missing.properties", "missing.properties"),
        ("--fault-commands missing.toml", "missing.toml"),
        ("--time 7d", "at most 6 days"),
    ] {
        assert_refused(&start(NOWHERE, &format!("--dry-run {flags}")).finish(), &[expected]);
    }
    assert_refused(&Run::of("--topic a"), &["--topic is for --target external:"]);
}

#[test]
fn a_bad_client_file_names_the_cause_and_no_secret() {
    let sasl = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=";
    for (contents, expected) in [
        (format!("{sasl}GSSAPI\n"), "GSSAPI (Kerberos) is not supported"),
        (format!("{sasl}{SECRET}\n"), "sasl.mechanism must be PLAIN"),
        (format!("{sasl}PLAIN\nsasl.password={SECRET}\n"), "PLAIN needs a username"),
        (format!("{sasl}PLAIN\nsasl.jaas.config=M required password=\"{SECRET};\n"), "quote is never closed"),
        (
            format!("{sasl}PLAIN\nsasl.username=a\nsasl.password=${{env:NOT_SET_HERE}}\n"),
            "NOT_SET_HERE, which is not set",
        ),
        (
            format!("security.protocol=SSL\nssl.keystore.location=a.jks\nssl.keystore.password={SECRET}\n"),
            "cannot read a.jks",
        ),
        (format!("{SECRET}\n"), "holds no client setting"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, contents).unwrap();
        let run = Running::spawn(command("run", NOWHERE, "--dry-run --client-properties").arg(file.path()))
            .finish();
        assert_refused(&run, &[expected]);
        assert_nowhere(&run, &[SECRET]);
    }
}

#[test]
fn a_dry_run_lists_only_the_acls_that_the_run_needs() {
    let acls = |flags: &str| {
        let run = start(NOWHERE, &format!("--dry-run {flags}")).finish();
        assert_eq!(run.path("").read_dir().unwrap().count(), 0);
        let required = run.result["acls"].as_array().unwrap().iter().filter(|acl| acl["optional"] == false);
        let words =
            |acl: &Value| ["operation", "resource", "name"].map(|key| acl[key].as_str().unwrap()).join(" ");
        required.map(words).collect::<Vec<_>>()
    };
    assert_eq!(acls("--topic mine"), ["Write topic mine", "Read topic mine"]);
    let beyond_topics = &acls("--workload exactly-once --topic-prefix qa.")[5..];
    assert_eq!(beyond_topics, ["Read group qa.", "Delete group qa.", "Write transactional-id qa."]);
}

#[test]
fn a_dry_run_allows_an_election_where_a_leader_can_be_displaced() {
    let flags = "--dry-run --faults stop,elect --fault-commands examples/external/ssh.toml";
    let run = start(NOWHERE, flags).finish();
    assert_eq!(run.result["faults"].as_array().map(Vec::len), Some(2), "{}", run.stderr);
    assert_refused(&start(NOWHERE, &format!("{flags} --replication-factor 1")).finish(), &["elect gives"]);
}

#[test]
fn the_example_commands_serve_a_rolling_restart() {
    for tool in ["ssh", "kubectl", "docker"] {
        let flags = format!(
            "examples/external/rolling-restart.toml --dry-run --fault-commands examples/external/{tool}.toml"
        );
        let output = command("run", NOWHERE, &flags).output().unwrap();
        assert!(
            text(&output.stdout).contains(&format!("stop: your command ({tool})")),
            "{}",
            text(&output.stderr)
        );
    }
}

#[test]
fn a_fault_whose_undoing_could_not_be_run_is_refused_before_the_cluster_is_asked() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let tables = format!("nodes.1 = 'kafka-0'\n[kill]\napply = ['true']\nundo = ['./strat --key {SECRET}']");
    std::fs::write(&file, tables).unwrap();
    let with =
        |flags: &str| start(NOWHERE, &format!("--fault-commands {} {flags}", file.path().display())).finish();
    let (cause, run) = ("[kill] undo: `./strat …` is not an executable file", with("--faults kill"));
    assert_refused(&run, &[cause]);
    assert_nowhere(&run, &[SECRET]);
    let dry = with("--faults kill --dry-run");
    assert!(dry.code == Some(0) && dry.stderr.contains(cause), "{}", dry.stderr);
    assert_eq!(dry.result["nodes"]["1"], "kafka-0");
    assert!(!with("--faults none --dry-run").stderr.contains(cause));
}

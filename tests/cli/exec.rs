//! `exec`, `doctor` and `bugs`. Real clients against `exec` are in the conformance tests.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;

use crate::harness::{highwater, text, wait_until};

#[test]
fn stdout_and_the_exit_code_are_the_commands() {
    let output =
        highwater("exec -- sh -c").arg("printf '%s' \"$0\"; exit 42").arg("$HOME; `id`").output().unwrap();
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(42), "$HOME; `id`"));
    let missing = highwater("exec -- /no/such/program").output().unwrap();
    assert_eq!(missing.status.code(), Some(127));
    let refused = highwater("exec --broker-config no.such=1 -- echo ran").output().unwrap();
    assert_eq!((refused.status.code(), &*text(&refused.stdout)), (Some(2), ""));
}

fn serves_under_faults(sandbox: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = highwater(&format!("exec --faults pause --sandbox {sandbox} --out"));
    command.arg(folder.path()).args(["--", "sh", "-c", "echo \"$KAFKA_BOOTSTRAP_SERVERS\"; cat"]);
    let mut exec = command.stdin(Stdio::piped()).spawn().unwrap();
    let servers = BufReader::new(exec.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let servers: Vec<&str> = servers.split(',').collect();
    assert!(
        servers.len() == 3 && servers.iter().all(|server| server.starts_with("127.0.0.1:")),
        "{servers:?}"
    );
    TcpStream::connect(servers[0]).unwrap();
    wait_until("a fault", || {
        std::fs::read_to_string(folder.path().join("history.jsonl")).unwrap().contains("fault-effect")
    });
    let output = exec.wait_with_output().unwrap();
    assert!(output.status.success() && text(&output.stderr).contains(" pause"), "{output:?}");
}

#[test]
fn applies_the_faults_that_are_asked_for() {
    serves_under_faults("off");
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_serves_a_command_that_stays_outside() {
    serves_under_faults("on");
}

fn json(command: &str) -> Value {
    let output = highwater(command).env("PATH", "/nowhere").env_remove("JAVA_HOME").output().unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn doctor_gives_a_fix_for_whatever_is_missing() {
    let report = json("doctor --json");
    assert_eq!(report["kafka"], false);
    for capability in report["capabilities"].as_array().unwrap() {
        assert_eq!(capability["available"] == false, capability["fix"].is_string(), "{capability}");
    }
}

#[test]
fn bugs_lists_what_can_be_planted() {
    let report = json("bugs --json");
    for (bug, _) in crate::random_faults::BUGS {
        assert!(report["bugs"].as_array().unwrap().iter().any(|listed| listed["name"] == bug), "{bug}");
    }
}

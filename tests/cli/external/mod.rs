//! Runs on clusters that Highwater did not start.

mod bad_input;
mod bundled;
mod certificates;
mod fault_commands;
mod inventory;
pub mod own_kafka;
mod provider;
mod proxied;
mod tier_kafka_changes;
mod tier_kafka_faults;
mod tier_kafka_security;

use std::path::Path;
use std::process::Command;

use crate::harness::{Run, Running, highwater};
use crate::held::Held;

/// Part of every password in these tests.
const SECRET: &str = "planted-s3cret";

fn hold(flags: &str) -> Held {
    Held::start(flags)
}

fn command(verb: &str, servers: &str, flags: &str) -> Command {
    let mut command = highwater(&format!("{verb} --target external:{servers} {flags}"));
    command.env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

fn start(servers: &str, flags: &str) -> Running {
    Running::spawn(&mut command("run", servers, flags))
}

#[track_caller]
fn assert_refused(run: &Run, expected: &[&str]) {
    assert_eq!(run.code, Some(2), "{}", run.stderr);
    for part in expected {
        assert!(run.stderr.contains(part), "expected {part:?} in:\n{}", run.stderr);
    }
}

/// Searches stdout, stderr and every file of the run.
#[track_caller]
fn assert_nowhere(run: &Run, secrets: &[&str]) {
    fn read_all(path: &Path, outputs: &mut Vec<(String, String)>) {
        match path.read_dir() {
            Ok(entries) => entries.for_each(|entry| read_all(&entry.unwrap().path(), outputs)),
            Err(_) => outputs.push((path.display().to_string(), std::fs::read_to_string(path).unwrap())),
        }
    }
    let mut outputs =
        vec![("stdout".to_owned(), run.result.to_string()), ("stderr".to_owned(), run.stderr.clone())];
    read_all(&run.path(""), &mut outputs);
    for (name, output) in outputs {
        assert_eq!(secrets.iter().find(|secret| output.contains(*secret)), None, "in {name}");
    }
}

//! Runs that do not end in the ordinary way.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Running, highwater, text, wait_until};

fn signal(process: u32, signal: Signal) {
    kill(Pid::from_raw(process.cast_signed()), signal).unwrap();
}

/// Each process's id, parent, state and command line.
fn processes() -> Vec<(u32, u32, char, String)> {
    let describe = |folder: PathBuf| {
        let (status, words) =
            (fs::read_to_string(folder.join("stat")).ok()?, fs::read(folder.join("cmdline")).ok()?);
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        let (state, parent) = (fields.next()?.chars().next()?, fields.next()?.parse().ok()?);
        let command = text(&words).replace('\0', " ").trim_end().to_owned();
        Some((folder.file_name()?.to_str()?.parse().ok()?, parent, state, command))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| describe(entry.path())).collect()
}

fn descendants(of: u32) -> Vec<(u32, String)> {
    let all = processes();
    let mut found = vec![(of, String::new())];
    let mut next = 0;
    while let Some((parent, _)) = found.get(next).cloned() {
        found.extend(
            all.iter().filter(|process| process.1 == parent).map(|process| (process.0, process.3.clone())),
        );
        next += 1;
    }
    found.split_off(1)
}

#[test]
fn ctrl_c_heals_and_checks_what_there_is() {
    let mut running = Running::start("--time 10m --faults pause");
    running.wait_for_event("fault-effect");
    signal(running.child.id(), Signal::SIGINT);
    let run = running.finish();
    run.assert_verdict("pass");
    assert_eq!(run.result["interrupted"], true);
    assert!(!run.path("nodes/1/data").exists());
}

fn sigkill_leaves_nothing(sandbox: &str) {
    let mut running = Running::start(&format!("--time 10m --faults pause --sandbox {sandbox}"));
    running.wait_for_event("fault-effect");
    let family = descendants(running.child.id());
    assert!(family.len() >= 4, "{family:?}");
    let folder = running.folder().to_str().unwrap().to_owned();
    signal(running.child.id(), Signal::SIGKILL);
    let run = running.finish();
    wait_until("every process of the run to end", || {
        processes()
            .iter()
            .all(|(id, _, state, _)| *state == 'Z' || family.iter().all(|(member, _)| member != id))
    });
    assert!(!fs::read_to_string("/proc/mounts").unwrap_or_default().contains(&folder));
    let checked = run.check("");
    checked.assert_verdict("inconclusive");
    assert!(checked.count("acknowledged") > 0);
}

#[test]
fn sigkill_leaves_nothing_and_the_partial_run_is_inconclusive() {
    sigkill_leaves_nothing("off");
}

#[test]
#[ignore = "tier: sandbox"]
fn tier_sandbox_sigkill_leaves_nothing() {
    sigkill_leaves_nothing("on");
}

#[test]
fn a_broker_that_dies_by_itself_is_a_crash_and_is_started_again() {
    let mut running = Running::spawn(&mut highwater("run --time 10m --faults none --sandbox off"));
    running.wait_for_event("poll");
    let family = descendants(running.child.id());
    let (broker, _) =
        family.iter().rfind(|(_, command)| command.ends_with("nodes/2/server.properties")).unwrap();
    signal(*broker, Signal::SIGKILL);
    running.wait_for_event("exited");
    signal(running.child.id(), Signal::SIGINT);
    let run = running.finish();
    run.assert_verdict("violation");
    assert_eq!(run.findings("broker-crash", false).len(), 1);
    assert_eq!(run.result["inconclusive"], serde_json::json!([]));
}

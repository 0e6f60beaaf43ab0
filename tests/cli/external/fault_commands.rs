//! How the user's commands are run and undone. These commands only note that they ran.

use std::path::Path;

use nix::sys::signal::Signal;

use super::inventory::Inventory;
use super::{SECRET, assert_nowhere, command, hold};
use crate::harness::{Running, wait_until, with_default_signals};

const NAME: &str = "pod/kafka-1";

/// Each command notes its node's name in `calls`, and ends with this status.
fn start(servers: &str, folder: &Path, (apply, undo): (u8, u8)) -> Running {
    let noting = |verb, status| {
        format!(r#"["sh", "-c", 'echo "{verb} $1" >>calls; env; exit {status}', "sh", "{{{{node}}}}"]"#)
    };
    let commands = format!(
        "[nodes]\n1 = '{NAME}'\n2 = 'b'\n3 = 'c'\n[slow-disk]\napply = {}\nundo = {}\n",
        noting("apply", apply),
        noting("undo", undo)
    );
    let scenario = r#"format = 1
        fault-commands = "commands.toml"
        steps = [{ until = "acknowledged", count = 10 }, { fault = "slow-disk", on = "node-1", by = "1s" }, { wait = "1h" }]"#;
    std::fs::write(folder.join("commands.toml"), commands).unwrap();
    std::fs::write(folder.join("scenario.toml"), scenario).unwrap();
    Running::spawn(
        with_default_signals(&mut command("run", servers, "--trust"))
            .arg(folder.join("scenario.toml"))
            .env("DEPLOY_PASSWORD", SECRET)
            .env("XDG_STATE_HOME", folder),
    )
}

fn calls(folder: &Path) -> Vec<String> {
    std::fs::read_to_string(folder.join("calls")).unwrap_or_default().lines().map(str::to_owned).collect()
}

fn interrupt_after_the_fault(running: &mut Running) {
    running.wait_for_event("fault-effect");
    running.signal(Signal::SIGINT);
}

#[test]
fn ctrl_c_undoes_the_fault() {
    let (cluster, folder) = (hold(""), tempfile::tempdir().unwrap());
    let mut running = start(&cluster.servers, folder.path(), (0, 0));
    interrupt_after_the_fault(&mut running);
    let run = running.finish();
    assert_eq!(calls(folder.path()), [format!("apply {NAME}"), format!("undo {NAME}")]);

    assert!(run.read("logs/fault-commands.log").contains("DEPLOY_PASSWORD="));
    assert_nowhere(&run, &[SECRET]);
}

#[test]
fn a_command_that_failed_is_undone_too() {
    let (cluster, folder) = (hold(""), tempfile::tempdir().unwrap());
    let run = start(&cluster.servers, folder.path(), (7, 0)).finish();
    run.assert_verdict("inconclusive");
    assert!(run.result["inconclusive"].to_string().contains("exit status: 7"), "{:#}", run.result);
    assert_eq!(calls(folder.path()), [format!("apply {NAME}"), format!("undo {NAME}")]);
    assert_nowhere(&run, &[SECRET]);
}

#[test]
fn a_failure_to_undo_is_said_loudly_and_the_topic_still_goes() {
    let (cluster, folder) = (hold(""), tempfile::tempdir().unwrap());
    let inventory = Inventory::of(&cluster.servers);
    let before = inventory.contents();
    let mut running = start(&cluster.servers, folder.path(), (0, 7));
    interrupt_after_the_fault(&mut running);
    let run = running.finish();
    run.assert_verdict("inconclusive");
    assert!(run.stderr.contains("slow-disk on broker 1 COULD NOT BE UNDONE"), "{}", run.stderr);
    inventory.assert_holds(&before);
}

#[test]
fn a_run_whose_stderr_is_gone_still_undoes_its_fault() {
    let (cluster, folder) = (hold(""), tempfile::tempdir().unwrap());
    let mut running = start(&cluster.servers, folder.path(), (0, 0));
    running.wait_for_event("fault-effect");
    drop(running.child.stderr.take());
    running.signal(Signal::SIGHUP);
    wait_until("the run to end", || running.child.try_wait().unwrap().is_some());
    assert_eq!(calls(folder.path()).last(), Some(&format!("undo {NAME}")));
}

//! What a run that was killed leaves behind, and what removes it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::harness::{Running, highwater, text, wait_until, with_default_signals};
use crate::held::Held;

const SECRET: &str = "planted-s3cret";
/// The fault is a file. `apply` makes it once `hold` is gone, and `undo` fails while there is `broken`.
const COMMANDS: &str = r#"
[nodes]
1 = "a"
2 = "b"
3 = "c"
[slow-disk]
apply = ["sh", "-c", 'touch began; while [ -e hold ]; do sleep 0.05; done; touch "fault-$1"', "sh", "{{node}}"]
undo = ["sh", "-c", '[ ! -e broken ] && rm -f "fault-$1"', "sh", "{{node}}", "planted-s3cret"]
"#;
const SCENARIO: &str = r#"format = 1
steps = [{ fault = "slow-disk", on = "node-1", by = "1s" }, { wait = "1h" }]"#;

/// A user's folder and state, and the address of their cluster.
struct User {
    folder: TempDir,
    servers: String,
}

impl User {
    fn of(cluster: &Held, timeout: &str) -> Self {
        let user = Self { folder: tempfile::tempdir().unwrap(), servers: cluster.servers.clone() };
        user.write("commands.toml", &format!("timeout = '{timeout}'{COMMANDS}"));
        user.write("scenario.toml", SCENARIO);
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    fn command(&self, arguments: &str) -> Command {
        let (verb, flags) = arguments.split_once(' ').unwrap();
        let mut command = highwater(&format!("{verb} --target external:{} {flags}", self.servers));
        command.env("XDG_STATE_HOME", self.path("state"));
        command
    }

    fn state(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("state/highwater/faults")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    fn start_faulty_run(&self) -> Running {
        let mut command = self.command("run scenario.toml --fault-commands commands.toml");
        Running::spawn(command.current_dir(self.folder.path()))
    }

    fn leave_a_fault(&self) {
        let mut running = self.start_faulty_run();
        running.wait_for_event("fault-effect");
        sigkill(running);
    }

    fn leave_a_running_command(&self) {
        self.write("hold", "");
        let running = self.start_faulty_run();
        let names_a_process = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "running") && path.metadata().is_ok_and(|it| it.len() > 0)
        };
        wait_until("the apply command", || self.has("began") && self.state().iter().any(names_a_process));
        sigkill(running);
    }

    /// Under another prefix, which spares it the wait for the run's topic to lie still.
    fn clean(&self, flags: &str) -> Command {
        self.command(&format!("clean --topic-prefix other- {flags}"))
    }
}

fn sigkill(running: Running) {
    running.signal(Signal::SIGKILL);
    running.finish();
}

#[track_caller]
fn assert_ends(command: &mut Command, code: i32, words: &str) {
    let output = command.output().unwrap();
    let said = text(&output.stdout) + &text(&output.stderr);
    assert!(output.status.code() == Some(code) && said.contains(words), "{}: {said}", output.status);
    assert!(!said.contains(SECRET), "{said}");
}

#[test]
fn clean_spares_a_live_runs_fault_and_undoes_a_killed_ones() {
    let cluster = Held::start("");
    let user = User::of(&cluster, "2m");
    let mut running = user.start_faulty_run();
    running.wait_for_event("fault-effect");
    assert_ends(&mut user.clean(""), 0, "Left slow-disk on broker 1 (a) alone");
    sigkill(running);

    let [record] = &user.state()[..] else { panic!("{:?}", user.state()) };
    assert_eq!(record.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(!fs::read_to_string(record).unwrap().contains(SECRET));
    assert_ends(&mut user.clean("--dry-run"), 3, "Would undo slow-disk on broker 1 (a)");
    let remedy = "highwater clean --target external:127.0.0.1:";
    assert_ends(highwater("clean").env("XDG_STATE_HOME", user.path("state")), 3, remedy);
    assert!(user.has("fault-a"));

    // The cluster is known by its id, under any address.
    let user = User { servers: cluster.servers.replace("127.0.0.1", "localhost"), ..user };
    assert_ends(&mut user.clean("--json"), 0, r#""undone": true"#);
    assert!(!user.has("fault-a") && user.state().is_empty());
    assert_ends(&mut user.clean(""), 0, "Nothing was left");
}

#[test]
fn a_fault_that_cannot_be_undone_fails_clean_and_stops_the_next_run_until_it_can() {
    let cluster = Held::start("");
    let user = User::of(&cluster, "2m");
    user.leave_a_fault();
    let run = || {
        let mut command = user.command("run --time 1s --out");
        command.arg(user.path("next"));
        command
    };
    user.write("broken", "");
    assert_ends(&mut user.clean(""), 3, "[slow-disk] undo (sh) for broker 1 ended with");
    assert_ends(&mut run(), 2, "highwater clean --target external:");
    fs::remove_file(user.path("broken")).unwrap();
    assert_ends(&mut run(), 0, "Undid slow-disk on broker 1 (a)");
    assert!(!user.has("fault-a") && user.state().is_empty());
}

#[test]
fn a_changed_command_runs_only_if_named_and_the_cluster_need_not_answer() {
    let cluster = Held::start("");
    let user = User::of(&cluster, "2m");
    user.leave_a_fault();
    user.write("commands.toml", &COMMANDS.replace("rm -f", "rm"));
    assert_ends(&mut user.clean(""), 3, "its undo command has changed");
    assert!(user.has("fault-a"));
    drop(cluster);
    assert_ends(user.clean("--fault-commands").arg(user.path("commands.toml")), 2, "Undid slow-disk");
    assert!(!user.has("fault-a"));
}

#[test]
fn a_killed_runs_apply_command_ends_before_its_fault_is_undone() {
    let cluster = Held::start("");
    let (patient, hasty) = (User::of(&cluster, "2m"), User::of(&cluster, "3s"));
    patient.leave_a_running_command();
    let mut clean = patient.clean("").spawn().unwrap();
    let first = BufReader::new(clean.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.starts_with("Waiting for a slow-disk command"), "{first}");
    fs::remove_file(patient.path("hold")).unwrap();
    assert!(clean.wait().unwrap().success());
    assert!(!patient.has("fault-a") && patient.state().is_empty());

    // This one never ends by itself.
    hasty.leave_a_running_command();
    assert_ends(&mut hasty.clean(""), 0, "Undid slow-disk");
}

#[test]
fn no_fault_is_applied_that_cannot_be_recorded() {
    let cluster = Held::start("");
    let user = User::of(&cluster, "2m");
    user.write("state", "a file, where a folder should be");
    let run = user.start_faulty_run().finish();
    assert!(run.code == Some(2) && run.stderr.contains("set XDG_STATE_HOME"), "{}", run.stderr);
    assert!(!user.has("began"));
}

#[test]
fn sighup_ends_a_run_in_good_order_even_twice_and_nohup_keeps_it_ignored() {
    let arguments = "run --target sim --time 100h --faults pause";
    let mut running = Running::spawn(with_default_signals(&mut highwater(arguments)));
    running.wait_for_event("fault-effect");
    [Signal::SIGHUP; 2].into_iter().for_each(|signal| running.signal(signal));
    let run = running.finish();
    run.assert_verdict("pass");
    assert_eq!(run.result["interrupted"], true);

    let mut nohup = Command::new("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_highwater")).args(arguments.split(' '));
    let mut running =
        Running::spawn(nohup.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    running.wait_for_event("fault-effect");
    running.signal(Signal::SIGHUP);
    // Had it been heard, this would be the second signal, which leaves no result.
    running.signal(Signal::SIGTERM);
    running.finish().assert_verdict("pass");
}

/// The script prints the ids of its children on one line.
fn exec_with_children(script: &str) -> (Child, Vec<Pid>) {
    let mut exec =
        with_default_signals(&mut highwater("exec --brokers 1 -- sh -c")).arg(script).spawn().unwrap();
    let line = BufReader::new(exec.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (exec, line.split(' ').map(|id| Pid::from_raw(id.parse().unwrap())).collect())
}

#[test]
fn exec_takes_its_commands_children_with_it() {
    let children = r#"sleep 600 & plain=$!; setsid sleep 600 & echo "$plain $!""#;
    for (signal, code) in [(None, 0), (Some(Signal::SIGTERM), 143), (Some(Signal::SIGHUP), 129)] {
        let (mut exec, children) =
            exec_with_children(&format!("{children}; {}", signal.map_or("", |_| "wait")));
        kill(Pid::from_raw(exec.id().cast_signed()), signal).unwrap();
        assert_eq!(exec.wait().unwrap().code(), Some(code));
        assert!(children.iter().all(|child| kill(*child, None).is_err()), "{signal:?}");
    }
    let (mut exec, children) = exec_with_children(&format!("{children}; wait"));
    exec.kill().and_then(|()| exec.wait()).unwrap();
    wait_until("the children to end", || children.iter().all(|child| kill(*child, None).is_err()));
}

#[test]
fn exec_keeps_a_shell_interactive_and_ends_its_jobs() {
    let folder = tempfile::tempdir().unwrap();
    let mut terminal = Command::new("script");
    terminal.args(["-qec", r#""$HIGHWATER" exec --brokers 1 -- sh -i"#, "/dev/null"]);
    with_default_signals(&mut terminal)
        .env("HIGHWATER", env!("CARGO_BIN_EXE_highwater"))
        .env("SHELL", "/bin/sh")
        .current_dir(folder.path());
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    keys.write_all(b"sleep 600 & echo $! >job; sh -c ': >began; exec sleep 600'\n").unwrap();
    wait_until("the shell to read a line", || folder.path().join("began").exists());
    keys.write_all(b"\x03exit 7\n").unwrap();
    let output = terminal.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(7), "{}", text(&output.stdout));
    let job = fs::read_to_string(folder.path().join("job")).unwrap();
    assert!(kill(Pid::from_raw(job.trim().parse().unwrap()), None).is_err());
}

#[test]
fn exec_is_not_green_without_the_faults_that_were_asked_for() {
    for fault in ["request", "kill,client-crash"] {
        assert_ends(&mut highwater(&format!("exec --faults {fault} -- true")), 2, "exec has none");
    }
    // A full disk takes effect only at a write. These brokers write no checkpoint, and hold no election.
    let idle = "--broker-config replica.high.watermark.checkpoint.interval.ms=3600000 \
                --broker-config broker.session.timeout.ms=9000";
    let mut exec = highwater(&format!("exec --sandbox off --faults disk-full --seed 1 {idle} -- true"));
    assert_ends(&mut exec, 3, "none of the faults took effect");
}

//! A bundled cluster that `highwater exec` holds for as long as a test needs it.

use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use crate::lab::PATIENCE;

/// Under these, a busy machine causes no election.
const PATIENT_BROKERS: [&str; 2] = ["broker.session.timeout.ms=9000", "replica.lag.time.max.ms=9000"];

pub struct HeldCluster {
    pub servers: String,
    exec: Child,
    _turn: MutexGuard<'static, ()>,
}

impl HeldCluster {
    pub fn start() -> Self {
        let turn = crate::take_turn();
        let mut exec = Command::new(crate::HIGHWATER)
            .arg("exec")
            .args(PATIENT_BROKERS.iter().flat_map(|setting| ["--broker-config", setting]))
            .args(["--", "sh", "-c", r#"echo "$KAFKA_BOOTSTRAP_SERVERS"; cat"#])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let announcement = BufReader::new(exec.stdout.take().unwrap()).lines().next();
        let servers = announcement.and_then(Result::ok).unwrap_or_default();
        let cluster = Self { servers, exec, _turn: turn };
        assert!(!cluster.servers.is_empty(), "highwater exec gave no bootstrap servers");
        cluster
    }
}

impl Drop for HeldCluster {
    /// Waiting closes stdin, which ends `cat` and so the cluster.
    fn drop(&mut self) {
        let status = self.exec.wait();
        assert!(std::thread::panicking() || status.unwrap().success(), "highwater exec failed");
    }
}

/// Runs a client to its end and returns its stdout. Clients retry for ever, so this sets a limit.
#[track_caller]
pub fn output_of(command: &mut Command, input: &str) -> String {
    let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let program = command.get_program().display().to_string();
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let deadline = Instant::now() + PATIENCE;
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    let status = child.wait().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|mut file| {
        file.rewind().unwrap();
        std::io::read_to_string(file).unwrap()
    });
    assert!(status.success(), "{program} ended with {status}\n{stdout}\n{stderr}");
    stdout
}

pub fn numbered_lines(prefix: &str, count: usize) -> String {
    (0..count).map(|number| format!("{prefix} record {number}\n")).collect()
}

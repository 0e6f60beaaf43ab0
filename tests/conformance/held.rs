//! A cluster that `highwater exec` holds for as long as a test needs it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// Under these, a busy machine causes no election.
const PATIENT_BROKERS: [&str; 2] = ["broker.session.timeout.ms=9000", "replica.lag.time.max.ms=9000"];

pub struct Held {
    pub servers: String,
    exec: Child,
}

impl Held {
    pub fn start(flags: &str) -> Self {
        let mut exec = Command::new(env!("CARGO_BIN_EXE_highwater"))
            .arg("exec")
            .args(PATIENT_BROKERS.iter().flat_map(|setting| ["--broker-config", setting]))
            .args(flags.split_whitespace())
            .args(["--", "sh", "-c", r#"echo "$KAFKA_BOOTSTRAP_SERVERS"; cat"#])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let announcement = BufReader::new(exec.stdout.take().unwrap()).lines().next();
        let servers = announcement.and_then(Result::ok).unwrap_or_default();
        let cluster = Self { servers, exec };
        assert!(!cluster.servers.is_empty(), "highwater exec gave no bootstrap servers");
        cluster
    }
}

impl Drop for Held {
    /// Waiting closes stdin, which ends `cat` and so the cluster.
    fn drop(&mut self) {
        let status = self.exec.wait();
        assert!(std::thread::panicking() || status.unwrap().success(), "highwater exec failed");
    }
}

//! Runs other people's clients.

use std::io::{Seek, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::lab::MAX_WAIT;

/// Runs a client to its end and returns its stdout. Clients retry for ever, so this sets a limit.
#[track_caller]
pub fn output_of(command: &mut Command, input: &str) -> String {
    let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let program = command.get_program().display().to_string();
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let deadline = Instant::now() + MAX_WAIT;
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

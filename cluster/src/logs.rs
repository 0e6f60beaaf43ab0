//! Reading a node's log for the reason that it stopped.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::SystemTime;

use highwater_history::NodeId;
use highwater_interfaces::Exit;

const WINDOW_BYTES: u64 = 512 * 1024;
const ERRORS_SHOWN: usize = 3;
const LINES_AN_ERROR: usize = 8;
const LINES_WITHOUT_ERROR: usize = 15;
const LINE_CHARS: usize = 500;

/// An end that the harness did not cause.
pub struct Death {
    pub status: String,
    registration_timeout: bool,
    log: String,
}

impl Death {
    /// `log` must already be free of secrets.
    pub fn new(status: String, log: &str) -> Self {
        Self { status, registration_timeout: shows_registration_timeout(log), log: relevant_end(log) }
    }

    pub fn into_exit(self, node: NodeId) -> Exit {
        Exit { node, status: self.status, registration_timeout: self.registration_timeout, log: self.log }
    }
}

/// Adds a line of the harness's own, so that faults can be seen among the node's lines. Returns the new length.
pub fn mark(log: &Path, what: &str) -> io::Result<u64> {
    let mut file = OpenOptions::new().create(true).append(true).open(log)?;
    let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let stamp = now.replace('T', " ").replace('.', ",").replace('Z', "");
    file.write_all(format!("[{stamp}] HIGHWATER {what}\n").as_bytes())?;
    file.stream_position()
}

/// The end of what was written from `offset` on.
pub fn read_from(log: &Path, offset: u64) -> io::Result<String> {
    let mut file = File::open(log)?;
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(offset.max(length.saturating_sub(WINDOW_BYTES))))?;
    let mut bytes = Vec::new();
    file.take(WINDOW_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last errors with their causes, or else the last lines. Kafka logs a long shutdown after a fatal error.
pub fn relevant_end(text: &str) -> String {
    let is_frame = |line: &&str| line.starts_with("\tat ") || line.starts_with("\t... ");
    let lines: Vec<&str> = text.lines().filter(|line| !is_frame(line) && !line.trim().is_empty()).collect();
    let errors: Vec<usize> = (0..lines.len()).filter(|at| is_error(lines[*at])).collect();
    let mut shown = Vec::new();
    for at in last(&errors, ERRORS_SHOWN) {
        let causes = lines[at + 1..].iter().take_while(|line| !line.starts_with('[') && !is_error(line));
        shown.push(lines[*at]);
        shown.extend(causes.take(LINES_AN_ERROR));
    }
    let ending = last(&lines, if shown.is_empty() { LINES_WITHOUT_ERROR } else { 1 });
    if shown.last() != ending.last() {
        shown.extend(ending);
    }
    shown.iter().map(|line| line.chars().take(LINE_CHARS).collect::<String>()).collect::<Vec<_>>().join("\n")
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

fn is_error(line: &str) -> bool {
    line.contains("panicked at")
        || line.starts_with("Exception in thread")
        || line
            .split_whitespace()
            .take(4)
            .any(|word| matches!(word.trim_matches(['[', ']']), "ERROR" | "FATAL"))
}

fn shows_registration_timeout(text: &str) -> bool {
    // Kafka was "unable to", and the bundled broker "could not".
    ["unable to", "could not"]
        .iter()
        .any(|words| text.contains(&format!("{words} register with the controller")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fatal_error_is_found_behind_a_long_shutdown() {
        let failure =
            "[1 2] ERROR Fatal error\njava.io.IOException: no\n\tat a.B.c(B.java:1)\nCaused by: disk\n";
        let log = format!("[1 2] INFO up\n{failure}{}[1 2] INFO done\n", "[1 2] INFO stopping\n".repeat(200));
        let expected = "[1 2] ERROR Fatal error\njava.io.IOException: no\nCaused by: disk\n[1 2] INFO done";
        assert_eq!(relevant_end(&log), expected);
    }

    #[test]
    fn a_log_without_errors_shows_its_last_lines() {
        let log: String = (0..100).map(|number| format!("{number}\n")).collect();
        assert_eq!(relevant_end(&log).lines().collect::<Vec<_>>(), log.lines().skip(85).collect::<Vec<_>>());
        assert_eq!(relevant_end(""), "");
    }
}

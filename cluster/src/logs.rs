//! Marking a node's log, and reading it for the reason that it stopped.

use std::cell::RefCell;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use highwater_history::{LoggedProblem, NodeId};
use highwater_interfaces::Exit;
use highwater_secrets::{Log, scrub};

const ERRORS_SHOWN: usize = 3;
const LINES_AN_ERROR: usize = 8;
const LINES_WITHOUT_ERROR: usize = 15;
const LINE_CHARS: usize = 500;

/// How Kafka, the JVM and Rust report an exception that nothing caught, and how Kafka gives up a log folder.
const PROBLEMS: &[(&str, LoggedProblem)] = &[
    ("Uncaught exception in ", LoggedProblem::UncaughtException),
    ("Exception in thread \"", LoggedProblem::UncaughtException),
    ("Encountered metadata loading fault: Unhandled error", LoggedProblem::UncaughtException),
    ("Error due to", LoggedProblem::UncaughtException),
    ("' panicked at ", LoggedProblem::UncaughtException),
    (") panicked at ", LoggedProblem::UncaughtException),
    ("Stopping serving logs in dir", LoggedProblem::OfflineLogDir),
];

/// An end that the harness did not cause.
pub struct Death {
    pub status: String,
    registration_timeout: bool,
    log: String,
}

impl Death {
    pub fn new(status: String, unscrubbed_log: &str) -> Self {
        let log = relevant_end(&scrub(unscrubbed_log));
        Self { status, registration_timeout: shows_registration_timeout(unscrubbed_log), log }
    }

    pub fn into_exit(self, node: NodeId) -> Exit {
        Exit { node, status: self.status, registration_timeout: self.registration_timeout, log: self.log }
    }
}

/// An empty file for a [`Log`].
pub fn create(log: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(true).open(log)
}

/// A line of the harness's own, so that faults can be seen among the node's lines.
pub fn stamped(what: &str) -> String {
    let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    format!("[{}] HIGHWATER {what}", now.replace('T', " ").replace('.', ",").replace('Z', ""))
}

/// What each of several commands has printed. The file is made for the first.
pub struct CommandLog {
    path: PathBuf,
    log: RefCell<Option<Log>>,
}

impl CommandLog {
    pub fn at(path: PathBuf) -> Self {
        Self { path, log: RefCell::default() }
    }

    pub fn add(&self, what: &str, printed: &str) -> io::Result<()> {
        let mut slot = self.log.borrow_mut();
        let log = match &mut *slot {
            Some(log) => log,
            none => none.insert(Log::new(create(&self.path)?)),
        };
        log.mark(&stamped(what))?;
        log.write_all(printed.as_bytes())
    }
}

/// The last errors with their causes, or else the last lines. After a fatal error Kafka logs a long shutdown, whose
/// own errors explain nothing.
pub fn relevant_end(text: &str) -> String {
    let is_frame = |line: &&str| line.starts_with("\tat ") || line.starts_with("\t... ");
    let lines: Vec<&str> = text.lines().filter(|line| !is_frame(line) && !line.trim().is_empty()).collect();
    let mut errors: Vec<usize> = (0..lines.len()).filter(|at| is_error(lines[*at])).collect();
    if let Some(fatal) = errors.iter().rposition(|at| lines[*at].to_lowercase().contains("fatal")) {
        errors.truncate(fatal + 1);
    }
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
    shortened(shown.into_iter())
}

/// Each problem in a part of a log, with its line and the first few of its stack trace, scrubbed.
pub fn problems_in(unscrubbed: &str) -> Vec<(LoggedProblem, String)> {
    let mut found = Vec::new();
    for (phrase, problem) in PROBLEMS.iter().filter(|(phrase, _)| unscrubbed.contains(phrase)) {
        for (at, _) in unscrubbed.match_indices(phrase).take(ERRORS_SHOWN) {
            let mut lines = unscrubbed[unscrubbed[..at].rfind('\n').map_or(0, |end| end + 1)..].lines();
            let first =
                lines.next().filter(|line| is_error(line) || *problem == LoggedProblem::OfflineLogDir);
            let Some(first) = first else { continue };
            let trace = lines.take_while(|line| !line.starts_with('[')).take(LINES_AN_ERROR);
            let text = scrub(&Vec::from_iter([first].into_iter().chain(trace)).join("\n"));
            found.push((*problem, shortened(text.lines())));
        }
    }
    found
}

fn shortened<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(|line| line.chars().take(LINE_CHARS).collect::<String>()).collect::<Vec<_>>().join("\n")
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
    fn errors_of_the_shutdown_do_not_crowd_out_the_fatal_one() {
        let failure = "[1 2] ERROR Exiting Kafka due to fatal exception\njava.io.IOException: no\n";
        let noise = "[1 2] ERROR Request failed\njava.lang.NullPointerException\n".repeat(ERRORS_SHOWN);
        assert_eq!(
            relevant_end(&format!("{failure}{noise}[1 2] INFO done")),
            format!("{failure}[1 2] INFO done")
        );
    }

    #[test]
    fn only_what_nothing_caught_is_a_problem() {
        let death = "[1 2] ERROR [ReplicaFetcher 1] Error due to (kafka.F)\njava.lang.Error: no\n\tat a.B.c(B.java:1)";
        let offline = "[1 2] WARN Stopping serving logs in dir /data";
        let handled =
            "[1 2] ERROR Error processing append\nkafka.NotEnoughReplicas\n[1 2] INFO Error due to a retry";
        assert_eq!(
            problems_in(&format!("{handled}\n{death}\n{offline}\n")),
            [
                (LoggedProblem::UncaughtException, death.into()),
                (LoggedProblem::OfflineLogDir, offline.into())
            ]
        );
    }

    #[test]
    fn metadata_that_a_node_cannot_load_is_a_problem() {
        let line =
            "[1 2] ERROR Encountered metadata loading fault: Unhandled error initializing new publishers";
        assert_eq!(problems_in(line), [(LoggedProblem::UncaughtException, line.into())]);
    }

    #[test]
    fn a_log_without_errors_shows_its_last_lines() {
        let log: String = (0..100).map(|number| format!("{number}\n")).collect();
        assert_eq!(relevant_end(&log).lines().collect::<Vec<_>>(), log.lines().skip(85).collect::<Vec<_>>());
        assert_eq!(relevant_end(""), "");
    }
}

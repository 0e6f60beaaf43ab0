//! `broker-crash` and the `unexpected-error` in a node's log: a node, or a part of it, stopped by itself.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, FaultKind, LoggedProblem, NodeId, Stamp};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

/// One exit, and those that followed it before the node had come back.
struct Crash {
    node: NodeId,
    at: Stamp,
    exits: u64,
    timed_out_under_fault: bool,
    had_full_disk: bool,
    /// Its status and the fault before it.
    circumstances: String,
    log: String,
}

struct Logged {
    node: NodeId,
    at: Stamp,
    problem: LoggedProblem,
    /// A fault that ends this node's process was in force.
    was_ending: bool,
    /// It names the log folder that a fault has made fail.
    of_failed_folder: bool,
    last_fault: String,
    log: String,
}

#[derive(Default)]
pub struct NodeFailures {
    crashes: Vec<Crash>,
    /// The crash of each node that has not come back since.
    unrecovered: BTreeMap<NodeId, usize>,
    logged: Vec<Logged>,
    /// What each node has logged since the last fault or recovery. If it exits, that is part of its crash.
    newly_logged: BTreeMap<NodeId, Vec<Logged>>,
}

impl NodeFailures {
    pub fn push(&mut self, RunFacts { cluster, .. }: &RunFacts, &Entry { t, ref event }: &Entry) {
        match event {
            Event::Exited { node, status, registration_timeout, log } => {
                self.newly_logged.remove(node);
                // The registration timeout can expire, or the exit be noticed, after the fault has been healed.
                let is_under_fault = cluster.faults.any_in_force_after(cluster.disturbances.last_recovery());
                self.add_crash(Crash {
                    node: *node,
                    at: t,
                    exits: 1,
                    timed_out_under_fault: *registration_timeout && is_under_fault,
                    had_full_disk: cluster.faults.is_in_force(FaultKind::DiskFull, *node),
                    circumstances: format!("{status}{}", cluster.faults.describe_last(Some(*node), t)),
                    log: log.clone(),
                });
            }
            Event::Logged { node, problem, log } => {
                self.newly_logged.entry(*node).or_default().push(Logged {
                    node: *node,
                    at: t,
                    problem: *problem,
                    was_ending: cluster.faults.is_down(*node),
                    of_failed_folder: cluster.faults.names_failed_folder(*node, log),
                    last_fault: cluster.faults.describe_last(Some(*node), t),
                    log: log.clone(),
                })
            }
            Event::Fenced { node, fenced: false } => drop(self.unrecovered.remove(node)),
            Event::Recovered => {
                self.unrecovered.clear();
                self.keep_logged();
            }
            Event::Fault { .. } => self.keep_logged(),
            _ => {}
        }
    }

    fn add_crash(&mut self, crash: Crash) {
        let circumstances = |it: &Crash| (it.timed_out_under_fault, it.had_full_disk);
        match self.unrecovered.get(&crash.node).map(|index| &mut self.crashes[*index]) {
            Some(first) if circumstances(first) == circumstances(&crash) => first.exits += 1,
            _ => {
                self.unrecovered.insert(crash.node, self.crashes.len());
                self.crashes.push(crash);
            }
        }
    }

    fn keep_logged(&mut self) {
        self.logged.extend(std::mem::take(&mut self.newly_logged).into_values().flatten());
    }

    pub fn find(mut self, judge: &mut Judge) {
        self.keep_logged();
        for Crash { node, at, exits, timed_out_under_fault, had_full_disk, circumstances, log } in
            self.crashes
        {
            let (what, again) = match exits {
                1 => ("A node exited by itself.", String::new()),
                _ => ("A node cannot start: it exits every time.", format!(", and {} times more", exits - 1)),
            };
            let subject = Subject::Exit { at, timed_out_under_fault, had_full_disk, error: main_error(&log) };
            let detail = format!("node {node} at {}{again}: {circumstances}\n{log}", time(at));
            report(judge, Kind::BrokerCrash, what, subject, &detail);
        }
        for Logged { node, at, problem, was_ending, of_failed_folder, last_fault, log } in self.logged {
            let what = match problem {
                LoggedProblem::UncaughtException => "A node logged an exception that nothing caught.",
                LoggedProblem::OfflineLogDir => {
                    "A broker took a log folder offline, with no fault on its disk."
                }
            };
            let subject = Subject::Logged { was_ending, of_failed_folder, error: main_error(&log) };
            let detail = format!("node {node} at {}{last_fault}\n{log}", time(at));
            report(judge, Kind::UnexpectedError, what, subject, &detail);
        }
    }
}

fn report(judge: &mut Judge, kind: Kind, what: &'static str, subject: Subject, detail: &str) {
    let example = || Example { detail: detail.trim_end().to_owned(), ..Example::default() };
    judge.report(Anomaly { kind, what, partition: None, subject, copy_of: None }, example);
}

/// The root cause of the exception that a log calls fatal, or else of its first one, or else its last line.
fn main_error(log: &str) -> Option<&str> {
    let names_a_class = |line: &&str| {
        let class = line.split([':', ' ']).next().unwrap_or_default();
        class.contains('.') && (class.ends_with("Exception") || class.ends_with("Error"))
    };
    let root_cause_from = |start: usize| {
        let lines = log.lines().skip(start).skip_while(|line| !names_a_class(line));
        let mut trace = lines.take_while(|line| !line.starts_with('['));
        let first = trace.next();
        trace.filter_map(|line| line.strip_prefix("Caused by: ")).last().or(first)
    };
    let fatal = log.lines().position(|line| line.starts_with('[') && line.to_lowercase().contains("fatal"));
    fatal.and_then(root_cause_from).or_else(|| root_cause_from(0)).or(log.lines().last())
}

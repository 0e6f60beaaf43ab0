//! `missing-output` and `duplicate-output` of a service under test.
//!
//! An input counts as missing only once it is clear that it will never come out: a process that started after the input
//! was sent has moved past it in its partition, and has then gone idle. Until then, the service is only behind.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, Offset, Partition, Stamp};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::records::{NEVER, Record};
use crate::findings::time;
use crate::permissions::Judge;
use crate::{AppResult, Example, Kind};

const SKIPPED: &str = "A service loses inputs if it commits their offsets before its work on them is safe, if it \
    ignores a failed send, or if it starts at the end of a partition when it finds no offset.";
const UNSENT: &str = "A producer loses records unless it writes with acks=all, waits for each acknowledgement and \
    checks it.";
const REPEATED: &str = "After a crash, a service repeats the work done since its last offset commit. A producer \
    without idempotence also duplicates the records that it retries.";

#[derive(Default)]
pub struct App {
    result: Option<AppResult>,
    ready: Option<Stamp>,
    last_start: Stamp,
    /// The service's latest process has gone idle.
    is_idle: bool,
    /// For each id in the service's ledger: when it first appeared, and how many times.
    confirmed: BTreeMap<String, (Stamp, u64)>,
    /// When each id was last repeated.
    repeated_at: BTreeMap<String, Stamp>,
    last_confirmed: Stamp,
    /// Where each id is in the output topic.
    outputs: BTreeMap<String, Vec<(Partition, Offset)>>,
    /// The ids in transactions that have not ended.
    open: BTreeSet<String>,
}

/// An id that is missing or duplicated.
struct WrongId {
    id: String,
    /// When it was sent to the service, or confirmed by it.
    since: Stamp,
    example: Example,
}

impl App {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry) {
        match event {
            Event::App { expect, input, output, .. } => {
                let (input, output) = (input.clone(), output.clone());
                self.result = Some(AppResult { expect: *expect, input, output, ..AppResult::default() });
            }
            Event::AppStarted => {
                (self.last_start, self.is_idle) = (t, false);
                self.result.iter_mut().for_each(|result| result.starts += 1);
            }
            Event::AppReady => self.ready = self.ready.or(Some(t)),
            Event::AppIdle => self.is_idle = true,
            Event::AppConfirmed { ids } => {
                self.last_confirmed = t;
                for id in ids {
                    let (_, count) = self.confirmed.entry(id.clone()).or_insert((t, 0));
                    *count += 1;
                    self.repeated_at.extend((*count > 1).then(|| (id.clone(), t)));
                }
            }
            Event::FinalOutputs { records, open: true, .. } => {
                self.open.extend(records.iter().map(|(_, id)| id.clone()))
            }
            Event::FinalOutputs { partition, records, .. } => {
                for (offset, id) in records {
                    self.outputs.entry(id.clone()).or_default().push((*partition, *offset));
                }
            }
            _ => {}
        }
    }

    pub fn find(&self, facts: &RunFacts, judge: &mut Judge) -> Option<AppResult> {
        let mut result = self.result.clone()?;
        let was_read = facts.logs.values().filter(|log| log.final_start() == Some(0)).count();
        if was_read < facts.header.topic.partitions as usize {
            return Some(result);
        }
        let (missing, duplicated) = match result.input {
            Some(_) => self.of_inputs(facts, &mut result),
            None => self.of_ledger(facts, &mut result),
        };
        let (lost, why_lost) = match (&result.input, &result.output) {
            (Some(_), Some(_)) => ("Inputs never reached the output topic.", SKIPPED),
            (Some(_), None) => ("Inputs were never handled.", SKIPPED),
            (None, _) => ("Ids in the service's ledger are not in the output topic.", UNSENT),
        };
        let repeated = match (&result.input, &result.output) {
            (Some(_), None) => "Inputs were handled more than once.",
            _ => "Ids are in the output topic more than once.",
        };
        let (expect, has_input, has_output) =
            (result.expect, result.input.is_some(), result.output.is_some());
        let mut report = |kind, what, advice, WrongId { id, since, example }| {
            let subject = Subject::Service {
                expect,
                since,
                until: self.repeated_at.get(&id).copied().filter(|_| !has_output).unwrap_or(NEVER),
                input_offset: example.offset.filter(|_| has_input),
                advice,
            };
            judge
                .report(Anomaly { kind, what, partition: example.partition, subject, copy_of: None }, || {
                    example
                });
            id
        };
        result.missing =
            missing.into_iter().map(|it| report(Kind::MissingOutput, lost, why_lost, it)).collect();
        result.duplicated =
            duplicated.into_iter().map(|it| report(Kind::DuplicateOutput, repeated, REPEATED, it)).collect();
        Some(result)
    }

    /// Why the run is inconclusive, if it is.
    pub fn inconclusive_reason(&self, facts: &RunFacts, result: &AppResult) -> Option<String> {
        if result.owed == 0 {
            return Some("no id was checked".to_owned());
        }
        if result.input.is_some() {
            return (result.behind > 0).then(|| {
                format!(
                    "the service was still {} inputs behind at the end, so they may be late and not lost; raise \
                        --app-timeout or lower --rate",
                    result.behind
                )
            });
        }
        let last_fault = facts.cluster.faults.nearest(NEVER).map(|fault| fault.began);
        if self.last_confirmed < last_fault.or(self.ready).unwrap_or(NEVER) {
            return Some(
                "the service stopped confirming ids early, so the last faults tested nothing".to_owned(),
            );
        }
        let is_short = |(id, (_, count)): &(&String, &(Stamp, u64))| {
            self.outputs.get(*id).is_some_and(|places| (places.len() as u64) < *count)
                && !self.open.contains(*id)
        };
        self.confirmed.iter().find(is_short).map(|(id, _)| {
            format!(
                "id {id:?} is in the ledger more often than in the topic, which may hide a loss; ids must be unique, \
                 across restarts too"
            )
        })
    }

    fn of_inputs(&self, facts: &RunFacts, result: &mut AppResult) -> (Vec<WrongId>, Vec<WrongId>) {
        let copies = |record: &Record| match (&result.output, record.value.to_string()) {
            (Some(_), id) => self.outputs.get(&id).map_or(0, Vec::len) as u64,
            (None, id) => self.confirmed.get(&id).map_or(0, |(_, count)| *count),
        };
        let (mut missing, mut duplicated, mut owed, mut behind) = (Vec::new(), Vec::new(), 0, 0);
        for (partition, log) in &facts.logs {
            let log = log.final_records().map(|(offset, stored)| (offset, &facts.records[stored.record]));
            let inputs: Vec<_> =
                log.filter(|(_, record)| record.sent_at > self.ready.unwrap_or(NEVER)).collect();
            let is_recent = |record: &Record| record.sent_at > self.last_start;
            let passed = inputs.iter().rfind(|(_, record)| is_recent(record) && copies(record) > 0);
            let passed = passed.filter(|_| self.is_idle).map(|(offset, _)| *offset);
            for (offset, record) in inputs {
                let wrong = |detail| WrongId {
                    id: record.value.to_string(),
                    since: record.sent_at,
                    example: Example::at(*partition, offset, record.value, detail),
                };
                let sent =
                    || format!("sent at {}{}", time(record.sent_at), nearest_fault(facts, record.sent_at));
                let is_passed = || {
                    Some(offset) < passed
                        && !is_recent(record)
                        && !self.open.contains(&record.value.to_string())
                };
                match copies(record) {
                    1 => {}
                    0 if is_passed() => missing
                        .push(wrong(format!("{}; later inputs were processed, but it never was", sent()))),
                    // It may have been stored only after the service had stopped.
                    0 if !record.is_acknowledged() => continue,
                    0 => behind += 1,
                    count => duplicated.push(wrong(format!("{}; it was processed {count} times", sent()))),
                }
                owed += 1;
            }
        }
        (result.owed, result.behind) = (owed, behind);
        (missing, duplicated)
    }

    fn of_ledger(&self, facts: &RunFacts, result: &mut AppResult) -> (Vec<WrongId>, Vec<WrongId>) {
        result.owed = self.confirmed.len() as u64;
        let mut absent: Vec<_> = self
            .confirmed
            .iter()
            .filter(|(id, _)| !self.outputs.contains_key(*id) && !self.open.contains(*id))
            .collect();
        absent.sort_by_key(|(_, (at, _))| *at);
        let missing = absent.into_iter().map(|(id, (at, _))| {
            let detail = format!("id {id:?} was confirmed at {}{}", time(*at), nearest_fault(facts, *at));
            WrongId { id: id.clone(), since: *at, example: Example { detail, ..Example::default() } }
        });
        // A service that confirms an id twice may mean two records.
        let is_repeated = |(id, places): &(&String, &Vec<_>)| {
            places.len() as u64 > self.confirmed.get(*id).map_or(1, |(_, count)| *count)
        };
        let duplicated = self.outputs.iter().filter(is_repeated).map(|(id, places)| {
            let ((partition, offset), detail) =
                (places[1], format!("id {id:?} is there {} times", places.len()));
            let example = Example::in_partition(partition, Some(offset), detail);
            WrongId { id: id.clone(), since: self.confirmed.get(id).map_or(0, |(at, _)| *at), example }
        });
        (missing.collect(), duplicated.collect())
    }
}

fn nearest_fault(facts: &RunFacts, at: Stamp) -> String {
    let fault = facts.cluster.faults.nearest(at);
    fault.map_or(String::new(), |fault| format!(" (nearest fault: {} at {})", fault.kind, time(fault.began)))
}

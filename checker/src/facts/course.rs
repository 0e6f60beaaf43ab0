//! How the run went: its calm and troubled stretches, what could not be done, and how it ended.

use std::collections::BTreeSet;

use highwater_history::{ClientId, Ending, Entry, Event, Stamp};

use super::records::NEVER;

/// A stretch in which a client had reason to send a record again.
#[derive(Clone, Copy, Debug)]
pub struct Disturbance {
    pub began: Stamp,
    pub recovered: Stamp,
}

#[derive(Default)]
pub struct Course {
    producers: BTreeSet<ClientId>,
    pub disturbances: Vec<Disturbance>,
    /// Reasons why the run proves nothing.
    pub setbacks: Vec<String>,
    pub not_checked: Vec<String>,
    pub ending: Option<Ending>,
    pub last_stamp: Stamp,
    pub last_recovered: Stamp,
    pub outages: u64,
    pub library: Option<String>,
    pub knows_who_served: bool,
    /// Some broker told a log end or a high watermark.
    pub was_probed: bool,
}

impl Course {
    pub fn push(&mut self, entry: &Entry, controller_seen_until: Stamp) {
        self.last_stamp = entry.t;
        match &entry.event {
            Event::Producer { client, .. } => drop(self.producers.insert(*client)),
            Event::ClientError { client, .. } if self.producers.contains(client) => self.disturb(entry.t),
            Event::Fault { .. } | Event::Exited { .. } => self.disturb(entry.t),
            Event::Unreachable { since, .. } => {
                self.outages += 1;
                self.disturb(*since);
            }
            // The change is seen late, so it counts from the earliest moment at which it can have happened.
            Event::PartitionState(_) | Event::InternalState { .. } => self.disturb(controller_seen_until),
            Event::Coordinator { .. } => self.disturb(self.last_recovered),
            Event::Recovered => {
                self.last_recovered = entry.t;
                if let Some(open) = self.disturbances.last_mut().filter(|last| last.recovered == NEVER) {
                    open.recovered = entry.t;
                }
            }
            Event::Library { name } => self.library = Some(name.clone()),
            Event::Poll { broker: Some(_), .. } => self.knows_who_served = true,
            Event::LogEnds { .. } | Event::HighWatermarks { .. } => self.was_probed = true,
            Event::NoRecovery { problem } => {
                self.setbacks.push(format!("the cluster did not recover: {problem}"))
            }
            Event::StepFailed { step, problem } => self.setbacks.push(format!("{step}: {problem}")),
            Event::HarnessError { error } => self.setbacks.push(format!("the harness failed: {error}")),
            Event::NotChecked { what, why } => self.not_checked.push(format!("{what}: {why}")),
            Event::End { ending } => self.ending = Some(*ending),
            _ => {}
        }
    }

    /// Whether nothing was wrong between the two stamps.
    pub fn was_calm(&self, from: Stamp, to: Stamp) -> bool {
        let later = &self.disturbances[self.disturbances.partition_point(|it| it.recovered < from)..];
        later.first().is_none_or(|next| next.began > to)
    }

    fn disturb(&mut self, began: Stamp) {
        match self.disturbances.last_mut() {
            Some(open) if open.recovered == NEVER => open.began = open.began.min(began),
            _ => self.disturbances.push(Disturbance { began, recovered: NEVER }),
        }
    }
}

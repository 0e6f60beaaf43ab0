//! How the run went: what could not be done, and how it ended.

use highwater_history::{Ending, Entry, Event, Stamp};

#[derive(Default)]
pub struct RunStatus {
    /// Steps that failed, which make the run inconclusive.
    pub failed_steps: Vec<String>,
    /// Failures that ended the run at once.
    pub fatal_errors: Vec<String>,
    pub not_checked: Vec<String>,
    pub ending: Option<Ending>,
    pub last_stamp: Stamp,
    pub library: Option<String>,
    pub knows_who_served: bool,
    /// Some broker answered a probe of its log end offset or high watermark.
    pub was_probed: bool,
}

impl RunStatus {
    pub fn push(&mut self, entry: &Entry) {
        self.last_stamp = entry.t;
        match &entry.event {
            Event::Library { name } => self.library = Some(name.clone()),
            Event::Poll { broker: Some(_), .. } => self.knows_who_served = true,
            Event::LogEnds { .. } | Event::HighWatermarks { .. } => self.was_probed = true,
            Event::NoRecovery { problem } => {
                self.failed_steps.push(format!("the cluster did not recover: {problem}"))
            }
            Event::StepFailed { step, problem } => self.failed_steps.push(format!("{step}: {problem}")),
            Event::HarnessError { error } => self.fatal_errors.push(format!("the harness failed: {error}")),
            Event::TopicDeleted { topic } => {
                self.fatal_errors.push(format!("someone deleted the topic {topic} during the run"))
            }
            Event::NotChecked { what, why } => self.not_checked.push(format!("{what}: {why}")),
            Event::PartitionsAdded { topic, .. } => self
                .not_checked
                .push(format!("the partitions that were added to {topic}: no client used them")),
            Event::End { ending } => self.ending = Some(*ending),
            _ => {}
        }
    }
}

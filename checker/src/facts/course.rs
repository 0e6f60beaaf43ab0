//! How the run went: what could not be done, and how it ended.

use highwater_history::{Ending, Entry, Event, Stamp};

#[derive(Default)]
pub struct Course {
    /// Reasons why the run proves nothing.
    pub setbacks: Vec<String>,
    /// Those that ended it at once.
    pub breakdowns: Vec<String>,
    pub not_checked: Vec<String>,
    pub ending: Option<Ending>,
    pub last_stamp: Stamp,
    pub library: Option<String>,
    pub knows_who_served: bool,
    /// Some broker told a log end or a high watermark.
    pub was_probed: bool,
}

impl Course {
    pub fn push(&mut self, entry: &Entry) {
        self.last_stamp = entry.t;
        match &entry.event {
            Event::Library { name } => self.library = Some(name.clone()),
            Event::Poll { broker: Some(_), .. } => self.knows_who_served = true,
            Event::LogEnds { .. } | Event::HighWatermarks { .. } => self.was_probed = true,
            Event::NoRecovery { problem } => {
                self.setbacks.push(format!("the cluster did not recover: {problem}"))
            }
            Event::StepFailed { step, problem } => self.setbacks.push(format!("{step}: {problem}")),
            Event::HarnessError { error } => self.breakdowns.push(format!("the harness failed: {error}")),
            Event::TopicDeleted { topic } => {
                self.breakdowns.push(format!("someone deleted the topic {topic} during the run"))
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

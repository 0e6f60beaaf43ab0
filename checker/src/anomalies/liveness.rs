//! `lost-metadata`, and the `no-recovery` that is only a wait that timed out.

use highwater_history::{Entry, Event, Replication};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::permissions::Judge;
use crate::{Example, Kind};

const LOST_METADATA: &str = "The controller lost committed records of its metadata log, so brokers that had fetched \
    them can no longer follow it. A single KRaft controller advances its high watermark before its fsync; three \
    controllers prevent this.";

/// Controller losses and failures to recover, in the order in which they were seen.
#[derive(Default)]
pub struct Liveness(Vec<(Kind, Subject<'static>, String)>);

impl Liveness {
    pub fn push(&mut self, entry: &Entry) {
        self.0.push(match &entry.event {
            Event::MetadataLost { node, committed, log_end } => {
                let detail = format!(
                    "controller {node} had committed up to offset {committed}, but restarted with log end offset \
                        {log_end}"
                );
                (Kind::LostMetadata, Subject::Brokers, detail)
            }
            Event::NoRecovery { problem } => (Kind::NoRecovery, Subject::NoRecovery, problem.clone()),
            _ => return,
        });
    }

    pub fn find(self, facts: &RunFacts, judge: &mut Judge) {
        for (kind, subject, detail) in self.0 {
            let what = match (kind, facts.header.target.replication) {
                (Kind::LostMetadata, _) => LOST_METADATA,
                (_, Replication::Isr) => {
                    "Every fault was healed, but the cluster did not return to a full ISR."
                }
                (_, Replication::Other) => {
                    "Every fault was healed, but a new record could not be written and read back."
                }
            };
            judge.report(Anomaly { kind, what, partition: None, subject, copy_of: None }, || Example {
                detail,
                ..Example::default()
            });
        }
    }
}

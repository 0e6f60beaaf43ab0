//! `lost-metadata`, `broker-crash` and `no-recovery`: the cluster stopped working.

use highwater_history::{Entry, Event, FaultKind, Replication};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

const LOST_METADATA: &str = "The controller lost committed records of its metadata log, so brokers that had fetched \
    them can no longer follow it. A single KRaft controller advances its high watermark before its fsync; three \
    controllers prevent this.";

/// Controller losses, node exits and failures to recover, in the order in which they were seen.
#[derive(Default)]
pub struct Liveness(Vec<(Kind, Subject<'static>, String)>);

impl Liveness {
    pub fn push(&mut self, RunFacts { cluster, .. }: &RunFacts, entry: &Entry) {
        self.0.push(match &entry.event {
            Event::MetadataLost { node, committed, log_end } => {
                let detail = format!(
                    "controller {node} had committed up to offset {committed}, but restarted with log end offset \
                        {log_end}"
                );
                (Kind::LostMetadata, Subject::Brokers, detail)
            }
            Event::Exited { node, status, registration_timeout, log } => {
                // The registration timeout can expire, or the exit be noticed, after the fault has been healed.
                let is_under_fault = cluster.faults.any_in_force_after(cluster.disturbances.last_recovery());
                let subject = Subject::Exit {
                    timed_out_under_fault: *registration_timeout && is_under_fault,
                    had_full_disk: cluster.faults.is_in_force(FaultKind::DiskFull, *node),
                };
                let last_fault = cluster.faults.nearest(entry.t).map_or(String::new(), |fault| {
                format!(" (last fault: {} on {:?} at {})", fault.kind, fault.nodes, time(fault.began))
                });
                let detail = format!("node {node} at {}: {status}{last_fault}\n{log}", time(entry.t));
                (Kind::BrokerCrash, subject, detail.trim_end().to_owned())
            }
            Event::NoRecovery { problem } => (Kind::NoRecovery, Subject::NoRecovery, problem.clone()),
            _ => return,
        });
    }

    pub fn find(self, facts: &RunFacts, judge: &mut Judge) {
        for (kind, subject, detail) in self.0 {
            let what = match (kind, facts.header.target.replication) {
                (Kind::LostMetadata, _) => LOST_METADATA,
                (Kind::BrokerCrash, _) => {
                    "A broker or controller exited by itself; Highwater did not stop it. See its \
                    log."
                }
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

//! `lost-metadata`, `broker-crash` and `no-recovery`: the cluster stopped working.

use highwater_history::{Entry, Event, FaultKind};

use crate::facts::Facts;
use crate::findings::{Findings, Key, time};
use crate::{Example, Kind};

const LOST_METADATA: &str = "The controller lost records of its own log that it had shown as committed, and brokers that \
    had them cannot follow it any more. A lone KRaft controller moves its high watermark before its fsync; three \
    controllers prevent this.";

pub fn push(facts: &Facts, entry: &Entry, findings: &mut Findings) {
    match &entry.event {
        // The timer can run out, and the exit be noticed, after the fault has been healed.
        Event::Exited { registration_timeout: true, .. }
            if facts.faults.any_in_force_after(facts.course.last_recovered) => {}
        Event::Exited { node, .. } if facts.faults.is_in_force(FaultKind::DiskFull, *node) => {}
        Event::MetadataLost { node, committed, log_end } => {
            let detail = format!(
                "controller {node} had committed up to offset {committed}, and came back with {log_end}"
            );
            findings.add(
                Key::violation(Kind::LostMetadata),
                || LOST_METADATA.to_owned(),
                || Example { detail, ..Example::default() },
            );
        }
        Event::Exited { .. } if findings.contains(Key::violation(Kind::LostMetadata)) => {
            findings.echo(Key::violation(Kind::LostMetadata), Kind::BrokerCrash);
        }
        Event::Exited { node, status, log, .. } => findings.add(
            Key::violation(Kind::BrokerCrash),
            || "A node ended, and the nemesis did not do it. Its log says why.".to_owned(),
            || Example {
                detail: format!("node {node} at {}: {status}\n{log}", time(entry.t)).trim_end().to_owned(),
                ..Example::default()
            },
        ),
        Event::NoRecovery { problem } => {
            // On a real clock this is only a timeout, and a slow machine could cause it.
            let simulated = facts.header.target.simulated;
            let caveat = if simulated {
                ""
            } else {
                " On real processes that is only a timeout, so it proves nothing."
            };
            findings.add(
                Key { kind: Kind::NoRecovery, cause: None, permitted: !simulated },
                || format!("Every fault was healed, but the cluster did not return to a full ISR.{caveat}"),
                || Example { detail: problem.clone(), ..Example::default() },
            );
        }
        _ => {}
    }
}

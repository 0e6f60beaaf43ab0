//! `outage`: a partition took no write for longer than the run allows.

use std::time::Duration;

use super::{Anomaly, Subject};
use crate::availability::{Episode, Outage, Service};
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

/// Outages that overlap count as one. The longest come first.
pub fn find(facts: &RunFacts, episodes: &[Episode], judge: &mut Judge) {
    let Some(limit) = facts.header.max_outage_ms.map(Duration::from_millis) else { return };
    let mut too_long = Vec::from_iter(episodes.iter().map(|it| it.longest).filter(|it| it.length() > limit));
    too_long.sort_by_key(|outage| std::cmp::Reverse(outage.length()));
    for Outage { of, from, to } in too_long {
        let (partition, what) = match of {
            Service::Writes(partition, acks) => {
                (Some(partition), format!("nothing was acknowledged under acks={acks}"))
            }
            _ => (None, "no transaction was committed".to_owned()),
        };
        let detail = format!(
            "{what} for {}, starting at {}; the limit is {}{}",
            time(to - from),
            time(from),
            time(limit.as_nanos() as u64),
            facts.cluster.faults.describe_last(None, from.saturating_add(to) / 2)
        );
        let what = "Writes stopped for longer than --max-outage allows.";
        let anomaly =
            Anomaly { kind: Kind::Outage, what, partition, subject: Subject::Outage, copy_of: None };
        judge.report(anomaly, || Example { partition, detail, ..Example::default() });
    }
}

//! `wrong-timestamp-offset`: a leader did not answer a lookup by timestamp with the first record that is so late.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, NodeId, Offset, Partition, Stamp};

use super::{Anomaly, Subject};
use crate::cluster::leadership::SEARCH_LIMIT;
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

const WRONG: &str = "A lookup by timestamp was not answered with the first record that has that timestamp or a later \
    one, so a consumer that seeks by time starts in the wrong place.";

struct Lookup {
    node: NodeId,
    asked: Stamp,
    timestamp: i64,
    latest: Offset,
    found: Option<(Offset, i64)>,
}

/// An offset of the final log, with a record or a marker.
struct Stamped {
    offset: Offset,
    timestamp: i64,
    /// The latest timestamp up to here.
    latest_so_far: i64,
}

#[derive(Default)]
pub struct TimeLookups {
    lookups: Vec<(Partition, Lookup)>,
    /// In order of offset.
    logs: BTreeMap<Partition, Vec<Stamped>>,
}

impl TimeLookups {
    pub fn push(&mut self, entry: &Entry) {
        match entry.event {
            Event::TimeLookup { node, partition, asked, timestamp, latest, found } => {
                self.lookups.push((partition, Lookup { node, asked, timestamp, latest, found }))
            }
            Event::FinalTimestamps { partition, ref timestamps } => {
                let log = self.logs.entry(partition).or_default();
                for &(offset, timestamp) in timestamps {
                    let latest_so_far =
                        log.last().map_or(timestamp, |last| last.latest_so_far.max(timestamp));
                    log.push(Stamped { offset, timestamp, latest_so_far });
                }
            }
            _ => {}
        }
    }

    pub fn find(&self, facts: &RunFacts, judge: &mut Judge) {
        for &(partition, ref lookup @ Lookup { node, asked, timestamp, found, .. }) in &self.lookups {
            let log = self.logs.get(&partition).map_or(&[][..], Vec::as_slice);
            let Some((offset, problem)) = contradiction(facts, partition, log, lookup) else { continue };
            let highest = found.map_or(offset, |(found, _)| found.max(offset));
            let subject = Subject::TimeLookup { offset: highest, asked };
            judge.report(Anomaly::new(Kind::WrongTimestampOffset, WRONG, partition, subject), || {
                let answer = found
                    .map_or("no offset".to_owned(), |(offset, at)| format!("offset {offset}, stamped {at}"));
                let detail = format!(
                    "asked for {timestamp} at {}, broker {node} gave {answer}; {problem}",
                    time(asked)
                );
                Example::in_partition(partition, Some(offset), detail)
            });
        }
    }
}

/// An offset of the final log that shows the answer to be wrong, and how.
fn contradiction(
    facts: &RunFacts,
    partition: Partition,
    log: &[Stamped],
    lookup: &Lookup,
) -> Option<(Offset, String)> {
    let below = match lookup.found {
        Some((offset, timestamp)) if timestamp < lookup.timestamp => {
            return Some((offset, "that is too early".to_owned()));
        }
        Some((offset, timestamp)) => {
            let stored =
                log.binary_search_by_key(&offset, |it| it.offset).ok().map(|place| log[place].timestamp);
            if let Some(stored) = stored.filter(|stored| *stored != timestamp) {
                return Some((offset, format!("the log has it stamped {stored}")));
            }
            offset
        }
        // Kafka searches only the first segment that has such a record, even if that record is below the log start.
        None if facts.may_be_deleted(partition, 0) => return None,
        None => lookup.latest,
    };
    let late = &log[log.partition_point(|it| it.latest_so_far < lookup.timestamp)..];
    let mut earlier = late.iter().take_while(|it| it.offset < below).take(SEARCH_LIMIT);
    let missed = earlier
        .find(|it| it.timestamp >= lookup.timestamp && was_certainly_there(facts, partition, it.offset))?;
    Some((missed.offset, format!("this offset is stamped {}", missed.timestamp)))
}

/// The replica that answered may have removed what the final leader still has.
fn was_certainly_there(facts: &RunFacts, partition: Partition, offset: Offset) -> bool {
    let may_be_compacted = match facts.logs[&partition].final_record_at(offset) {
        Some(id) => facts.may_be_compacted(id, offset),
        None => facts.cluster.settings.may_compact,
    };
    !may_be_compacted && !facts.may_be_deleted(partition, offset)
}

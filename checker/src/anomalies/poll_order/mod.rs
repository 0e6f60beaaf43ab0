//! `nonmonotonic-poll` and `poll-skip`: a consumer went back, or passed over records.

mod delta_log;
mod lookups;

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{ClientId, Entry, Epoch, Event, Offset, Partition, Stamp};

use super::Anomaly;
use super::loss::{Losses, Window};
use crate::facts::Facts;
use crate::facts::records::{NEVER, RecordId};
use crate::facts::transactions::Fate;
use crate::findings::{Findings, time};
use crate::{Cause, Example, Kind};
use delta_log::DeltaLog;
use lookups::{REPEATED_LOOKUP, Resets};

#[derive(Clone, Copy)]
struct Place {
    offset: Offset,
    record: RecordId,
    epoch: Option<Epoch>,
}

/// Two records in a row that are not at neighbouring offsets.
struct Jump {
    client: ClientId,
    partition: Partition,
    /// None at a consumer's first record, which should be the partition's first.
    from: Option<Place>,
    to: Place,
    at: Stamp,
    /// When the consumer last went back, or over records that may be deleted.
    last_moved: Stamp,
}

impl Jump {
    fn goes_back(&self) -> bool {
        self.to.offset < next_offset(self.from)
    }

    fn is_wrong(&self, facts: &Facts) -> bool {
        let due = next_offset(self.from);
        if self.goes_back() {
            // Sent to the start of the log, it may find a replica that has deleted less.
            return !facts.may_be_deleted(self.partition, due);
        }
        first_passed_over(
            facts,
            self.partition,
            due..self.to.offset,
            facts.read_committed.contains(&self.client),
        )
        .is_some()
    }
}

/// One consumer's way through one partition.
#[derive(Default)]
struct Trail {
    last: Option<Place>,
    last_is_kept: bool,
    /// Both ends of every jump. Where offsets have gaps that is every record, so they are packed.
    places: DeltaLog<4>,
}

/// In a row, the lowest bit beside the epoch tells a jump's end from its start.
const JUMPED_HERE: i64 = 1;
const NO_EPOCH: i64 = 1 << 32;

impl Trail {
    fn step(&mut self, to: Place, at: Stamp) {
        let from = self.last.replace(to);
        let is_jump = to.offset != next_offset(from);
        if is_jump {
            if let Some(from) = from.filter(|_| !self.last_is_kept) {
                self.keep(from, at, 0);
            }
            self.keep(to, at, JUMPED_HERE);
        }
        self.last_is_kept = is_jump;
    }

    fn keep(&mut self, Place { offset, record, epoch }: Place, at: Stamp, mark: i64) {
        let epoch = epoch.map_or(NO_EPOCH, i64::from);
        self.places.push([offset, record.0.into(), epoch << 1 | mark, at.cast_signed()]);
    }

    fn jumps(&self, facts: &Facts, client: ClientId, partition: Partition) -> impl Iterator<Item = Jump> {
        let (mut last, mut last_moved) = (None, 0);
        self.places.iter().filter_map(move |[offset, record, epoch, at]| {
            let to =
                Place { offset, record: RecordId(record as u32), epoch: Epoch::try_from(epoch >> 1).ok() };
            let from = last.replace(to);
            let jump = Jump { client, partition, from, to, at: at.cast_unsigned(), last_moved };
            if epoch & JUMPED_HERE == 0 {
                return None;
            }
            if jump.goes_back() || facts.may_be_deleted(partition, next_offset(from)) {
                last_moved = jump.at;
            }
            Some(jump)
        })
    }
}

#[derive(Default)]
pub struct PollOrder {
    trails: BTreeMap<(ClientId, Partition), Trail>,
    resets: Resets,
}

impl PollOrder {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) {
        if let Event::ClientError { client, error } = &entry.event {
            self.resets.note(facts, *client, error, entry.t);
        }
        let Event::Poll { client, partition, epoch, records, .. } = &entry.event else { return };
        // A rebalance moves a member back and forth. Its group is judged as a whole.
        if facts.groups.contains_key(client) {
            return;
        }
        let trail = self.trails.entry((*client, *partition)).or_default();
        for (offset, value) in records {
            let Some(record) = facts.records.find(*value) else { continue };
            trail.step(Place { offset: *offset, record, epoch: *epoch }, entry.t);
        }
    }

    pub fn judge(&self, facts: &Facts, losses: &Losses, findings: &mut Findings) {
        let jumps = self
            .trails
            .iter()
            .flat_map(|((client, partition), trail)| trail.jumps(facts, *client, *partition));
        let mut wrong: Vec<Jump> = jumps.filter(|jump| jump.is_wrong(facts)).collect();
        wrong.sort_by_key(|jump| jump.at);
        for jump @ Jump { client, partition, from, to, at, .. } in &wrong {
            let (kind, what) = if jump.goes_back() {
                (Kind::NonmonotonicPoll, "A consumer went back to offsets that it had already passed.")
            } else {
                (Kind::PollSkip, "A consumer passed over records that are in the log.")
            };
            if let Some(loss) = from.and_then(|from| losses.of_copy(from.record, from.offset)) {
                findings.echo(loss, kind);
                continue;
            }
            let detail = format!("consumer {client} was due offset {} at {}", next_offset(*from), time(*at));
            let has_gaps = facts.read_committed.contains(client) || facts.cleanup.rules(*partition).is_some();
            let window = Window {
                partition: *partition,
                epochs: (from.and_then(|from| from.epoch).unwrap_or(-1), Epoch::MAX),
                // A later loss can take the marker or the newer record by which it was right to pass them over.
                before: if kind == Kind::PollSkip && has_gaps { NEVER } else { *at },
            };
            let example = Example::at(*partition, to.offset, facts.records[to.record].value, detail);
            let anomaly = Anomaly { kind, what, example };
            let Some(anomaly) = losses.report_if_aftermath(findings, window, anomaly) else { continue };
            if self.resets.is_repeated_lookup(facts, jump) {
                anomaly.report(findings, Some(Cause::RepeatedLookup), true, REPEATED_LOOKUP);
            } else {
                anomaly.report_as_unexplained(findings);
            }
        }
    }
}

fn next_offset(from: Option<Place>) -> Offset {
    from.map_or(0, |from| from.offset.saturating_add(1))
}

/// A gap is no skip unless the final log holds something in it that was due: markers, aborts, retention and
/// compaction leave gaps too.
pub(super) fn first_passed_over(
    facts: &Facts,
    partition: Partition,
    gap: Range<Offset>,
    read_committed: bool,
) -> Option<(Offset, RecordId)> {
    let (_, replica) = facts.partitions[&partition].log.final_log()?;
    let stored = replica.records.iter_from(gap.start).take_while(|(offset, _)| *offset < gap.end);
    stored.map(|(offset, stored)| (offset, stored.record)).find(|(offset, record)| {
        let is_hidden = read_committed && facts.transactions.fate(partition, *offset) != Fate::Committed;
        !(is_hidden || facts.may_be_deleted(partition, *offset) || facts.may_be_compacted(*record, *offset))
    })
}

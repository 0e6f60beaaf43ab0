//! `nonmonotonic-poll` and `poll-skip`: a consumer went back, or passed over records.

mod delta_log;

use std::collections::BTreeMap;

use highwater_history::{ClientId, Entry, Epoch, Event, Offset, Partition, Stamp};

use super::loss::{Aftermath, Losses};
use crate::facts::Facts;
use crate::facts::records::RecordId;
use crate::findings::{Findings, time};
use crate::{Example, Kind};
use delta_log::DeltaLog;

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
}

impl Jump {
    fn goes_back(&self) -> bool {
        self.to.offset < next_offset(self.from)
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

    fn jumps(&self, client: ClientId, partition: Partition) -> impl Iterator<Item = Jump> {
        let mut last = None;
        self.places.iter().filter_map(move |[offset, record, epoch, at]| {
            let to =
                Place { offset, record: RecordId(record as u32), epoch: Epoch::try_from(epoch >> 1).ok() };
            let from = last.replace(to);
            (epoch & JUMPED_HERE != 0).then_some(Jump { client, partition, from, to, at: at.cast_unsigned() })
        })
    }
}

#[derive(Default)]
pub struct PollOrder {
    trails: BTreeMap<(ClientId, Partition), Trail>,
}

impl PollOrder {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) {
        let Event::Poll { client, partition, epoch, records, .. } = &entry.event else { return };
        let trail = self.trails.entry((*client, *partition)).or_default();
        for (offset, value) in records {
            let Some(record) = facts.records.find(*value) else { continue };
            trail.step(Place { offset: *offset, record, epoch: *epoch }, entry.t);
        }
    }

    pub fn judge(&self, facts: &Facts, losses: &Losses, findings: &mut Findings) {
        let jumps =
            self.trails.iter().flat_map(|((client, partition), trail)| trail.jumps(*client, *partition));
        let mut wrong: Vec<Jump> =
            jumps.filter(|jump| jump.goes_back() || passed_over_records(facts, jump)).collect();
        wrong.sort_by_key(|jump| jump.at);
        for jump @ Jump { client, partition, from, to, at } in &wrong {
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
            let anomaly = Aftermath {
                kind,
                what,
                partition: *partition,
                epochs: (from.and_then(|from| from.epoch).unwrap_or(-1), Epoch::MAX),
                before: *at,
                example: Example::at(*partition, to.offset, facts.records[to.record].value, detail),
            };
            losses.report_aftermath(facts, findings, anomaly);
        }
    }
}

fn next_offset(from: Option<Place>) -> Offset {
    from.map_or(0, |from| from.offset.saturating_add(1))
}

/// A gap is no skip unless the final log holds something in it: markers and retention leave gaps too.
fn passed_over_records(facts: &Facts, jump: &Jump) -> bool {
    let final_log = facts.partitions[&jump.partition].log.final_log();
    let first_due =
        final_log.and_then(|(_, replica)| replica.records.iter_from(next_offset(jump.from)).next());
    first_due.is_some_and(|(offset, _)| offset < jump.to.offset)
}

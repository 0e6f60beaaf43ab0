//! `nonmonotonic-poll` and `poll-skip`: a consumer went back, or passed over records.

use std::collections::BTreeMap;

use highwater_history::{ClientId, Entry, Epoch, Event, Offset, Partition, Stamp};

use super::loss::{Aftermath, Losses};
use crate::facts::Facts;
use crate::facts::records::RecordId;
use crate::findings::{Findings, time};
use crate::{Example, Kind};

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

#[derive(Default)]
pub struct PollOrder {
    last: BTreeMap<(ClientId, Partition), Place>,
    jumps: Vec<Jump>,
}

impl PollOrder {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) {
        let Event::Poll { client, partition, epoch, records, .. } = &entry.event else { return };
        for (offset, value) in records {
            let Some(record) = facts.records.find(*value) else { continue };
            let to = Place { offset: *offset, record, epoch: *epoch };
            let from = self.last.insert((*client, *partition), to);
            if to.offset != next_offset(from) {
                self.jumps.push(Jump { client: *client, partition: *partition, from, to, at: entry.t });
            }
        }
    }

    pub fn judge(&self, facts: &Facts, losses: &Losses, findings: &mut Findings) {
        for jump @ Jump { client, partition, from, to, at } in &self.jumps {
            let (kind, what) = if to.offset < next_offset(*from) {
                (Kind::NonmonotonicPoll, "A consumer went back to offsets that it had already passed.")
            } else if passed_over_records(facts, jump) {
                (Kind::PollSkip, "A consumer passed over records that are in the log.")
            } else {
                continue;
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

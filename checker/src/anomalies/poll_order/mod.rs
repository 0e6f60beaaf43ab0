//! `nonmonotonic-poll` and `poll-skip`: a consumer went backwards, or skipped records.

mod delta_log;

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_history::{ClientId, Entry, Epoch, Event, Offset, Partition, Stamp};

use super::{Anomaly, Jump, PolledRecord, Subject};
use crate::facts::RunFacts;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::RecordId;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};
use delta_log::DeltaLog;

/// The offsets that one consumer read in one partition.
#[derive(Default)]
struct PollHistory {
    start: Offset,
    last: Option<PolledRecord>,
    last_is_kept: bool,
    first_at: Option<Stamp>,
    /// Both ends of every jump. In a log with gaps every record is a jump, so they are stored compactly.
    places: DeltaLog<4>,
}

/// Set in the lowest bit of a row's epoch field if the row is a jump's end, and clear if it is a start.
const JUMPED_HERE: i64 = 1;
const NO_EPOCH: i64 = 1 << 32;

impl PollHistory {
    fn step(&mut self, to: PolledRecord) {
        self.first_at.get_or_insert(to.read_at);
        let from = self.last.replace(to);
        let is_jump = to.offset != from.map_or(self.start, PolledRecord::next_offset);
        if is_jump {
            if let Some(from) = from.filter(|_| !self.last_is_kept) {
                self.keep(from, 0);
            }
            self.keep(to, JUMPED_HERE);
        }
        self.last_is_kept = is_jump;
    }

    fn keep(&mut self, PolledRecord { offset, record, epoch, read_at }: PolledRecord, mark: i64) {
        let epoch = epoch.map_or(NO_EPOCH, i64::from);
        self.places.push([offset, record.0.into(), epoch << 1 | mark, read_at.cast_signed()]);
    }

    fn jumps(&self, facts: &RunFacts, client: ClientId, partition: Partition) -> impl Iterator<Item = Jump> {
        let (mut last, mut last_moved) = (None, self.first_at.unwrap_or(0));
        self.places.iter().filter_map(move |[offset, record, epoch, at]| {
            let to = PolledRecord {
                offset,
                record: RecordId(record as u32),
                epoch: Epoch::try_from(epoch >> 1).ok(),
                read_at: at.cast_unsigned(),
            };
            let from = last.replace(to);
            let jump = Jump {
                client,
                partition,
                start: self.start,
                from,
                to,
                at: to.read_at,
                last_moved,
                skipped: None,
            };
            if epoch & JUMPED_HERE == 0 {
                return None;
            }
            if jump.goes_back() || facts.may_be_deleted(partition, jump.due()) {
                last_moved = jump.at;
            }
            Some(jump)
        })
    }
}

#[derive(Default)]
pub struct PollOrder {
    histories: BTreeMap<(ClientId, Partition), PollHistory>,
}

impl PollOrder {
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) {
        if let Event::Seek { client, partition, offset } = entry.event {
            self.histories.entry((client, partition)).or_default().start = offset;
        }
        let Event::Poll { client, partition, epoch, records, .. } = &entry.event else { return };
        // Rebalances move a member back and forth, so its group is checked as a whole, in `groups`.
        if facts.clients.groups.contains_key(client) {
            return;
        }
        let history = self.histories.entry((*client, *partition)).or_default();
        for (offset, value) in records {
            let Some(record) = facts.records.find(*value) else { continue };
            history.step(PolledRecord { offset: *offset, record, epoch: *epoch, read_at: entry.t });
        }
    }

    pub fn find(&self, facts: &RunFacts, judge: &mut Judge) {
        let jumps = self
            .histories
            .iter()
            .flat_map(|((client, partition), history)| history.jumps(facts, *client, *partition));
        let mut wrong: Vec<Jump> = jumps.filter_map(|jump| if_wrong(facts, jump)).collect();
        wrong.sort_by_key(|jump| jump.at);
        for jump @ Jump { client, partition, to, at, .. } in &wrong {
            let (kind, what) = if jump.goes_back() {
                (Kind::NonmonotonicPoll, "A consumer went back to offsets that it had already read.")
            } else {
                (Kind::PollSkip, "A consumer skipped records that are in the log.")
            };
            judge.report(Anomaly::new(kind, what, *partition, Subject::Jump(jump)), || {
                let detail = format!("consumer {client} expected offset {} at {}", jump.due(), time(*at));
                Example::at(*partition, to.offset, facts.records[to.record].value, detail)
            });
        }
    }
}

fn if_wrong(facts: &RunFacts, jump: Jump) -> Option<Jump> {
    if jump.goes_back() {
        // A consumer that was reset to the start of the log may reach a replica that has deleted less.
        return (!facts.may_be_deleted(jump.partition, jump.due())).then_some(jump);
    }
    let skipped = first_skipped(facts, jump.client, jump.partition, jump.due()..jump.to.offset)?;
    Some(Jump { skipped: Some(skipped), ..jump })
}

/// The first record in this gap that the consumer should have been given. Markers, aborted transactions, retention and
/// compaction leave gaps that are not skips.
pub fn first_skipped(
    facts: &RunFacts,
    client: ClientId,
    partition: Partition,
    gap: Range<Offset>,
) -> Option<(Offset, RecordId)> {
    let read_committed = facts.clients.read_committed.contains(&client);
    let (_, replica) = facts.logs[&partition].final_log()?;
    let stored = replica.records.iter_from(gap.start).take_while(|(offset, _)| *offset < gap.end);
    stored.map(|(offset, stored)| (offset, stored.record)).find(|(offset, record)| {
        let is_hidden = read_committed && facts.markers.outcome(partition, *offset) != TxnOutcome::Committed;
        !(is_hidden || facts.may_be_deleted(partition, *offset) || facts.may_be_compacted(*record, *offset))
    })
}

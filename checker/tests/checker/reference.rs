//! A slow and obvious checker for the model's histories. It shares no code with the real one, keeps everything in
//! lists and searches them from end to end. It counts anomalies, and leaves causes and permission alone.

use std::collections::{BTreeMap, BTreeSet};

use highwater_checker::Kind;
use highwater_history::*;

struct Sent {
    value: Value,
    client: ClientId,
    at: Stamp,
    outcome: Option<Outcome>,
    /// The stamp, broker and offset of its acknowledgement.
    ack: Option<(Stamp, NodeId, Offset)>,
}

/// A record as a consumer or the final read found it.
#[derive(Clone, Copy)]
struct Seen {
    at: Stamp,
    /// The consumer; none in the final read.
    client: Option<ClientId>,
    node: NodeId,
    epoch: Epoch,
    offset: Offset,
    value: Value,
}

struct Answer {
    asked: Stamp,
    at: Stamp,
    node: NodeId,
    epoch: Epoch,
    offset: Offset,
}

/// All that a history says about one partition.
#[derive(Default)]
struct Lists {
    sent: Vec<Sent>,
    polled: Vec<Seen>,
    stored: Vec<Seen>,
    final_log: Vec<Seen>,
    high_watermarks: Vec<Answer>,
    log_ends: Vec<Answer>,
    /// Each epoch's leader, and when it was announced.
    leaders: Vec<(Stamp, NodeId)>,
}

/// How often each kind occurs, as a finding or as a consequence.
pub fn anomalies(entries: &[Entry]) -> BTreeMap<Kind, u64> {
    let mut found: Vec<Kind> = Vec::new();
    for partition in 0..2 {
        let lists = Lists::of(partition, entries);
        found.extend([lists.losses(), lists.contents(), lists.order(), lists.watermarks()].concat());
    }
    found.extend(entries.iter().filter_map(|entry| match entry.event {
        Event::Corrupt { .. } => Some(Kind::CorruptRecord),
        Event::MetadataLost { .. } => Some(Kind::LostMetadata),
        Event::Exited { .. } => Some(Kind::BrokerCrash),
        Event::NoRecovery { .. } => Some(Kind::NoRecovery),
        _ => None,
    }));
    found.iter().map(|kind| (*kind, found.iter().filter(|other| *other == kind).count() as u64)).collect()
}

impl Lists {
    fn of(wanted: Partition, entries: &[Entry]) -> Self {
        let mut lists = Self::default();
        for Entry { t: at, event } in entries.iter().cloned() {
            let seen = |client, node, epoch: Option<Epoch>, records: Vec<ReadRecord>| {
                records.into_iter().map(move |(offset, value)| Seen {
                    at,
                    client,
                    node,
                    epoch: epoch.unwrap(),
                    offset,
                    value,
                })
            };
            let answers = |node, asked, positions: Vec<Position>| {
                let ours = positions.into_iter().filter(|it| it.partition == wanted);
                ours.map(move |it| Answer { asked, at, node, epoch: it.epoch.unwrap(), offset: it.offset })
            };
            match event {
                Event::Send { client, partition, value, .. } if partition == wanted => {
                    lists.sent.push(Sent { value, client, at, outcome: None, ack: None });
                }
                Event::Sent { value, outcome, offset, broker, .. } => {
                    let Some(sent) = lists.sent.iter_mut().find(|sent| sent.value == value) else { continue };
                    sent.outcome = Some(outcome);
                    sent.ack =
                        offset.filter(|_| outcome == Outcome::Ok).map(|offset| (at, broker.unwrap(), offset));
                }
                Event::Poll { client, partition, broker, epoch, records } if partition == wanted => {
                    lists.polled.extend(seen(Some(client), broker.unwrap(), epoch, records));
                }
                Event::FinalRead { node, partition, epoch, records } if partition == wanted => {
                    lists.stored.extend(seen(None, node, epoch, records));
                }
                Event::FinalReadDone { node, partition, leader: true, .. } if partition == wanted => {
                    lists.final_log = lists.stored.iter().filter(|it| it.node == node).copied().collect();
                }
                Event::HighWatermarks { node, asked, marks } => {
                    lists.high_watermarks.extend(answers(node, asked, marks))
                }
                Event::LogEnds { node, asked, ends } => lists.log_ends.extend(answers(node, asked, ends)),
                Event::PartitionState(state) if state.partition == wanted => {
                    lists.leaders.push((at, state.leader.unwrap()))
                }
                _ => {}
            }
        }
        lists
    }

    fn final_value(&self, offset: Offset) -> Option<Value> {
        self.final_log.iter().find(|it| it.offset == offset).map(|it| it.value)
    }

    fn copies(&self, value: Value) -> usize {
        self.final_log.iter().filter(|it| it.value == value).count()
    }

    fn losses(&self) -> Vec<Kind> {
        let mut found = Vec::new();
        for sent in &self.sent {
            let read: BTreeSet<_> =
                self.polled.iter().filter(|it| it.value == sent.value).map(|it| it.offset).collect();
            let acknowledged = BTreeSet::from_iter(sent.ack.map(|(.., offset)| offset));
            let survives = self.copies(sent.value) > 0;
            // A record counts once, however many copies it had.
            let mut of_record = BTreeSet::new();
            for offset in
                read.union(&acknowledged).filter(|offset| self.final_value(**offset) != Some(sent.value))
            {
                // The model stores an acknowledged record elsewhere only when it lies about the offset.
                if !survives || self.an_election_can_have_cut(sent, *offset) {
                    of_record.extend(acknowledged.contains(offset).then_some(Kind::LostWrite));
                    of_record.extend(read.contains(offset).then_some(Kind::LostRead));
                    found.extend(self.final_value(*offset).map(|_| Kind::InconsistentOffsets));
                } else {
                    of_record.insert(Kind::InconsistentOffsets);
                }
            }
            found.extend(of_record);
            let fired_and_forgotten = sent.client == Acks::None as ClientId && sent.outcome.is_some();
            found.extend((fired_and_forgotten && read.is_empty() && !survives).then_some(Kind::LostWrite));
        }
        found
    }

    /// Whether it may have been written in an epoch that is over, and of which nothing survives from that offset on.
    fn an_election_can_have_cut(&self, sent: &Sent, offset: Offset) -> bool {
        let Some((acknowledged_at, broker, _)) = sent.ack else { return false };
        (0..).zip(self.leaders.split_last().unwrap().1).any(|(epoch, (announced, leader))| {
            let had_moved_on =
                self.log_ends.iter().any(|it| it.node == broker && it.at < sent.at && it.epoch > epoch);
            let is_spared = self.final_log.iter().any(|it| it.epoch == epoch && it.offset >= offset);
            *leader == broker && *announced < acknowledged_at && !had_moved_on && !is_spared
        })
    }

    fn contents(&self) -> Vec<Kind> {
        let mut found = Vec::new();
        for value in BTreeSet::from_iter(self.polled.iter().chain(&self.stored).map(|it| it.value)) {
            match self.sent.iter().find(|sent| sent.value == value) {
                None => found.push(Kind::PhantomRead),
                Some(sent) => {
                    found.extend((sent.outcome == Some(Outcome::Failed)).then_some(Kind::AbortedRead))
                }
            }
        }
        for (node, ours) in (1..=3).flat_map(|node| self.final_log.iter().map(move |ours| (node, ours))) {
            let is_held = self
                .stored
                .iter()
                .any(|it| (it.node, it.offset, it.value) == (node, ours.offset, ours.value));
            found.extend((!is_held).then_some(Kind::ReplicaDivergence));
        }
        found.extend(self.sent.iter().filter(|sent| self.copies(sent.value) > 1).map(|_| Kind::Duplicate));
        found
    }

    fn order(&self) -> Vec<Kind> {
        let mut found = Vec::new();
        for client in 0..3 {
            let acks = self.sent.iter().filter(|sent| sent.client == client).filter_map(|sent| sent.ack);
            let offsets: Vec<Offset> = acks.map(|(.., offset)| offset).collect();
            found
                .extend(offsets.windows(2).filter(|pair| pair[1] <= pair[0]).map(|_| Kind::NonmonotonicSend));
        }
        for (index, read) in self.polled.iter().enumerate() {
            let before =
                self.polled[..index].iter().rfind(|it| it.client == read.client).map_or(-1, |it| it.offset);
            let skips = self.final_log.iter().any(|it| before < it.offset && it.offset < read.offset);
            found.extend((read.offset <= before).then_some(Kind::NonmonotonicPoll));
            found.extend(skips.then_some(Kind::PollSkip));
        }
        found
    }

    fn watermarks(&self) -> Vec<Kind> {
        let is_early = |read: &&Seen| {
            let denies = |answers: &[Answer], node| {
                let next = answers.iter().find(|it| it.node == node && it.asked > read.at);
                next.is_some_and(|it| it.offset <= read.offset)
            };
            denies(&self.high_watermarks, read.node) || (1..=3).any(|node| denies(&self.log_ends, node))
        };
        let early: BTreeSet<_> = self.polled.iter().filter(is_early).map(|read| read.value).collect();
        let falls = self.high_watermarks.windows(2).filter(|pair| pair[1].offset < pair[0].offset);
        early
            .iter()
            .map(|_| Kind::AboveHighWatermark)
            .chain(falls.map(|_| Kind::EndOffsetRegressed))
            .collect()
    }
}

//! Rewrites one of Highwater's histories as Jepsen's operations. A partition becomes a key.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::op::Vector;
use super::{Action, Datum, Op, Record, Step};
use crate::{
    Acks, ClientId, Entry, Event, FaultId, FaultKind, Header, NodeId, Offset, Outcome, Partition, ReadRecord,
    Stamp, Value,
};

/// Kafka's default `max.poll.records`.
const RECORDS_IN_A_POLL: usize = 500;

type Process = i64;

/// A Jepsen process has one operation open at a time, so a producer becomes as many as it has records under way.
#[derive(Default)]
struct Producer {
    awaits_acks: bool,
    idle: Vec<Process>,
}

struct OpenSend {
    client: ClientId,
    process: Process,
    partition: Partition,
}

/// Writes `history.edn` as entries are pushed.
pub struct Exporter<W: Write> {
    out: W,
    now: Stamp,
    lines: i64,
    processes: Process,
    producers: BTreeMap<ClientId, Producer>,
    sends: BTreeMap<Value, OpenSend>,
    /// Each consumer's process, and the partitions that it has been assigned so far.
    consumers: BTreeMap<ClientId, (Process, Vec<Datum>)>,
    faults: BTreeMap<FaultId, (FaultKind, Vec<NodeId>)>,
    /// Final reads, until it is known whose is the leader's.
    replicas: BTreeMap<(Partition, NodeId), BTreeMap<Offset, Value>>,
    partitions: u32,
    read_whole: BTreeSet<Partition>,
}

impl<W: Write> Exporter<W> {
    pub fn new(out: W, header: &Header) -> Self {
        Self {
            out,
            now: 0,
            lines: 0,
            processes: 0,
            producers: BTreeMap::new(),
            sends: BTreeMap::new(),
            consumers: BTreeMap::new(),
            faults: BTreeMap::new(),
            replicas: BTreeMap::new(),
            partitions: header.topic.partitions,
            read_whole: BTreeSet::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry) -> io::Result<()> {
        self.now = entry.t;
        match &entry.event {
            Event::Topic(topic) => self.partitions = topic.partitions,
            Event::Producer { client, acks, .. } => {
                self.producers.entry(*client).or_default().awaits_acks = *acks != Acks::None;
            }
            Event::Send { client, partition, value, .. } => self.send(*client, *partition, *value)?,
            Event::Sent { value, outcome, offset, .. } => self.sent(*value, *outcome, *offset)?,
            Event::Poll { client, partition, records, .. } => self.consume(*client, *partition, records)?,
            Event::Fault { id, kind, nodes, .. } => {
                self.nemesis("start", *kind, nodes)?;
                self.faults.insert(*id, (*kind, nodes.clone()));
            }
            Event::Healed { id } => {
                if let Some((kind, nodes)) = self.faults.remove(id) {
                    self.nemesis("stop", kind, &nodes)?;
                }
            }
            Event::FinalRead { node, partition, records, .. } => {
                self.replicas.entry((*partition, *node)).or_default().extend(records.iter().copied());
            }
            Event::FinalReadDone { node, partition, leader, .. } => {
                let log = self.replicas.remove(&(*partition, *node)).unwrap_or_default();
                if *leader {
                    self.read_whole.insert(*partition);
                    self.final_polls(*partition, &Vec::from_iter(log))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the final read was complete. If not, Jepsen will call records unseen that may well be there.
    pub fn finish(mut self) -> io::Result<bool> {
        while let Some(value) = self.sends.keys().next().copied() {
            self.sent(value, Outcome::Unknown, None)?;
        }
        let complete = self.read_whole.len() >= self.partitions as usize;
        // Jepsen overlooks what the very last operation reads, so that one reads nothing. Left open, it marks
        // the history as cut short.
        let process = self.new_process();
        self.write(process, None, transact(None))?;
        if complete {
            self.write(process, Some(Outcome::Ok), transact(None))?;
        }
        self.out.flush()?;
        Ok(complete)
    }

    fn send(&mut self, client: ClientId, partition: Partition, value: Value) -> io::Result<()> {
        let process =
            self.producers.entry(client).or_default().idle.pop().unwrap_or_else(|| self.new_process());
        self.sends.insert(value, OpenSend { client, process, partition });
        self.write(
            process,
            None,
            transact(Some(Step::Send { key: key(partition), record: record(None, value) })),
        )
    }

    fn sent(&mut self, value: Value, outcome: Outcome, offset: Option<Offset>) -> io::Result<()> {
        let Some(OpenSend { client, process, partition }) = self.sends.remove(&value) else { return Ok(()) };
        let producer = self.producers.entry(client).or_default();
        let outcome =
            if outcome == Outcome::Ok && !producer.awaits_acks { Outcome::Unknown } else { outcome };
        // After :info the operation may still be running, so its process is never used again.
        if outcome != Outcome::Unknown {
            producer.idle.push(process);
        }
        let record = record(offset.filter(|offset| outcome == Outcome::Ok && *offset >= 0), value);
        self.write(process, Some(outcome), transact(Some(Step::Send { key: key(partition), record })))
    }

    fn consume(&mut self, client: ClientId, partition: Partition, records: &[ReadRecord]) -> io::Result<()> {
        let (process, mut keys) =
            self.consumers.remove(&client).unwrap_or_else(|| (self.new_process(), Vec::new()));
        if !keys.contains(&key(partition)) {
            keys.push(key(partition));
            self.assign(process, keys.clone(), false)?;
        }
        self.consumers.insert(client, (process, keys));
        self.polls(process, partition, records)
    }

    fn final_polls(&mut self, partition: Partition, log: &[ReadRecord]) -> io::Result<()> {
        let process = self.new_process();
        self.assign(process, vec![key(partition)], true)?;
        self.polls(process, partition, log)
    }

    fn assign(&mut self, process: Process, keys: Vec<Datum>, seek_to_beginning: bool) -> io::Result<()> {
        let action = Action::Assign { keys, seek_to_beginning };
        self.write(process, None, action.clone())?;
        self.write(process, Some(Outcome::Ok), action)
    }

    /// Never writes a key without records, on which Jepsen's checker throws.
    fn polls(&mut self, process: Process, partition: Partition, records: &[ReadRecord]) -> io::Result<()> {
        for chunk in records.chunks(RECORDS_IN_A_POLL) {
            let records = chunk.iter().map(|(offset, value)| record(Some(*offset), *value)).collect();
            self.write(process, None, transact(None))?;
            self.write(
                process,
                Some(Outcome::Ok),
                transact(Some(Step::Poll { key: key(partition), records })),
            )?;
        }
        Ok(())
    }

    /// Jepsen's plots expect two lines for each act of the nemesis.
    fn nemesis(&mut self, verb: &str, kind: FaultKind, nodes: &[NodeId]) -> io::Result<()> {
        for _ in 0..2 {
            let (index, time, nodes) = (self.lines, self.now, Vector(nodes));
            self.lines += 1;
            let act = format!(":f :{verb}-{kind}, :value {nodes}");
            writeln!(self.out, "{{:index {index}, :time {time}, :type :info, :process :nemesis, {act}}}")?;
        }
        Ok(())
    }

    fn write(&mut self, process: Process, outcome: Option<Outcome>, action: Action) -> io::Result<()> {
        let op = Op { index: self.lines, time: self.now.try_into().ok(), process, outcome, action };
        self.lines += 1;
        writeln!(self.out, "{op}")
    }

    fn new_process(&mut self) -> Process {
        self.processes += 1;
        self.processes - 1
    }
}

fn transact(step: Option<Step>) -> Action {
    Action::Transact { steps: Vec::from_iter(step), rebalanced: Vec::new() }
}

fn key(partition: Partition) -> Datum {
    Datum::Integer(partition.into())
}

fn record(offset: Option<Offset>, value: Value) -> Record {
    let value =
        i64::try_from(value).map_or_else(|_| Datum::Other(format!("{value}N").into()), Datum::Integer);
    Record { offset, value }
}

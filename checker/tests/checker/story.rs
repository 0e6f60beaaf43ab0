//! Writes a history of one partition on brokers 1, 2 and 3, which starts with broker 1 leading epoch 0.

use highwater_checker::{Checker, RunResult};
use highwater_history::*;

pub const CONSUMER: ClientId = 9;

#[derive(Clone)]
pub struct Story {
    pub header: Header,
    pub entries: Vec<Entry>,
    now: Stamp,
    next_value: Value,
    next_fault: FaultId,
}

impl Story {
    pub fn new() -> Self {
        let target = Target {
            name: "story".to_owned(),
            brokers: vec![1, 2, 3],
            controllers: vec![101],
            replication: Replication::Isr,
            strict_min_isr: true,
            elr: false,
            automatic_unclean_election: true,
            controller_commits_before_fsync: false,
            sandboxed: true,
            ..Target::default()
        };
        let topic = Topic {
            name: "t".to_owned(),
            partitions: 1,
            replication_factor: 3,
            min_insync_replicas: 2,
            flush_messages: None,
            unclean_election: false,
            retention: false,
        };
        let header = Header {
            format: FORMAT,
            guarantee: Guarantee::Committed,
            seed: 0,
            scenario: None,
            workload: "log".to_owned(),
            target,
            topic,
            faults: Vec::new(),
            faults_required: false,
            max_outage_ms: None,
        };
        let mut story = Self { header, entries: Vec::new(), now: 0, next_value: 0, next_fault: 0 };
        for acks in Acks::ALL {
            story.push(Event::producer(*acks as ClientId, *acks, false));
        }
        for node in 1..=3 {
            story.push(Event::Registered { node });
        }
        story.leads(1, 0, &[1, 2, 3]);
        story.push(Event::Recovered);
        story
    }

    pub fn stamp(&mut self) -> Stamp {
        self.now += 1;
        self.now
    }

    pub fn push(&mut self, event: Event) {
        let t = self.stamp();
        self.entries.push(Entry { t, event });
    }

    pub fn send(&mut self, acks: Acks) -> Value {
        self.next_value += 1;
        self.push(Event::send(acks as ClientId, 0, self.next_value));
        self.next_value
    }

    /// An acks=all record that `shape` has given a key or an input, acknowledged by broker 1.
    pub fn write_shaped(&mut self, offset: Offset, shape: impl FnOnce(&mut Event)) -> Value {
        let value = self.send(Acks::All);
        shape(&mut self.entries.last_mut().unwrap().event);
        self.ack(value, 1, offset);
        value
    }

    /// As in a history of Highwater's own, whose clients are librdkafka unless it names another.
    pub fn is_highwaters(&mut self) {
        self.push(Event::Subtopic(Subtopic { name: "t".to_owned(), partitions: 1, ..Subtopic::default() }));
    }

    /// The broker has had these since the entry before.
    pub fn shows_settings(&mut self, topic: &str, node: NodeId, values: &[(&str, &str)]) {
        self.has_had_settings(self.now, topic, node, values);
    }

    pub fn has_had_settings(&mut self, since: Stamp, topic: &str, node: NodeId, values: &[(&str, &str)]) {
        let values = values.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        self.push(Event::Settings { topic: topic.to_owned(), node, since, values });
    }

    /// The state of a coordinator's own partition.
    pub fn coordinates(&mut self, of: Coordinated, leader: NodeId, epoch: Epoch, isr: &[NodeId]) {
        self.controller_current();
        self.push(Event::InternalState {
            of,
            state: PartitionState { leader: Some(leader), ..leaderless(epoch, isr) },
        });
        self.controller_current();
    }

    pub fn pass_millis(&mut self, millis: u64) {
        self.now += millis * 1_000_000;
    }

    /// The leader's log within these bounds, all of epoch 0.
    pub fn ends_sparse(&mut self, bounds: std::ops::Range<Offset>, records: &[ReadRecord]) {
        self.push(Event::FinalRead { node: 1, partition: 0, epoch: Some(0), records: records.to_vec() });
        self.push(Event::FinalReadDone {
            node: 1,
            partition: 0,
            leader: true,
            start: bounds.start,
            end: bounds.end,
        });
        self.push(Event::End { ending: Ending::Finished });
    }

    pub fn ack(&mut self, value: Value, broker: NodeId, offset: Offset) {
        self.push(Event::Sent {
            value,
            outcome: Outcome::Ok,
            offset: Some(offset),
            broker: Some(broker),
            error: None,
        });
    }

    pub fn write(&mut self, acks: Acks, broker: NodeId, offset: Offset) -> Value {
        let value = self.send(acks);
        self.ack(value, broker, offset);
        value
    }

    pub fn read(&mut self, broker: NodeId, epoch: Epoch, offset: Offset, value: Value) {
        let (broker, epoch) = (Some(broker), Some(epoch));
        self.push(Event::Poll {
            client: CONSUMER,
            partition: 0,
            broker,
            epoch,
            records: vec![(offset, value)],
        });
    }

    pub fn high_watermark(&mut self, node: NodeId, epoch: Epoch, offset: Offset) {
        let asked = self.stamp();
        self.push(Event::HighWatermarks { node, asked, marks: at(epoch, offset) });
    }

    pub fn log_end(&mut self, node: NodeId, epoch: Epoch, offset: Offset) {
        let asked = self.stamp();
        self.push(Event::LogEnds { node, asked, ends: at(epoch, offset) });
    }

    pub fn controller_current(&mut self) {
        let asked = self.stamp();
        self.push(Event::ControllerCurrent { asked });
    }

    pub fn leads(&mut self, leader: NodeId, epoch: Epoch, isr: &[NodeId]) {
        self.state(PartitionState { leader: Some(leader), ..leaderless(epoch, isr) });
    }

    pub fn state(&mut self, state: PartitionState) {
        self.push(Event::PartitionState(state));
    }

    pub fn begin_unconfirmed_fault(&mut self, kind: FaultKind, node: NodeId) -> FaultId {
        self.next_fault += 1;
        let id = self.next_fault;
        self.push(Event::Fault {
            id,
            kind,
            role: String::new(),
            nodes: vec![node],
            cut: None,
            discard: None,
        });
        id
    }

    pub fn begin_fault(&mut self, kind: FaultKind, node: NodeId) -> FaultId {
        let id = self.begin_unconfirmed_fault(kind, node);
        let discarded_bytes = if kind == FaultKind::PowerLoss { vec![100] } else { Vec::new() };
        self.push(Event::FaultEffect { id, discarded_bytes });
        id
    }

    /// The node goes down, and its next process registers.
    pub fn restart(&mut self, kind: FaultKind, node: NodeId) {
        let id = self.begin_fault(kind, node);
        self.push(Event::Healed { id });
        self.push(Event::Registered { node });
    }

    /// One replica's whole log from offset 0, as each record's epoch and value.
    pub fn stored(&mut self, node: NodeId, leader: bool, log: &[(Epoch, Value)]) {
        for (offset, (epoch, value)) in (0..).zip(log) {
            self.push(Event::FinalRead {
                node,
                partition: 0,
                epoch: Some(*epoch),
                records: vec![(offset, *value)],
            });
        }
        self.push(Event::FinalReadDone { node, partition: 0, leader, start: 0, end: log.len() as Offset });
    }

    pub fn ends_with(&mut self, log: &[(Epoch, Value)]) {
        self.stored(1, true, log);
        self.push(Event::End { ending: Ending::Finished });
    }

    pub fn check(&self, guarantee: Guarantee) -> RunResult {
        let mut checker = Checker::new(Header { guarantee, ..self.header.clone() });
        self.entries.iter().for_each(|entry| checker.push(entry).unwrap());
        checker.finish()
    }

    /// Each finding in a line, such as `permitted 1 lost-write leader-change +inconsistent-offsets`.
    pub fn findings(&self, guarantee: Guarantee) -> Vec<String> {
        let lines = self.check(guarantee).findings.into_iter().map(|finding| {
            let permission = if finding.permitted { "permitted" } else { "violation" };
            let cause = finding.cause.map(|cause| format!(" {cause}")).unwrap_or_default();
            let echoes: String = finding.echoes.keys().map(|kind| format!(" +{kind}")).collect();
            format!("{permission} {} {}{cause}{echoes}", finding.count, finding.kind)
        });
        lines.collect()
    }
}

pub fn leaderless(epoch: Epoch, isr: &[NodeId]) -> PartitionState {
    PartitionState {
        partition: 0,
        leader: None,
        epoch,
        replicas: vec![1, 2, 3],
        isr: isr.to_vec(),
        elr: Vec::new(),
        last_known_elr: Vec::new(),
        source: Source::Controller,
        since: None,
    }
}

pub fn at(epoch: Epoch, offset: Offset) -> Vec<Position> {
    vec![Position { partition: 0, offset, epoch: Some(epoch) }]
}

pub const NOTHING: [&str; 0] = [];

//! A small replicated log that is correct unless an anomaly is planted: two partitions on three brokers that never
//! leave the ISR, a producer for each acks value, and two consumers.

use std::collections::VecDeque;

use highwater_checker::Kind;
use highwater_history::*;

use crate::story::{CONSUMER, Story, leaderless};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Send(Acks),
    /// The leader takes the oldest record that is on its way.
    Append,
    /// This broker copies one record.
    Replicate(usize),
    /// This consumer gets up to so many records.
    Poll(usize, usize),
    Probe,
    /// The leader's first or second successor takes over, and every log is cut to match.
    FailOver(usize),
    /// With one of three ways to show it, where there are several.
    Plant(Kind, usize),
}

#[derive(Default)]
struct Log {
    leader: usize,
    epoch: Epoch,
    records: Vec<(Epoch, Value)>,
    ends: [usize; 3],
    positions: [usize; 2],
    on_the_way: VecDeque<(Acks, Value)>,
    /// Records under acks=all that wait for the high watermark, with their places.
    unanswered: VecDeque<(usize, Value)>,
    missing_on_followers: Vec<usize>,
}

impl Log {
    fn high_watermark(&self) -> usize {
        self.ends.into_iter().min().unwrap()
    }

    fn broker(&self) -> NodeId {
        self.leader as NodeId + 1
    }
}

pub struct Model {
    story: Story,
    logs: [Log; 2],
    partition: Partition,
    /// Values are scattered, and offsets are huge and have gaps.
    sparse: bool,
    values: u64,
}

impl Model {
    pub fn run(steps: &[(Partition, Step)], sparse: bool) -> Story {
        let mut story = Story::new();
        (story.header.topic.partitions, story.header.target.simulated) = (2, true);
        story.state(PartitionState { partition: 1, leader: Some(1), ..leaderless(0, &[1, 2, 3]) });
        story.push(Event::Recovered);
        let mut model = Self { story, logs: Default::default(), partition: 0, sparse, values: 0 };
        for (partition, step) in steps {
            model.partition = *partition;
            model.take(*step);
        }
        for partition in 0..2 {
            model.partition = partition;
            model.settle();
            model.read_replicas();
        }
        model.story.push(Event::End { ending: Ending::Finished });
        model.story
    }

    fn take(&mut self, step: Step) {
        let log = self.log();
        match step {
            Step::Send(acks) => {
                let value = self.send(acks);
                self.log().on_the_way.push_back((acks, value));
            }
            Step::Append => {
                let Some((acks, value)) = log.on_the_way.pop_front() else { return };
                let place = self.store(value);
                match acks {
                    Acks::None => self.report(value, Outcome::Ok, None),
                    Acks::Leader => self.report(value, Outcome::Ok, Some(place)),
                    Acks::All => self.log().unanswered.push_back((place, value)),
                }
            }
            Step::Replicate(broker) => {
                log.ends[broker] = log.records.len().min(log.ends[broker] + 1);
                let committed = log.high_watermark();
                while let Some((place, value)) = self.log().unanswered.pop_front_if(|it| it.0 < committed) {
                    self.report(value, Outcome::Ok, Some(place));
                }
            }
            Step::Poll(consumer, most) => {
                let end = log.high_watermark().min(log.positions[consumer].saturating_add(most));
                self.serve(consumer, end);
            }
            Step::Probe => {
                let committed = log.high_watermark();
                self.report_high_watermark(committed);
                self.report_log_ends();
            }
            Step::FailOver(successor) => self.fail_over(successor),
            Step::Plant(kind, way) => {
                self.settle();
                self.plant(kind, way);
                self.settle();
            }
        }
    }

    fn fail_over(&mut self, successor: usize) {
        let node = self.log().broker();
        let id = self.story.begin_fault(FaultKind::Pause, node);
        self.story.controller_current();
        let log = self.log();
        (log.leader, log.epoch) = ((log.leader + 1 + successor) % 3, log.epoch + 1);
        log.records.truncate(log.ends[log.leader]);
        log.ends = log.ends.map(|end| end.min(log.records.len()));
        // The producer cannot know whether these arrived, so it sends them again.
        log.on_the_way.extend(log.unanswered.drain(..).map(|(_, value)| (Acks::All, value)));
        let (leader, state) = (Some(log.broker()), leaderless(log.epoch, &[1, 2, 3]));
        self.story.state(PartitionState { partition: self.partition, leader, ..state });
        self.story.push(Event::Healed { id });
        self.story.push(Event::Recovered);
    }

    /// Brings everybody up to date, with a fresh record that ends any excuse for sending one again.
    fn settle(&mut self) {
        self.take(Step::Send(Acks::All));
        while !self.log().on_the_way.is_empty() {
            self.take(Step::Append);
        }
        self.replicate_all();
        [Step::Poll(0, usize::MAX), Step::Poll(1, usize::MAX), Step::Probe]
            .into_iter()
            .for_each(|step| self.take(step));
    }

    fn replicate_all(&mut self) {
        while self.log().high_watermark() < self.log().records.len() {
            (0..3).for_each(|broker| self.take(Step::Replicate(broker)));
        }
    }

    fn plant(&mut self, kind: Kind, way: usize) {
        let (end, partition, problem) = (self.log().records.len(), self.partition, String::new());
        match kind {
            Kind::LostWrite => self.write(Outcome::Ok, end, 0),
            Kind::InconsistentOffsets => self.write(Outcome::Ok, end + 1, 1),
            Kind::AbortedRead => self.write(Outcome::Failed, end, 1),
            Kind::Duplicate => self.write(Outcome::Ok, end, 2 + way),
            Kind::PhantomRead => {
                let value = self.new_value();
                self.store(value);
            }
            Kind::LostRead => {
                let [read, successor] = [(); 2].map(|()| self.send(Acks::None));
                self.store(read);
                self.replicate_all();
                self.serve(0, end + 1);
                self.log().records[end].1 = successor;
            }
            Kind::NonmonotonicSend => {
                for value in [(); 2].map(|()| self.send(Acks::All)).into_iter().rev() {
                    self.log().on_the_way.push_back((Acks::All, value));
                }
            }
            Kind::AboveHighWatermark => {
                [Step::Send(Acks::Leader), Step::Append].into_iter().for_each(|step| self.take(step));
                self.serve(0, end + 1);
                let follower = (self.log().leader + 1) % 3;
                self.log().ends[follower] += usize::from(way == 2);
                if way == 0 { self.report_high_watermark(end) } else { self.report_log_ends() }
            }
            Kind::ReplicaDivergence => self.log().missing_on_followers.push(end - 1),
            Kind::EndOffsetRegressed => self.report_high_watermark(end - 1),
            Kind::NonmonotonicPoll => self.log().positions[0] -= 1,
            Kind::PollSkip => self.log().positions[0] += 1,
            Kind::CorruptRecord => {
                self.story.push(Event::Corrupt { partition, offset: None, broker: None, problem })
            }
            Kind::LostMetadata => {
                self.story.push(Event::MetadataLost { node: 101, committed: 5, log_end: 4 })
            }
            Kind::BrokerCrash => {
                self.story.push(Event::Exited {
                    node: 1,
                    status: problem,
                    registration_timeout: false,
                    log: String::new(),
                });
                self.story.push(Event::Recovered);
            }
            Kind::NoRecovery => self.story.push(Event::NoRecovery { problem }),
            other => panic!("the model cannot plant {other}"),
        }
        // What the plant touched is now in the middle of the log.
        self.take(Step::Send(Acks::All));
    }

    /// Sends a record under acks=all, stores it so many times, and reports it at `place`.
    fn write(&mut self, outcome: Outcome, place: usize, copies: usize) {
        let value = self.send(Acks::All);
        (0..copies).for_each(|_| _ = self.store(value));
        self.replicate_all();
        self.report(value, outcome, Some(place));
    }

    fn log(&mut self) -> &mut Log {
        &mut self.logs[self.partition as usize]
    }

    fn offset(&self, place: usize) -> Offset {
        if self.sparse { (1 << 62) + (place * place) as Offset } else { place as Offset }
    }

    fn new_value(&mut self) -> Value {
        self.values += 1;
        if self.sparse { self.values.wrapping_mul(0x9E37_79B9_7F4A_7C15) } else { self.values }
    }

    fn send(&mut self, acks: Acks) -> Value {
        let value = self.new_value();
        self.story.push(Event::send(acks as ClientId, self.partition, value));
        value
    }

    fn store(&mut self, value: Value) -> usize {
        let log = self.log();
        log.records.push((log.epoch, value));
        log.ends[log.leader] += 1;
        log.records.len() - 1
    }

    fn report(&mut self, value: Value, outcome: Outcome, place: Option<usize>) {
        let (offset, broker) = (place.map(|place| self.offset(place)), Some(self.log().broker()));
        self.story.push(Event::Sent { value, outcome, offset, broker, error: None });
    }

    /// These places' records, in one list for each epoch.
    fn by_epoch(&self, places: impl Iterator<Item = usize>) -> Vec<(Option<Epoch>, Vec<ReadRecord>)> {
        let log = &self.logs[self.partition as usize].records;
        let places: Vec<usize> = places.collect();
        let records = |places: &[usize]| places.iter().map(|at| (self.offset(*at), log[*at].1)).collect();
        places
            .chunk_by(|a, b| log[*a].0 == log[*b].0)
            .map(|part| (Some(log[part[0]].0), records(part)))
            .collect()
    }

    fn serve(&mut self, consumer: usize, end: usize) {
        let start = std::mem::replace(&mut self.log().positions[consumer], end);
        let (client, broker) = (CONSUMER + consumer as ClientId, Some(self.log().broker()));
        for (epoch, records) in self.by_epoch(start..end) {
            self.story.push(Event::Poll { client, partition: self.partition, broker, epoch, records });
        }
    }

    fn position(&mut self, place: usize) -> Vec<Position> {
        vec![Position {
            partition: self.partition,
            offset: self.offset(place),
            epoch: Some(self.log().epoch),
        }]
    }

    fn report_high_watermark(&mut self, place: usize) {
        let (node, asked, marks) = (self.log().broker(), self.story.stamp(), self.position(place));
        self.story.push(Event::HighWatermarks { node, asked, marks });
    }

    fn report_log_ends(&mut self) {
        for (node, end) in (1..).zip(self.log().ends) {
            let (asked, ends) = (self.story.stamp(), self.position(end));
            self.story.push(Event::LogEnds { node, asked, ends });
        }
        self.story.controller_current();
    }

    fn read_replicas(&mut self) {
        let (partition, length) = (self.partition, self.log().records.len());
        for node in 1..=3 {
            let leader = node == self.log().broker();
            let missing = if leader { Vec::new() } else { self.log().missing_on_followers.clone() };
            for (epoch, records) in self.by_epoch((0..length).filter(|place| !missing.contains(place))) {
                self.story.push(Event::FinalRead { node, partition, epoch, records });
            }
            self.story.push(Event::FinalReadDone {
                node,
                partition,
                leader,
                start: 0,
                end: self.offset(length),
            });
        }
    }
}

//! Folds a history into the data that the script draws as a timeline. `assets/model.js` reads it.
//!
//! Each part has a fixed limit on its samples, so the size of the page is bounded for any run.

mod nodes;
mod partition;
mod track;
mod traffic;

use std::collections::BTreeMap;
use std::ops::Range;

use highwater_checker::RunResult;
use highwater_checker::availability::{Outage, OutageMeter, SendInfo, Service};
use highwater_history::{Entry, Event, Header, Partition, ProtocolStep, Stamp};
use serde_json::{Value as Json, json};

use super::words::seconds;
use nodes::Nodes;
use partition::{PartitionTracks, SampleLimits};
use traffic::Traffic;

/// As many as a run can have. Partitions with examples come on top.
const MAX_PARTITIONS: u32 = 1_000;
const ALL_PARTITIONS: Range<Partition> = Partition::MIN..Partition::MAX;

pub struct Timeline {
    end: Stamp,
    /// The partitions of each of the run's topics.
    topics: BTreeMap<String, Range<Partition>>,
    /// What a partition that is made during the run starts with.
    ordinary: SampleLimits,
    first_min_isr: u32,
    outages: OutageMeter,
    nodes: Nodes,
    partitions: BTreeMap<Partition, PartitionTracks>,
    traffic: Traffic,
}

impl Timeline {
    /// The partitions in `focus` get more samples than the others.
    pub fn new(result: &RunResult, header: &Header, focus: &[Partition]) -> Self {
        // The header has the topic that was asked for, and the result the one that the cluster reported.
        let count = header.topic.partitions.max(result.topic.partitions).min(MAX_PARTITIONS);
        let copies = header.topic.replication_factor.max(result.topic.replication_factor);
        let ordinary = SampleLimits::for_all(count as usize, copies);
        let focused = ordinary.for_focused(focus.len());
        let all = (0..count.cast_signed()).map(|partition| (partition, ordinary));
        let limits = all.chain(focus.iter().map(|partition| (*partition, focused)));
        let mut timeline = Self {
            end: 0,
            topics: BTreeMap::from([(header.topic.name.clone(), ALL_PARTITIONS)]),
            ordinary,
            first_min_isr: result.topic.min_insync_replicas,
            outages: OutageMeter::default(),
            nodes: Nodes::new(&header.target),
            partitions: limits.map(|(index, limits)| (index, PartitionTracks::new(limits))).collect(),
            traffic: Traffic::new(result.seconds),
        };
        timeline.set_min_isr(ALL_PARTITIONS, header.topic.min_insync_replicas);
        timeline
    }

    pub fn push(&mut self, entry: &Entry, sending: Option<SendInfo>) {
        let t = entry.t.max(self.end);
        self.end = t;
        self.traffic.push(t, &entry.event, sending);
        self.outages.push(entry, sending);
        self.keep_outages();
        match &entry.event {
            Event::Send { .. } | Event::Sent { .. } => {}
            Event::LogEnds { node, ends, .. } => {
                ends.iter().for_each(|end| self.on(end.partition, |it| it.log_end(t, *node, end.offset)));
            }
            Event::HighWatermarks { marks, .. } => {
                marks.iter().for_each(|mark| self.on(mark.partition, |it| it.high_watermark(t, mark)));
            }
            Event::PartitionState(state) => self.on(state.partition, |it| it.changed(t, state)),
            Event::Protocol { node, partition, step: ProtocolStep::Truncated } => {
                self.on(*partition, |it| it.truncated(t, *node));
            }
            Event::Topic(topic) => {
                self.name_topic(&topic.name, None);
                self.set_min_isr(ALL_PARTITIONS, topic.min_insync_replicas);
            }
            Event::Subtopic(topic) => {
                let partitions = topic.first..topic.first.saturating_add_unsigned(topic.partitions);
                self.name_topic(&topic.name, Some(partitions));
            }
            Event::PartitionsOrdered { first, count, .. } => {
                let room = (MAX_PARTITIONS as usize).saturating_sub(self.partitions.len());
                let min_isr = self.first_min_isr;
                for partition in (*first..Partition::MAX).take(room.min(*count as usize)) {
                    self.partitions.entry(partition).or_insert_with(|| PartitionTracks::new(self.ordinary));
                    self.on(partition, |it| it.set_min_isr(t, min_isr));
                }
            }
            Event::Settings { topic, values, .. } => {
                let min_isr = values.get("min.insync.replicas").and_then(|value| value.trim().parse().ok());
                if let Some((partitions, min_isr)) = self.topics.get(topic).cloned().zip(min_isr) {
                    self.set_min_isr(partitions, min_isr);
                }
            }
            event => self.nodes.push(t, event),
        }
    }

    /// Keeps every sample just before and just after this moment.
    pub fn keep_detail(&mut self, partition: Option<Partition>) {
        self.nodes.keep_detail();
        self.traffic.keep_detail();
        if let Some(partition) = partition {
            self.on(partition, PartitionTracks::keep_detail);
        }
    }

    pub fn into_json(mut self) -> Json {
        self.outages.finish();
        self.keep_outages();
        let end = self.end;
        let partitions = self.partitions.into_iter().map(|(index, tracks)| tracks.into_json(index));
        json!({
            "end": seconds(end),
            "cluster": self.nodes.into_json(end),
            "partitions": partitions.collect::<Json>(),
            "traffic": self.traffic.into_json(),
        })
    }

    /// Until its partitions are known, a topic is taken to have them all.
    fn name_topic(&mut self, name: &str, partitions: Option<Range<Partition>>) {
        if self.topics.len() <= MAX_PARTITIONS as usize {
            let known = self.topics.entry(name.to_owned()).or_insert(ALL_PARTITIONS);
            *known = partitions.unwrap_or(known.clone());
        }
    }

    fn set_min_isr(&mut self, partitions: Range<Partition>, min_isr: u32) {
        self.partitions.range_mut(partitions).for_each(|(_, tracks)| tracks.set_min_isr(self.end, min_isr));
    }

    fn keep_outages(&mut self) {
        for Outage { of, from, to } in self.outages.take_ended() {
            if let Service::Writes(partition, acks) = of {
                self.partitions.entry(partition).and_modify(|tracks| tracks.stalled(acks, from, to));
            }
        }
    }

    fn on(&mut self, partition: Partition, update: impl FnOnce(&mut PartitionTracks)) {
        if let Some(tracks) = self.partitions.get_mut(&partition) {
            update(tracks);
        }
    }
}

/// A length of time as a track's level, so that the longest span survives thinning.
fn length(from: Stamp, to: Stamp) -> i64 {
    i64::try_from(to.saturating_sub(from)).unwrap_or(i64::MAX)
}

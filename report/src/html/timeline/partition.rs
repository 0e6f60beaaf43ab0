//! One partition over time: leaders and ISRs, log ends, the high watermark, and stalls of its producers.

use std::collections::BTreeMap;

use highwater_history::{Acks, Epoch, NodeId, Offset, Partition, PartitionState, Position, Stamp};
use serde_json::{Value as Json, json};

use super::length;
use super::track::Track;
use crate::html::MAX_REPLICAS;
use crate::html::words::seconds;

/// Probes ask at least every 200 ms, so a longer gap is a probe that got no answer.
const SILENCE: Stamp = 500_000_000;
/// JavaScript's numbers are exact up to here.
const MAX_EXACT: u64 = (1 << 53) - 1;

/// How many samples each of one partition's tracks may keep.
#[derive(Clone, Copy)]
pub struct SampleLimits {
    replicas: usize,
    offsets: usize,
    states: usize,
    stalls: usize,
}

impl SampleLimits {
    pub fn for_all(partitions: usize, replication_factor: u32) -> Self {
        let (partitions, replicas) =
            (partitions.max(1), (replication_factor as usize).clamp(1, MAX_REPLICAS));
        let offsets = 48_000 / partitions / (replicas + 1);
        Self { replicas, offsets, states: 20_000 / partitions, stalls: 4_000 / partitions }
    }

    pub fn for_focused(self, partitions: usize) -> Self {
        let share = |total: usize, ordinary: usize| (total / partitions.max(1)).max(ordinary);
        Self {
            offsets: share(12_000 / (self.replicas + 1), self.offsets),
            states: share(2_000, self.states),
            stalls: share(1_000, self.stalls),
            ..self
        }
    }
}

/// A replica's log end, or the high watermark. Each sample holds the time so far in which no answer came.
struct Offsets(Track<Stamp>);

pub struct PartitionTracks {
    limits: SampleLimits,
    states: Track<PartitionState>,
    min_isr: Track<()>,
    elections: u64,
    log_ends: BTreeMap<NodeId, Offsets>,
    high_watermark: Offsets,
    watermark_epoch: Option<Epoch>,
    truncations: Track<NodeId>,
    /// Each sample is at the end of an outage, and holds its start.
    stalls: BTreeMap<Acks, Track<Stamp>>,
}

impl PartitionTracks {
    pub fn new(limits: SampleLimits) -> Self {
        Self {
            limits,
            states: Track::new(limits.states),
            min_isr: Track::new(limits.stalls),
            elections: 0,
            log_ends: BTreeMap::new(),
            high_watermark: Offsets(Track::new(limits.offsets)),
            watermark_epoch: None,
            truncations: Track::new(limits.stalls),
            stalls: BTreeMap::new(),
        }
    }

    pub fn changed(&mut self, t: Stamp, state: &PartitionState) {
        let before = self.states.last().map(|sample| &sample.item);
        // Polling can return a state that is already past.
        if before.is_some_and(|before| state.epoch < before.epoch) {
            return;
        }
        let is_new = |before: &PartitionState| before.leader != state.leader && before.epoch < state.epoch;
        self.elections += u64::from(state.leader.is_some() && before.is_some_and(is_new));
        let few = |nodes: &[NodeId]| nodes.iter().copied().take(MAX_REPLICAS).collect::<Vec<_>>();
        let health = state.leader.map_or(-1, |_| state.isr.len() as i64);
        let (isr, elr, replicas) = (few(&state.isr), few(&state.elr), few(&state.replicas));
        self.states.push(
            t,
            health,
            PartitionState { isr, elr, replicas, last_known_elr: Vec::new(), ..*state },
        );
    }

    pub fn log_end(&mut self, t: Stamp, node: NodeId, offset: Offset) {
        // A reassignment can bring a whole new set of replicas.
        if self.log_ends.len() < 2 * self.limits.replicas || self.log_ends.contains_key(&node) {
            let fresh = || Offsets(Track::new(self.limits.offsets));
            self.log_ends.entry(node).or_insert_with(fresh).push(t, offset);
        }
    }

    /// A former leader keeps answering, but its watermark is no longer the partition's.
    pub fn high_watermark(&mut self, t: Stamp, mark: &Position) {
        if mark.epoch.is_none() || mark.epoch >= self.watermark_epoch {
            self.watermark_epoch = self.watermark_epoch.max(mark.epoch);
            self.high_watermark.push(t, mark.offset);
        }
    }

    pub fn truncated(&mut self, t: Stamp, node: NodeId) {
        self.truncations.push(t, 0, node);
    }

    pub fn set_min_isr(&mut self, t: Stamp, min_isr: u32) {
        if self.min_isr.last().is_none_or(|last| last.level != i64::from(min_isr)) {
            self.min_isr.push(t, min_isr.into(), ());
        }
    }

    pub fn stalled(&mut self, acks: Acks, from: Stamp, to: Stamp) {
        let stalls = self.stalls.entry(acks).or_insert_with(|| Track::new(self.limits.stalls));
        stalls.push(to, length(from, to), from);
    }

    pub fn keep_detail(&mut self) {
        self.states.keep_detail();
        self.truncations.keep_detail();
        self.high_watermark.0.keep_detail();
        self.log_ends.values_mut().for_each(|offsets| offsets.0.keep_detail());
        self.stalls.values_mut().for_each(Track::keep_detail);
    }

    pub fn into_json(self, index: Partition) -> Json {
        let thinned = self.states.is_thinned()
            || self.truncations.is_thinned()
            || self.log_ends.values().chain([&self.high_watermark]).any(|offsets| offsets.0.is_thinned())
            || self.stalls.values().any(Track::is_thinned);
        let states = self.states.finish().map(|(dropped, sample)| {
            let PartitionState { leader, epoch, isr, elr, replicas, .. } = sample.item;
            json!([seconds(sample.t), dropped, leader, epoch, isr, elr, replicas])
        });
        let min_isr = self.min_isr.finish().map(|(_, sample)| json!([seconds(sample.t), sample.level]));
        let log_ends = self.log_ends.into_iter().map(|(node, offsets)| json!([node, offsets.into_json()]));
        let truncations =
            self.truncations.finish().map(|(_, sample)| json!([seconds(sample.t), sample.item]));
        let stalls = self.stalls.into_iter().map(|(acks, stalls)| {
            let spans = stalls.finish().map(|(_, stall)| json!([seconds(stall.item), seconds(stall.t)]));
            (acks.name(), spans.collect::<Json>())
        });
        json!({
            "index": index,
            "thinned": thinned,
            "minIsr": min_isr.collect::<Json>(),
            "elections": self.elections,
            "states": states.collect::<Json>(),
            "logEnds": log_ends.collect::<Json>(),
            "highWatermark": self.high_watermark.into_json(),
            "truncations": truncations.collect::<Json>(),
            "stalls": stalls.collect::<Json>(),
        })
    }
}

impl Offsets {
    fn push(&mut self, t: Stamp, offset: Offset) {
        let (gap, silent) = self.0.last().map_or((0, 0), |last| (t - last.t, last.item));
        self.0.push(t, offset, if gap > SILENCE { silent + gap } else { silent });
    }

    /// Each as `[time, offset]`, with a third element if the probes were mostly unanswered since the last.
    fn into_json(self) -> Json {
        let mut before = None;
        let samples = self.0.finish().map(|(_, sample)| {
            let exact = sample.level.unsigned_abs() <= MAX_EXACT;
            let offset = if exact { json!(sample.level) } else { json!(sample.level.to_string()) };
            match before.replace((sample.t, sample.item)) {
                Some((t, silent)) if sample.item - silent > (sample.t - t) / 2 => {
                    json!([seconds(sample.t), offset, 1])
                }
                _ => json!([seconds(sample.t), offset]),
            }
        });
        samples.collect()
    }
}

//! Folds a history into the data that the script draws as a timeline. `assets/model.js` reads it.
//!
//! Each part has a fixed allowance of samples, so the page has a largest size whatever the run.

mod nodes;
mod partition;
mod track;
mod traffic;

use std::collections::BTreeMap;

use highwater_checker::RunResult;
use highwater_history::{Entry, Event, Header, Partition, ProtocolStep, Stamp};
use serde_json::{Value as Json, json};

use super::in_flight::Sending;
use super::words::seconds;
use nodes::Nodes;
use partition::{Allowance, PartitionTracks};
use traffic::Traffic;

/// As many as a run can have. Partitions with examples come on top.
const MAX_PARTITIONS: u32 = 1_000;

pub struct Timeline {
    end: Stamp,
    min_isr: u32,
    nodes: Nodes,
    partitions: BTreeMap<Partition, PartitionTracks>,
    traffic: Traffic,
}

impl Timeline {
    /// The partitions in `focus` get more samples than the others.
    pub fn new(result: &RunResult, header: &Header, focus: &[Partition]) -> Self {
        let count = header.topic.partitions.min(MAX_PARTITIONS);
        let ordinary = Allowance::among_all(count as usize, header.topic.replication_factor);
        let focused = ordinary.among_focused(focus.len());
        let all = (0..count.cast_signed()).map(|partition| (partition, ordinary));
        let allowances = all.chain(focus.iter().map(|partition| (*partition, focused)));
        Self {
            end: 0,
            min_isr: header.topic.effective_min_isr(),
            nodes: Nodes::new(&header.target),
            partitions: allowances
                .map(|(index, allowance)| (index, PartitionTracks::new(allowance)))
                .collect(),
            traffic: Traffic::new(result.seconds),
        }
    }

    pub fn push(&mut self, entry: &Entry, sending: Option<Sending>) {
        let t = entry.t.max(self.end);
        self.end = t;
        self.traffic.push(t, &entry.event, sending);
        match (&entry.event, sending) {
            (Event::Send { .. }, Some(sending)) => self.on(sending.partition, |it| it.sent(t, sending.acks)),
            (Event::Sent { outcome, .. }, Some(sending)) => {
                self.on(sending.partition, |it| it.reported(t, sending.acks, *outcome));
            }
            (Event::LogEnds { node, ends, .. }, _) => {
                ends.iter().for_each(|end| self.on(end.partition, |it| it.log_end(t, *node, end.offset)));
            }
            (Event::HighWatermarks { marks, .. }, _) => {
                marks.iter().for_each(|mark| self.on(mark.partition, |it| it.high_watermark(t, mark)));
            }
            (Event::PartitionState(state), _) => self.on(state.partition, |it| it.changed(t, state)),
            (Event::Protocol { node, partition, step: ProtocolStep::Truncated }, _) => {
                self.on(*partition, |it| it.truncated(t, *node));
            }
            (Event::Topic(topic), _) => self.min_isr = topic.effective_min_isr(),
            (event, _) => self.nodes.push(t, event),
        }
    }

    /// Saves what has just happened, and what is about to, from thinning.
    pub fn keep_detail(&mut self, partition: Option<Partition>) {
        self.nodes.keep_detail();
        self.traffic.keep_detail();
        if let Some(partition) = partition {
            self.on(partition, PartitionTracks::keep_detail);
        }
    }

    pub fn into_html(self) -> String {
        let end = self.end;
        let partitions = self.partitions.into_iter().map(|(index, tracks)| tracks.into_json(index, end));
        let data = json!({
            "end": seconds(end),
            "minIsr": self.min_isr,
            "cluster": self.nodes.into_json(end),
            "partitions": partitions.collect::<Json>(),
            "traffic": self.traffic.into_json(),
        });
        // Only `<` can end a script element early, and in JSON it occurs only inside strings.
        let data = data.to_string().replace('<', "\\u003c");
        let markup = include_str!("../../../assets/timeline.html");
        format!("{markup}<script type=\"application/json\" id=\"timeline-data\">{data}</script>\n")
    }

    fn on(&mut self, partition: Partition, update: impl FnOnce(&mut PartitionTracks)) {
        if let Some(tracks) = self.partitions.get_mut(&partition) {
            update(tracks);
        }
    }
}

/// A length of time as a track's level, so that the longest outlives thinning.
fn length(from: Stamp, to: Stamp) -> i64 {
    i64::try_from(to.saturating_sub(from)).unwrap_or(i64::MAX)
}

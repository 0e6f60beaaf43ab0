//! `end-offset-regressed`: the latest offset that leaders report went back.
//!
//! An isolated old leader keeps answering. So two responses are compared only if the second request was sent after the
//! first response arrived, and the second comes from a later leader epoch or from the same node. (On shared storage,
//! every node may answer in the same epoch.)

use std::collections::BTreeMap;

use highwater_history::{Entry, Epoch, Event, NodeId, Offset, Partition, Stamp};

use super::{Anomaly, Subject};
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

#[derive(Clone, Copy)]
struct Answer {
    node: NodeId,
    epoch: Epoch,
    offset: Offset,
    answered: Stamp,
}

#[derive(Default)]
pub struct EndOffsets {
    highest: BTreeMap<Partition, Answer>,
    regressions: Vec<(Partition, Answer, Answer)>,
}

impl EndOffsets {
    pub fn push(&mut self, entry: &Entry) {
        let Event::HighWatermarks { node, asked, marks } = &entry.event else { return };
        for mark in marks {
            let Some(epoch) = mark.epoch else { continue };
            let answer = Answer { node: *node, epoch, offset: mark.offset, answered: entry.t };
            let highest = self.highest.entry(mark.partition).or_insert(answer);
            if epoch < highest.epoch {
                continue;
            }
            if answer.offset >= highest.offset {
                *highest = answer;
            } else if *asked > highest.answered && (epoch > highest.epoch || *node == highest.node) {
                self.regressions.push((mark.partition, std::mem::replace(highest, answer), answer));
            }
        }
    }

    pub fn find(&self, judge: &mut Judge) {
        for (partition, earlier, later) in &self.regressions {
            let describe = |answer: &Answer| {
                let Answer { node, epoch, offset, answered } = answer;
                format!("{offset} from broker {node} in epoch {epoch} at {}", time(*answered))
            };
            let what = "The latest offset that a partition's leader reports went backwards.";
            let subject = Subject::EndOffset {
                earlier: earlier.offset,
                epochs: (earlier.epoch, later.epoch),
                at: later.answered,
            };
            judge.report(Anomaly::new(Kind::EndOffsetRegressed, what, *partition, subject), || {
                Example::in_partition(
                    *partition,
                    Some(later.offset),
                    format!("{}, then {}", describe(earlier), describe(later)),
                )
            });
        }
    }
}

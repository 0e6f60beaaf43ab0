//! How the transaction of an example's record ended: what its producer asked for, and what the markers say.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use highwater_history::{Entry, Event, Offset};

use super::steps::{Role, Step};
use crate::html::in_flight::Sending;
use crate::html::words::quoted;

#[derive(Default)]
pub struct Transaction {
    pub steps: Vec<Step>,
    /// Those near the record in the leader's final log, as `commit` or `abort`.
    pub markers: BTreeMap<Offset, &'static str>,
    /// The id in the record's batch, until its marker is found.
    producer: Option<i64>,
}

impl Transaction {
    /// Takes the entries after the send.
    pub fn push(&mut self, entry: &Entry, sent: Sending, own: Offset, nearby: RangeInclusive<Offset>) {
        let step = |label, text| Step::new(entry.t, Role::Record, label, text);
        match entry.event {
            Event::TxnEnding { client, commit } if client == sent.client && self.steps.is_empty() => {
                self.steps.push(step(
                    "Ending",
                    format!("producer {client} asked to {} its transaction", verb(commit)),
                ));
            }
            Event::TxnEnded { client, ref error } if client == sent.client && self.steps.len() == 1 => {
                self.steps.push(match error {
                    Some(error) => step("No outcome", quoted(error)),
                    None => step("Ended", "the coordinator acknowledged that".to_owned()),
                });
            }
            Event::FinalTxnBatch { partition, producer, first, last }
                if partition == sent.partition && (first..=last).contains(&own) =>
            {
                self.producer = Some(producer);
            }
            Event::FinalMarker { partition, producer, offset, commit, .. } if partition == sent.partition => {
                self.markers.extend(nearby.contains(&offset).then_some((offset, verb(commit))));
                if self.producer.take_if(|its| *its == producer).is_some() {
                    let mut marked = step("Marker", format!("at offset {offset} says {}", verb(commit)));
                    marked.is_final = true;
                    self.steps.push(marked);
                }
            }
            _ => {}
        }
    }
}

fn verb(commit: bool) -> &'static str {
    if commit { "commit" } else { "abort" }
}

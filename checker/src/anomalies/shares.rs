//! `undelivered`, `lost-release` and `redelivered`: a share group skipped a record, or delivered an accepted one again.
//!
//! A record counts as skipped only once the group's start offset is past it. Until then, the group is only behind.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Entry, Event, Offset, Partition, Stamp, Value};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Counts, Example, Kind};

const REDELIVERED: &str = "A share group delivered records again after confirming that they were accepted.";

/// A record at an offset.
type RecordAt = (Partition, Offset, Value);

#[derive(Clone, Copy)]
struct Delivery {
    client: ClientId,
    at: Stamp,
    /// The broker's delivery count.
    number: u32,
}

struct DeliveryState {
    latest: Delivery,
    was_offered_for_acceptance: bool,
    /// The delivery whose acceptance was first confirmed, and when.
    accepted: Option<(Delivery, Stamp)>,
}

#[derive(Default)]
struct Member {
    in_hand: Vec<(RecordAt, Delivery)>,
    /// The acknowledgement that awaits a response: the records that it accepts, and how many it releases.
    asked: (Vec<(RecordAt, Delivery)>, u64),
}

#[derive(Default)]
pub struct Shares {
    /// The record lock's duration, and the delivery count limit.
    rules: Option<(Stamp, u32)>,
    members: BTreeMap<ClientId, Member>,
    most_members: usize,
    departures: Vec<Stamp>,
    states: BTreeMap<RecordAt, DeliveryState>,
    repeats: Vec<(RecordAt, Delivery)>,
    /// Each rise of a partition's start offset, and when it was seen.
    starts: BTreeMap<Partition, Vec<(Offset, Stamp)>>,
    released: u64,
}

impl Shares {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry) {
        match event {
            Event::ShareGroup { lock_ms, delivery_limit } => {
                self.rules = Some((lock_ms.saturating_mul(1_000_000), *delivery_limit));
            }
            Event::ShareConsumer { client } => {
                self.members.entry(*client).or_default();
                self.most_members = self.most_members.max(self.members.len());
            }
            Event::Closed { client, .. } => self.departures.extend(self.members.remove(client).map(|_| t)),
            Event::Shared { client, records } => {
                for &(partition, offset, value, number) in records {
                    self.deliver((partition, offset, value), Delivery { client: *client, at: t, number });
                }
            }
            Event::ShareAck { client, released } => {
                let member = self.members.entry(*client).or_default();
                let released = BTreeSet::from_iter(released);
                let mut accepting = std::mem::take(&mut member.in_hand);
                accepting.retain(|((partition, offset, _), _)| !released.contains(&(*partition, *offset)));
                for (place, _) in &accepting {
                    self.states.entry(*place).and_modify(|state| state.was_offered_for_acceptance = true);
                }
                member.asked = (accepting, released.len() as u64);
            }
            Event::ShareAcked { client, error } => {
                let (accepted, released) =
                    std::mem::take(&mut self.members.entry(*client).or_default().asked);
                if error.is_none() {
                    self.released += released;
                    for (place, delivery) in accepted {
                        self.states
                            .entry(place)
                            .and_modify(|state| state.accepted = state.accepted.or(Some((delivery, t))));
                    }
                }
            }
            Event::ShareStarts { starts } => {
                for (partition, start) in starts {
                    let rises = self.starts.entry(*partition).or_default();
                    if rises.last().is_none_or(|(highest, _)| highest < start) {
                        rises.push((*start, t));
                    }
                }
            }
            _ => {}
        }
    }

    fn deliver(&mut self, place: RecordAt, delivery: Delivery) {
        self.members.entry(delivery.client).or_default().in_hand.push((place, delivery));
        let fresh = DeliveryState { latest: delivery, was_offered_for_acceptance: false, accepted: None };
        let state = self.states.entry(place).or_insert(fresh);
        state.latest = delivery;
        // A delivery with a lower count left the broker before the accepted one, and waited in its member's buffer.
        if state.accepted.is_some_and(|(accepted, _)| delivery.number >= accepted.number) {
            self.repeats.push((place, delivery));
        }
    }

    /// Returns why the run is inconclusive, if it is.
    pub fn find(&self, facts: &RunFacts, judge: &mut Judge, counts: &mut Counts) -> Option<String> {
        let (lock, limit) = self.rules?;
        counts.accepted = self.states.values().filter(|state| state.accepted.is_some()).count() as u64;
        counts.released = self.released;
        self.find_redelivered(facts, lock, judge);
        let behind = self.find_dropped(facts, limit, judge);
        match (counts.accepted, behind) {
            (0, _) => Some("the share group never confirmed that a record was accepted".to_owned()),
            (_, 0) => None,
            _ => Some(format!("the share group was still {behind} records behind at the end")),
        }
    }

    fn find_redelivered(&self, facts: &RunFacts, lock: Stamp, judge: &mut Judge) {
        for (place @ (partition, offset, value), again) in &self.repeats {
            let Some((first, confirmed)) = self.states[place].accepted else { continue };
            let detail = format!(
                "member {} had accepted it at {}, and member {} was given it at {}",
                first.client,
                time(confirmed),
                again.client,
                time(again.at)
            );
            let (record, members) = (facts.records.find(*value), [first.client, again.client]);
            let subject = Subject::Redelivery { record, members, confirmed, again: again.at, lock };
            judge.report(Anomaly::new(Kind::Redelivered, REDELIVERED, *partition, subject), || {
                Example::at(*partition, *offset, *value, detail)
            });
        }
    }

    /// Returns how many records the group has not reached yet.
    fn find_dropped(&self, facts: &RunFacts, limit: u32, judge: &mut Judge) -> u64 {
        let mut behind = 0;
        for (partition, log) in facts.workload_logs() {
            for (offset, stored) in log.final_records() {
                let record = &facts.records[stored.record];
                let state = self.states.get(&(*partition, offset, record.value));
                if state.is_some_and(|state| state.was_offered_for_acceptance)
                    || facts.may_be_deleted(*partition, offset)
                {
                    continue;
                }
                let Some(passed) = self.passed_at(*partition, offset) else {
                    behind += u64::from(record.is_acknowledged());
                    continue;
                };
                let latest = state.map(|state| state.latest);
                let during = latest.map_or(record.sent_at, |it| it.at)..passed;
                let departures_by = |t: Stamp| self.departures.partition_point(|at| *at <= t);
                let subject = Subject::Dropped {
                    record: stored.record,
                    offset,
                    deliveries_left: limit.saturating_sub(latest.map_or(0, |it| it.number)).into(),
                    members: self.most_members,
                    departures: departures_by(during.end).saturating_sub(departures_by(during.start)),
                    during,
                };
                let (kind, what, example) = dropped((*partition, offset, record.value), latest, passed);
                judge.report(Anomaly::new(kind, what, *partition, subject), || example);
            }
        }
        behind
    }

    fn passed_at(&self, partition: Partition, offset: Offset) -> Option<Stamp> {
        let rises = self.starts.get(&partition)?;
        rises.get(rises.partition_point(|(start, _)| *start <= offset)).map(|(_, seen)| *seen)
    }
}

fn dropped(
    (partition, offset, value): RecordAt,
    latest: Option<Delivery>,
    passed: Stamp,
) -> (Kind, &'static str, Example) {
    let (kind, what, before) = match latest {
        None => (Kind::Undelivered, "A share group skipped records that no member was given.", String::new()),
        Some(Delivery { client, at, .. }) => (
            Kind::LostRelease,
            "A share group never redelivered records that its members had released.",
            format!("member {client} was given it at {} and did not accept it; ", time(at)),
        ),
    };
    let detail = format!("{before}the group's start offset was above it at {}", time(passed));
    (kind, what, Example::at(partition, offset, value, detail))
}

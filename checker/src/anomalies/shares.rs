//! `undelivered`, `lost-release` and `redelivered`: a share group dropped a record, or gave out one that it was done with.
//!
//! Only the group's start offset shows that it will never give a record out. Until that has passed the record, the
//! group is merely behind.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Entry, Event, Offset, Partition, Stamp, Value};

use super::{Anomaly, Subject};
use crate::facts::Facts;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Counts, Example, Kind};

const REDELIVERED: &str = "A share group gave out records again after their acceptance had been confirmed.";

/// A record at an offset.
type Place = (Partition, Offset, Value);

#[derive(Clone, Copy)]
struct Delivery {
    client: ClientId,
    at: Stamp,
    /// The broker's count.
    number: u32,
}

struct Fate {
    latest: Delivery,
    was_offered_for_acceptance: bool,
    /// The delivery whose acceptance was first confirmed, and when.
    accepted: Option<(Delivery, Stamp)>,
}

#[derive(Default)]
struct Member {
    in_hand: Vec<(Place, Delivery)>,
    /// What awaits an answer: the records that it accepts, and how many it releases.
    asked: (Vec<(Place, Delivery)>, u64),
}

#[derive(Default)]
pub struct Shares {
    /// The length of a lock, and the limit on deliveries.
    rules: Option<(Stamp, u32)>,
    members: BTreeMap<ClientId, Member>,
    most_members: usize,
    departures: Vec<Stamp>,
    fates: BTreeMap<Place, Fate>,
    repeats: Vec<(Place, Delivery)>,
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
            Event::Sharer { client } => {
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
                    self.fates.entry(*place).and_modify(|fate| fate.was_offered_for_acceptance = true);
                }
                member.asked = (accepting, released.len() as u64);
            }
            Event::ShareAcked { client, error } => {
                let (accepted, released) =
                    std::mem::take(&mut self.members.entry(*client).or_default().asked);
                if error.is_none() {
                    self.released += released;
                    for (place, delivery) in accepted {
                        self.fates
                            .entry(place)
                            .and_modify(|fate| fate.accepted = fate.accepted.or(Some((delivery, t))));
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

    fn deliver(&mut self, place: Place, delivery: Delivery) {
        self.members.entry(delivery.client).or_default().in_hand.push((place, delivery));
        let fresh = Fate { latest: delivery, was_offered_for_acceptance: false, accepted: None };
        let fate = self.fates.entry(place).or_insert(fresh);
        fate.latest = delivery;
        // One with a lower count left the broker earlier, and has waited in its member's buffer.
        if fate.accepted.is_some_and(|(accepted, _)| delivery.number >= accepted.number) {
            self.repeats.push((place, delivery));
        }
    }

    /// Returns why the run proves nothing, if so.
    pub fn find(&self, facts: &Facts, judge: &mut Judge, counts: &mut Counts) -> Option<String> {
        let (lock, limit) = self.rules?;
        counts.accepted = self.fates.values().filter(|fate| fate.accepted.is_some()).count() as u64;
        counts.released = self.released;
        self.find_redelivered(facts, lock, judge);
        let behind = self.find_dropped(facts, limit, judge);
        match (counts.accepted, behind) {
            (0, _) => Some("no member of the share group got a record accepted".to_owned()),
            (_, 0) => None,
            _ => Some(format!("the share group was still {behind} records behind at the end")),
        }
    }

    fn find_redelivered(&self, facts: &Facts, lock: Stamp, judge: &mut Judge) {
        for (place @ (partition, offset, value), again) in &self.repeats {
            let Some((first, confirmed)) = self.fates[place].accepted else { continue };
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

    /// Returns how many records the group has yet to get to.
    fn find_dropped(&self, facts: &Facts, limit: u32, judge: &mut Judge) -> u64 {
        let mut behind = 0;
        for (partition, known) in &facts.partitions {
            for (offset, stored) in known.log.final_records() {
                let record = &facts.records[stored.record];
                let fate = self.fates.get(&(*partition, offset, record.value));
                if fate.is_some_and(|fate| fate.was_offered_for_acceptance)
                    || facts.may_be_deleted(*partition, offset)
                {
                    continue;
                }
                let Some(passed) = self.passed_at(*partition, offset) else {
                    behind += u64::from(record.is_acknowledged());
                    continue;
                };
                let latest = fate.map(|fate| fate.latest);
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
    (partition, offset, value): Place,
    latest: Option<Delivery>,
    passed: Stamp,
) -> (Kind, &'static str, Example) {
    let (kind, what, before) = match latest {
        None => {
            (Kind::Undelivered, "A share group passed over records that no member was given.", String::new())
        }
        Some(Delivery { client, at, .. }) => (
            Kind::LostRelease,
            "A share group never gave out records again that its members had released.",
            format!("member {client} was given it at {} and did not accept it; ", time(at)),
        ),
    };
    let detail = format!("{before}the group's start offset was above it at {}", time(passed));
    (kind, what, Example::at(partition, offset, value, detail))
}

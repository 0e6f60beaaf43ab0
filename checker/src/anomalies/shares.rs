//! `undelivered`, `lost-release` and `redelivered`: a share group dropped a record, or gave out one that it was done with.
//!
//! Only the group's start offset shows that it will never give a record out. Until that has passed the record, the
//! group is merely behind.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Coordinated, Entry, Event, Offset, Partition, Stamp, Value};

use super::Anomaly;
use super::loss::Losses;
use crate::facts::Facts;
use crate::findings::{Findings, time};
use crate::{Counts, Example, Kind};

const REDELIVERED: &str = "A share group gave out records again after their acceptance had been confirmed.";
const UNSTEADY: &str = "Before they were accepted, their partition changed leader, a member lost a connection or a lock \
    may have run out. Two members can then hold one record, as at-least-once delivery allows.";
const USED_UP: &str = "Faults and departing members may have used up their deliveries, after which a broker gives a \
    record up. A higher group.share.delivery.count.limit makes that less likely.";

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
    pub fn judge(
        &self,
        facts: &Facts,
        losses: &Losses,
        findings: &mut Findings,
        counts: &mut Counts,
    ) -> Option<String> {
        let (lock, limit) = self.rules?;
        counts.accepted = self.fates.values().filter(|fate| fate.accepted.is_some()).count() as u64;
        counts.released = self.released;
        let mut report = |anomaly: Anomaly, excuse: Option<&str>| match excuse {
            Some(excuse) => anomaly.report(findings, None, true, excuse),
            None => {
                let partition = anomaly.example.partition;
                losses.report_as_lost_state_or_defect(findings, partition, &[Coordinated::Shares], anomaly);
            }
        };
        self.find_redelivered(facts, lock, &mut report);
        let behind = self.find_dropped(facts, limit, &mut report);
        match (counts.accepted, behind) {
            (0, _) => Some("no member of the share group got a record accepted".to_owned()),
            (_, 0) => None,
            _ => Some(format!("the share group was still {behind} records behind at the end")),
        }
    }

    /// `report` is given each with its excuse, if it has one.
    fn find_redelivered(&self, facts: &Facts, lock: Stamp, mut report: impl FnMut(Anomaly, Option<&str>)) {
        for (place @ (partition, offset, value), again) in &self.repeats {
            let Some((first, confirmed)) = self.fates[place].accepted else { continue };
            let detail = format!(
                "member {} had accepted it at {}, and member {} was given it at {}",
                first.client,
                time(confirmed),
                again.client,
                time(again.at)
            );
            let is_steady = was_steady(facts, *place, [first.client, again.client], confirmed, lock);
            let example = Example::at(*partition, *offset, *value, detail);
            report(
                Anomaly { kind: Kind::Redelivered, what: REDELIVERED, example },
                (!is_steady).then_some(UNSTEADY),
            );
        }
    }

    /// Likewise. Returns how many records the group has yet to get to.
    fn find_dropped(&self, facts: &Facts, limit: u32, mut report: impl FnMut(Anomaly, Option<&str>)) -> u64 {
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
                let unseen =
                    self.most_unseen_deliveries(facts, latest.map_or(record.sent_at, |it| it.at), passed);
                let is_used_up = u64::from(latest.map_or(0, |it| it.number)) + unseen >= u64::from(limit);
                report(
                    dropped((*partition, offset, record.value), latest, passed),
                    is_used_up.then_some(USED_UP),
                );
            }
        }
        behind
    }

    fn passed_at(&self, partition: Partition, offset: Offset) -> Option<Stamp> {
        let rises = self.starts.get(&partition)?;
        rises.get(rises.partition_point(|(start, _)| *start <= offset)).map(|(_, seen)| *seen)
    }

    /// A delivery goes unseen only if its member leaves, or a fault takes the answer. One may be in force at `from`.
    fn most_unseen_deliveries(&self, facts: &Facts, from: Stamp, to: Stamp) -> u64 {
        let between = |stamps: &[Stamp]| {
            stamps.partition_point(|at| *at <= to).saturating_sub(stamps.partition_point(|at| *at < from))
        };
        let faults = facts.faults.count_begun(from, to) + usize::from(!facts.course.was_calm(from, from));
        (faults * self.most_members + between(&self.departures)) as u64
    }
}

/// Whether, from its sending to its acceptance, nothing can have put the record into two hands.
fn was_steady(
    facts: &Facts,
    (partition, _, value): Place,
    members: [ClientId; 2],
    confirmed: Stamp,
    lock: Stamp,
) -> bool {
    let Some((record, known)) = facts.records.find(value).zip(facts.partitions.get(&partition)) else {
        return false;
    };
    let sent = facts.records[record].sent_at;
    confirmed.saturating_sub(sent) < lock
        && facts.controller_seen_until > confirmed
        && known.replicas.iter().any(|node| known.leadership.led_throughout(*node, sent, confirmed))
        && !members.iter().any(|member| facts.coordinators.had_trouble(*member, sent, confirmed))
}

fn dropped((partition, offset, value): Place, latest: Option<Delivery>, passed: Stamp) -> Anomaly {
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
    Anomaly { kind, what, example: Example::at(partition, offset, value, detail) }
}
